"""The recorder as the agent sees it: an Output that takes the ticks, and the Archive that gives them back.

History matters less than estimating, so no trouble with the disk or the file ever reaches the caller.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import structlog

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.envelope import Envelope
from edge_agent.core.outcome import Tick
from edge_agent.core.result import Result
from edge_agent.ports import SensorInfo
from edge_agent.storage.formats import OtherVersionError
from edge_agent.storage.recorder import schema
from edge_agent.storage.recorder.reader import Reader, within_range
from edge_agent.storage.recorder.writer import SPARE_BYTES, Writer
from edge_agent.storage.sqlite_file import is_damage

log = structlog.get_logger()
Item = TypeVar("Item")

FLUSH_EVERY_S = 5.0
MOST_QUEUED_BYTES = 32_000_000  # About two minutes of 1,000 sensors.
MOST_QUEUED_ALARMS = 20_000


class Recorder:
    def __init__(self, state_dir: Path, max_bytes: int, flush_every_s: float = FLUSH_EVERY_S) -> None:
        self.path = state_dir / schema.FILE_NAME
        self._flush_every_s = flush_every_s
        self._writer = Writer(self.path, max_bytes)
        self._write_thread = ThreadPoolExecutor(1, "recorder")
        self._read_turn = asyncio.Lock()  # Queries take one thread between them, whatever clients ask.
        self._sensors: Sequence[SensorInfo] = ()
        self._ticks: deque[Tick] = deque()
        self._queued_bytes = 0
        self._writing: Sequence[Tick] = ()
        self._alarms: deque[Alarm] = deque(maxlen=MOST_QUEUED_ALARMS)
        self._unwritten_alarms: Sequence[Alarm] = ()
        self._due = asyncio.Event()
        self._troubles: dict[str, str] = {}
        self._damage: Exception | None = None  # Found in reading, and left for the next write to mend.
        self._mended = self._closing = False
        self._written_ticks = self._dropped_ticks = self._dropped_alarms = 0

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        self._sensors = tuple(sensors)

    async def open(self) -> None:
        await self.flush()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.verify())
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._flush_every_s):
                        await self._due.wait()
                await self.flush()

    async def verify(self) -> None:
        """Appending touches few pages, so damage to the others would show only when the history is needed."""

        def verify() -> None:
            with closing(Reader(self.path)) as reader:
                reader.verify(lambda: self._closing)

        try:
            await asyncio.to_thread(verify)
        except schema.READ_ERRORS as error:
            self._note_damage(error)

    async def close(self) -> None:
        self._closing = True
        await self.flush()
        await asyncio.wrap_future(self._write_thread.submit(self._writer.close))
        self._write_thread.shutdown()

    def offer(self, tick: Tick) -> None:
        self._ticks.append(tick)
        self._queued_bytes += _weight_bytes(tick)
        while self._queued_bytes > MOST_QUEUED_BYTES and len(self._ticks) > 1:
            self._queued_bytes -= _weight_bytes(self._ticks.popleft())
            self._dropped_ticks += 1
            self._complain("recorder_behind", "The disk is too slow for the recorder, which is dropping ticks.")
        if self._queued_bytes > MOST_QUEUED_BYTES // 4:
            self._due.set()

    def announce(self, alarms: Sequence[Alarm]) -> None:
        self._dropped_alarms += max(0, len(self._alarms) + len(alarms) - MOST_QUEUED_ALARMS)
        self._alarms.extend(alarms)
        if alarms and "recorder_failed" not in self._troubles:
            self._due.set()

    def counters(self) -> Mapping[str, float]:
        return {
            "recorder_ticks_total": self._written_ticks,
            "recorder_dropped_ticks_total": self._dropped_ticks,
            "recorder_dropped_alarms_total": self._dropped_alarms,
            "recorder_queued_ticks": len(self._ticks),
            "recorder_bytes": self._writer.size_bytes,
            "recorder_failing": int("recorder_failed" in self._troubles),
        }

    def warnings(self) -> list[str]:
        return list(self._troubles.values())

    async def flush(self) -> None:
        """Write what is queued. Ticks that the disk refuses are dropped; alarm changes are kept for the next try."""
        ticks, alarms = list(self._ticks), list(self._alarms)
        self._ticks.clear()
        self._alarms.clear()
        self._due.clear()
        self._queued_bytes = 0
        self._writing, self._unwritten_alarms = ticks, alarms
        self._troubles.pop("recorder_behind", None)
        # Shielded, since a write that was cancelled before its turn would lose what has left the queue.
        await asyncio.shield(self._write(ticks, alarms))

    async def _write(self, ticks: Sequence[Tick], alarms: Sequence[Alarm]) -> None:
        try:
            await asyncio.wrap_future(self._write_thread.submit(self._store, self._sensors, ticks, alarms))
        except schema.WRITE_ERRORS as error:
            fix = "Move it away." if isinstance(error, OtherVersionError) else "Check the disk and its space."
            self._complain("recorder_failed", f"Nothing is being recorded. {self.path}: {error}. {fix}")
            self._dropped_ticks += len(ticks)
            newer = list(self._alarms)
            self._alarms.clear()
            self.announce([*alarms, *newer])
        else:
            self._written_ticks += len(ticks)
            if ticks and "recorder_failed" in self._troubles:
                del self._troubles["recorder_failed"]
                log.info("recorder_resumed", dropped_ticks=self._dropped_ticks)
            if self._writer.short_of_disk:
                self._complain(
                    "recorder_short_of_disk",
                    f"The disk of {self.path} has less than {SPARE_BYTES // 10**6} MB free, so the recorder has"
                    " stopped growing and keeps a shorter history. Free some space.",
                )
            else:
                self._troubles.pop("recorder_short_of_disk", None)
        self._writing = self._unwritten_alarms = ()

    def _store(self, sensors: Sequence[SensorInfo], ticks: Sequence[Tick], alarms: Sequence[Alarm]) -> None:
        if self._damage and not (self._mended or self._closing):
            self._mend(self._damage)
        try:
            self._writer.write(sensors, ticks, alarms)
        except schema.WRITE_ERRORS as error:
            if not is_damage(error):
                raise
            self._mend(error)
            self._writer.write(sensors, ticks, alarms)

    def _note_damage(self, error: Exception) -> None:
        if is_damage(error):
            self._damage = error

    def _mend(self, error: Exception) -> None:
        self._mended = True  # A query that fails again and again must not have the file copied each time.
        aside = self._writer.set_aside()
        self._complain(
            "recorder_damaged",
            f"The recorder's file was damaged ({error}). It is now {aside}, and a new one has begun with what could be"
            " saved. Check the disk.",
        )

    def _complain(self, event: str, message: str) -> None:
        if event not in self._troubles:
            log.error(event, message=message)
        self._troubles[event] = message

    async def results(
        self, sensor: str, start_ns: int, end_ns: int, limit: int, *, newest_first: bool = False
    ) -> Sequence[Result]:
        start_ns, end_ns = within_range(start_ns), within_range(end_ns)
        queued = self._queued(sensor, start_ns, end_ns)
        stored = await self._read(lambda reader: reader.results(sensor, start_ns, end_ns, limit, newest_first))
        by_time = {result.time_ns: result for result in (*stored, *queued)}
        return [by_time[time_ns] for time_ns in sorted(by_time, reverse=newest_first)[:limit]]

    async def trend(self, sensor: str, start_ns: int, end_ns: int, step_ns: int) -> Envelope:
        start_ns, end_ns = within_range(start_ns), within_range(end_ns)
        queued = [(tick.frame.period_ns, tick.results) for tick in (*self._writing, *self._ticks)]
        stored = await self._read(lambda reader: [reader.trend(sensor, start_ns, end_ns, step_ns)])
        return (stored[0] if stored else Envelope.empty(step_ns)).continued(sensor, queued, start_ns, end_ns)

    async def raised(self, sensor: str, start_ns: int, end_ns: int, step_ns: int) -> Sequence[Alarm]:
        start_ns, end_ns = within_range(start_ns), within_range(end_ns)
        return await self._read(lambda reader: reader.raised(sensor, start_ns, end_ns, step_ns))

    async def alarm_log(self, sensor: str | None, limit: int) -> Sequence[Alarm]:
        queued = [alarm for alarm in (*self._unwritten_alarms, *self._alarms) if sensor in (None, alarm.sensor)]
        stored = await self._read(lambda reader: reader.alarm_log(sensor, limit))
        # A change that was written meanwhile is in both.
        times_ns = {alarm.time_ns for alarm in queued}
        written = {alarm for alarm in stored if alarm.time_ns in times_ns}
        return [*(alarm for alarm in reversed(queued) if alarm not in written), *stored][:limit]

    def _queued(self, sensor: str, start_ns: int, end_ns: int) -> list[Result]:
        ticks = [tick for tick in (*self._writing, *self._ticks) if start_ns <= tick.frame.time_ns <= end_ns]
        return [result for tick in ticks if (result := tick.results.get(sensor))]

    async def _read(self, query: Callable[[Reader], list[Item]]) -> list[Item]:
        def read() -> tuple[list[Item], set[int]]:
            with closing(Reader(self.path)) as reader:
                return query(reader) if reader.open() else [], reader.damaged

        try:
            async with self._read_turn:
                items, damaged = await asyncio.to_thread(read)
        except schema.READ_ERRORS as error:
            self._complain("recorder_unreadable", f"History cannot be read. {self.path}: {error}.")
            self._note_damage(error)
            return []
        self._troubles.pop("recorder_unreadable", None)
        if damaged:
            self._complain("recorder_chunk_damaged", f"Part of {self.path} is damaged and left out. Check the disk.")
        return items


def _weight_bytes(tick: Tick) -> int:
    """Roughly what it holds in memory."""
    return 1000 + 9 * len(tick.frame.tags) + tick.results.rows.nbytes + 200 * len(tick.results.reasons)
