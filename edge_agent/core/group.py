"""The sensors of one period. One call of the kernel steps them all, and Python sees only those that call for it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Moment, Notice, Outcome, Tick
from edge_agent.core.point import Point
from edge_agent.core.reasons import FROM_TROUBLES
from edge_agent.core.records import dtype_of
from edge_agent.core.result import Row
from edge_agent.core.results import ROW, Results, Roster
from edge_agent.core.texts import updated
from edge_agent.core.tick.step import ADDRESS, CALLS, run_ticks
from edge_agent.core.tick.workspace import Call

_ANY_CALL = sum(Call)
_QUIET: tuple[Sequence[Alarm], Sequence[Notice]] = (), ()
_new = tuple.__new__  # A named tuple's own constructor takes a tenth of a step.


class Group:
    def __init__(self, points: Sequence[Point]) -> None:
        self.points = points
        sensors = [point.settings for point in points]
        self._roster = Roster(tuple(one.name for one in sensors), tuple(one.model.id for one in sensors))
        self._shadowed = [(place, point) for place, point in enumerate(points) if point.shadow]
        # The shadows are stepped in the same call, after all the sensors.
        estimators = [one.estimator for one in points] + [one.shadow for one in points if one.shadow]
        self._sensors = np.zeros((2, len(estimators)), np.int64)
        self._sensors[ADDRESS] = [estimator.address for estimator in estimators]
        self._content = memoryview(bytearray(ROW.size * len(estimators)))
        self._rows, self._published = (
            np.frombuffer(self._content, dtype_of(Row)),
            self._content[: ROW.size * len(points)],
        )
        self._steady_ns = np.zeros(1, np.int64)
        self._referenced = [(place, one.reference.tag) for place, one in enumerate(sensors) if one.reference]
        # What the last frame had, and what was made of it.
        self._tags: tuple[str, ...] | None = None
        self._troubles: Mapping[str, str] | None = None
        self._stamps_ns: Mapping[str, int] = {}
        self._reasons: dict[int, str] = {}
        self._suspects: dict[int, str] = {}
        self._timers_ns: dict[int, int] = {}  # By place, when each sensor's next one ends.
        self._due_ns = math.inf  # None ends before.
        self._take_words(range(len(points)))
        for point in points:
            self.heed_timers(point)

    def bind(self, tags: tuple[str, ...]) -> None:
        """Get ready for frames of these tags."""
        if tags != self._tags:
            columns = {tag: column for column, tag in enumerate(tags)}
            for point in self.points:
                point.bind(columns)
        self._tags = tags

    def heed_timers(self, point: Point) -> None:
        """After anything that may have started one."""
        if (due_ns := point.due_ns) is not None:
            self._timers_ns[self._roster.places[point.settings.name]] = due_ns
            self._due_ns = min(self._due_ns, due_ns)

    def step(self, frame: Frame) -> Tick:
        if frame.tags is not self._tags:
            self.bind(frame.tags)
        self._steady_ns[0] = steady_ns = frame.steady_ns
        time_ns = frame.time_ns
        expired = self._expire(Moment(time_ns, steady_ns)) if steady_ns >= self._due_ns else None
        called = run_ticks(
            self._sensors, frame.values, frame.qualities, self._steady_ns, time_ns - steady_ns, self._rows, _ANY_CALL
        )
        if self._shadowed:
            self._score_shadows(steady_ns)
        alarms, notices = _QUIET
        if called or expired or frame.reasons != self._troubles or frame.stamps_ns != self._stamps_ns:
            alarms, notices = self._attend(frame, *expired or ([], Outcome([], [])))
        results = Results(self._roster, time_ns, self._published.tobytes(), self._reasons, self._suspects)
        return _new(Tick, (frame, results, alarms, notices))

    def _score_shadows(self, steady_ns: int) -> None:
        for shadow_place, (place, point) in enumerate(self._shadowed, len(self.points)):
            row, shadow_row = (self._content[ROW.size * at : ROW.size * (at + 1)] for at in (place, shadow_place))
            point.score_shadow((steady_ns,), row, shadow_row)

    def _expire(self, now: Moment) -> tuple[list[int], Outcome]:
        """The places whose timers are due, and what came of them before the tick."""
        due = sorted(place for place, due_ns in self._timers_ns.items() if due_ns <= now.steady_ns)
        events = Outcome([], [])
        for place in due:
            del self._timers_ns[place]
            self.points[place].expire(now, events)
        self._due_ns = min(self._timers_ns.values(), default=math.inf)
        return due, events

    def _attend(self, frame: Frame, due: list[int], events: Outcome) -> Outcome:
        calls, points, stamps_ns = self._sensors[CALLS, : len(self.points)], self.points, frame.stamps_ns
        if frame.reasons != self._troubles:
            calls[FROM_TROUBLES[self._rows["why"][: len(points)]]] |= Call.WORDS.value
        if stamps_ns != self._stamps_ns:
            restamped = [place for place, tag in self._referenced if stamps_ns.get(tag) != self._stamps_ns.get(tag)]
            calls[restamped] |= Call.SAMPLE.value
        if due:
            calls[due] |= Call.SAMPLE.value
        self._troubles, self._stamps_ns = frame.reasons, stamps_ns
        now = Moment(frame.time_ns, frame.steady_ns)
        (places,) = calls.nonzero()
        for place, call in zip(places.tolist(), calls[places].tolist(), strict=True):
            points[place].attend(call, now, frame.reasons, stamps_ns, events)
        for place in due:
            self.heed_timers(points[place])
        self._take_words(places.tolist())
        return events

    def _take_words(self, places: Sequence[int]) -> None:
        estimators = {place: self.points[place].estimator for place in places}
        self._reasons = updated(self._reasons, {place: one.reason for place, one in estimators.items()})
        self._suspects = updated(self._suspects, {place: one.suspect for place, one in estimators.items()})
