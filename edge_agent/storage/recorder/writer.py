"""Adding to the recorder's file and keeping it under its cap. Every call blocks, and all come from one thread."""

import json
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.outcome import Tick
from edge_agent.ports import SensorInfo
from edge_agent.storage.recorder import schema
from edge_agent.storage.recorder.chunks import Chunk, Series, pack
from edge_agent.storage.recorder.exclusions import Exclusions
from edge_agent.storage.recorder.rescue import rescue
from edge_agent.storage.recorder.summaries import Summariser
from edge_agent.storage.salvage import files_of, move_aside
from edge_agent.storage.sqlite_file import PAGE_BYTES, file_bytes, free_bytes, oldest_until, prepare, used_bytes

SPARE_BYTES = 100_000_000  # Left free on the disk: the checkpoint and the outbox matter more than history.
_CACHED_PAGES = 64  # The writer appends, so a larger cache would only fill with pages that it never reads again.
OVERHEAD_BYTES = 130_000  # SQLite's index of its log, and the pages of indexes and summaries that any write touches.
ALARM_BYTES = 600  # About the size of one change. The alarm log may take a tenth of the cap.


class Writer:
    """Raises one of WRITE_ERRORS, and opens the file again at the next call."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._log_bytes = min(max_bytes // 16, 4_000_000)
        self._connection: sqlite3.Connection | None = None
        self._series: dict[Series, int] = {}
        self._described: Sequence[SensorInfo] | None = None
        self._exclusions = Exclusions()
        self._summariser = Summariser(max_bytes)
        self.size_bytes = 0
        self.short_of_disk = False

    def write(self, sensors: Sequence[SensorInfo], ticks: Sequence[Tick], alarms: Sequence[Alarm]) -> None:
        """All or nothing, and on the disk when it returns."""
        chunks = list(pack(ticks))
        exclusions = self._exclusions.extended_by(ticks, {sensor.name: sensor.hard_sensor for sensor in sensors})
        try:
            if not self._path.exists():  # Deleted by hand to free the disk, which it does not do while it is open.
                self.close()
            connection = self._connection or self._connect()
            self._make_room(connection, sum(len(chunk.blob) for chunk in chunks) + ALARM_BYTES * len(alarms))
            with connection:
                if sensors is not self._described:
                    connection.executemany("REPLACE INTO sensors VALUES (?, ?)", map(_sensor_row, sensors))
                newest = max((self._add_chunk(connection, chunk) for chunk in chunks), default=0)
                rows = [(*exclusion, newest) for exclusion in exclusions]
                connection.executemany("REPLACE INTO exclusions VALUES (?, ?, ?, ?, ?)", rows)
                self._add_alarms(connection, alarms)
                self._summariser.follow(connection, chunks)
            self._described = sensors
            self.size_bytes = sum(file.stat().st_size for file in files_of(self._path))
        except schema.WRITE_ERRORS:
            self.close()
            raise

    def set_aside(self) -> Path:
        """Keep a damaged file, in place of any earlier one, and begin anew with what can be read of it."""
        self.close()
        aside = move_aside(self._path)
        with suppress(FileNotFoundError):
            if shutil.disk_usage(aside.parent).free > aside.stat().st_size + SPARE_BYTES:
                rescue(aside, self._connect())
        return aside

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = self._described = None
        self._series.clear()
        self._summariser = Summariser(self._max_bytes)

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = connection = sqlite3.connect(self._path)
        pragmas = f"""
            PRAGMA synchronous = FULL;
            PRAGMA cache_size = {_CACHED_PAGES};
            PRAGMA wal_autocheckpoint = {self._log_bytes // PAGE_BYTES};
            PRAGMA journal_size_limit = {self._log_bytes};
        """
        prepare(connection, schema.FORMAT, schema.TABLES, pragmas)
        return connection

    def _add_chunk(self, connection: sqlite3.Connection, chunk: Chunk) -> int:
        series = chunk.series
        if series not in self._series:
            row = series.kind, series.period_ns, json.dumps(series.names), series.fields
            query = "SELECT id FROM series WHERE (kind, period_ns, names, fields) = (?, ?, ?, ?)"
            adding = "INSERT INTO series VALUES (NULL, ?, ?, ?, ?)"
            known = connection.execute(query, row).fetchone()
            self._series[series] = known[0] if known else connection.execute(adding, row).lastrowid or 0
        added = connection.execute("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)", (self._series[series], *chunk[1:]))
        return added.lastrowid or 0

    def _add_alarms(self, connection: sqlite3.Connection, alarms: Sequence[Alarm]) -> None:
        if alarms:
            rows = [(alarm.sensor, json.dumps(asdict(alarm))) for alarm in alarms]
            connection.executemany("INSERT INTO alarms VALUES (NULL, ?, ?)", rows)
            most = self._max_bytes // 10 // ALARM_BYTES
            connection.execute("DELETE FROM alarms WHERE id <= (SELECT max(id) FROM alarms) - ?", (most,))

    def _make_room(self, connection: sqlite3.Connection, coming_bytes: int) -> None:
        # What is coming lies in the write-ahead log as well as in the file, and rows do not fill their pages.
        most_bytes = self._max_bytes - OVERHEAD_BYTES - self._log_bytes
        cap_bytes = most_bytes - self._log_bytes - 2 * coming_bytes
        room_bytes = max(0, shutil.disk_usage(self._path.parent).free - SPARE_BYTES)
        disk_bytes = file_bytes(connection) + room_bytes
        excess_bytes = used_bytes(connection) + coming_bytes - min(cap_bytes, disk_bytes)
        self.short_of_disk = disk_bytes < cap_bytes and room_bytes <= coming_bytes
        while excess_bytes > 0:
            freed_bytes = self._drop_oldest(connection, min(excess_bytes, self._log_bytes))
            excess_bytes = excess_bytes - freed_bytes if freed_bytes else 0
        # The cap was lowered. Small steps keep the write-ahead log small.
        while file_bytes(connection) > most_bytes and free_bytes(connection):
            connection.executescript(f"PRAGMA incremental_vacuum({self._log_bytes // PAGE_BYTES + 1})")

    def _drop_oldest(self, connection: sqlite3.Connection, wanted_bytes: int) -> int:
        """Returns the bytes that this freed, or 1 if it freed no whole page; 0 only when no chunk is left."""
        free_before = free_bytes(connection)
        if (last := oldest_until(connection, "chunks", "blob", wanted_bytes)) is None:
            return 0
        with connection:
            connection.execute("DELETE FROM chunks WHERE id <= ?", (last,))
            connection.execute("DELETE FROM exclusions WHERE chunk <= ?", (last,))
            unused = " AND ".join(
                f"NOT EXISTS (SELECT 1 FROM {table} WHERE {table}.series = series.id)"
                for table in ("chunks", "summaries")
            )
            if connection.execute(f"DELETE FROM series WHERE {unused}").rowcount:
                self._series.clear()
        return max(1, free_bytes(connection) - free_before)


def _sensor_row(sensor: SensorInfo) -> tuple[str, str]:
    units = {item.tag: item.unit for item in sensor.inputs}
    if sensor.hard_sensor is not None:
        units[sensor.hard_sensor] = sensor.unit
    return sensor.name, json.dumps(units)
