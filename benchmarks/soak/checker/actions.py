"""No confirmed action is lost. It is in the audit log, and `status` shows its effect until another changes that."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from benchmarks.soak.checker.check import NOTHING_TO_CHECK, Check, none_of
from benchmarks.soak.checker.history import CHECKPOINT_EVERY, History
from benchmarks.soak.record import Action, Audited, Outage, Output, Record, Seen, Status
from benchmarks.soak.schedule import Kind, Target
from benchmarks.soak.truth import CLOCKS

_COMMANDS = {"ack", "shelve", "unshelve", "reference", "forget", "promote", "rollback", "reload"}
_COMMANDS |= {"begin_maintenance", "end_maintenance"}
_SHOWN_SAMPLES = 10


def checks(record: Record, history: History) -> Iterator[Check]:
    # OPC UA cannot say that an action is not on the disk.
    actions = [
        action._replace(outcome="unsaved")
        if (action.way, action.outcome) == ("OPC UA", "confirmed") and _meets_full_disk(action, history)
        else action
        for action in record[Action]
    ]
    confirmed = [action for action in actions if action.outcome == "confirmed"]
    counts = Counter(one.command if one.way == "socket" else f"{one.command} by {one.way}" for one in confirmed)
    found = ", ".join(f"{command} {count:,}" for command, count in sorted(counts.items()))
    yield Check("Confirmed actions", found, NOTHING_TO_CHECK if _COMMANDS - {one.command for one in confirmed} else ())
    looked_s = max((status.answered_s for status in record[Status]), default=0)
    unwatched = [outage for outage in record[Outage] if outage.began_s > looked_s]
    yield none_of("Faults after the operator's last look", unwatched, len(record[Outage]))
    done = [action for action in actions if action.outcome in ("confirmed", "unsaved")]
    unsaved = [one for one in done if one.outcome == "unsaved" and not _meets_full_disk(one, history)]
    yield none_of("Actions not saved, with room on the disk", unsaved, len(done))

    entries = sorted(((at_s, one) for one in record[Audited] for at_s in history.times_s(one.label_s)), key=_first)

    def is_audited(action: Action) -> bool:
        first, last = (bisect_left(entries, at_s, key=_first) for at_s in (action.asked_s - 0.01, action.answered_s))
        return any(action.audited.items() <= one.entry.items() for _, one in entries[first:last])

    unaudited = [action for action in confirmed if not (action.audited and is_audited(action))]
    yield none_of("Confirmed actions not in the audit log", unaudited, len(confirmed))
    yield _undone(actions, record[Status], history)

    flows = [one for one in record[Seen] if one.output is Output.MQTT and one.sensor not in CLOCKS and one.value]
    adapted = sum(one.value != one.raw for one in flows)
    yield Check("Estimates corrected by samples", f"{adapted:,} of {len(flows):,}", [] if adapted else ["none"])


def _undone(actions: list[Action], statuses: list[Status], history: History) -> Check:
    standing: dict[str, Action] = {}
    breaches, looks, samples, older = [], 0, [], set()
    for event in sorted([*actions, *statuses], key=lambda event: (event.asked_s, event.answered_s)):
        if isinstance(event, Action):
            for fact, value in event.sets.items():
                if event.outcome == "confirmed" and value is not None:
                    standing[fact] = event
                    older = set(samples) if fact == "samples" else older
                elif event.outcome != "refused" or event.command == "reload":  # A restart would read its file.
                    standing.pop(fact, None)
            continue
        samples = event.facts["samples"]
        if "samples" in standing and len(samples) == _SHOWN_SAMPLES and older.isdisjoint(samples):
            del standing["samples"]  # All are newer, so it may be off the list.
        for fact, action in list(standing.items()):
            if event.answered_s < action.asked_s + action.lasts_s and not _loses_time(action, event, history):
                looks += 1
                if not _shows(event.facts, fact, action.sets[fact]):
                    breaches.append((standing.pop(fact), event))
    return none_of("Looks at `status` that missed a confirmed action", breaches, looks)


def _shows(facts: dict, fact: str, value: object) -> bool:
    match fact:
        case "samples":
            return value in facts["samples"]
        case "forgotten":
            return value not in facts["samples"]
        case "acknowledged":
            return value not in facts["waiting"]
    return value == facts[fact]


def _meets_full_disk(action: Action, history: History) -> bool:
    """A reload writes no checkpoint, so it passes on the warning of the last one."""
    reach_s = (action.command == "reload") * (CHECKPOINT_EVERY + 1) * history.pace.unit_s
    return bool(history.full_disk.meeting(action.asked_s - reach_s, action.answered_s))


def _loses_time(action: Action, status: Status, history: History) -> bool:
    """Only the wall clock runs through a reboot, so a wrong one may then end a shelf or a window early."""
    reboots = history.spans((Target.AGENT, Kind.REBOOT)).meeting(action.asked_s, status.answered_s)
    steps, reach_s = history.spans(Target.CLOCK), 15 * history.pace.unit_s
    return action.lasts_s < float("inf") and any(steps.meeting(a_s - reach_s, b_s + reach_s) for a_s, b_s in reboots)


def _first(pair: tuple) -> float:
    return pair[0]
