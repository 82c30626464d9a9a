"""No alarm is missed or lost. Whoever follows the changes must hold the state that the agent itself shows."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise

from benchmarks.soak.checker.check import Check, none_of
from benchmarks.soak.checker.history import CHECKPOINT_EVERY, History, Spans
from benchmarks.soak.checker.results import numbering, recorder_loses_s
from benchmarks.soak.record import Action, Change, Lag, Output, Record, Seen, Shown
from benchmarks.soak.truth import FLOW, GROSS_ERROR

_TICKS_TO_ALARM = 10  # The models filter over 3 ticks, and an alarm waits a third of that.

Logs = dict[tuple[str, str], list[Change]]  # By sensor and cause.


def checks(record: Record, history: History) -> Iterator[Check]:
    yield from _missed(record, history)
    published = [change for change in record[Change] if change.output is Output.MQTT]
    yield numbering("alarm changes", published, history)
    published = sorted(dict.fromkeys(published), key=lambda change: change.seq)
    recorded = [change for change in record[Change] if change.output is Output.RECORDER]
    # A start restates alarms to MQTT alone, at a time that is no tick's.
    ticks_s = {seen.label_s for seen in record[Seen]}
    of_ticks = [change for change in published if change.label_s in ticks_s]
    views = sorted(record[Shown], key=lambda shown: shown.to_s)
    for output, changes, elsewhere in ((Output.MQTT, published, recorded), (Output.RECORDER, recorded, of_ticks)):
        yield _lost(output, changes, elsewhere, history)
        yield _untold(output, _logs(changes), views, history)
    yield _vanished(_logs(published), record[Action], history)


def _logs(changes: list[Change]) -> Logs:
    logs = defaultdict(list)
    for change in changes:
        logs[change.sensor, change.cause].append(change)
    return logs


def _missed(record: Record, history: History) -> Iterator[Check]:
    """A hard sensor that is grossly wrong beside an estimate that the agent gives must raise the drift alarm."""
    results = {seen.seq: seen for seen in record[Seen] if (seen.output, seen.sensor) == (Output.MQTT, FLOW)}
    due, run, last_s = [], 0, 0
    for _, seen in sorted(results.items()):
        gross = seen.quality == "good" and seen.hard is not None and seen.hard - seen.value > GROSS_ERROR / 2
        follows = abs(seen.label_s - last_s) < 1.5 * history.pace.period_s
        run, last_s = (run * follows + 1 if gross and seen.health != "check_function" else 0), seen.label_s
        due += [seen] * (run >= _TICKS_TO_ALARM)
    yield none_of("Gross errors of the hard sensor with no alarm", [s for s in due if s.drift != "alarm"], len(due))

    alarmed = sorted({*due, *(seen for seen in results.values() if seen.drift == "alarm")}, key=lambda seen: seen.seq)
    standing = Spans(
        Lag(one.at_s, min(history.times_s(two.label_s), default=0))
        for one, two in pairwise(alarmed)
        if two.seq == one.seq + 1
    )
    views = [one for one in record[Shown] if any(one.to_s < s for _, s in standing.meeting(one.from_s, one.from_s))]
    blind = [one for one in views if one.states.get((FLOW, "drift"), "normal") in ("normal", "returned")]
    yield none_of("Lists of alarms that lacked a drift alarm", blind, len(views))


def _lost(output: Output, changes: list[Change], elsewhere: list[Change], history: History) -> Check:
    had = {change[1:5] for change in changes}
    missing = [change for change in elsewhere if change[1:5] not in had]
    lost = [one for one in missing if not any(_dies(history, output, at_s) for at_s in history.times_s(one.label_s))]
    remark = f"; {len(missing) - len(lost):,} more as the manual allows"
    return none_of(f"Alarm changes lost from {output}", lost, len(elsewhere), remark)


def _dies(history: History, output: Output, at_s: float) -> bool:
    """A change waits in memory for a full disk, and is then stored with the next ticks."""
    storing_s = history.setting.storing_s + (output is Output.RECORDER) * recorder_loses_s(history)
    return history.dies_unsaved(at_s, storing_s, storing_s + history.pace.period_s, by_reload=True)


def _is_undone(history: History, at_s: float) -> bool:
    """Whether the checkpoint may lack a change of that time."""
    unit_s, storing_s = history.pace.unit_s, history.setting.storing_s
    return history.dies_unsaved(at_s, storing_s + unit_s / 2, storing_s + (CHECKPOINT_EVERY + 1) * unit_s)


def _vanished(logs: Logs, actions: list[Action], history: History) -> Check:
    """An alarm stands until someone acknowledges it, also through a restart."""
    acks = Spans(
        Lag(one.asked_s, one.answered_s) for one in actions if one.command == "ack" and one.outcome != "refused"
    )
    breaches, raised = [], 0
    for log in (log for (sensor, _), log in logs.items() if sensor in history.setting.sensors):
        first = None  # The change since which it has waited.
        for before, change in pairwise([None, *log]):
            if not change.acknowledged:
                raised += not first
                first = first or change
                continue
            if first and change.event != "acknowledged":
                from_s, to_s = (history.times_s(one.label_s) or [one.label_s] for one in (before, change))
                # The change that told of an acknowledgement may itself be lost, which is judged elsewhere.
                acknowledged = change.sensor == FLOW and any(
                    _dies(history, Output.MQTT, at_s) for span in acks.meeting(from_s[0], to_s[-1]) for at_s in span
                )
                if not (acknowledged or any(_is_undone(history, at_s) for at_s in history.times_s(first.label_s))):
                    breaches.append((first, change))
            first = None
    return none_of("Alarms that went with no acknowledgement", breaches, raised)


def _untold(output: Output, logs: Logs, views: list[Shown], history: History) -> Check:
    breaches = []
    for alarm in sorted({*logs, *(alarm for shown in views for alarm in shown.states)}):
        log = logs[alarm]
        times_s = [history.times_s(change.label_s) or [change.label_s] for change in log]
        # State `i` began no earlier than `firsts_s[i]`, and was over by `lasts_s[i]`.
        states = ["normal", *(change.state for change in log)]
        firsts_s = list(accumulate([0, *(some[0] - history.pace.period_s for some in times_s)], max))
        lasts_s = [*(some[-1] + history.pace.period_s for some in times_s), math.inf]
        agreed_s = 0.0
        for shown in views:
            newest = bisect_right(firsts_s, shown.to_s) - 1
            oldest = newest
            while oldest and lasts_s[oldest - 1] >= shown.from_s:
                oldest -= 1
            state = shown.states.get(alarm, "normal")
            if state in states[oldest : newest + 1]:
                agreed_s = max(agreed_s, shown.from_s) if oldest == newest else agreed_s
            elif not _may_differ(history, output, times_s[oldest - 1] if oldest else [], agreed_s, shown):
                breaches.append((alarm, f"{shown.output} had it {state} at {shown.to_s:.3f}", log[oldest - 1 : oldest]))
    return none_of(f"Alarm states that {output} was not told", breaches, len(views) * any(logs.values()))


def _may_differ(history: History, output: Output, told_s: list[float], agreed_s: float, shown: Shown) -> bool:
    """A change that dies in memory leaves the two apart, and the next start must put MQTT right."""
    # What the last tick changed on a full disk waits for the next, even if there is room by the time it is shown.
    tick_s = shown.from_s - history.pace.period_s
    full_s = [max(began_s, tick_s) for began_s, _ in history.full_disk.meeting(tick_s, shown.from_s)]
    if any(_dies(history, output, at_s) for at_s in (shown.from_s, shown.to_s, *full_s)):
        return True
    if output is Output.MQTT:
        # It cannot if the last change was sent and never stored.
        return any(history.full_disk.meeting(at_s, at_s + 1) and _dies(history, output, at_s) for at_s in told_s)
    # The recorder only logs what happened, so there they stay apart until the alarm's next change.
    since_s = max([agreed_s, *told_s[:1]])
    reloads = history.reloads.meeting(since_s, shown.to_s)
    return bool(history.deaths.meeting(since_s, shown.to_s)) or any(history.full_disk.meeting(*one) for one in reloads)
