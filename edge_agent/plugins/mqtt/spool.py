"""The event loop's side of the outbox: which messages are still fresh, which are backlog, and which are done.

The disk is worked in one thread, in the order of the calls.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from time import monotonic_ns
from typing import NamedTuple

import structlog

from edge_agent.storage.outbox import Batch, Entry, Lane, Outbox

log = structlog.get_logger()

MOST_UNSTORED = 50_000  # Messages that wait for a slow disk.
_SYNC_EVERY_S = 1.0
_READ_MESSAGES = 50


class Fresh(NamedTuple):
    offered_ns: int
    batch: Batch


@dataclass(slots=True)
class _Row:
    batch: Batch
    done: int = 0  # So many of its entries have had their turn,
    kept: list[Entry] = field(default_factory=list)  # and these of them must wait.


@dataclass(slots=True)
class _Queue:
    """Rows up to `late_id` are backlog, and those up to `read_id` have been read into `draining` or had their turn."""

    fresh: deque[Fresh] = field(default_factory=deque)
    draining: deque[_Row] = field(default_factory=deque)
    read_id: int = 0
    late_id: int = 0
    passed_over: bool = False  # Some entries up to `read_id` still wait.


class Spool:
    def __init__(self, outbox: Outbox, max_delay_ns: int, on_stored: Callable[[], None]) -> None:
        self.unstored = 0
        self._outbox = outbox
        self._max_delay_ns = max_delay_ns
        self._on_stored = on_stored
        self._disk = ThreadPoolExecutor(1, "outbox")
        self._queues = {lane: _Queue() for lane in Lane}
        self._delivered: list[tuple[Lane, int]] = []
        self._lost = 0
        self._trimmed_before_backlog = 0
        self._bug: BaseException | None = None
        self._said: list[str] = []

    def counters(self) -> dict[str, int]:
        return {
            "dropped_total": self._outbox.trimmed + self._outbox.ruined + self._lost,
            "backlog": self._outbox.waiting,
            "unstored": self.unstored,
            "storing": int(self._outbox.fault is None),
        }

    def warnings(self) -> list[str]:
        warnings = [text for text in (self._outbox.fault, self._outbox.loss) if text]
        if self.unstored >= MOST_UNSTORED // 2:
            warnings.append(f"{self._outbox.path}: the disk does not keep up, so results are late or lost.")
        if self._outbox.trimmed > self._trimmed_before_backlog:
            warnings.append(f"{self._outbox.path} is at `max_backlog`, so the oldest results are dropped.")
        return warnings

    async def open(self) -> None:
        if skipped := await asyncio.wrap_future(self._disk.submit(self._outbox.open)):
            log.warning("outbox_seq_skipped", path=str(self._outbox.path), numbers=skipped)
        for lane, queue in self._queues.items():
            if await asyncio.wrap_future(self._disk.submit(self._outbox.read, lane, 0, self._outbox.last_id, 1)) != []:
                queue.late_id = self._outbox.last_id
        self._log_changes()

    async def run(self) -> None:
        synced_id = self._outbox.last_id
        while True:
            await asyncio.sleep(_SYNC_EVERY_S)
            if self._bug:
                raise self._bug
            await self._remove_delivered()
            if synced_id != self._outbox.last_id:
                synced_id = self._outbox.last_id
                await asyncio.to_thread(self._outbox.sync)
            if not self.has_backlog(Lane.RESULTS):
                self._trimmed_before_backlog = self._outbox.trimmed
            self._log_changes()

    async def close(self) -> None:
        await self._remove_delivered()
        await asyncio.wrap_future(self._disk.submit(self._outbox.close))
        self._disk.shutdown()

    def add(
        self,
        lane: Lane,
        count: int,
        entries: Callable[[], Sequence[Entry]],
        offered_ns: int,
        states: Mapping[str, str | None] | None = None,
    ) -> None:
        """Start making and storing that many. They are fresh from then until `max_delay` after they were offered."""
        if self.unstored >= MOST_UNSTORED:
            self._lost += count
            return
        self.unstored += count

        def stored(storing: asyncio.Future[Batch]) -> None:
            self.unstored -= count
            if storing.exception():
                self._bug = storing.exception()
                return
            self._queues[lane].fresh.append(Fresh(offered_ns, storing.result()))
            self._expire(lane)
            self._on_stored()

        storing = self._disk.submit(lambda: self._outbox.append(lane, entries(), states))
        asyncio.wrap_future(storing).add_done_callback(stored)

    def fresh(self, lane: Lane) -> Sequence[Fresh]:
        self._expire(lane)
        return self._queues[lane].fresh

    def take_fresh(self, lane: Lane, offered_by_ns: int) -> list[Fresh]:
        """Each must then be given to `settle`."""
        self._expire(lane)
        queue, taken = self._queues[lane], []
        while queue.fresh and queue.fresh[0].offered_ns <= offered_by_ns:
            taken.append(queue.fresh.popleft())
        return taken

    def settle(self, lane: Lane, batch: Batch, undelivered: Sequence[Entry]) -> None:
        if not batch.stored:
            self._lost += len(undelivered)
            return
        self._keep(lane, batch, undelivered)
        if undelivered:
            self._queues[lane].late_id = max(self._queues[lane].late_id, batch.id)

    def has_backlog(self, lane: Lane) -> bool:
        queue = self._queues[lane]
        return bool(queue.draining) or queue.read_id < queue.late_id

    def backlog(self, lane: Lane, most: int) -> list[Entry]:
        """The oldest entries, as far as they were read. They stay until `drained`."""
        rows = self._queues[lane].draining
        return list(islice((entry for row in rows for entry in row.batch.entries[row.done : row.done + most]), most))

    async def read_backlog(self, lane: Lane, most: int) -> bool:
        """False while the disk cannot be read."""
        queue = self._queues[lane]
        after_id, last_id = queue.read_id, queue.late_id
        await self._remove_delivered()
        reading = self._disk.submit(self._outbox.read, lane, after_id, last_id, max(most, _READ_MESSAGES))
        batches = await asyncio.wrap_future(reading)
        if batches is None:
            return False
        queue.draining.extend(map(_Row, batches))
        queue.read_id = batches[-1].id if batches else last_id
        return True

    def drained(self, lane: Lane, delivered: Sequence[bool]) -> None:
        """What became of each entry of `backlog`. The others are passed over until `rewind`."""
        queue = self._queues[lane]
        for went in delivered:
            row = queue.draining[0]
            if not went:
                row.kept.append(row.batch.entries[row.done])
                queue.passed_over = True
            row.done += 1
            if row.done == len(row.batch.entries):
                self._keep(lane, queue.draining.popleft().batch, row.kept)

    def rewind(self, lane: Lane) -> None:
        """Give what was passed over another turn. Never while `read_backlog` runs."""
        queue = self._queues[lane]
        if queue.passed_over:
            for row in islice(queue.draining, 1):
                self._keep(lane, row.batch, [*row.kept, *row.batch.entries[row.done :]])
            queue.draining.clear()
            queue.read_id, queue.passed_over = 0, False

    def _keep(self, lane: Lane, batch: Batch, entries: Sequence[Entry]) -> None:
        if not entries:
            self._delivered.append((lane, batch.id))
        elif len(entries) < len(batch.entries):
            keeping = self._disk.submit(self._outbox.keep, lane, batch.id, entries)
            keeping.add_done_callback(lambda done: setattr(self, "_bug", self._bug or done.exception()))

    def _expire(self, lane: Lane) -> None:
        fresh, too_old_ns = self._queues[lane].fresh, monotonic_ns() - self._max_delay_ns
        while fresh and fresh[0].offered_ns < too_old_ns:
            batch = fresh.popleft().batch
            self.settle(lane, batch, batch.entries)

    async def _remove_delivered(self) -> None:
        if self._delivered:
            delivered, self._delivered = self._delivered, []
            await asyncio.shield(asyncio.wrap_future(self._disk.submit(self._outbox.remove, delivered)))

    def _log_changes(self) -> None:
        warnings = self.warnings()
        for text in warnings:
            if text not in self._said:
                log.error("outbox_trouble", problem=text)
        if self._said and not warnings:
            log.info("outbox_recovered", path=str(self._outbox.path), dropped=self.counters()["dropped_total"])
        self._said = warnings
