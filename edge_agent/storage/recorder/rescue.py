"""Filling a new recorder's file with what is whole in a damaged one."""

import json
import sqlite3
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from edge_agent.storage.recorder import schema
from edge_agent.storage.recorder.chunks import FRAMES, RESULTS, Content
from edge_agent.storage.recorder.exclusions import ALARM, MAINTENANCE, SUSPECT
from edge_agent.storage.recorder.reader import read_alarm, upgrade_view
from edge_agent.storage.recorder.summaries import summarised_until, unpack_cells
from edge_agent.storage.salvage import open_damaged, readable_rows

_GARBLED = *schema.READ_ERRORS, zlib.error, AttributeError
_ROWS_TO_A_COMMIT = 1000  # This keeps the write-ahead log small.

_Row = tuple[Any, ...]


def rescue(damaged: Path, new: sqlite3.Connection) -> None:
    with suppress(*schema.READ_ERRORS), closing(open_damaged(damaged)) as old:
        upgrade_view(old)
        _copy(new, "series", readable_rows(old, "series"), _series)
        # A chunk whose series is lost must go too, or it would be read under the names of a later one.
        fields = dict(new.execute("SELECT id, fields FROM series"))

        def chunk(chunk_id: int, series: int, first_ns: int, last_ns: int, blob: bytes) -> _Row:
            times_ns = Content(blob, fields[series]).times_ns
            return chunk_id, series, times_ns[0], times_ns[-1], blob

        _copy(new, "chunks", readable_rows(old, "chunks"), chunk)

        def summary(row_id: int, series: int, step_ns: int, time_ns: int, blob: bytes) -> _Row:
            _require(series in fields and unpack_cells(step_ns, time_ns, blob) is not None)
            return row_id, series, step_ns, time_ns, blob

        _copy(new, "summaries", readable_rows(old, "summaries"), summary)
        with suppress(*schema.READ_ERRORS), new:
            # The ids of lost chunks are given out again.
            newest = new.execute("SELECT ifnull(max(id), 0) FROM chunks").fetchone()[0]
            new.execute("INSERT INTO summarised VALUES (1, ?)", (min(summarised_until(old), newest),))
        _copy(new, "alarms", readable_rows(old, "alarms"), _alarm)
        for table, whole in (("exclusions", _exclusion), ("sensors", _sensor)):
            for order in ("", "ORDER BY 1 DESC, 2 DESC"):  # From both ends towards the damage.
                with suppress(*schema.READ_ERRORS):
                    _copy(new, table, old.execute(f"SELECT * FROM {table} {order}"), whole)


def _copy(new: sqlite3.Connection, table: str, rows: Iterable[_Row], whole: Callable[..., _Row]) -> None:
    """`whole` gives the row to keep, and raises for one that is garbled."""
    try:
        for count, row in enumerate(rows, 1):
            with suppress(*_GARBLED):
                new.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", whole(*row))
            if count % _ROWS_TO_A_COMMIT == 0:
                new.commit()
    finally:
        new.commit()


def _series(series: int, kind: str, period_ns: int, names: str, fields: str) -> _Row:
    _require(kind in (FRAMES, RESULTS) and period_ns > 0 and json.loads(names) and fields.isprintable())
    return series, kind, period_ns, names, fields


def _alarm(alarm_id: int, sensor: str, text: str) -> _Row:
    return alarm_id, read_alarm(text).sensor, text


def _exclusion(tag: str, why: str, first_ns: int, last_ns: int, chunk: int) -> _Row:
    _require(why in (ALARM, MAINTENANCE, SUSPECT) and tag.isprintable() and 0 < first_ns <= last_ns and chunk >= 0)
    return tag, why, first_ns, last_ns, chunk


def _sensor(name: str, units: str) -> _Row:
    _require(name.isprintable() and isinstance(json.loads(units), dict))
    return name, units


def _require(sound: object) -> None:
    if not sound:
        raise ValueError("the row is garbled")
