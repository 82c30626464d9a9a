"""The one thing to say about a sensor or an input, and how urgent it is."""

from collections.abc import Iterable
from typing import NamedTuple

from edge_agent.core.alarms.alarm import SEVERITY, Alarm, AlarmState, Cause
from edge_agent.core.result import PROCESS, UNKNOWN, Health, ModelHealth, Result
from edge_agent.plugins.dashboard.board import TagState
from edge_agent.ports import InputInfo
from edge_agent.tags import Quality, lost_link

GROUPS = ("alarm", "attention", "idle", "normal")  # The most urgent first.
TITLES = {
    Cause.DRIFT: "Drift",
    Cause.HARD_SENSOR: "Hard sensor failed",
    Cause.INPUT: "Input fault",
    Cause.PROCESS: "Process upset",
    Cause.NO_ESTIMATE: "No estimate",
}
_LEVELS = sorted(set(SEVERITY.values()), reverse=True)
_PRIORITY = {cause: _LEVELS.index(severity) + 1 for cause, severity in SEVERITY.items()}
_SUSPECTS = {PROCESS: "The process seems to have changed", UNKNOWN: "Something reads wrong; it is not yet clear what"}


class Condition(NamedTuple):
    group: str
    mark: str  # The page draws each with its own shape.
    label: str
    detail: str = ""
    rank: int = 0  # Within its group; lowest first.


_NORMAL = Condition("normal", "none", "Normal")


def of_alarm(alarm: Alarm, title: str | None = None) -> Condition:
    title, priority, detail = title or TITLES[alarm.cause], _PRIORITY[alarm.cause], alarm.message
    match alarm.state:
        case AlarmState.ACTIVE:
            return Condition("alarm", f"p{priority}", title, detail, priority)
        case AlarmState.ACKNOWLEDGED:
            return Condition("alarm", f"p{priority}", f"{title}, acknowledged", detail, 10 + priority)
        case AlarmState.RETURNED:
            return Condition("attention", "returned", f"{title}, returned", "Back to normal; not yet acknowledged", 5)
        case AlarmState.SHELVED:
            return Condition("attention", "held", f"{title}, shelved", detail, 2 if alarm.active else 6)
        case _:
            return Condition("idle", "held", f"{title}, suppressed", detail, 9)


def link_title(link: str) -> str:
    return f"Connection {link} lost"


def urgency(condition: Condition) -> tuple[int, int]:
    return GROUPS.index(condition.group), condition.rank


def of_sensor(result: Result | None, alarms: Iterable[Alarm]) -> Condition:
    return min(all_of_sensor(result, alarms), key=urgency)


def all_of_sensor(result: Result | None, alarms: Iterable[Alarm]) -> list[Condition]:
    """The alarms under a lost link are left out, since the link has one for them all."""
    return [_of_result(result), *(of_alarm(alarm) for alarm in alarms if not alarm.link)]


def link_of(result: Result | None, alarms: Iterable[Alarm]) -> str | None:
    """The lost link that a sensor suffers from. Its result names it before any alarm does."""
    if result is None or (result.quality is Quality.GOOD and result.hard is not None):
        return None
    return lost_link(result.reason) or next((alarm.link for alarm in alarms if alarm.active and alarm.link), None)


def _of_result(result: Result | None) -> Condition:
    if result is None:
        return Condition("attention", "bad", "No live result", "Waiting for a tick")
    reason = result.reason or ""
    if result.health is Health.CHECK_FUNCTION:
        return Condition("idle", "held", "Maintenance", reason)
    if result.quality is Quality.BAD:
        if result.health is Health.OFF_SPEC:
            return Condition("idle", "held", "Stopped", reason, 1)
        return Condition("attention", "bad", "Bad", reason)
    if result.health is Health.FAILURE:
        return Condition("attention", "bad", "Hard sensor not good", reason, 1)
    if result.quality is Quality.UNCERTAIN:
        label = "Uncertain, retrain" if result.model_health is ModelHealth.RETRAIN else "Uncertain"
        return Condition("attention", "doubt", label, reason, 4)
    if suspect := result.suspect:
        return Condition("attention", "doubt", "Suspect", _SUSPECTS.get(suspect, f"{suspect} seems to read wrong"), 3)
    if result.model_health is ModelHealth.RETRAIN:
        return Condition("attention", "doubt", "Retrain", (result.model_concern or "").capitalize(), 7)
    return _NORMAL


def of_input(info: InputInfo, state: TagState, result: Result) -> Condition:
    if state.value is None:
        link = lost_link(state.reason)  # The top of the page says why, once for all its tags.
        return Condition("attention", "bad", "Bad", link_title(link) if link else state.reason or "has no value")
    blamed = (result.reason or "").startswith(f"{info.tag} ")
    detail = (result.reason or "").removeprefix(f"{info.tag} ") if blamed else state.reason or ""
    if result.suspect == info.tag:
        return Condition("attention", "doubt", "Suspect", detail)
    if blamed or state.quality is Quality.UNCERTAIN:
        return Condition("attention", "doubt", "Uncertain", detail)
    if not info.trained_low <= state.value <= info.trained_high:
        return Condition("normal", "none", "High" if state.value > info.trained_high else "Low", "beyond training")
    return Condition("normal", "none", "Good")
