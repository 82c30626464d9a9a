"""What is looked at every second rather than at every tick: the sources' clocks, and the line in `systemctl status`."""

import asyncio

import numpy as np

from edge_agent.agent.agent import Agent
from edge_agent.agent.reporting.systemd import Notifier
from edge_agent.agent.timing.ticker import now
from edge_agent.durations import SECOND_NS, format_duration
from edge_agent.tags import Quality
from edge_agent.waking import expiry_clock_ns

# A timestamp is also as old as a slow scan and a queue make it, so a few seconds prove nothing.
SKEW_REPORTED_S = 30
SKEW_FORGIVEN_S = 15


async def check_self(agent: Agent, notifier: Notifier) -> None:
    said = ""
    skewed: set[str] = set()
    while True:
        await asyncio.sleep(1)
        skewed = _report_skews(agent, skewed)
        if (line := _status_line(agent)) != said:
            notifier.status(said := line)


def _report_skews(agent: Agent, before: set[str]) -> set[str]:
    skewed = set()
    at = now()
    for connection, skew_s in agent.sampler.skews(at.monotonic_ns, at.wall_ns).items():
        if abs(skew_s) >= (SKEW_FORGIVEN_S if connection in before else SKEW_REPORTED_S):
            skewed.add(connection)
            step_s = 1 if abs(skew_s) < 120 else 60
            size = format_duration(round(abs(skew_s) / step_s) * step_s * SECOND_NS)
            message = (
                f'The timestamps of "{connection}" are {size} {"ahead of" if skew_s > 0 else "behind"} this machine\'s'
                " clock, which stamps the results. Check both clocks and their time zones."
            )
            agent.warnings.report("clock_skew", message, about=connection)
    for connection in before - skewed:
        agent.warnings.clear("clock_skew", about=connection)
    return skewed


def _status_line(agent: Agent) -> str:
    vitals = agent.vitals()
    counts = np.zeros(len(Quality), int)
    for results in agent.present.batches(expiry_clock_ns()):
        counts += np.bincount(results.rows["quality"], minlength=len(Quality))
    parts = [", ".join(f"{counts[one]} {one.label}" for one in Quality if counts[one]) or "no result yet"]
    if active := len(agent.active_alarms):
        parts.append(f"active alarms: {active}")
    if down := [connection for connection, fault in vitals.links.items() if fault]:
        parts.append(f"down: {', '.join(down)}")
    return "; ".join([*parts, *vitals.warnings[:1]])
