"""The agent never crashes, recovers by itself, and keeps its memory level."""

import math
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from benchmarks.soak.checker.check import NOTHING_TO_CHECK, Check, none_of
from benchmarks.soak.checker.history import History
from benchmarks.soak.record import Footprint, Mishap, Outage, Output, Record, Recovery, Seen
from benchmarks.soak.schedule import Kind, Target

RECOVERY = 10  # In units, from the end of an episode's last fault. A killed agent's start counts.
LEVEL_MB = 2.0
LEVEL_BLOCKS = 2000
_LEAST_FOOTPRINTS = 60


def checks(record: Record, history: History) -> Iterator[Check]:
    yield Check("Crashes, tracebacks, broken protocol", str(len(record[Mishap])), record[Mishap])
    recoveries, unit_s = record[Recovery], history.pace.unit_s
    yield none_of("Episodes with no recovery", [one for one in recoveries if one.took_s == math.inf], len(recoveries))
    took = [one.took_s / unit_s for one in recoveries] or [math.inf]
    own = {one: history.unstarved_s(one.ended_s, one.ended_s + one.took_s) / unit_s for one in recoveries}
    found = (
        f"median {median(took):.1f}, slowest {max(took):.1f}, or {max(own.values(), default=0):.1f} with a free core"
    )
    yield Check("Recovery", f"{found}; limit {RECOVERY}", [one for one in own if own[one] > RECOVERY], True)
    yield _skipped(record, history)
    yield from _memory(record, history)


def _skipped(record: Record, history: History) -> Check:
    period_s, causes = history.pace.period_s, history.spans(Target.AGENT, Target.CLOCK, (Target.DISK, Kind.FULL))
    results = {seen.seq: seen for seen in record[Seen] if (seen.output, seen.sensor) == (Output.MQTT, "mqtt_clock")}
    ticks_s = [0.0]
    # A step of the clock gives a label two times. The false one may cut a gap off from its cause, so `seq` decides.
    for _, seen in sorted(results.items()):
        ticks_s += [at_s for at_s in history.times_s(seen.label_s) if ticks_s[-1] < at_s < seen.at_s][:1]
    del ticks_s[0]
    gaps = [(a_s, b_s) for a_s, b_s in pairwise(ticks_s) if b_s - a_s > 1.5 * period_s]
    gaps = [(a_s, b_s) for a_s, b_s in gaps if not (causes.meeting(a_s, b_s) or history.fills_by(b_s))]
    # For two periods after a step, both times may fit.
    gaps = [(a_s, b_s) for a_s, b_s in gaps if not history.spans(Target.CLOCK).meeting(a_s - 2 * period_s, a_s)]
    own = [gap for gap in gaps if history.unstarved_s(*gap) > 1.5 * period_s]
    remark = f"; {len(gaps) - len(own):,} more for want of a core"
    return none_of("Ticks skipped with no fault to blame", own, len(ticks_s), remark)._replace(load_can_cause=True)


def _memory(record: Record, history: History) -> Iterator[Check]:
    """Of the last life, whose first third is left out, since its caches fill then."""
    born_s = max((ended_s for _, ended_s in history.deaths.all), default=0)
    life = [one for one in record[Footprint] if one.at_s > born_s]
    settled = life[len(life) // 3 :]
    if len(settled) < _LEAST_FOOTPRINTS:
        yield Check("Memory", "the run is too short to tell", NOTHING_TO_CHECK)
        return
    early, late = settled[: len(settled) // 4], settled[-(len(settled) // 4) :]
    faults = sum(one.began_s > settled[0].at_s for one in record[Outage])
    # A thread pool grows on demand, up to its limit.
    for what, name, most in (
        ("Memory, MB", "rss_mb", LEVEL_MB),
        ("Python's memory blocks", "blocks", LEVEL_BLOCKS),
        ("Descriptors", "descriptors", 2),
        ("Threads", "threads", 2),
    ):
        if getattr(settled[0], name) is None:
            continue
        # The blocks include garbage, so their floor counts.
        level = min if name == "blocks" else median
        before, after = (level(getattr(one, name) for one in part) for part in (early, late))
        found = f"{round(before, 1):,g} → {round(after, 1):,g} through {faults:,} faults; limit +{most:,g}"
        yield Check(what, found, [after - before] if after - before > most else [])
