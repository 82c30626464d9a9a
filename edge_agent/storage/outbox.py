"""Messages that the broker has not yet acknowledged, in SQLite, and the count behind each one's `seq`.

A row holds messages of one tick, and is committed together with their numbers. A failing disk raises nothing: it is
reported in `fault` and `loss`, and numbering goes on. Every call blocks; all but `sync` are made from one thread.
"""

import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from enum import StrEnum
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import msgspec
from isal import isal_zlib

from edge_agent.errors import InputError
from edge_agent.storage.atomic import sync_to_disk
from edge_agent.storage.formats import Format, OtherVersionError
from edge_agent.storage.high_water import POWER_CUT_MARGIN, HighWater
from edge_agent.storage.salvage import UNREADABLE, move_aside, open_damaged, readable_rows
from edge_agent.storage.sqlite_file import (
    PAGE_BYTES,
    damage,
    file_bytes,
    free_bytes,
    is_busy,
    is_damage,
    oldest_until,
    prepare,
    used_bytes,
    verify,
)

FORMAT: Format[sqlite3.Connection] = Format()

_LOG_PAGES = (250, 4000)  # At least and at most. Each checkpoint makes one tick wait for the disk.
_SPARE_PAGES = 1000
_MOST_HELD = 20_000  # Alarm changes that wait in memory for a failing disk.
_FAILURES = *UNREADABLE, OSError
# SQLite has no checksums, and a count that damage had lowered would give a `seq` twice. So this series holds their sum.
_SUM = ""
# The first release does not renew the sum. After a rollback to it, a stale one would pass for damage.
_VOID_SUM = "CREATE TRIGGER IF NOT EXISTS stale AFTER UPDATE ON state BEGIN DELETE FROM counts WHERE series = ''; END"
_TABLES = """
    CREATE TABLE results (id INTEGER PRIMARY KEY, messages INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE alarms (id INTEGER PRIMARY KEY, messages INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE counts (series TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE state (last_id INTEGER NOT NULL, skipped INTEGER NOT NULL, waiting INTEGER NOT NULL);
    INSERT INTO state VALUES (0, 0, 0);
"""


class Lane(StrEnum):
    """In the order in which the size cap takes from them."""

    RESULTS = "results"
    ALARMS = "alarms"


Entry = tuple[str, bytes]
"""A sensor's name, and a JSON object on one line."""


class Batch(NamedTuple):
    id: int
    entries: list[Entry]
    stored: bool = True


def _pack(entries: Sequence[Entry]) -> bytes:
    """ISA-L writes zlib's format in a seventh of zlib's time."""
    return isal_zlib.compress(b"\n".join([sensor.encode() + b"\t" + message for sensor, message in entries]), 1)


class Outbox:
    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path = path
        self.last_id = 0  # Rises at least as fast as any `seq`.
        self.waiting = 0
        self.trimmed = 0  # Messages that the size cap took.
        self.ruined = 0  # Messages that damage took.
        self.fault: str | None = None  # Why nothing can be stored at present.
        self.loss: str | None = None  # What was found damaged.
        self.told: dict[str, str] = {}  # At the start: the state that its last change gave each alarm, unless normal.
        self._unsaved_states: dict[str, str | None] = {}
        self._held: dict[int, tuple[int, bytes]] = {}  # Rows of alarm changes that are not in the file yet, by id.
        self._max_pages = max_bytes // PAGE_BYTES
        self._high_water = HighWater(path.with_suffix(".seq"))
        self._db: sqlite3.Connection | None = None
        self._newest_saved_id = 0  # Of the rows that were saved from a damaged file.
        self._inode = 0  # Of the file that is open.
        self._skipped = 0  # `seq` is this plus the count of its series.
        self._counts: dict[str, int] = {}
        self._counted = 0  # Their sum.
        self._unsaved: dict[str, int] = {}
        self._counts_void = False  # `_skipped` has taken the place of the counts that are in the file.
        self._delivered: set[tuple[Lane, int]] = set()
        self._shrunk: dict[tuple[Lane, int], Sequence[Entry]] = {}

    def open(self) -> int:
        """Returns how many numbers `seq` skips, because they may have been sent and not stored."""
        try:
            db = self._connect()
            verify(db)
            self.last_id, self._skipped, _ = _state(db)
            self._counts = _counts(db)
            self._counted = sum(self._counts.values())
            self.told = {str(alarm): str(state) for alarm, state in db.execute("SELECT alarm, state FROM told")}
        except _FAILURES as error:
            if is_busy(error):
                raise InputError(f"{self.path} is in use by another agent. Give each its own `state_dir`.") from None
            self.last_id, self._skipped, self._counts_void = 0, 0, True
            self._give_up(error)
        unsure = self._high_water.beyond(None if self.fault or self.loss else self.last_id)
        if unsure and not (self._high_water.power_cut or self.fault or self.loss):
            self.loss = f"{self.path} was damaged or incomplete at the start. Results that waited in it may be lost."
        self.last_id = max(self.last_id + unsure, self._newest_saved_id)
        self._skipped += unsure
        if unsure > POWER_CUT_MARGIN * self._high_water.power_cut:
            # A run that could not use this file may have lifted every series to the mark, however far behind it was.
            self._skipped, self._counts, self._counted, self._counts_void = self.last_id, {}, 0, True
        self._commit()
        self.sync()
        return unsure

    def append(self, lane: Lane, entries: Sequence[Entry], states: Mapping[str, str | None] | None = None) -> Batch:
        """Give each entry its `seq` and store them, with the states in which they leave their alarms."""
        self._unsaved_states.update(states or {})
        numbered, counts, unsaved, skipped = [], self._counts, self._unsaved, self._skipped
        ending = "" if lane is Lane.RESULTS else f"/{lane}"
        for sensor, message in entries:
            series = sensor + ending
            counts[series] = unsaved[series] = count = counts.get(series, 0) + 1
            numbered.append((sensor, b'%b,"seq":%d}' % (message[:-1], skipped + count)))
        self._counted += len(entries)
        self.last_id += max(Counter(map(itemgetter(0), entries)).values())
        row = len(numbered), _pack(numbered)
        if lane is Lane.ALARMS and sum(messages for messages, _ in self._held.values()) < _MOST_HELD:
            # The next result replaces a lost one, but nothing would tell of a lost alarm.
            self._held[self.last_id] = row
            self._commit()
            return Batch(self.last_id, numbered)
        return Batch(self.last_id, numbered, self._commit((lane, *row)))

    def keep(self, lane: Lane, row_id: int, entries: Sequence[Entry]) -> None:
        """The row's other entries were delivered."""
        self._shrunk[lane, row_id] = entries
        self._commit()

    def remove(self, delivered: Iterable[tuple[Lane, int]]) -> None:
        self._delivered.update((lane, row_id) for lane, row_id in delivered if not self._held.pop(row_id, None))
        if self._delivered and self._commit() and self._db:
            try:
                # Give space back once most of the file is free; before that, it would mostly move rows about.
                if free_bytes(self._db) > max(_SPARE_PAGES * PAGE_BYTES, 4 * used_bytes(self._db)):
                    self._db.executescript(f"PRAGMA incremental_vacuum({_SPARE_PAGES // 4})")
            except _FAILURES as error:
                self._give_up(error)

    def read(self, lane: Lane, after_id: int, last_id: int, messages: int) -> list[Batch] | None:
        """The oldest rows in that range, until they hold that many messages. None while the disk cannot be read."""
        for _ in range(2):  # Again, from what was saved of a damaged file.
            try:
                return self._read(lane, after_id, last_id, messages)
            except _FAILURES as error:
                self._give_up(error)
        return None

    def sync(self) -> None:
        """Put what was committed beyond the reach of a power cut. From any thread, so that no commit waits for it."""
        # Never the database itself: closing another descriptor of it would release SQLite's lock.
        for path in (Path(f"{self.path}-wal"), self._high_water.path, self.path.parent):
            with suppress(OSError):
                sync_to_disk(path)

    def close(self) -> None:
        self._commit()
        self._disconnect()
        self._high_water.write(self.last_id, closed=True)
        self.sync()

    def _read(self, lane: Lane, after_id: int, last_id: int, messages: int) -> list[Batch]:
        batches: list[Batch] = []
        query = f"SELECT id, body FROM {lane} WHERE id > ? AND id <= ? ORDER BY id"
        held = [(at, body) for at, (_, body) in self._held.items() if lane is Lane.ALARMS and after_id < at <= last_id]
        with closing((self._db or self._connect()).execute(query, (after_id, last_id))) as stored:
            rows = chain(stored, held)
            while messages > 0 and (row := next(rows, None)):
                if not (isinstance(row[0], int) and after_id < row[0] and (entries := _unpack(row[1]))):
                    raise damage("a row is garbled")
                after_id = row[0]
                if (lane, after_id) not in self._delivered:
                    batches.append(Batch(after_id, entries))
                    messages -= len(entries)
        return batches

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self.path, timeout=0, isolation_level=None)
        log_pages = min(max(self._max_pages // 4, _LOG_PAGES[0]), _LOG_PAGES[1])
        pragmas = f"""
            PRAGMA synchronous = NORMAL;
            PRAGMA wal_autocheckpoint = {log_pages};
            PRAGMA journal_size_limit = {(log_pages + 10) * (PAGE_BYTES + 24)};
            CREATE TABLE IF NOT EXISTS told (alarm TEXT PRIMARY KEY, state TEXT) WITHOUT ROWID;
        """
        try:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            prepare(db, FORMAT, _TABLES, pragmas)
            db.execute(_VOID_SUM)
            self.waiting, self._inode = _state(db)[2], self.path.stat().st_ino
        except OtherVersionError as error:
            db.close()
            raise InputError(
                f"{self.path}: {error}. Run the version that wrote it until its backlog is sent, or move it away."
            ) from None
        except _FAILURES:
            db.close()
            raise
        self._db = db
        self._unsaved = dict(self._counts)
        return db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _commit(self, row: tuple[Lane, int, bytes] | None = None) -> bool:
        for _ in range(2):  # Again, into the file that has replaced a damaged one.
            if (stored := self._try_commit(row)) or self.fault:
                break
        return stored

    def _try_commit(self, row: tuple[Lane, int, bytes] | None) -> bool:
        try:
            self._replace_if_deleted()
            db = self._db or self._connect()
            db.execute("BEGIN")
            waiting = self.waiting
            for row_id, held in self._held.items():
                db.execute("INSERT INTO alarms VALUES (?, ?, ?)", (row_id, *held))
                waiting += held[0]
            for (lane, row_id), entries in self._shrunk.items():
                if before := _delete(db, lane, "id = ?", row_id):
                    db.execute(f"INSERT INTO {lane} VALUES (?, ?, ?)", (row_id, len(entries), _pack(entries)))
                    waiting += len(entries) - before
            for lane in Lane:
                if ids := [row_id for its_lane, row_id in self._delivered if its_lane is lane]:
                    waiting -= _delete(db, lane, "id IN (SELECT value FROM json_each(?))", json.dumps(ids))
            if row:
                db.execute(f"INSERT INTO {row[0]} VALUES (?, ?, ?)", (self.last_id, *row[1:]))
                waiting += row[1]
            dropped = self._trim(db) if file_bytes(db) > self._max_pages * PAGE_BYTES else 0
            self._write_state(db, waiting - dropped)
            db.execute("COMMIT")
        except _FAILURES as error:
            self._give_up(error)
            return False
        finally:
            # After the commit, or a kill between the two would leave a gap.
            self._high_water.write(self.last_id)
        self.waiting, self.fault, self._counts_void = waiting - dropped, None, False
        self.trimmed += dropped
        self._unsaved.clear()
        self._unsaved_states.clear()
        self._held.clear()
        self._shrunk.clear()
        self._delivered.clear()
        return True

    def _write_state(self, db: sqlite3.Connection, waiting: int) -> None:
        db.execute("UPDATE state SET last_id = ?, skipped = ?, waiting = ?", (self.last_id, self._skipped, waiting))
        counts = self._unsaved | {_SUM: self._counted + self.last_id + self._skipped + waiting}
        if self._counts_void:
            db.execute("DELETE FROM counts")
        # One statement for all sensors, since each statement gives up and retakes the interpreter's lock.
        db.execute("REPLACE INTO counts SELECT key, value FROM json_each(?)", (msgspec.json.encode(counts).decode(),))
        if self._unsaved_states:
            db.execute("REPLACE INTO told SELECT key, value FROM json_each(?)", (json.dumps(self._unsaved_states),))
            db.execute("DELETE FROM told WHERE state IS NULL")

    def _trim(self, db: sqlite3.Connection) -> int:
        dropped = 0
        for lane in Lane:
            while (excess_bytes := used_bytes(db) - self._max_pages * PAGE_BYTES) > 0:
                # A row takes up to about twice its length.
                if (last_id := oldest_until(db, lane, "body", excess_bytes // 2)) is None:
                    break
                changes = db.total_changes
                dropped += _delete(db, lane, "id <= ?", last_id)
                if db.total_changes == changes:
                    raise damage("a row cannot be found")
        return dropped

    def _replace_if_deleted(self) -> None:
        """A file that is deleted while it is open takes rows as before, and all of them would go with the process."""
        with suppress(OSError):
            if self.path.stat().st_ino == self._inode:
                return
        if old := self._db:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                move_aside(self.path)
                self._connect()
            except _FAILURES:
                return  # It serves until there is a place for a new one.
            with closing(old):
                self._take_rows(old)

    def _take_rows(self, old: sqlite3.Connection) -> None:
        """Fill a new file with the rows that are whole."""
        db = self._db or self._connect()
        waiting = 0
        db.execute("BEGIN")
        with db:
            for lane in Lane:
                for row in readable_rows(old, lane):
                    if _is_count(row[0]) and (entries := _unpack(row[-1])):
                        db.execute(f"INSERT INTO {lane} VALUES (?, ?, ?)", (row[0], len(entries), row[-1]))
                        self._newest_saved_id = max(self._newest_saved_id, row[0])
                        waiting += len(entries)
            self._write_state(db, waiting)
        self.waiting = waiting

    def _give_up(self, error: Exception) -> None:
        if is_damage(error):
            self._disconnect()
            before, self.waiting, self.fault = self.waiting, 0, None
            with suppress(*_FAILURES), closing(open_damaged(move_aside(self.path))) as old:
                self._take_rows(old)
            self.ruined += max(before - self.waiting, 0)
            self.loss = (
                f"{self.path} was damaged and is set aside as {self.path.stem}.damaged. Of the messages that waited in"
                f" it, {self.waiting:,} were saved, and any others are lost. Check the disk."
            )
            return
        self.fault = (
            f"{self.path} cannot be written: {error}. Live results are still sent, but those that the broker misses"
            " are lost. Free some space or check the disk."
        )
        if self._db:
            with suppress(sqlite3.Error):
                self._db.rollback()


def _state(db: sqlite3.Connection) -> tuple[int, int, int]:
    row = db.execute("SELECT last_id, skipped, waiting FROM state").fetchone()
    if row is None or not all(map(_is_count, row)):
        raise damage("its state is missing")
    return row[0], row[1], row[2]


def _counts(db: sqlite3.Connection) -> dict[str, int]:
    counts = dict(db.execute("SELECT series, count FROM counts"))
    if not all(isinstance(series, str) and series.isprintable() and _is_count(counts[series]) for series in counts):
        raise damage("its counts are garbled")
    # The first release kept no sum.
    if counts.pop(_SUM, None) not in (None, sum(counts.values()) + sum(_state(db))):
        raise damage("its counts do not add up")
    return counts


def _is_count(number: object) -> bool:
    return isinstance(number, int) and 0 <= number < 2**53


def _unpack(body: bytes) -> list[Entry]:
    """Empty if it is damaged, which zlib's checksum shows."""
    try:
        lines = [line.partition(b"\t") for line in zlib.decompress(body).split(b"\n")]
        return [(sensor.decode(), message) for sensor, _, message in lines]
    except (zlib.error, TypeError, UnicodeDecodeError):
        return []


def _delete(db: sqlite3.Connection, lane: Lane, where: str, argument: str | int) -> int:
    """The number of messages that went."""
    messages = db.execute(f"SELECT total(messages) FROM {lane} WHERE {where}", (argument,)).fetchone()[0]
    db.execute(f"DELETE FROM {lane} WHERE {where}", (argument,))
    return int(messages)
