"""An agent with one sensor: how soon a tick reaches a subscriber, and how soon the first one does."""

import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from benchmarks.speed.figures import Figure, require_same
from benchmarks.speed.processes import program, running
from benchmarks.speed.site import WINDOWS, Message, site, usage
from edge_agent.durations import SECOND_NS
from tests.peers.loopback import free_port

STARTS = 7
_PERIOD_NS = SECOND_NS // 10
_START_PERIOD_NS = SECOND_NS // 50
_WINDOW_S = 25


def latency() -> Iterator[Figure]:
    """Ours counts from when the tick was due, so the timer's lateness is in it. paho's counts from its call."""
    with site(1) as here, here.subscriber() as heard:
        with here.agent(here.config([0], period_ns=_PERIOD_NS)) as agent:
            agent.until(lambda: heard.has_value("s0"))
            size = heard.between(0, time.time())[-1].size
            with running(
                here.folder / "paho.log", *program("publisher"), here.broker_port, _PERIOD_NS / SECOND_NS, size
            ):
                used = usage(agent, _WINDOW_S)
        messages = heard.between(used.first_s, used.last_s)
        ours, theirs = ([each for each in messages if each.topic.endswith(name)] for name in ("/s0", "/bare"))
        here.check(ours, [0])
    require_same("the number of messages", len(ours), len(theirs), 0.02 * WINDOWS * _WINDOW_S * SECOND_NS / _PERIOD_NS)

    def p99_ms(side: list[Message]) -> float:
        windows = np.array_split([1000 * (each.heard_s - each.time_s) for each in side], WINDOWS)
        return median(np.quantile(window, 0.99) for window in windows)

    ours_ms, theirs_ms = p99_ms(ours), p99_ms(theirs)
    yield Figure(
        "Tick to MQTT subscriber, one sensor, p99",
        f"{ours_ms:.2f} ms",
        f"paho at QoS 1: {theirs_ms:.2f} ms",
        f"{ours_ms - theirs_ms:.2f} ms more",
        "≤ 1 ms more",
        ours_ms - theirs_ms <= 1,
    )


def start() -> Iterator[Figure]:
    """The period is short, so that the wait for the next tick is no part of the time."""
    ours, theirs = [], []
    with site(1) as here:
        config = here.config([0], server_port=free_port(), period_ns=_START_PERIOD_NS)
        for _ in range(1 + STARTS):
            with here.subscriber() as heard, here.agent(config) as agent:
                agent.until(lambda: heard.has_value("s0"))
                first = next(each for each in heard.between(0, time.time()) if each.fields["value"] is not None)
                time.sleep(0.5)
                ours.append((first.heard_s - agent.started_s, agent.peak_mb()))
            here.check([first], [0])
            with running(here.folder / "empty.log", *program("empty_server"), free_port()) as empty:
                theirs.append((float(empty.until(empty.log.read_text)) - empty.started_s, empty.peak_mb()))
    # The first start of each warms the caches.
    (ours_s, ours_mb), (theirs_s, theirs_mb) = np.median(ours[1:], axis=0), np.median(theirs[1:], axis=0)
    yield Figure(
        "Start to first published estimate, warm cache",
        f"{ours_s:.2f} s",
        f"imports and an empty asyncua server: {theirs_s:.2f} s",
        f"{ours_s / theirs_s:.2f}× its time",
        "≤ 1.5×",
        ours_s <= 1.5 * theirs_s,
    )
    yield Figure(
        "Peak memory with one sensor",
        f"{ours_mb:.0f} MB",
        f"the same: {theirs_mb:.0f} MB",
        f"{ours_mb / theirs_mb:.2f}× its memory",
        "≤ 1.15×",
        ours_mb <= 1.15 * theirs_mb,
    )
