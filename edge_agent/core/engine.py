"""All the soft sensors of one agent. `run` and `replay` both drive this."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from edge_agent.core.actions import Acknowledge, Action
from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.alarms.outages import Outages
from edge_agent.core.frame import Frame
from edge_agent.core.group import Group
from edge_agent.core.outcome import Moment, Outcome, Tick
from edge_agent.core.point import Point
from edge_agent.core.rings import LARGE_FLEET
from edge_agent.core.saved import LAYOUT, LAYOUT_KEY, Layout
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

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle of it is like a restart."""
        return Engine, ([point.settings for point in self._points.values()],), self.snapshot()

    def __setstate__(self, snapshot: Mapping[str, Any]) -> None:
        self.restore(snapshot)

    def new_points(self, settings: Sequence[SensorSettings]) -> dict[str, Point]:
        """For the sensors that are new or changed. It is most of a change's work, and ticks may go on meanwhile."""
        return {
            wanted.name: Point(wanted, in_large_fleet=len(settings) > LARGE_FLEET)
            for wanted in settings
            if (old := self._points.get(wanted.name)) is None or old.settings != wanted
        }

    def reconfigure(self, settings: Sequence[SensorSettings], new_points: Mapping[str, Point] | None = None) -> None:
        """All or nothing. An untouched sensor runs on as it is; a changed one keeps what still applies."""
        new_points = self.new_points(settings) if new_points is None else new_points
        for name, point in new_points.items():
            if old := self._points.get(name):
                point.restore(old.snapshot(), Layout())
        self._take_on({one.name: new_points.get(one.name) or self._points[one.name] for one in settings})

    def _take_on(self, points: dict[str, Point]) -> None:
        by_period: dict[int, list[Point]] = {}
        for point in points.values():
            by_period.setdefault(point.settings.model.period_ns, []).append(point)
        self._points, self._outages = points, Outages(points)
        self._groups = defaultdict(
            partial(Group, ()), {period_ns: Group(some) for period_ns, some in by_period.items()}
        )

    @property
    def periods_ns(self) -> list[int]:
        return sorted(period_ns for period_ns, group in self._groups.items() if group.points)

    def compile(self) -> None:
        """Compile the tick, or load it from the cache. One sensor does it for all, and no state changes."""
        for point in list(self._points.values())[:1]:
            point.estimator.compile()

    def step(self, frame: Frame) -> Tick:
        """One tick of the sensors that have the frame's period."""
        tick = self._groups[frame.period_ns].step(frame)
        if tick.alarms or self._outages.unexplained:
            return tick._replace(alarms=self._outages.follow(frame, tick.results, tick.alarms))
        return tick

    def points_for(self, period_ns: int, tags: tuple[str, ...]) -> Sequence[Point]:
        """The sensors of a period, ready for frames of these tags."""
        self._groups[period_ns].bind(tags)
        return self._groups[period_ns].points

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
        """Those that have had an event. The others are normal, and in a fleet they are nearly all."""
        return [alarm for point in self._points.values() for alarm in point.annunciator.alarms.values() if alarm.event]

    def apply(self, action: Action, now: Moment, user: str) -> Outcome:
        everything = isinstance(action, Acknowledge) and action.everything and action.cause is None
        outcome = Outcome([], [])
        for point in self._points.values() if everything else [self.point(action.sensor)]:
            alarms, notices = action.apply(point, now, user)
            self._groups[point.settings.model.period_ns].heed_timers(point)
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

    def snapshot(self) -> dict[str, Any]:
        """Plain JSON, by sensor."""
        return dict(self.snapshots())

    def snapshots(self, only: Collection[str] | None = None) -> Iterator[tuple[str, Any]]:
        """The same one by one, or `only` some parts. No sensor depends on another, so ticks may pass between them."""
        points = self._points  # A change makes another dict, and leaves this one.
        if only is None:
            yield LAYOUT_KEY, LAYOUT
        for name in points if only is None else filter(points.__contains__, only):
            yield name, points[name].snapshot()

    def restore(self, snapshot: Mapping[str, Any], settings: Sequence[SensorSettings] | None = None) -> list[Alarm]:
        """All or nothing: a snapshot that is not one raises ValueError. Context returns only to its own model.

        `settings` take the place of the present ones. Returns the alarms of the sensors that are no longer here.
        """
        settings = [point.settings for point in self._points.values()] if settings is None else settings
        points = {one.name: Point(one, in_large_fleet=len(settings) > LARGE_FLEET) for one in settings}
        orphans: list[Alarm] = []
        try:
            layout = Layout.of(snapshot)
            for name in sorted(snapshot.keys() - {LAYOUT_KEY}):
                alarms = _checked_alarms(name, snapshot[name])
                if name in points:
                    points[name].restore(snapshot[name], layout)
                else:
                    orphans += alarms
        except (AttributeError, LookupError, OverflowError, TypeError) as error:
            raise ValueError(f"the saved state is malformed ({error!r})") from None
        self._take_on(points)
        return orphans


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
