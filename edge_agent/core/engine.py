"""All the soft sensors of one agent. `run` and `replay` both drive this."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from edge_agent.core.actions import Acknowledge, Action
from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.alarms.outages import Outages
from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Moment, Notice, Outcome, Tick
from edge_agent.core.point import Point
from edge_agent.core.result import Result
from edge_agent.core.results import Results, Roster
from edge_agent.core.settings import SensorSettings
from edge_agent.core.shadow import ShadowScore
from edge_agent.core.stored import Count, checked
from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError, did_you_mean


class Engine:
    """An operator's action that cannot be taken raises InputError and changes nothing."""

    def __init__(self, settings: Sequence[SensorSettings]) -> None:
        self._points: dict[str, Point] = {}
        self.reconfigure(settings)

    def reconfigure(self, settings: Sequence[SensorSettings]) -> None:
        """All or nothing. An untouched sensor runs on as it is; a changed one keeps what still applies."""
        points = {}
        for wanted in settings:
            old = self._points.get(wanted.name)
            points[wanted.name] = point = old if old is not None and old.settings == wanted else Point(wanted)
            if old is not None and point is not old:
                point.restore(old.snapshot())
        self._points = points
        self._outages = Outages(points)
        self._due: dict[int, list[Point]] = {}
        for point in points.values():
            self._due.setdefault(point.settings.model.period_ns, []).append(point)
        self._rosters: dict[int, Roster] = {}
        self._bound: dict[int, tuple[str, ...]] = {}

    @property
    def periods_ns(self) -> list[int]:
        return sorted(self._due)

    def compile(self) -> None:
        """Compile the tick, or load it from the cache. One sensor does it for all, and no state changes."""
        for point in list(self._points.values())[:1]:
            point.estimator.compile()

    def step(self, frame: Frame) -> Tick:
        """One tick of the sensors that have the frame's period."""
        block = frame.values[np.newaxis], frame.qualities[np.newaxis], np.array([frame.steady_ns])
        results: list[Result] = []
        shadows: list[Result] = []
        changes: list[Alarm] = []
        notices: list[Notice] = []
        for point in self.points_for(frame.period_ns, frame.tags):
            results.append(point.step(frame, *block))
            if point.shadowed is not None:
                shadows.append(point.shadowed)
            if point.changes or point.notices:
                new_changes, new_notices = point.take_events()
                changes += new_changes
                notices += new_notices
        made = Results.of(results)
        made.roster = self._rosters.setdefault(frame.period_ns, made.roster)
        return Tick(frame, made, self._outages.follow(frame, made, changes), shadows, notices)

    def points_for(self, period_ns: int, tags: tuple[str, ...]) -> list[Point]:
        """The sensors of a period, ready for frames of these tags."""
        points = self._due.get(period_ns, [])
        if self._bound.get(period_ns) is not tags:
            columns = {tag: column for column, tag in enumerate(tags)}
            for point in points:
                point.bind(columns)
            self._bound[period_ns] = tags
        return points

    def point(self, sensor: str | None) -> Point:
        """The name may be left out where there is only one."""
        if sensor is None:
            if len(self._points) != 1:
                raise InputError(f"Name the sensor. {did_you_mean('', self._points)}")
            (sensor,) = self._points
        if sensor not in self._points:
            raise InputError(f'There is no sensor "{sensor}". {did_you_mean(sensor, self._points)}')
        return self._points[sensor]

    def alarms(self) -> list[Alarm]:
        return [alarm for point in self._points.values() for alarm in point.annunciator.alarms.values()]

    def apply(self, action: Action, now: Moment, user: str) -> Outcome:
        everything = isinstance(action, Acknowledge) and action.everything and action.cause is None
        outcome = Outcome([], [])
        for point in self._points.values() if everything else [self.point(action.sensor)]:
            alarms, notices = action.apply(point, now, user)
            outcome.alarms.extend(alarms)
            outcome.notices.extend(notices)
        return outcome

    def restate_shelves(self, now: Moment) -> None:
        """A shelf ends by steady time. After a step of the clock, that is another time of day than was announced."""
        for annunciator in (point.annunciator for point in self._points.values()):
            for cause, end_ns in annunciator.shelf_ends_ns.items():
                alarm, until_ns = annunciator.alarms[cause], end_ns - now.steady_ns + now.time_ns
                if abs(until_ns - (alarm.shelved_until_ns or 0)) >= SECOND_NS:
                    annunciator.alarms[cause] = replace(alarm, shelved_until_ns=until_ns)

    def orphans(self, snapshot: Mapping[str, Any]) -> list[Alarm]:
        """The alarms in a snapshot whose sensors are no longer here."""
        alarms: list[Alarm] = []
        for name in sorted(snapshot.keys() - self._points.keys()):
            with _malformed_as_value_error():
                alarms += _checked_alarms(name, snapshot[name])
        return alarms

    def snapshot(self) -> dict[str, Any]:
        """Plain JSON, by sensor."""
        return dict(self.snapshots())

    def snapshots(self) -> Iterator[tuple[str, Any]]:
        """The same one by one. No sensor depends on another, so ticks may pass between them."""
        return ((name, point.snapshot()) for name, point in list(self._points.items()))

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """All or nothing: a snapshot that is not one raises ValueError. Context returns only to its own model."""
        points = {name: Point(point.settings) for name, point in self._points.items()}
        with _malformed_as_value_error():
            for name in points.keys() & snapshot.keys():
                _checked_alarms(name, snapshot[name])
                points[name].restore(snapshot[name])
        self._points = points
        self.reconfigure([point.settings for point in points.values()])


@dataclass
class _SavedPoint:
    """What no array holds, so that nothing else would check it."""

    alarms: list[Alarm]
    shelf_ends_ns: dict[str, Count]
    maintenance_ends_ns: Count | None
    score: ShadowScore | None


def _checked_alarms(sensor: str, saved: Mapping[str, Any]) -> list[Alarm]:
    alarms = checked(_SavedPoint, {field.name: saved[field.name] for field in fields(_SavedPoint)}).alarms
    if any(alarm.fields()["sensor"] != sensor for alarm in alarms):
        raise ValueError("an alarm is another sensor's")
    return alarms


@contextmanager
def _malformed_as_value_error() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, OverflowError, TypeError) as error:
        raise ValueError(f"the saved state is malformed ({error!r})") from None
