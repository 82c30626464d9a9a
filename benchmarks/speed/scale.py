"""Many sensors at once: beside a script that only moves values, and in overload."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.speed.figures import Figure
from benchmarks.speed.processes import program, running
from benchmarks.speed.site import Site, Usage, require_served, site, usage, watching
from edge_agent.agent.control.client import ask
from edge_agent.durations import SECOND_NS
from edge_agent.plugins.opcua.lease import Timing
from edge_agent.plugins.opcua.settings import OpcUaConnection
from tests.peers.loopback import free_port

SENSORS = 1000
FEWER = (10, 100, 300)
_LONG_COLLECTION_MS = 5
_OVERLOAD_PERIOD_NS = SECOND_NS // 100


class Run(NamedTuple):
    usage: Usage
    missed_ticks: int
    lost_results: int
    late_ms: float  # From a tick to its last result at the subscriber, at worst.
    compilations: int
    longest_collection_ms: float
    longest_lease_s: float


def plant() -> Iterator[Figure]:
    with site(SENSORS) as here:
        ours, theirs = _agent(here, range(SENSORS)), _relay(here)
    work, ratio = f"{SENSORS:,} sensors on {10 * SENSORS:,} tags", ours.usage.cores / theirs.cores
    yield Figure(
        f"{work} at 1 Hz, to MQTT and OPC UA",
        f"{ours.usage.cores:.1%} of a core",
        f"asyncua + paho, computing nothing: {theirs.cores:.1%}",
        f"{ratio:.2f}× its CPU",
        "≤ 1.5×",
        ratio <= 1.5,
    )
    yield Figure(
        "The same: ticks",
        f"last result {ours.late_ms:.0f} ms after its tick, at worst",
        "",
        f"{ours.missed_ticks} missed, {ours.lost_results} results lost",
        "none missed",
        not ours.missed_ticks and not ours.lost_results,
    )
    peak_mb = ours.usage.peak_mb
    yield Figure(
        "The same: peak memory",
        f"{peak_mb:.0f} MB",
        f"{theirs.peak_mb:.0f} MB",
        f"{peak_mb:.0f} MB",
        "≤ 400 MB",
        peak_mb <= 400,
    )
    yield Figure(
        "The same: pauses",
        f"{ours.compilations} compilations",
        "",
        f"longest collection {ours.longest_collection_ms:.1f} ms",
        f"none; ≤ {_LONG_COLLECTION_MS} ms",
        not ours.compilations and ours.longest_collection_ms <= _LONG_COLLECTION_MS,
    )
    connection = OpcUaConnection(url="opc.tcp://127.0.0.1")
    allowed_s = Timing.of(connection, SECOND_NS, 10 * SENSORS).link_timeout_ns / SECOND_NS
    yield Figure(
        "The same: the link's lease",
        "",
        "",
        f"renewed within {ours.longest_lease_s:.2f} s",
        f"within the default `link_timeout`, {allowed_s:g} s",
        ours.longest_lease_s < allowed_s,
    )


def growth() -> Iterator[Figure]:
    sizes, used = (*FEWER, SENSORS), []
    for size in sizes:
        with site(size) as here:
            used.append(_agent(here, range(size)).usage)
    for what, form, amounts, unit, per_sensor in (
        ("CPU", "{:.1%}", [each.cores for each in used], "µs per tick", 1e6),
        ("Memory", "{:.0f} MB", [each.peak_mb for each in used], "kB", 1e3),
    ):
        slopes = per_sensor * (np.array(amounts[1:]) - amounts[0]) / (np.array(sizes[1:]) - sizes[0])
        yield Figure(
            f"{what} at {', '.join(f'{size:,}' for size in sizes)} sensors, ten tags each",
            ", ".join(map(form.format, amounts)),
            "",
            f"each sensor past ten adds {', '.join(f'{slope:.0f}' for slope in slopes)} {unit}",
            "linear: last ≤ 1.25× the least",
            slopes[-1] <= 1.25 * slopes.min(),
        )


def overload() -> Iterator[Figure]:
    """Far more work than a core can do. Every tick that was due must be counted, as done or as missed."""
    with site(1) as here:
        config = here.config([0] * SENSORS, server_port=free_port(), period_ns=_OVERLOAD_PERIOD_NS)
        with here.agent(config) as agent:
            agent.until(lambda: "agent_started" in agent.log.read_text())
            seen = []
            for _ in range(2):
                time.sleep(15)
                status = ask(config, "status", patience_s=60, sensor="s0")
                seen.append((time.time(), agent.peak_mb(), status["counters"]))
    (first_s, first_mb, before), (last_s, last_mb, after) = seen
    done, missed = (after[name] - before[name] for name in ("ticks_total", "ticks_missed_total"))
    due, shown = (last_s - first_s) * SECOND_NS / _OVERLOAD_PERIOD_NS, "Ticks were missed" in str(status["warnings"])
    yield Figure(
        f"Overload: {SENSORS:,} sensors at {SECOND_NS // _OVERLOAD_PERIOD_NS} Hz",
        f"of {due:,.0f} ticks, {done:,.0f} done and {missed:,.0f} counted as missed",
        "",
        f"{first_mb:.0f} MB after 15 s, {last_mb:.0f} MB after 30 s; {'shown' if shown else 'not shown'} by `status`",
        "counted, shown, bounded",
        shown and abs(done + missed - due) <= 0.05 * due and last_mb <= 1.05 * first_mb,
    )


def _agent(here: Site, units: Sequence[int]) -> Run:
    port = free_port()
    config = here.config(units, server_port=port)
    with here.subscriber() as heard, here.agent(config, program("watched_agent")) as agent:
        agent.until(lambda: heard.has_value(f"s{len(units) - 1}"))
        with watching(port, len(units)) as watcher:
            used = usage(agent)
        missed = ask(config, "status", patience_s=60, sensor="s0")["counters"]["ticks_missed_total"]
    messages = heard.between(used.first_s, used.last_s)
    here.check(messages, units)
    require_served(watcher, messages)
    first_tick_s = heard.between(0, used.last_s)[0].time_s
    lines = [line.split()[1:] for line in agent.log.read_text().splitlines() if line.startswith("seen ")]

    def seen(kind: str) -> list[float]:
        return [
            float(amount) for its, at_s, amount in lines if its == kind and first_tick_s <= float(at_s) <= used.last_s
        ]

    return Run(
        used,
        int(missed),
        len(units) * (used.last_s - used.first_s) - len(messages),
        1000 * max(message.heard_s - message.time_s for message in messages),
        len(seen("compilation")),
        1000 * max(seen("collection"), default=0),
        max(seen("lease")),
    )


def _relay(here: Site) -> Usage:
    port = free_port()
    command = (*program("relay"), here.plant_port, here.broker_port, port, SENSORS, here.rows.shape[1])
    with here.subscriber() as heard, running(here.folder / "relay.log", *command) as relay:
        relay.until(lambda: heard.has_value(f"s{SENSORS - 1}"))
        with watching(port, SENSORS) as watcher:
            used = usage(relay)
    messages = heard.between(used.first_s, used.last_s)
    here.check(messages, range(SENSORS), computes=False)
    require_served(watcher, messages)
    return used
