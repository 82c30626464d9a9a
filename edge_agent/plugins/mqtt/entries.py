"""Results and alarm changes as the JSON that the outbox stores."""

import json
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.result import FIELDS, NO_TIME, Field, Kind, spelt
from edge_agent.core.results import Results
from edge_agent.durations import format_time
from edge_agent.storage.outbox import Entry

_Published = msgspec.defstruct("Published", [field.name for field in FIELDS], gc=False)
_encode = msgspec.json.Encoder().encode
_WORDS = {field.name: [*map(spelt, field.words), None] for field in FIELDS if field.words}  # `NO_WORD` is the last.


def result_entries(results: Results, places: range) -> list[Entry]:
    """Each is `Result.fields` as JSON, made column by column. A NaN is written as null."""
    part = slice(places.start, places.stop)
    sensors, rows = results.roster.sensors[part], results.rows[part]
    others: dict[str, Iterable[Any]] = {
        "time": repeat(format_time(results.time_ns)),
        "sensor": sensors,
        "model": results.roster.models[part],
        "reason": map(results.reasons.get, places),
        "suspect": map(results.suspects.get, places),
    }
    columns = [
        others[field.name] if field.name in others else _published(field, rows[field.attribute].tolist())
        for field in FIELDS
    ]
    return list(zip(sensors, map(_encode, map(_Published, *columns)), strict=True))


def alarm_entries(alarms: Sequence[Alarm]) -> list[Entry]:
    # The slower encoder takes any text, and an operator's comment need not be valid Unicode.
    return [(each.sensor, json.dumps(each.fields(), separators=(",", ":")).encode()) for each in alarms]


def _published(field: Field, column: list[Any]) -> Iterable[Any]:
    if field.kind is Kind.TIME:
        return [None if time_ns == NO_TIME else format_time(time_ns) for time_ns in column]
    return map(_WORDS[field.name].__getitem__, column) if field.words else column
