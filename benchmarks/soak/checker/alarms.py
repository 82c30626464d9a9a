"""No alarm is missed or lost. Whoever follows the changes must hold the state that the agent itself shows."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from benchmarks.soak.checker.check import Check, none_of
from benchmarks.soak.checker.history import History
from benchmarks.soak.checker.results import numbering
from benchmarks.soak.record import Change, Output, Record, Seen, Shown
from benchmarks.soak.truth import FLOW, GROSS_ERROR

_TICKS_TO_ALARM = 10  # The models filter over 3 ticks, and an alarm waits a third of that.


def checks(record: Record, history: History) -> Iterator[Check]:
    yield _missed(record, history)
    published = [change for change in record[Change] if change.output is Output.MQTT]
    yield numbering("alarm changes", published, history)
    logs = {
        Output.MQTT: sorted(published, key=lambda change: change.seq),
        Output.RECORDER: [change for change in record[Change] if change.output is Output.RECORDER],
    }
    for output, changes in logs.items():
        yield _untold(output, changes, record[Shown], history)


def _missed(record: Record, history: History) -> Check:
    """A hard sensor that is grossly wrong beside an estimate that the agent gives must raise the drift alarm."""
    results = {seen.seq: seen for seen in record[Seen] if (seen.output, seen.sensor) == (Output.MQTT, FLOW)}
    due, missed, run, last_s = 0, [], 0, 0
    for _, seen in sorted(results.items()):
        gross = seen.quality == "good" and seen.hard is not None and seen.hard - seen.value > GROSS_ERROR / 2
        follows = abs(seen.label_s - last_s) < 1.5 * history.pace.period_s
        run, last_s = (run * follows + 1 if gross and seen.health != "check_function" else 0), seen.label_s
        if run >= _TICKS_TO_ALARM or (gross and seen.drift == "alarm"):
            due += 1
            missed += [seen] * (seen.drift != "alarm")
    return none_of("Gross errors of the hard sensor with no alarm", missed, due)


def _untold(output: Output, changes: list[Change], views: list[Shown], history: History) -> Check:
    logs = defaultdict(list)
    for change in changes:
        logs[change.sensor, change.cause].append(change)
    breaches = []
    for alarm in sorted({*logs, *(alarm for shown in views for alarm in shown.states)}):
        log = logs[alarm]
        times_s = [history.times_s(change.label_s) or [change.label_s] for change in log]
        # State `i` began no earlier than `firsts_s[i]`, and was over by `lasts_s[i]`.
        states = ["normal", *(change.state for change in log)]
        firsts_s = list(accumulate([0, *(some[0] - history.pace.period_s for some in times_s)], max))
        lasts_s = [*(some[-1] + history.pace.period_s for some in times_s), math.inf]
        for shown in views:
            newest = bisect_right(firsts_s, shown.to_s) - 1
            oldest = newest
            while oldest and lasts_s[oldest - 1] >= shown.from_s:
                oldest -= 1
            state = shown.states.get(alarm, "normal")
            if state not in states[oldest : newest + 1] and not _may_be_lost(history, output, firsts_s[oldest], shown):
                breaches.append((alarm, f"{shown.output} had it {state} at {shown.to_s:.3f}", log[oldest - 1 : oldest]))
    return none_of(f"Alarm states that {output} was not told", breaches, len(views) * bool(changes))


def _may_be_lost(history: History, output: Output, since_s: float, shown: Shown) -> bool:
    """A full disk may drop a change, and a kill one that is not yet stored. The next start must then tell MQTT.

    The recorder only logs what happened, so there the loss stands until the alarm's next change.
    """
    working_s = history.pace.period_s + history.setting.storing_s
    if history.full_disk.meeting(since_s, shown.to_s + working_s):
        return True
    if output is Output.RECORDER and history.kills.meeting(since_s, shown.to_s):
        return True
    return history.comes_within(history.kills, shown.from_s, working_s)
