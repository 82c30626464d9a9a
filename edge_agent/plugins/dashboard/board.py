"""What the agent last said about each sensor. Ticks only leave references here; the work is done when someone asks."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_agent.core.alarms.alarm import Alarm, AlarmState, Cause
from edge_agent.core.outcome import Tick
from edge_agent.core.present import Present
from edge_agent.core.result import Drift, Health, Result
from edge_agent.core.results import Results
from edge_agent.phrases import natural_order
from edge_agent.ports import SensorInfo
from edge_agent.tags import Quality
from edge_agent.waking import expiry_clock_ns

MOST_RESULTS = 20_000  # Shared among the sensors: about 5 MB.
MOST_RESULTS_EACH = 3600
MOST_ALARM_CHANGES = 10_000  # For when the recorder is off. A lost link brings three for each sensor.


class TagState(NamedTuple):
    value: float | None
    quality: Quality
    reason: str | None


@dataclass(slots=True)
class Track:
    info: SensorInfo
    place: int  # In the natural order of plant units, and of names within each.
    words: str  # By which a filter finds it.
    alarms: dict[Cause, Alarm] = field(default_factory=dict)  # Those that are not normal.


class Board:
    def __init__(self, present: Present) -> None:
        self.tracks: dict[str, Track] = {}  # Replaced and never resized, so a reader may pause while it iterates.
        self.alarm_changes: deque[Alarm] = deque(maxlen=MOST_ALARM_CHANGES)
        self.revision = time.time_ns() // 1000  # Moves with each alarm change, reload and restart.
        self._present = present
        self._recent: dict[int, deque[Results]] = {}  # By period.
        self._tags: tuple[str, ...] = ()
        self._places: dict[str, int] = {}

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        kept = min(MOST_RESULTS_EACH, MOST_RESULTS // max(1, len(sensors)) + 2)
        periods_ns = {info.period_ns for info in sensors}
        self._recent = {period_ns: deque(self._recent.get(period_ns, ()), kept) for period_ns in periods_ns}
        ordered = sorted(sensors, key=_order)
        self.tracks = {info.name: Track(info, place, _words(info)) for place, info in enumerate(ordered)}
        self._note(alarms)

    def offer(self, tick: Tick) -> None:
        if (recent := self._recent.get(tick.frame.period_ns)) is not None:
            recent.append(tick.results)

    def announce(self, alarms: Sequence[Alarm]) -> None:
        self.alarm_changes.extend(alarms)
        self._note(alarms)

    def live(self, track: Track) -> Result | None:
        return self._present.result(track.info.name, expiry_clock_ns())

    def batches(self) -> list[Results]:
        return list(self._present.batches(expiry_clock_ns()))

    def recent(self, track: Track) -> Sequence[Results]:
        """The latest ticks of its period, oldest first. It need not be in each."""
        return self._recent.get(track.info.period_ns, ())

    def is_held(self, track: Track, result: Result) -> bool:
        """Whether the residual is only what the filter was left with when it could last judge."""
        judged = result.quality is Quality.GOOD and result.drift is not Drift.SUSPENDED
        if result.residual is None or (judged and result.health not in (Health.CHECK_FUNCTION, Health.FAILURE)):
            return False
        recent = self.recent(track)
        before = recent[-2].get(result.sensor) if len(recent) > 1 else None
        return before is None or before.residual in (None, result.residual)

    def tag_state(self, track: Track, tag: str) -> TagState:
        """At the last tick of a sensor that is live."""
        frame = self._present.frame(track.info.name)
        if frame.tags is not self._tags:
            self._tags, self._places = frame.tags, {name: place for place, name in enumerate(frame.tags)}
        if (place := self._places.get(tag)) is None:
            return TagState(None, Quality.BAD, "has not been read yet")
        quality = Quality(int(frame.qualities[place]))
        return TagState(None if quality is Quality.BAD else float(frame.values[place]), quality, frame.reasons.get(tag))

    def _note(self, alarms: Sequence[Alarm]) -> None:
        self.revision += 1
        for alarm in alarms:
            if track := self.tracks.get(alarm.sensor):
                if alarm.state is AlarmState.NORMAL:
                    track.alarms.pop(alarm.cause, None)
                else:
                    track.alarms[alarm.cause] = alarm


def _order(info: SensorInfo) -> tuple[object, ...]:
    return info.plant_unit is None, natural_order(info.plant_unit or ""), natural_order(info.name)


def _words(info: SensorInfo) -> str:
    names = info.name, info.plant_unit, info.hard_sensor, *(one.tag for one in info.inputs)
    return " ".join(filter(None, names)).casefold()
