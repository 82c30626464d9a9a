"""No confirmed result is lost. One that any output has shown is confirmed, and must reach all three that store."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from benchmarks.soak.checker.check import Check, none_of
from benchmarks.soak.checker.history import History
from benchmarks.soak.record import Change, Output, Record, Seen
from benchmarks.soak.schedule import Kind, Target

_STORING = Output.MQTT, Output.SPARKPLUG, Output.RECORDER


def checks(record: Record, history: History) -> Iterator[Check]:
    reached = defaultdict(set)
    for seen in record[Seen]:
        # The other outputs also show a bad result where there has been no tick.
        if seen.label_s is not None and (seen.value is not None or (seen.model and seen.output in _STORING)):
            reached[seen.sensor, seen.label_s].add(seen.output)
    # /metrics has its time as a float, which in a millisecond's last 200 ns is rounded into the next.
    for sensor, label_s in [tick for tick, got in reached.items() if got == {Output.METRICS}]:
        if (sensor, round(label_s - 0.001, 3)) in reached:
            del reached[sensor, label_s]
    for output in _STORING:
        missing = {tick: _excuse(history, output, tick[1]) for tick, got in reached.items() if output not in got}
        lost = [tick for tick, excuse in missing.items() if not excuse]
        remark = "".join(f"; {count:,} {excuse}" for excuse, count in Counter(filter(None, missing.values())).items())
        yield none_of(f"Results lost from {output}", lost, len(reached), remark)
    yield numbering("results", [seen for seen in record[Seen] if seen.output is Output.MQTT], history)


def numbering(what: str, messages: list[Seen] | list[Change], history: History) -> Check:
    """`seq` counts from 1 for each sensor, rises with time, and is repeated only with the same content."""
    numbered, breaches, repeats = defaultdict(dict), [], 0
    for message in messages:
        content = message._replace(at_s=0, live=False) if isinstance(message, Seen) else message
        first = numbered[message.sensor].setdefault(message.seq, content)
        repeats += first is not content
        if first != content:
            breaches.append(("reused", first, content))
    # Where a power cut or a full disk leaves it unsure what was sent, it jumps.
    jumps = history.spans((Target.AGENT, Kind.REBOOT), (Target.DISK, Kind.FULL))
    for by_seq in numbered.values():
        times_s = {seq: history.times_s(message.label_s) or [0] for seq, message in by_seq.items()} | {0: [0]}
        for low, high in pairwise(sorted(times_s)):
            earliest_s, latest_s = times_s[low][0], times_s[high][-1] + history.pace.period_s
            if earliest_s > latest_s:
                breaches.append(("out of order", by_seq[low], by_seq[high]))
            if high > low + 1 and not (jumps.meeting(earliest_s, latest_s) or history.fills_by(latest_s)):
                breaches.append(("gap", by_seq.get(low), by_seq[high]))
    return none_of(f"Gaps or reuse in the `seq` of {what}", breaches, len(messages), f"; {repeats:,} repeats")


def recorder_loses_s(history: History) -> float:
    """At a slow pace, the agent's timers end on a grid of half units."""
    return max(5, history.pace.unit_s / 2)


def _excuse(history: History, output: Output, label_s: float) -> str | None:
    pace = history.pace
    if output is Output.RECORDER and pace.period_s >= 5 and round(label_s + history.setting.epoch_s, 3) % pace.period_s:
        return "early, so not recorded"
    working_s = history.setting.storing_s + (output is Output.RECORDER) * recorder_loses_s(history)
    for at_s in history.times_s(label_s):
        if history.comes_within(history.kills, at_s, working_s):
            return "just before a kill"
        # The outbox loses only what it can neither store nor send.
        near_s = at_s - 10 * pace.unit_s, at_s + 3 * pace.unit_s
        troubles = history.spans(Target.BROKER, Target.AGENT, (Target.DISK, Kind.HANG))
        unsent = output is Output.RECORDER or troubles.meeting(*near_s) or history.reloads.meeting(*near_s)
        full = history.full_disk
        if unsent and (full.meeting(at_s, at_s) or history.comes_within(full, at_s, working_s)):
            return "on a full disk"
    if output is Output.RECORDER and history.is_set_back_over(label_s):
        return "at a time that came twice"  # The recorder shows the later ticks, and they may have a gap.
    return None
