"""Writing results to the plant's own server: the latest only, and never so that an old one looks good.

A server need not apply the writes of one call in order, so what must come first has a call of its own:

1. the alarm, and a quality that is not good;
2. the numbers;
3. a good quality, now that its number is there, or bad if that was refused;
4. the heartbeat, only if the other nodes now tell the truth.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import structlog

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.outcome import Tick
from edge_agent.core.present import write_by_ns
from edge_agent.core.result import Drift, Result
from edge_agent.core.results import Results
from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.plugins.opcua.failures import LinkError
from edge_agent.plugins.opcua.session import Session, open_session
from edge_agent.plugins.opcua.settings import WRITTEN_QUALITIES, WriteBack, WrittenValue
from edge_agent.plugins.opcua.source import OpcUaSource
from edge_agent.plugins.opcua.targets import Target, find_targets
from edge_agent.plugins.opcua.values import holds_what_was_written, status_name
from edge_agent.ports import SensorInfo
from edge_agent.tags import Quality
from edge_agent.waking import expiry_clock_ns

log = structlog.get_logger()

_FAREWELL_S = 3

Slot = tuple[str, str]  # A sensor, and one of the keys of `WriteBack.nodes`.


def _good_if_known(number: float | None) -> tuple[float | None, Quality]:
    return number, Quality.BAD if number is None else Quality.GOOD


def _hours_left(result: Result) -> float | None:
    """A controller has timers, but seldom a calendar."""
    return None if result.due_ns is None else (result.due_ns - result.time_ns) / (3600 * SECOND_NS)


_READINGS: Mapping[str, Callable[[Result], tuple[float | None, Quality]]] = {
    "value": lambda result: (result.value, result.quality),
    "best": lambda result: (result.best, result.best_quality),
    "corrected": lambda result: (result.corrected, result.corrected_quality),
    "gain": lambda result: _good_if_known(result.gain),
    "due": lambda result: _good_if_known(_hours_left(result)),
}


def _quality_slot(slot: Slot) -> Slot:
    return slot[0], WRITTEN_QUALITIES[slot[1]]


class WriteBackOutput:
    def __init__(self, targets: Mapping[str, WriteBack], sources: Mapping[str, OpcUaSource]) -> None:
        """`targets` is by sensor. `sources` is by connection, and is looked up at each write."""
        self._sources = sources
        self._counts = Counter(write_back_writes_total=0, write_back_refused_total=0, write_back_dropped_total=0)
        self._writers = {
            connection: _Writer(
                {name: one for name, one in targets.items() if one.connection == connection}, self._counts
            )
            for connection in {target.connection for target in targets.values()}
        }

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        """A result holds all that is written."""

    def announce(self, alarms: Sequence[Alarm]) -> None:
        """The alarm node follows each result's `drift`."""

    async def open(self) -> None:
        """The sessions are the sources'."""

    def offer(self, tick: Tick) -> None:
        for writer in self._writers.values():
            writer.offer(tick.results, write_by_ns(tick.frame))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for connection in self._writers:
                tasks.create_task(self._deliver(connection))
            await asyncio.Future()

    async def close(self) -> None:
        await asyncio.gather(*map(self._take_leave, self._writers))

    def counters(self) -> Mapping[str, float]:
        return dict(self._counts)

    def warnings(self) -> list[str]:
        return [trouble for writer in self._writers.values() for trouble in writer.troubles.values()]

    async def _deliver(self, connection: str) -> None:
        writer = self._writers[connection]
        while True:
            latest = await writer.waiting()
            source = self._sources.get(connection)
            # The source reports a lost link, and the still heartbeat tells the DCS.
            with suppress(LinkError):
                if source and source.session:
                    await writer.write(source.session, latest)
                    continue
            self._counts["write_back_dropped_total"] += len(latest)

    async def _take_leave(self, connection: str) -> None:
        writer, source = self._writers[connection], self._sources.get(connection)
        if source is None or not writer.quality_slots:
            return
        try:
            async with asyncio.timeout(_FAREWELL_S):
                with suppress(LinkError):
                    if source.session:
                        await writer.mark_bad(source.session)
                        return
                # The source has stopped already.
                async with open_session(source.connection, source.certificates) as session:
                    await writer.mark_bad(session)
        except (LinkError, InputError, TimeoutError):
            log.warning("write_back_not_marked_bad", connection=connection)


class _Writer:
    """For the sensors of one connection."""

    def __init__(self, settings: Mapping[str, WriteBack], counts: Counter[str]) -> None:
        self.troubles: dict[Slot, str] = {}
        self._settings = settings
        self._counts = counts
        self._nodes = {(sensor, key): node for sensor, one in settings.items() for key, node in one.nodes.items()}
        self.quality_slots = [slot for slot in self._nodes if slot[1] in WRITTEN_QUALITIES.values()]
        self._keys = {
            sensor: [key for key, quality in WRITTEN_QUALITIES.items() if {key, quality} & one.nodes.keys()]
            for sensor, one in settings.items()
        }
        self._latest: dict[str, tuple[Result, int]] = {}
        self._offered = asyncio.Event()
        self._beats: Counter[str] = Counter()
        self._targets: dict[Slot, Target] = {}
        self._found_in: tuple[Session, list[str]] | None = None

    def offer(self, results: Results, until_ns: int) -> None:
        for sensor in filter(self._settings.__contains__, results.roster.sensors):
            self._counts["write_back_dropped_total"] += sensor in self._latest
            self._latest[sensor] = results[results.roster.places[sensor]], until_ns
            self._offered.set()

    async def waiting(self) -> dict[str, tuple[Result, int]]:
        await self._offered.wait()
        self._offered.clear()
        latest, self._latest = self._latest, {}
        return latest

    async def write(self, session: Session, latest: Mapping[str, tuple[Result, int]]) -> None:
        await self._find(session)
        # Each number and its quality go by the number's slot.
        numbers: dict[Slot, float] = {}
        qualities: dict[Slot, Quality] = {}
        for sensor, (result, _) in latest.items():
            for key in self._keys[sensor]:
                number, qualities[sensor, key] = self._reading(result, key)
                if number is not None:
                    numbers[sensor, key] = number

        def fresh(sensor: str) -> bool:
            return expiry_clock_ns() < latest[sensor][1]

        warnings: dict[Slot, float] = {_quality_slot(slot): one for slot, one in qualities.items() if one}
        warnings |= {(sensor, "alarm"): result.drift is Drift.ALARM for sensor, (result, _) in latest.items()}
        failed = await self._put(session, warnings)

        # An uncertain number goes only where the DCS has just been told so.
        values = {
            slot: number
            for slot, number in numbers.items()
            if fresh(slot[0]) and (qualities[slot] is Quality.GOOD or self._told(slot, failed))
        }
        written = values.keys() - await self._put(session, values)

        closing: dict[Slot, float] = {}
        for slot, quality in qualities.items():
            if not fresh(slot[0]) or (slot in self._nodes and slot not in written):
                qualities[slot] = Quality.BAD
            if quality is Quality.GOOD or qualities[slot] is not quality:
                closing[_quality_slot(slot)] = qualities[slot]
        failed |= await self._put(session, closing)

        untold = {
            slot for slot, one in qualities.items() if one and slot in self._nodes and not self._told(slot, failed)
        }
        untrue = {sensor for sensor, _ in failed | untold}
        beating = [sensor for sensor in latest if fresh(sensor) and sensor not in untrue]
        self._beats.update(beating)
        await self._put(session, {(sensor, "heartbeat"): self._beats[sensor] for sensor in beating})

    async def mark_bad(self, session: Session) -> None:
        await self._find(session)
        await self._put(session, dict.fromkeys(self.quality_slots, Quality.BAD))

    def _told(self, slot: Slot, failed: set[Slot]) -> bool:
        return _quality_slot(slot) in self._nodes and _quality_slot(slot) not in failed

    def _reading(self, result: Result, key: str) -> tuple[float | None, Quality]:
        """The number to write, if there is one, and its quality."""
        number, quality = _READINGS[key](result)
        limits: WrittenValue | None = getattr(self._settings[result.sensor], key)
        if limits is None:
            return None, quality
        if number is None or quality is Quality.BAD:
            return None, Quality.BAD
        if not limits.min <= number <= limits.max:
            self._refuse((result.sensor, key), f"takes {limits.min:g} to {limits.max:g}, and the number is outside")
            return None, Quality.BAD
        return number * limits.scale, quality

    async def _find(self, session: Session) -> None:
        if self._found_in != (session, session.namespaces):
            self._found_in, self._targets = (session, session.namespaces), {}
        missing = {slot: node for slot, node in self._nodes.items() if slot not in self._targets}
        found = await find_targets(session, list(missing.values()))
        for slot, node in missing.items():
            if isinstance(target := found[node], str):
                self._refuse(slot, target)
            elif slot[1] in WRITTEN_QUALITIES and target.is_boolean:
                self._refuse(slot, "is a Boolean, which cannot hold a number")
            else:
                self._targets[slot] = target

    async def _put(self, session: Session, numbers: Mapping[Slot, float]) -> set[Slot]:
        """Writes those that are configured, and returns the ones among them that failed."""
        writes = {}
        for slot, number in numbers.items():
            if target := self._targets.get(slot):
                if slot[1] == "heartbeat":
                    number = target.beat(int(number))
                elif slot[1] in WRITTEN_QUALITIES.values() and target.is_boolean:
                    number = number == Quality.GOOD
                if (variant := target.holding(number)) is None:
                    self._refuse(slot, f"is of type {target.type.name}, which the number does not fit")
                else:
                    writes[slot] = target.node, variant
        failed = numbers.keys() & self._nodes.keys()
        for slot, status in zip(writes, await session.write(list(writes.values())), strict=True):
            if holds_what_was_written(status.value):
                failed.remove(slot)
                self._counts["write_back_writes_total"] += 1
                if self.troubles.pop(slot, None):
                    log.info("write_back_resumed", sensor=slot[0], key=slot[1])
            else:
                # A download may have changed its type.
                self._targets.pop(slot, None)
                self._refuse(slot, f"refused the write ({status_name(status.value)})")
        return failed

    def _refuse(self, slot: Slot, reason: str) -> None:
        self._counts["write_back_refused_total"] += 1
        trouble = f'The {slot[1]} of "{slot[0]}" is not written: {self._nodes[slot]} {reason}.'
        if self.troubles.get(slot) != trouble:
            self.troubles[slot] = trouble
            log.warning("write_back_refused", sensor=slot[0], key=slot[1], node=self._nodes[slot], reason=reason)
