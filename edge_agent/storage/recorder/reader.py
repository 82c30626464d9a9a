"""Reading the recorder's file, also while the agent writes to it. Every call blocks.

Each query is short, since an open one would keep the write-ahead log from being emptied.
"""

import json
import sqlite3
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.alarms.alarm import Alarm, AlarmState, Cause, Event
from edge_agent.core.envelope import FOLDED_FIELDS, Envelope, cells_of
from edge_agent.core.result import Result
from edge_agent.storage.recorder import schema
from edge_agent.storage.recorder.chunks import LONGEST_SPAN_NS, RESULTS, Content, Series
from edge_agent.storage.recorder.exclusions import Exclusion
from edge_agent.storage.recorder.summaries import STEPS_NS, summarised_until, unpack_cells
from edge_agent.storage.sqlite_file import is_damage, stored_version, verify

LATEST_NS = 2**63 - 1
MOST_UNPACKED = 6000  # Chunks, for one trend: about eight hours.
_MOST_SCANNED = 20_000


def within_range(time_ns: int) -> int:
    """A client may ask for the years 1601 to 9999, which 64 bits do not hold."""
    return min(max(time_ns, 0), LATEST_NS)


class Entry(NamedTuple):
    """Where a chunk lies in time."""

    first_ns: int
    last_ns: int
    chunk: int
    series: int


class Reader:
    """Raises one of READ_ERRORS. A damaged chunk is passed over and counted in `damaged`."""

    def __init__(self, path: Path) -> None:
        self._connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
        self._places: dict[str, dict[int, int]] = {}
        self.damaged: set[int] = set()

    def close(self) -> None:
        self._connection.close()

    def open(self) -> bool:
        """Before any query. False if the file has no tables yet."""
        return upgrade_view(self._connection)

    def verify(self, given_up: Callable[[], bool]) -> None:
        """Look through the whole file for damage. It raises as soon as `given_up`."""
        self._connection.set_progress_handler(given_up, 1000)
        verify(self._connection)

    def series(self, kind: str) -> dict[int, Series]:
        rows = self._connection.execute("SELECT id, period_ns, names, fields FROM series WHERE kind = ?", (kind,))
        return {key: Series(kind, period, tuple(json.loads(names)), fields) for key, period, names, fields in rows}

    def units(self, sensors: Collection[str] = ()) -> dict[str, str]:
        """The inputs and hard sensors of these sensors, or of all, each with its unit or an empty text."""
        units: dict[str, str] = {}
        for name, described in self._connection.execute("SELECT name, units FROM sensors ORDER BY rowid"):
            if not sensors or name in sensors:
                units |= {tag: unit or units.get(tag, "") for tag, unit in json.loads(described).items()}
        return units

    def span_ns(self) -> tuple[int, int] | None:
        first_ns, last_ns = self._connection.execute("SELECT min(first_ns), max(last_ns) FROM chunks").fetchone()
        return None if first_ns is None else (first_ns, last_ns)

    def exclusions(self, start_ns: int, end_ns: int) -> list[Exclusion]:
        query = "SELECT tag, why, first_ns, last_ns FROM exclusions WHERE last_ns >= ? AND first_ns <= ?"
        return [Exclusion(*row) for row in self._connection.execute(query, (start_ns, end_ns))]

    def entries(self, series: int, start_ns: int, end_ns: int, *, newest_first: bool = False) -> Iterator[Entry]:
        """The chunks of a series that reach into the span, by their first time."""
        order, beyond = ("DESC", "<") if newest_first else ("ASC", ">")
        query = (
            "SELECT first_ns, last_ns, id, series FROM chunks WHERE series = ? AND first_ns BETWEEN ? AND ?"
            f" AND last_ns >= ? AND (first_ns, last_ns, id) {beyond} (?, ?, ?)"
            f" ORDER BY first_ns {order}, last_ns {order}, id {order} LIMIT ?"
        )
        low_ns, high_ns = start_ns - LONGEST_SPAN_NS, end_ns
        after = (LATEST_NS if newest_first else -LATEST_NS, 0, 0)
        page = 4
        while rows := self._connection.execute(query, (series, low_ns, high_ns, start_ns, *after, page)).fetchall():
            yield from map(Entry._make, rows)
            after, page = rows[-1][:3], min(4 * page, 4096)
            low_ns, high_ns = (low_ns, after[0]) if newest_first else (after[0], high_ns)

    def unpacked(self, chunk: int) -> Content | None:
        """None if the chunk is damaged, or has just made room for a newer one."""
        query = "SELECT blob, fields FROM chunks JOIN series ON series.id = series WHERE chunks.id = ?"
        try:
            row = self._connection.execute(query, (chunk,)).fetchone()
            return Content(*row) if row else None
        except (zlib.error, sqlite3.DatabaseError, TypeError, AttributeError) as error:
            if not is_damage(error):
                raise
            self.damaged.add(chunk)
            return None

    def results(self, sensor: str, start_ns: int, end_ns: int, limit: int, newest_first: bool) -> list[Result]:
        """Of two results with one time, which a clock set back can bring, the one recorded later."""
        sign = -1 if newest_first else 1
        found: dict[int, tuple[int, Content, int, int]] = {}
        for series, column in self._places_of(sensor).items():
            count, reach_ns = 0, -LATEST_NS
            for entry in self.entries(series, start_ns, end_ns, newest_first=newest_first):
                near_ns, far_ns = sorted((sign * entry.first_ns, sign * entry.last_ns))
                if count >= limit and near_ns > reach_ns:
                    break
                if (chunk := self.unpacked(entry.chunk)) is None:
                    continue
                if count < limit:
                    reach_ns = max(reach_ns, far_ns)
                for row, time_ns in enumerate(chunk.times_ns):
                    if start_ns <= time_ns <= end_ns:
                        count += time_ns not in found
                        if time_ns not in found or found[time_ns][0] < entry.chunk:
                            found[time_ns] = entry.chunk, chunk, row, column
        chosen = [found[time_ns] for time_ns in sorted(found, reverse=newest_first)[:limit]]
        return [chunk.result(row, column, sensor) for _, chunk, row, column in chosen]

    def trend(self, sensor: str, start_ns: int, end_ns: int, step_ns: int) -> Envelope:
        """Its step is longer than asked for where only longer ones are still kept. It starts with a whole step."""
        places = self._places_of(sensor)
        stored_ns = self._stored_step_ns(places, start_ns, step_ns)
        envelope = Envelope.empty(-(-step_ns // stored_ns) * stored_ns if stored_ns else step_ns)
        start_ns -= start_ns % envelope.step_ns
        # One snapshot, or a minute that is summarised meanwhile would count twice. It takes milliseconds.
        self._connection.execute("BEGIN")
        with self._connection:
            until = summarised_until(self._connection) if stored_ns else 0
            query = "SELECT time_ns, blob FROM summaries WHERE (series, step_ns) = (?, ?) AND time_ns BETWEEN ? AND ?"
            rows = {
                series: self._connection.execute(query, (series, stored_ns, start_ns, end_ns)).fetchall()
                for series in places
            }
        entries, sampled = list[Entry](), False
        for series, column in places.items():
            found = {
                time_ns: cells[column]
                for time_ns, blob in rows[series]
                if (cells := unpack_cells(stored_ns, time_ns, blob)) is not None
            }
            if len(found) < len(rows[series]):
                self.damaged.add(0)
            if found:
                envelope = envelope.plus(np.array(list(found), np.int64), np.array(list(found.values())))
            rest = self._entries_after(until, series, start_ns, end_ns)
            sampled |= rest is None
            entries += self._one_per_step(until, series, start_ns, end_ns, envelope.step_ns) if rest is None else rest
        envelope = self._with_ticks(envelope, sorted(entries, key=attrgetter("chunk")), places, start_ns, end_ns)
        newest = [next(self.entries(series, 0, end_ns, newest_first=True), None) for series in places]
        # A chunk that was written since the others were listed is left to the caller, who still has its ticks.
        summarised_ns = max((entry.last_ns for entry in newest if entry and entry.chunk <= until), default=-1)
        return replace(envelope, last_ns=max([summarised_ns, *(entry.last_ns for entry in entries)]), sampled=sampled)

    def raised(self, sensor: str, start_ns: int, end_ns: int, step_ns: int) -> list[Alarm]:
        """Of each cause, the first alarm that was raised in each step."""
        query = """
            SELECT alarm, min(time_ns) FROM (SELECT alarm, json_extract(alarm, '$.time_ns') AS time_ns FROM alarms
            WHERE sensor = ? AND json_extract(alarm, '$.event') = 'raised') WHERE time_ns BETWEEN ? AND ?
            GROUP BY time_ns / ?, json_extract(alarm, '$.cause')
        """
        return [read_alarm(text) for text, _ in self._connection.execute(query, (sensor, start_ns, end_ns, step_ns))]

    def alarm_log(self, sensor: str | None, limit: int) -> list[Alarm]:
        where = "" if sensor is None else "WHERE sensor = :sensor"
        query = f"SELECT alarm FROM alarms {where} ORDER BY id DESC LIMIT :limit"
        return [read_alarm(text) for (text,) in self._connection.execute(query, {"sensor": sensor, "limit": limit})]

    def _stored_step_ns(self, places: Collection[int], start_ns: int, step_ns: int) -> int:
        """Which summaries to draw from, or 0 for the ticks: the longest that fit, unless longer ones reach further."""

        def earliest_ns(stored_ns: int) -> int:
            ticks = "SELECT min(first_ns) FROM chunks WHERE series = :series"
            summaries = "SELECT min(time_ns) FROM summaries WHERE (series, step_ns) = (:series, :step)"
            keys = ({"series": series, "step": stored_ns} for series in places)
            found = (self._connection.execute(summaries if stored_ns else ticks, key).fetchone()[0] for key in keys)
            return min((time_ns for time_ns in found if time_ns is not None), default=LATEST_NS)

        chosen_ns = max((stored_ns for stored_ns in STEPS_NS if step_ns % stored_ns == 0), default=0)
        for longer_ns in [stored_ns for stored_ns in STEPS_NS if stored_ns > chosen_ns]:
            if earliest_ns(chosen_ns) > max(start_ns, earliest_ns(longer_ns) + longer_ns - 1):
                chosen_ns = longer_ns
        return chosen_ns

    def _entries_after(self, chunk: int, series: int, start_ns: int, end_ns: int) -> list[Entry] | None:
        """None if they are too many to unpack, as in a file of an earlier release until it has been summarised."""
        newest = self._connection.execute("SELECT ifnull(max(id), 0) FROM chunks").fetchone()[0]
        if chunk and newest - chunk <= _MOST_SCANNED:
            query = (
                "SELECT first_ns, last_ns, id, series FROM chunks NOT INDEXED"
                " WHERE id > ? AND series = ? AND first_ns <= ? AND last_ns >= ?"
            )
            entries = list(map(Entry._make, self._connection.execute(query, (chunk, series, end_ns, start_ns))))
        else:
            entries = list(islice(self.entries(series, start_ns, end_ns), MOST_UNPACKED + 1))
        return [entry for entry in entries if entry.chunk > chunk] if len(entries) <= MOST_UNPACKED else None

    def _one_per_step(self, chunk: int, series: int, start_ns: int, end_ns: int, step_ns: int) -> set[Entry]:
        entries = set()
        while start_ns <= end_ns and (entry := next(self.entries(series, start_ns, end_ns), None)):
            if entry.chunk > chunk:
                entries.add(entry)
            start_ns = (max(entry.last_ns, start_ns) // step_ns + 1) * step_ns
        return entries

    def _with_ticks(
        self, envelope: Envelope, entries: Sequence[Entry], places: Mapping[int, int], start_ns: int, end_ns: int
    ) -> Envelope:
        times_ns, cells = [], []
        for series, some in groupby(entries, attrgetter("series")):
            period = self._connection.execute("SELECT period_ns FROM series WHERE id = ?", (series,)).fetchone()
            columns: dict[str, list[NDArray[Any]]] = {name: [] for name in FOLDED_FIELDS}
            for content in filter(None, (self.unpacked(entry.chunk) for entry in some)):
                times_ns += content.times_ns
                for name, parts in columns.items():
                    parts.append(content.column(name)[:, places[series]].copy())
            if columns["value"]:
                cells.append(
                    cells_of({name: np.concatenate(parts) for name, parts in columns.items()}.__getitem__, *period)
                )
        if not cells:
            return envelope
        # Of two results with one time, the one recorded later.
        unique_ns, latest = np.unique(np.array(times_ns[::-1], np.int64), return_index=True)
        inside = (start_ns <= unique_ns) & (unique_ns <= end_ns)
        return envelope.plus(unique_ns[inside], np.concatenate(cells)[::-1][latest[inside]])

    def _places_of(self, sensor: str) -> dict[int, int]:
        """Each series that holds the sensor, and its column there."""
        if sensor not in self._places:
            query = "SELECT series.id, key FROM series, json_each(names) WHERE kind = ? AND value = ?"
            self._places[sensor] = dict(self._connection.execute(query, (RESULTS, sensor)))
        return self._places[sensor]


def upgrade_view(db: sqlite3.Connection) -> bool:
    """Let a file of an earlier format read as one of today's. False if it has no tables yet."""
    # In one transaction, since an agent that starts meanwhile migrates the file itself.
    db.executescript("PRAGMA temp_store = MEMORY; BEGIN")
    with db:
        found = stored_version(db, schema.FORMAT)
        if 0 < found < schema.FORMAT.version:
            db.execute("CREATE TEMP TABLE series AS SELECT * FROM series")  # It hides the stored one.
            schema.FORMAT.upgrade(db, found)
    return bool(found)


def read_alarm(text: str) -> Alarm:
    fields = json.loads(text)
    fields["cause"] = Cause(fields["cause"])
    fields["cycle"] = AlarmState(fields["cycle"])
    fields["event"] = fields["event"] and Event(fields["event"])
    return Alarm(**fields)
