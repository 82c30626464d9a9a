"""The agent's parts, joined: a tick's way through them, and their change without stopping."""

import asyncio
import gc
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from edge_agent.agent.access.users import StoredUsers
from edge_agent.agent.control.commands import Commands
from edge_agent.agent.control.operations import AGENT_USER, Operations
from edge_agent.agent.reporting.change_log import ChangeLog
from edge_agent.agent.reporting.systemd import Notifier
from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.agent.state.choices import (
    CHOICES,
    CHOICES_FILE,
    Decision,
    Marks,
    marks_of,
    read_choices,
    read_copies,
    store_lineup,
)
from edge_agent.agent.state.lineup import Choice, Lineup, line_up, line_up_at_start
from edge_agent.agent.state.store import CHECKPOINT_FILE, StateStore, take_up
from edge_agent.agent.supervisor import CurrentArchive, Plan, Supervisor
from edge_agent.agent.timing.collector import keep_collections_short, sweep
from edge_agent.agent.timing.compiler import fill_cache
from edge_agent.agent.timing.downtime import Clocks
from edge_agent.agent.timing.tick_loop import TickLoop
from edge_agent.config.load import Setup, load_setup
from edge_agent.core.alarms.alarm import Alarm, AlarmState, Cause
from edge_agent.core.engine import Engine
from edge_agent.core.outcome import Tick
from edge_agent.core.point import Point
from edge_agent.core.present import Present
from edge_agent.core.sampler import Sampler
from edge_agent.core.stored import checked
from edge_agent.errors import InputError
from edge_agent.heap import return_memory
from edge_agent.ports import Output, Services, Vitals
from edge_agent.reports.card import sheet
from edge_agent.storage.checkpoint import CHECKPOINT
from edge_agent.storage.model_file import load_model

_CLOCKS = "/clocks"  # In the checkpoint, beside the sensors, none of which can have this name.


class Agent:
    """Make it with the state folder locked. `tasks` owns everything that it runs."""

    def __init__(
        self, path: Path, setup: Setup, notifier: Notifier, extra_outputs: Sequence[Output], tasks: asyncio.TaskGroup
    ) -> None:
        self.path = path
        self.started = False
        self.started_ns = time.time_ns()
        self.warnings = Warnings()
        self.active_alarms: set[tuple[str, Cause]] = set()
        self._unaudited: list[Decision] = []
        self._orphans: list[Alarm] = []  # Of sensors that were removed while the agent was down.
        self._stored: Marks = {}
        self.lineup = self._first_lineup(setup)
        self.present = Present()
        self.sampler = Sampler([])
        self.engine = Engine([])  # Its sensors are made once, in `start`, with their saved state.
        self.store = StateStore(setup.config.state_dir, self._snapshot, self.warnings, setup.config.checkpoint_every_ns)
        self.supervisor = Supervisor(self.lineup, self.sampler, self.engine.alarms, self.warnings, extra_outputs, tasks)
        # Leases and ages are kept on a clock that stops while the machine sleeps, so on waking none can be believed.
        on_waking = partial(self.supervisor.restart_sources, "connecting again after this machine slept")
        self.tick_loop = TickLoop(
            self.sampler, self.engine, notifier, self.warnings, self._deliver, self._preview, on_waking
        )
        self.operations = Operations(self.engine, self.store, self.warnings, self._announce, self.tick_loop.moment)
        self.changing = asyncio.Lock()
        self._notifier = notifier
        self._tasks = tasks
        self._changes = ChangeLog()
        self.commands = Commands(self, tasks)
        self._users = StoredUsers(setup.config.state_dir, self.warnings)
        self._services = Services(
            self.operations.operate,
            self.commands,
            self._users,
            self.present,
            CurrentArchive(self.supervisor.archive),
            self.vitals,
            self.supervisor.sources,
            lambda sensor: sheet(self.engine.point(sensor).settings.model),
            lambda sensor: self.engine.point(sensor).estimator.wear(self.tick_loop.moment()),
        )
        self._counters = {"reloads_total": 0, "reloads_refused_total": 0}

    async def start(self) -> None:
        take_up(
            self.lineup.setup.config.state_dir / CHECKPOINT_FILE,
            CHECKPOINT,
            self._restore,
            self.warnings,
            "The sensors warm up afresh. Alarms, shelving and reference corrections from before are lost.",
        )
        await self._users.refresh()
        self.engine.reconfigure(self.lineup.sensors)
        plan = self.supervisor.prepare(self.lineup, self._services)
        self._notifier.starting("Compiling kernels; the first start takes longest", may_take_s=300)
        await fill_cache(self.lineup.sensors[0])
        await asyncio.to_thread(self.engine.compile)
        await self.supervisor.open(plan)
        # What exists now lives for good. A full collection that had to walk it would delay a tick by 100 ms or more.
        gc.freeze()
        return_memory()  # A large checkpoint, once read, leaves a third as much again as its sensors take.
        self._switch(plan, {})
        self._close_alarms(self._orphans)
        for part in (self.tick_loop, self.store, self.operations, self._users):
            self._tasks.create_task(part.run())
        self._tasks.create_task(self.mend_choices())
        self._tasks.create_task(keep_collections_short())
        self.started = True

    def vitals(self) -> Vitals:
        return Vitals(
            name=self.lineup.setup.config.name,
            ticking=self.tick_loop.ticking,
            links=self.supervisor.links(time.monotonic_ns()),
            counters={**self.tick_loop.counters, **self.store.counters, **self._counters, **self.supervisor.counters()},
            warnings=list(dict.fromkeys([*self.warnings.messages(), *self.supervisor.warnings()])),
        )

    async def reload(self, user: str) -> dict[str, list[str]]:
        """Take up the config and its models as they are on disk, all or nothing. Returns what changed."""
        async with self.changing:
            self._notifier.reloading()
            try:
                plan, new_points = await asyncio.to_thread(self._plan_reload)
                changed = await asyncio.to_thread(self._differences, plan)
                await self.supervisor.open(plan)
            except InputError as error:
                self._counters["reloads_refused_total"] += 1
                self.warnings.clear("reload_refused", quietly=True)
                self.warnings.report(
                    "reload_refused",
                    f"A reload was refused and the old config runs on. Mend this before a restart:\n{error}",
                )
                await self.store.audit(user, "reload_refused", {"why": str(error)})
                raise InputError(f"{error}\nNothing was changed: the agent runs on as before.") from None
            else:
                self._switch(plan, new_points)
                self._counters["reloads_total"] += 1
                self.warnings.clear("reload_refused", quietly=True)
                self.warnings.clear_all("choice_dropped")
                await self.store.audit(user, "reloaded", changed)
                await self._keep_choices()
                if changed.keys() & {"outputs_changed", "outputs_removed", "outputs_added"}:
                    sweep()  # Replaced outputs were frozen, and a server's address space is tens of megabytes.
                return_memory()
                return changed
            finally:
                self._notifier.ready()

    async def choose_model(self, sensor: str, user: str, action: str, how: Callable[[Lineup, str], Lineup]) -> Choice:
        """Promote, roll back or set the shadow; returns the choice as it was. The config on disk is not read."""
        async with self.changing:
            self.engine.point(sensor)
            before, lineup = self.lineup.choices[sensor], await asyncio.to_thread(how, self.lineup, sensor)
            after = lineup.choices[sensor]
            # Where only the shadow changes, that is the model to name.
            named = (after.retrained or before.retrained) if after.in_service == before.in_service else None
            decision = Decision(sensor, time.time_ns(), user, action, before.in_service, named or after.in_service)
            self._stored = await asyncio.to_thread(store_lineup, lineup, self._stored, decision)
            self._switch(replace(self.supervisor.plan, lineup=lineup), self.engine.new_points(lineup.sensors))
            self._unaudited.append(decision)
            await asyncio.gather(self._keep_choices(), self.store.save([sensor]))
            return before

    async def mend_choices(self) -> None:
        """Write the choices and the models' copies, unless they are as they were last written."""
        async with self.changing:
            found = await asyncio.to_thread(marks_of, self.lineup.setup.config.state_dir)
            if not found or found != self._stored:
                await self._keep_choices()

    def _first_lineup(self, setup: Setup) -> Lineup:
        saved: dict[str, Choice] = {}

        def restore(stored: Any) -> None:
            choices, self._unaudited = read_choices(stored)
            saved.update(choices)

        state_dir, loss = setup.config.state_dir, "The config's models are in service. Repeat any promote or rollback."
        take_up(state_dir / CHOICES_FILE, CHOICES, restore, self.warnings, loss)
        lineup, troubles = line_up_at_start(setup, saved, read_copies(state_dir, saved))
        for message in troubles:
            self.warnings.report("choice_dropped", message, about=message)
        for name, choice in lineup.choices.items():
            if (old := saved.get(name, choice).in_service) != choice.in_service:
                self._unaudited.append(
                    Decision(name, self.started_ns, AGENT_USER, "model_changed", old, choice.in_service)
                )
        return lineup

    def _snapshot(self, only: Collection[str] | None) -> Iterator[tuple[str, Any]]:
        yield _CLOCKS, self.tick_loop.clocks()._asdict()
        yield from self.engine.snapshots(only)

    def _restore(self, snapshot: Any) -> None:
        if not isinstance(snapshot, dict):
            raise ValueError("it is malformed")
        sensors = dict(snapshot)
        clocks = checked(Clocks, sensors.pop(_CLOCKS)) if _CLOCKS in sensors else None  # The first release kept none.
        self._orphans = self.engine.restore(sensors, self.lineup.sensors)
        if clocks:
            self.tick_loop.resume(clocks)
            self.engine.restate_shelves(self.tick_loop.moment())

    def _plan_reload(self) -> tuple[Plan, dict[str, Point]]:
        setup, running = load_setup(self.path, load_model), self.lineup.setup.config
        if (setup.config.name, setup.config.state_dir.resolve()) != (running.name, running.state_dir.resolve()):
            raise InputError(
                f'{self.path}: "name" and "state_dir" change only with a restart. Restart, or set them back.'
            )
        lineup = line_up(setup, self.lineup.choices, self.lineup.models)
        new_points = self.engine.new_points(lineup.sensors)
        return self.supervisor.prepare(lineup, self._services), new_points

    def _switch(self, plan: Plan, new_points: Mapping[str, Point]) -> None:
        """With no await, so that no tick sees half of the change."""
        lineup, config = plan.lineup, plan.lineup.setup.config
        self.present.keep_only(lineup.choices.keys() - new_points.keys())
        orphans = [alarm for alarm in self.engine.alarms() if alarm.sensor not in lineup.choices]
        self.engine.reconfigure(lineup.sensors, new_points)
        self.supervisor.switch(plan)
        self._close_alarms(orphans)
        self.active_alarms = {(alarm.sensor, alarm.cause) for alarm in self.engine.alarms() if alarm.active}
        self.tick_loop.take_on(
            lineup.sensors, new=[sensor for sensor in lineup.sensors if sensor.name not in self.present]
        )
        self._changes.keep_only(config.sensors)
        self.store.every_ns = config.checkpoint_every_ns
        self.store.save_soon(None if self.lineup.choices.keys() - lineup.choices.keys() else new_points.keys())
        self.lineup = lineup

    def _differences(self, plan: Plan) -> dict[str, list[str]]:
        def compare(kind: str, old: Mapping[str, object], new: Mapping[str, object]) -> dict[str, list[str]]:
            return {
                f"{kind}_added": [name for name in new if name not in old],
                f"{kind}_changed": [name for name in new if name in old and old[name] != new[name]],
                f"{kind}_removed": [name for name in old if name not in new],
            }

        old, new = self.lineup, plan.lineup
        found = (
            compare("sensors", {one.name: one for one in old.sensors}, {one.name: one for one in new.sensors})
            | compare("tags", old.setup.config.tags, new.setup.config.tags)
            | compare("connections", self.supervisor.plan.sources, plan.sources)
            | compare("outputs", self.supervisor.plan.outputs, plan.outputs)
        )
        if old.setup.config.checkpoint_every_ns != new.setup.config.checkpoint_every_ns:
            found["settings_changed"] = ["checkpoint_every"]
        return {change: names for change, names in found.items() if names}

    def _close_alarms(self, orphans: Sequence[Alarm]) -> None:
        if closed := [alarm.closed(time.time_ns()) for alarm in orphans if alarm.state is not AlarmState.NORMAL]:
            self._announce(closed)
            self.supervisor.forget_removed()

    async def _keep_choices(self) -> None:
        while self._unaudited:
            await self.store.audit_once(self._unaudited.pop(0))
        try:
            self._stored = await asyncio.to_thread(store_lineup, self.lineup, self._stored)
        except InputError as error:
            self.warnings.report("models_not_kept", f"{error} A restart may lose a promotion or the earlier model.")
        else:
            self.warnings.clear("models_not_kept")

    def _deliver(self, tick: Tick) -> None:
        self.supervisor.offer(tick)
        if tick.alarms:
            self._announce(tick.alarms)
            self.store.save_soon(alarm.sensor for alarm in tick.alarms)
        self._remember(tick)
        self.operations.note(tick.notices, tick.frame.steady_ns)

    def _preview(self, tick: Tick) -> None:
        self.supervisor.offer(tick, record=False)
        self._remember(tick)

    def _remember(self, tick: Tick) -> None:
        self.present.take(tick)
        self._changes.results(tick, time.monotonic_ns())

    def _announce(self, alarms: Sequence[Alarm]) -> None:
        self.supervisor.announce(alarms)
        self._changes.alarms(alarms)
        for alarm in alarms:
            (self.active_alarms.add if alarm.active else self.active_alarms.discard)((alarm.sensor, alarm.cause))
