"""The results of one tick, in columns. An output that serves many sensors reads the columns, and makes no `Result`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, overload

from edge_agent.core.records import Records, field_names, new_records
from edge_agent.core.result import FIELDS, NO_TIME, NO_WORD, Kind, Result, Row

# The fields that `Results.rows` holds, each by its attribute. The others are the time and the texts.
ROW_FIELDS = tuple(field for field in FIELDS[1:] if field.kind is not Kind.TEXT)

# A result is picked from a row's values, followed by these four.
_PLACES = {name: place for place, name in enumerate((*field_names(Row), "time_ns", "sensor", "model", "reason"))}
_pick_result = itemgetter(*(_PLACES[field.attribute] for field in FIELDS))
_WORDS = [(_PLACES[field.attribute], (*field.words, None)) for field in ROW_FIELDS if field.words]
_NUMBERS = [_PLACES[field.attribute] for field in ROW_FIELDS if field.kind is Kind.NUMBER]
_TIMES = [_PLACES[field.attribute] for field in ROW_FIELDS if field.kind is Kind.TIME]
_SUSPECT = _PLACES["suspect"]
_NONE = {Kind.NUMBER: math.nan, Kind.TIME: NO_TIME, Kind.WORD: NO_WORD}


@dataclass(frozen=True)
class Roster:
    """The sensors of one period, by their places. The engine gives the same object until a reload."""

    sensors: tuple[str, ...]
    models: tuple[str, ...]  # Their ids.

    @cached_property
    def places(self) -> Mapping[str, int]:
        return {sensor: place for place, sensor in enumerate(self.sensors)}


@dataclass(slots=True, eq=False)
class Results(Sequence[Result]):
    """Nothing in it is ever changed, so it can be queued and read on any thread."""

    roster: Roster
    time_ns: int
    rows: Records  # Of `Row`, by place.
    # By place, for the sensors that have one. Each stays the same object from tick to tick until a text changes.
    reasons: Mapping[int, str]
    suspects: Mapping[int, str]

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Results":
        """From results of one time."""
        results = list(results)
        rows = new_records(Row, len(results))
        for field in ROW_FIELDS:
            values = [getattr(result, field.attribute) for result in results]
            coded = field.words.index if field.words else lambda value: value
            rows[field.attribute] = [_NONE[field.kind] if value is None else coded(value) for value in values]
        return cls(
            Roster(tuple(result.sensor for result in results), tuple(result.model for result in results)),
            results[0].time_ns if results else 0,
            rows,
            {place: result.reason for place, result in enumerate(results) if result.reason is not None},
            {place: result.suspect for place, result in enumerate(results) if result.suspect is not None},
        )

    def get(self, sensor: str) -> Result | None:
        place = self.roster.places.get(sensor)
        return None if place is None else self[place]

    def only(self, places: Sequence[int]) -> "Results":
        sensors, models = (tuple(map(names.__getitem__, places)) for names in (self.roster.sensors, self.roster.models))
        reasons, suspects = (
            {new: texts[old] for new, old in enumerate(places) if old in texts}
            for texts in (self.reasons, self.suspects)
        )
        return Results(Roster(sensors, models), self.time_ns, self.rows[list(places)], reasons, suspects)

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, place: int) -> Result: ...
    @overload
    def __getitem__(self, place: slice) -> "Results": ...
    def __getitem__(self, place: int | slice) -> "Result | Results":
        if isinstance(place, slice):
            return self.only(range(len(self))[place])
        return self._result(place if place >= 0 else place + len(self), self.rows.item(place))

    def __iter__(self) -> Iterator[Result]:
        return map(self.__getitem__, range(len(self.rows)))

    def _result(self, place: int, row: tuple[Any, ...]) -> Result:
        roster = self.roster
        return result_of(
            row,
            self.time_ns,
            roster.sensors[place],
            roster.models[place],
            self.reasons.get(place),
            self.suspects.get(place),
        )


def result_of(
    row: tuple[Any, ...], time_ns: int, sensor: str, model: str, reason: str | None, suspect: str | None
) -> Result:
    """From a row as `item()` gives it. A NaN is the one value that differs from itself."""
    values = [*row, time_ns, sensor, model, reason]
    values[_SUSPECT] = suspect
    for place in _NUMBERS:
        if row[place] != row[place]:
            values[place] = None
    for place, words in _WORDS:
        values[place] = words[row[place]]
    for place in _TIMES:
        if row[place] == NO_TIME:
            values[place] = None
    return tuple.__new__(Result, _pick_result(values))
