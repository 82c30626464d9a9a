"""One sensor's alarms: its conditions and the operator's actions drive their life cycle."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from edge_agent.core.alarms.alarm import Alarm, AlarmState, Cause, Event
from edge_agent.core.alarms.messages import alarm_message, is_outdated
from edge_agent.core.outcome import Moment
from edge_agent.core.result import PROCESS, UNKNOWN, Result
from edge_agent.core.settings import SensorSettings
from edge_agent.core.tick.codes import FOR_HARD_SENSOR_BIT, SUPPRESSED_BIT
from edge_agent.durations import SECOND_NS, format_duration
from edge_agent.errors import InputError
from edge_agent.tags import lost_link

# A shelved alarm must come back before it is forgotten.
LONGEST_SHELF_NS = 30 * 86_400 * SECOND_NS


class _Alarms(dict[Cause, Alarm]):
    """By cause. It is empty until one is asked for, since most sensors of a fleet never have an alarm."""

    __slots__ = ("_sensor",)

    def __init__(self, sensor: str) -> None:
        self._sensor = sensor

    def __missing__(self, cause: Cause) -> Alarm:
        self.update({each: self.pop(each, Alarm(self._sensor, each)) for each in Cause})
        return self[cause]


class Annunciator:
    """Each method returns the changes that it made, oldest first."""

    def __init__(self, sensor: str) -> None:
        self.alarms = _Alarms(sensor)
        self.shelf_ends_ns: dict[Cause, int] = {}  # Steady time, which a step of the clock does not move.
        # As at the last update.
        self._suspects: dict[Cause, str | None] = {}
        self._conditions = 0

    def update(self, settings: SensorSettings, conditions: int, result: Result, named: str | None) -> list[Alarm]:
        """`named` is the input that the result's reason names, if it names one."""
        changes, suppressed = [], bool(conditions & SUPPRESSED_BIT)
        self._conditions = conditions
        for bit, cause in enumerate(Cause):
            alarm, present = self.alarms[cause], bool(conditions >> bit & 1)
            if alarm.suppressed != suppressed:
                self.alarms[cause] = alarm = replace(alarm, suppressed=suppressed)
                # An alarm with nothing to show has nothing to hide, so a stop is silent.
                if alarm.cycle is not AlarmState.NORMAL:
                    changes.append(self._apply(alarm, Event.SUPPRESSED if suppressed else Event.UNSUPPRESSED, result))
            alarm, suspect = self.alarms[cause], _suspect(settings, cause, result, named)
            self._suspects[cause] = suspect
            # Which tag is named as a link goes or comes back is no news.
            in_outage = alarm.link or (cause is Cause.NO_ESTIMATE and lost_link(result.reason))
            renamed = suspect not in (None, UNKNOWN, alarm.suspect) and not in_outage
            # An acknowledgement was for the tag that was named then.
            news = renamed and alarm.acknowledged and alarm.suspect not in (None, UNKNOWN)
            if present and (news or not alarm.active):
                changes.append(self.raise_anew(settings, cause, result))
            elif present and renamed:
                changes.append(self._word(settings, replace(alarm, suspect=suspect), Event.REWORDED, result))
            elif present and is_outdated(settings, alarm, conditions):
                suspect = UNKNOWN if cause is Cause.DRIFT and conditions & FOR_HARD_SENSOR_BIT else alarm.suspect
                changes.append(self._word(settings, replace(alarm, suspect=suspect), Event.REWORDED, result))
            elif alarm.active and not present:
                changes.append(self._apply(alarm, Event.CLEARED, result))
        return changes

    def raise_anew(self, settings: SensorSettings, cause: Cause, result: Result) -> Alarm:
        alarm = replace(self.alarms[cause], suspect=self._suspects.get(cause), raised_ns=result.time_ns)
        if cause is Cause.DRIFT:
            alarm = replace(alarm, raised_residual=result.residual, raised_estimate=result.value)
        return self._word(settings, alarm, Event.RAISED, result)

    def expire_shelves(self, now: Moment) -> list[Alarm]:
        ended = [cause for cause, end_ns in self.shelf_ends_ns.items() if end_ns <= now.steady_ns]
        return [self.unshelve(cause, now, None) for cause in ended]

    def acknowledge(self, cause: Cause, now: Moment, user: str, comment: str | None) -> Alarm:
        alarm = self.alarms[cause]
        if alarm.acknowledged:
            raise InputError(f'The {cause} alarm of "{alarm.sensor}" needs no acknowledgement: it is {alarm.state}.')
        return self._apply(alarm, Event.ACKNOWLEDGED, now, user, comment)

    def shelve(self, cause: Cause, duration_ns: int, now: Moment, user: str, comment: str | None) -> Alarm:
        if not 0 < duration_ns <= LONGEST_SHELF_NS:
            raise InputError(f"An alarm can be shelved for up to {format_duration(LONGEST_SHELF_NS)}.")
        self.shelf_ends_ns[cause] = now.steady_ns + duration_ns
        alarm = replace(self.alarms[cause], shelved_until_ns=now.time_ns + duration_ns)
        return self._apply(alarm, Event.SHELVED, now, user, comment)

    def unshelve(self, cause: Cause, now: Moment, user: str | None) -> Alarm:
        if self.shelf_ends_ns.pop(cause, None) is None:
            raise InputError(f'The {cause} alarm of "{self.alarms[cause].sensor}" is not shelved.')
        return self._apply(replace(self.alarms[cause], shelved_until_ns=None), Event.UNSHELVED, now, user)

    def snapshot(self) -> dict[str, Any]:
        touched = [asdict(alarm) for alarm in self.alarms.values() if alarm.event is not None]
        return {"alarms": touched, "shelf_ends_ns": dict(self.shelf_ends_ns)}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        for stored in snapshot["alarms"]:
            enums = {
                "cause": Cause(stored["cause"]),
                "cycle": AlarmState(stored["cycle"]),
                "event": Event(stored["event"]),
            }
            alarm = Alarm(**(stored | enums))
            self.alarms[alarm.cause] = alarm
        self.shelf_ends_ns = {Cause(cause): int(end_ns) for cause, end_ns in snapshot["shelf_ends_ns"].items()}

    def _word(self, settings: SensorSettings, alarm: Alarm, event: Event, result: Result) -> Alarm:
        message = alarm_message(settings, alarm, result, self._conditions)
        return self._apply(replace(alarm, message=message), event, result)

    def _apply(
        self, alarm: Alarm, event: Event, when: Moment | Result, user: str | None = None, comment: str | None = None
    ) -> Alarm:
        self.alarms[alarm.cause] = changed = alarm.after(event, when.time_ns, user, comment)
        return changed


def _suspect(settings: SensorSettings, cause: Cause, result: Result, named: str | None) -> str | None:
    """Who an alarm of this cause is about, as far as this result tells."""
    if cause is Cause.HARD_SENSOR:
        return settings.hard_sensor
    if cause is Cause.PROCESS:
        return PROCESS
    if cause is Cause.DRIFT:
        return settings.hard_sensor if result.suspect == settings.hard_sensor else UNKNOWN
    return named if (result.value is None) == (cause is Cause.NO_ESTIMATE) else None
