"""The results once more, folded into steps of a minute and longer. They make long trends quick, and outlast the ticks.

They are made from the stored chunks, in the order of recording. So a restart loses nothing, and a file of an earlier
release is caught up with bit by bit.
"""

import sqlite3
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

import numpy as np

from edge_agent.core.envelope import FIGURES, cells_of, fold
from edge_agent.durations import HOUR_NS, MINUTE_NS
from edge_agent.kernels import Floats, Ints
from edge_agent.storage.recorder.chunks import RESULTS, Chunk, Content

STEPS_NS = MINUTE_NS, 10 * MINUTE_NS, HOUR_NS, 12 * HOUR_NS  # Each divides the next.
_CAP_PER_STEP = 20  # So together they take a fifth of the cap at most.
_ROW_BYTES = 80  # Beside the blob, with the indexes.
_CATCH_UP_CHUNKS = 500  # At each write.
_KEY = struct.Struct("<qq")  # The step and the time are in the blob too, where its checksum guards them.
_GARBLED = zlib.error, ValueError, TypeError, LookupError, AttributeError


def pack_cells(step_ns: int, time_ns: int, cells: Floats) -> bytes:
    """In single precision, by figures and byte planes."""
    with np.errstate(over="ignore"):
        planes = cells.astype("<f4").view(np.uint8).reshape(*cells.shape, 4).T
    return zlib.compress(_KEY.pack(step_ns, time_ns) + planes.tobytes(), 1)


def unpack_cells(step_ns: int, time_ns: int, blob: bytes) -> Floats | None:
    """A cell for each sensor of the series, or None if the row is damaged."""
    try:
        content = zlib.decompress(blob)
        planes = np.frombuffer(content, np.uint8, offset=_KEY.size).reshape(4, len(FIGURES), -1)
    except _GARBLED:
        return None
    if _KEY.unpack_from(content) != (step_ns, time_ns):
        return None
    return np.ascontiguousarray(planes.T).view("<f4")[..., 0].astype(np.float64)


def summarised_until(db: sqlite3.Connection) -> int:
    """The id of the newest chunk that is in the summaries."""
    return int(db.execute("SELECT ifnull(max(chunk), 0) FROM summarised").fetchone()[0])


class Summariser:
    """For one connection of the writer, inside its transactions."""

    def __init__(self, max_bytes: int) -> None:
        self._most_bytes = max_bytes // _CAP_PER_STEP
        self._bytes: dict[int, int] = {}  # By step.
        self._minute: int | None = None
        self._waiting_chunks = self._waiting_bytes = 0
        self._behind = True

    def follow(self, db: sqlite3.Connection, added: Sequence[Chunk]) -> None:
        """Once a minute, or sooner if a small cap would drop the chunks first."""
        self._waiting_chunks += len(added)
        self._waiting_bytes += sum(len(chunk.blob) for chunk in added)
        minute = max((chunk.last_ns // MINUTE_NS for chunk in added), default=self._minute)
        if minute == self._minute and not self._behind and self._waiting_bytes < self._most_bytes:
            return
        most = self._waiting_chunks + _CATCH_UP_CHUNKS
        query = "SELECT series, id FROM chunks WHERE id > ? ORDER BY id LIMIT ?"
        waiting = db.execute(query, (summarised_until(db), most)).fetchall()
        self._minute, self._behind = minute, len(waiting) == most
        self._waiting_chunks = self._waiting_bytes = 0
        if not waiting:
            return
        if not self._bytes:
            query = f"SELECT step_ns, sum(length(blob) + {_ROW_BYTES}) FROM summaries GROUP BY step_ns"
            self._bytes = dict.fromkeys(STEPS_NS, 0) | dict(db.execute(query))
        for series, chunks in groupby(sorted(row for row in waiting if type(row[0]) is int), itemgetter(0)):
            with suppress(*_GARBLED):  # A damaged series must not stop the recording of others.
                self._add(db, series, [chunk for _, chunk in chunks])
        db.execute("REPLACE INTO summarised VALUES (1, ?)", (waiting[-1][1],))
        for step_ns in STEPS_NS:
            self._trim(db, step_ns)

    def _add(self, db: sqlite3.Connection, series: int, chunks: Sequence[int]) -> None:
        query = "SELECT period_ns, fields FROM series WHERE id = ? AND kind = ?"
        if not (described := db.execute(query, (series, RESULTS)).fetchone()):
            return
        period_ns, fields = described
        contents = []
        for chunk in chunks:
            try:
                contents.append(
                    Content(db.execute("SELECT blob FROM chunks WHERE id = ?", (chunk,)).fetchone()[0], fields)
                )
            except _GARBLED:
                continue  # Whoever reads it will report it.
        if not contents:
            return
        times_ns: Ints = np.concatenate([content.times_ns for content in contents])
        cells = cells_of(lambda name: np.concatenate([content.column(name) for content in contents]), period_ns)
        for step_ns in STEPS_NS:
            times_ns, cells = fold(times_ns, cells, step_ns)
            for time_ns, cell in zip(times_ns.tolist(), cells, strict=True):
                self._merge(db, (series, step_ns, time_ns - time_ns % step_ns), cell)

    def _merge(self, db: sqlite3.Connection, key: tuple[int, int, int], cells: Floats) -> None:
        _, step_ns, time_ns = key
        query = "SELECT blob FROM summaries WHERE (series, step_ns, time_ns) = (?, ?, ?)"
        if stored := db.execute(query, key).fetchone():
            self._bytes[step_ns] -= len(stored[0]) + _ROW_BYTES
            earlier = unpack_cells(step_ns, time_ns, stored[0])
            if earlier is not None and earlier.shape == cells.shape:
                (cells,) = fold(np.zeros(2, np.int64), np.stack([earlier, cells]), step_ns)[1]
        blob = pack_cells(step_ns, time_ns, cells)
        db.execute("REPLACE INTO summaries VALUES (NULL, ?, ?, ?, ?)", (*key, blob))
        self._bytes[step_ns] += len(blob) + _ROW_BYTES

    def _trim(self, db: sqlite3.Connection, step_ns: int) -> None:
        oldest = "SELECT id, length(blob) FROM summaries WHERE step_ns = ? ORDER BY id LIMIT 1"
        while self._bytes[step_ns] > self._most_bytes and (row := db.execute(oldest, (step_ns,)).fetchone()):
            db.execute("DELETE FROM summaries WHERE id = ?", row[:1])
            self._bytes[step_ns] -= row[1] + _ROW_BYTES
