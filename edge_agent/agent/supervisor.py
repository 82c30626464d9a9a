"""Running the plugins' sources and outputs, and replacing them while ticks go on.

A change is `prepare`, `open` and `switch`. If either of the first two raises, all that ran before runs on.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import structlog

from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.agent.state.lineup import Lineup
from edge_agent.agent.wiring import sensor_info, tag_rules
from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.envelope import Envelope
from edge_agent.core.outcome import Tick
from edge_agent.core.result import Result
from edge_agent.core.sampler import Sampler
from edge_agent.errors import InputError
from edge_agent.plugin import Blueprint
from edge_agent.plugins import blueprints, plugin_of
from edge_agent.ports import Archive, Linked, Output, SensorInfo, Services, Source
from edge_agent.sections import signature_of
from edge_agent.tags import LinkStatus

CLOSE_WITHIN_S = 20
_MOST_HELD = 1000
_RECONFIGURED = "connecting with the new settings"

log = structlog.get_logger()


class _SourceRun:
    """One run of a source, and its inlet. A source that is told to stop may still have an answer in hand."""

    def __init__(self, sampler: Sampler, name: str) -> None:
        self.take = sampler.take  # Without a lease a reading counts for nothing, and the next run discards it.
        self.is_up = self.is_stopped = False
        self._sampler, self._name = sampler, name

    def start(self, source: Source, before: "_SourceRun | None", reason: str, tasks: asyncio.TaskGroup) -> None:
        run = self._run(source, before.task if before else None, reason)
        self.task: asyncio.Task[None] = tasks.create_task(run, name=f"source {self._name}")

    def stop(self, reason: str) -> None:
        self.link(LinkStatus.down(self._name, reason))
        self.is_stopped = True
        self.task.cancel()

    def link(self, status: LinkStatus) -> None:
        if not self.is_stopped:
            self.is_up = status.alive_until_ns is not None
            self._sampler.link(status)

    async def _run(self, source: Source, before: asyncio.Task[None] | None, reason: str) -> None:
        # The one before it holds the same client id or a scarce session, and may still be speaking.
        if before:
            try:
                await asyncio.wait([before])
            except asyncio.CancelledError:
                await asyncio.wait([before])  # A third source waits for this one, and so for both.
                raise
            self.link(LinkStatus.down(self._name, reason))
            before = None  # Its traceback holds its session, and would hold that of every run before it.
        await source.run(self)


@dataclass(slots=True, eq=False)
class _Slot:
    blueprint: Blueprint
    output: Output
    task: asyncio.Task[None] | None = None
    # Ticks and alarm changes that came after it was stopped, for the output that follows it.
    held: deque[Tick | Sequence[Alarm]] = field(default_factory=lambda: deque(maxlen=_MOST_HELD))

    def give(self, item: Tick | Sequence[Alarm]) -> None:
        if isinstance(item, Tick):
            self.output.offer(item)
        else:
            self.output.announce(item)

    async def close(self, stopping: bool) -> None:
        """A reload waits out a disk that hangs, because the next output cannot open a file that this one holds."""
        task, self.task = self.task, None
        try:
            async with asyncio.timeout(CLOSE_WITHIN_S if stopping or not self.blueprint.stores else None):
                if task:
                    task.cancel()
                    await asyncio.wait([task])
                await self.output.close()
        except TimeoutError:
            log.error("output_not_closed", output=self.blueprint.name, waited_s=CLOSE_WITHIN_S)


@dataclass(frozen=True)
class Plan:
    """What a lineup needs. A source or output that a reload leaves alone is the same object in both plans."""

    lineup: Lineup
    sources: Mapping[str, tuple[object, Source]]  # By connection, each after the signature of its settings.
    outputs: Mapping[str, _Slot]  # In the order in which they are offered a tick.

    @cached_property
    def sensors(self) -> list[SensorInfo]:
        written = self.lineup.setup.config.sensors
        return [sensor_info(sensor, written[sensor.name].plant_unit) for sensor in self.lineup.sensors]


class Supervisor:
    def __init__(
        self,
        lineup: Lineup,
        sampler: Sampler,
        alarms: Callable[[], Sequence[Alarm]],
        warnings: Warnings,
        extra_outputs: Sequence[Output],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.plan = Plan(lineup, {}, {})
        self.sources: dict[str, Source] = {}  # Always current, for outputs that share their sessions.
        self._sampler, self._alarms, self._warnings, self._tasks = sampler, alarms, warnings, tasks
        self._extra = [_given(f"extra {index}", output) for index, output in enumerate(extra_outputs)]
        self._runs: dict[str, _SourceRun] = {}  # The latest of each connection, also if it has been stopped.
        self._open: list[_Slot] = []
        self._dropped = 0

    def offer(self, tick: Tick, *, record: bool = True) -> None:
        self._give(tick, (slot for slot in self.plan.outputs.values() if record or not slot.blueprint.is_archive))

    def announce(self, alarms: Sequence[Alarm]) -> None:
        self._give(alarms, self.plan.outputs.values())

    def forget_removed(self) -> None:
        """After the last alarms of removed sensors were announced, so that no output keeps those sensors."""
        self._switch_outputs(self.plan)

    def prepare(self, lineup: Lineup, services: Services) -> Plan:
        """Only what has changed is made anew. Disturbs nothing; raises InputError."""
        config, sources, outputs = lineup.setup.config, {}, {}
        wanted = blueprints(config, services) + self._extra
        used = {tag.connection for tag in config.tags.values()}.union(*(one.shares for one in wanted))
        for name, connection in config.connections.items():
            if name in used:
                signature, running = signature_of(connection), self.plan.sources.get(name)
                if not running or running[0] != signature:
                    running = signature, plugin_of(connection).source(config, name, lineup.shortest_period_ns, "in")
                sources[name] = running
        for blueprint in wanted:
            slot = self.plan.outputs.get(blueprint.name)
            if not slot or slot.blueprint.signature != blueprint.signature:
                slot = _Slot(blueprint, blueprint.make())
            outputs[blueprint.name] = slot
        return Plan(lineup, sources, outputs)

    async def open(self, plan: Plan) -> None:
        """Open the new outputs. Those that need nothing from an old one go first, so their failure stops none."""
        new = [slot for slot in plan.outputs.values() if slot not in self._open]
        leaving = [slot for slot in self.plan.outputs.values() if slot not in plan.outputs.values()]
        taken = {slot.blueprint.holds for slot in leaving}
        last = [slot for slot in new if slot.blueprint.holds is None]
        following = [slot for slot in new if slot.blueprint.holds in taken and slot not in last] + last
        try:
            await self._open_each([slot for slot in new if slot not in following], plan)
            await self._close(leaving)
            await self._open_each(following, plan)
        except InputError:
            await self._close(new)
            await self._bring_back()
            raise

    def switch(self, plan: Plan) -> None:
        """Call in the same turn of the loop in which the engine takes the plan's sensors."""
        config, before = plan.lineup.setup.config, dict(self.sources)
        self._sampler.reconfigure(tag_rules(config, plan.lineup.sensors))
        self.sources.clear()
        self.sources.update({name: source for name, (_, source) in plan.sources.items()})
        for name, source in before.items():
            if self.sources.get(name) is not source:
                self._runs[name].stop(_RECONFIGURED)
        for name, source in self.sources.items():
            if before.get(name) is source:
                source.retag(config.tags_on(name), plan.lineup.shortest_period_ns)
            else:
                self._start_source(name, _RECONFIGURED)
        self._switch_outputs(plan)

    def restart_sources(self, reason: str) -> None:
        """Every tag is bad at once, and until it has reported on a new connection."""
        for name in self.sources:
            self._runs[name].stop(reason)
            self._start_source(name, reason)

    async def close(self) -> None:
        """The outputs take their leave. The sources end with the task group."""
        await self._close(self._open, stopping=True)

    def links(self, now_ns: int) -> dict[str, str | None]:
        """Why each connection is down, or None. The sampler does not know of one that has no tags."""
        links = {name: None if self._runs[name].is_up else "not connected" for name in self.sources}
        links |= self._sampler.links(now_ns)
        for slot in self.plan.outputs.values():
            if connection := slot.blueprint.connection:
                links[connection] = links.get(connection) or cast(Linked, slot.output).link_fault
        return links

    def counters(self) -> Mapping[str, float]:
        totals: Counter[str] = Counter()
        for part in self._parts():
            totals.update(part.counters())
        return {**totals, "reload_dropped_total": self._dropped}

    def warnings(self) -> list[str]:
        return [text for part in self._parts() for text in part.warnings()]

    def archive(self) -> Archive | None:
        archives = (slot.output for slot in self.plan.outputs.values() if slot.blueprint.is_archive)
        return cast(Archive | None, next(archives, None))

    def _parts(self) -> list[Source | Output]:
        return [*self.sources.values(), *(slot.output for slot in self.plan.outputs.values())]

    def _start_source(self, name: str, reason: str) -> None:
        before, self._runs[name] = self._runs.get(name), _SourceRun(self._sampler, name)
        self._runs[name].start(self.sources[name], before, reason, self._tasks)

    def _give(self, item: Tick | Sequence[Alarm], slots: Iterable[_Slot]) -> None:
        for slot in slots:
            if slot.task:
                slot.give(item)
            elif slot.blueprint.stores:
                self._dropped += len(slot.held) == _MOST_HELD
                slot.held.append(item)

    def _switch_outputs(self, plan: Plan) -> None:
        sensors, alarms = plan.sensors, self._alarms()
        for name, slot in plan.outputs.items():
            if slot.task is None:
                slot.task = self._tasks.create_task(slot.output.run(), name=f"output {name}")
                self._warnings.clear("output_lost", about=name)
                if (before := self.plan.outputs.get(name)) and before.held:
                    slot.output.describe(self.plan.sensors, alarms)
                    for item in before.held:
                        slot.give(item)
            slot.output.describe(sensors, alarms)
        self.plan = plan

    async def _open_each(self, slots: Iterable[_Slot], plan: Plan) -> None:
        for slot in slots:
            slot.output.describe(plan.sensors, self._alarms())
            await slot.output.open()
            self._open.append(slot)

    async def _close(self, slots: Iterable[_Slot], *, stopping: bool = False) -> None:
        closing = [slot for slot in slots if slot in self._open]
        self._open = [slot for slot in self._open if slot not in closing]
        await asyncio.gather(*(slot.close(stopping) for slot in closing))

    async def _bring_back(self) -> None:
        outputs = dict(self.plan.outputs)
        for name, slot in self.plan.outputs.items():
            if slot not in self._open:
                try:
                    outputs[name] = _Slot(slot.blueprint, slot.blueprint.make())
                    await self._open_each([outputs[name]], self.plan)
                except InputError as error:
                    del outputs[name]
                    message = f"The output {name} is off: {error} Mend that, then reload."
                    self._warnings.report("output_lost", message, about=name)
        self._switch_outputs(replace(self.plan, outputs=outputs))


def _given(name: str, output: Output) -> Blueprint:
    return Blueprint(name, lambda: output, None, holds=name)


class CurrentArchive:
    """The archive of the moment, which a reload may replace or turn off."""

    def __init__(self, current: Callable[[], Archive | None]) -> None:
        self._current = current

    async def results(
        self, sensor: str, start_ns: int, end_ns: int, limit: int, *, newest_first: bool = False
    ) -> Sequence[Result]:
        archive = self._current()
        return await archive.results(sensor, start_ns, end_ns, limit, newest_first=newest_first) if archive else ()

    async def trend(self, sensor: str, start_ns: int, end_ns: int, step_ns: int) -> Envelope:
        archive = self._current()
        return await archive.trend(sensor, start_ns, end_ns, step_ns) if archive else Envelope.empty(step_ns)

    async def raised(self, sensor: str, start_ns: int, end_ns: int, step_ns: int) -> Sequence[Alarm]:
        return await archive.raised(sensor, start_ns, end_ns, step_ns) if (archive := self._current()) else ()

    async def alarm_log(self, sensor: str | None, limit: int) -> Sequence[Alarm]:
        return await archive.alarm_log(sensor, limit) if (archive := self._current()) else ()
