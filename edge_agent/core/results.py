"""The results of one tick, in columns. An output that serves many sensors reads the columns, and makes no `Result`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np

from edge_agent.core.records import Records, dtype_of, field_names, new_records, struct_of
from edge_agent.core.result import FIELDS, NO_TIME, NO_WORD, Kind, Result, Row

# The fields that `Results.rows` holds, each by its attribute. The others are the time and the texts.
ROW_FIELDS = tuple(field for field in FIELDS[1:] if field.kind is not Kind.TEXT)

ROW = struct_of(Row)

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
    content: bytes  # Of `rows`.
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
            rows.tobytes(),
            {place: result.reason for place, result in enumerate(results) if result.reason is not None},
            {place: result.suspect for place, result in enumerate(results) if result.suspect is not None},
        )

    @property
    def rows(self) -> Records:
        """Of `Row`, by place."""
        return np.frombuffer(self.content, dtype_of(Row))

    def get(self, sensor: str) -> Result | None:
        place = self.roster.places.get(sensor)
        return None if place is None else self[place]

    def only(self, places: Sequence[int]) -> "Results":
        sensors, models = (tuple(map(names.__getitem__, places)) for names in (self.roster.sensors, self.roster.models))
        reasons, suspects = (
            {new: texts[old] for new, old in enumerate(places) if old in texts}
            for texts in (self.reasons, self.suspects)
        )
        return Results(Roster(sensors, models), self.time_ns, self.rows[list(places)].tobytes(), reasons, suspects)

    def __len__(self) -> int:
        return len(self.roster.sensors)

    @overload
    def __getitem__(self, place: int) -> Result: ...
    @overload
    def __getitem__(self, place: slice) -> "Results": ...
    def __getitem__(self, place: int | slice) -> "Result | Results":
        if type(place) is slice:
            return self.only(range(len(self))[place])
        roster = self.roster
        sensor, model = roster.sensors[place], roster.models[place]
        if place < 0:
            place += len(self)
        reason, suspect = self.reasons.get(place), self.suspects.get(place)
        return result_of(self.content, place, self.time_ns, sensor, model, reason, suspect)

    def __iter__(self) -> Iterator[Result]:
        return map(self.__getitem__, range(len(self)))


def _write_result_of() -> Callable[[Any, int, int, str, str, str | None, str | None], Result]:
    """Written out from `FIELDS`, as `dataclasses` writes an `__init__`, since a loop over them takes twice as long."""
    decoded = {
        Kind.NUMBER: "row_{0} if row_{0} == row_{0} else None",  # A NaN is the one value that differs from itself.
        Kind.TIME: f"None if row_{{0}} == {NO_TIME} else row_{{0}}",
        Kind.WORD: "words_{0}[row_{0}]",
    }
    values = ((decoded[field.kind] if field in ROW_FIELDS else "{0}").format(field.attribute) for field in FIELDS)
    source = (
        "def result_of(rows, place, time_ns, sensor, model, reason, suspect):\n"
        f"    {', '.join(f'row_{name}' for name in field_names(Row))} = unpack(rows, place * {ROW.size})\n"
        f"    return new(Result, ({', '.join(values)}))"
    )
    names: dict[str, Any] = {"unpack": ROW.unpack_from, "new": tuple.__new__, "Result": Result}
    names |= {f"words_{field.attribute}": (*field.words, None) for field in ROW_FIELDS}  # `NO_WORD` is the last.
    exec(source, names)
    return names["result_of"]  # type: ignore[no-any-return]


# From the rows' bytes and a place in them, and then the time, the sensor, the model, the reason and the suspect.
result_of = _write_result_of()
