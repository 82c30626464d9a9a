"""What every output promises, for each one that is registered, as a reader on the far side sees it."""

import asyncio
import gc
import sys
import time
from dataclasses import replace

import pytest

from edge_agent.core.outcome import Tick
from edge_agent.core.present import Present
from edge_agent.core.results import Results
from edge_agent.core.sampler import Sampler
from edge_agent.durations import SECOND_NS
from edge_agent.plugins import plugin_of, registered
from edge_agent.ports import Services, Vitals
from tests.peers.loopback import eventually
from tests.peers.users import stored_users
from tests.plugins.rigs import OUTPUTS, until
from tests.recorder.ticks import START_NS, raised, result, sensor, tick

PERIOD_S = 600  # So that no result lapses while a busy machine runs a test.
PLUGINS = {
    key: plugin
    for plugin in registered()
    for section in filter(None, (plugin.publish, plugin.sections))
    for key in section.model_fields
}


class Agent:
    """The agent's place, for one output."""

    def __init__(self, key, rig):
        self.key, self.rig, self.plugin = key, rig, PLUGINS[key]
        self.sources, self.output, self.task = {}, None, None
        self.second = (time.time_ns() - START_NS) // SECOND_NS
        self.present = Present()
        self.blueprint = self.plan()

    def plan(self):
        block = {self.key: self.rig.settings}
        is_published = self.plugin.publish and self.key in self.plugin.publish.model_fields
        self.config = self.rig.config(**({"publish": block} if is_published else block))
        vitals = Vitals("unit3", True, {}, {}, [])
        services = Services(
            None,
            None,
            stored_users(self.config.state_dir),
            self.present,
            None,
            lambda: vitals,
            self.sources,
            None,
            None,
        )
        (blueprint,) = self.plugin.outputs(self.config, services)
        return blueprint

    async def open(self, *names):
        self.present.keep_only([])
        self.output = self.blueprint.make()
        self.describe(*names)
        await self.output.open()
        self.task = asyncio.create_task(self.output.run())

    async def close(self):
        if task := self.task:
            self.task = None
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
            await self.output.close()

    def describe(self, *names):
        self.names = names
        self.output.describe([sensor(name, PERIOD_S) for name in names], [])

    def offer(self, value, age_s=0):
        self.second += 1
        results = [result(self.second, value, name=name) for name in self.names]
        frame = tick(self.second, results, period_s=PERIOD_S).frame
        made = Tick(replace(frame, sampled_ns=frame.sampled_ns - age_s * SECOND_NS), Results.of(results))
        self.present.take(made)
        self.output.offer(made)

    async def shows(self, value):
        async def is_shown():
            return await self.rig.shown(self.output) == value

        await until(is_shown)

    async def delivers(self, value):
        self.offer(value)
        await self.shows(value)


@pytest.fixture(params=PLUGINS)
async def agent(request):
    assert request.param in OUTPUTS, "each output needs a rig in rigs.py"
    async with OUTPUTS[request.param](request) as rig:
        await rig.begin()
        agent = Agent(request.param, rig)
        agent.config.state_dir.mkdir()
        sampler, running = Sampler([]), []
        for name in agent.blueprint.shares:
            source = agent.sources[name] = plugin_of(agent.config.connections[name]).source(
                agent.config, name, SECOND_NS, "in"
            )
            running.append(asyncio.create_task(source.run(sampler)))
            await eventually(lambda: source.session)  # noqa: B023
        await agent.open("mill")
        yield agent
    await agent.close()
    for task in running:
        task.cancel()
        await asyncio.wait([task])


async def test_it_shows_the_latest_estimate_and_no_number_for_a_bad_one(agent):
    assert await agent.rig.shown(agent.output) is None
    await agent.delivers(61.5)
    agent.output.announce([raised()])
    await agent.delivers(62.5)
    await agent.delivers(None)
    await agent.delivers(63.5)
    assert not agent.output.warnings()


async def test_a_tick_that_was_held_up_for_too_long_is_not_shown_as_live(agent):
    await agent.delivers(61.5)
    agent.offer(62.5, age_s=2 * PERIOD_S)
    if agent.blueprint.is_archive:
        await agent.shows(62.5)
    else:
        for _ in range(10):
            await asyncio.sleep(0.03)
            assert await agent.rig.shown(agent.output) != 62.5
    await agent.delivers(63.5)


async def test_its_name_and_its_counters_names_are_fixed_and_totals_only_rise(agent):
    before = dict(agent.output.counters())
    await agent.delivers(61.5)
    after = agent.output.counters()
    assert agent.blueprint.name == agent.key
    assert set(before) == set(after) == agent.rig.counters
    assert all(after[name] >= before[name] for name in after if name.endswith("_total"))


async def test_it_goes_on_through_a_reload(agent):
    await agent.delivers(61.5)
    assert agent.plan().signature == agent.blueprint.signature, "a reload that changes nothing would replace it"
    agent.describe("mill", "kiln")
    await agent.delivers(62.5)
    agent.describe("mill")
    await agent.delivers(63.5)


async def test_closed_it_shows_nothing_as_live_and_another_can_take_its_place(agent):
    await agent.delivers(61.5)
    others = asyncio.all_tasks()
    await agent.close()
    await agent.shows(61.5 if agent.blueprint.is_archive else None)
    await eventually(lambda: asyncio.all_tasks() <= others)

    await agent.open("mill")
    await agent.shows(61.5 if agent.blueprint.is_archive else None)
    await agent.delivers(62.5)


async def test_offer_waits_for_no_one_and_what_it_holds_is_bounded(agent):
    """The peer is frozen and the loop gets no turn, so an `offer` that waited for either would never return."""
    await agent.delivers(61.5)
    agent.describe("mill", *(f"other{number}" for number in range(39)))
    agent.rig.freeze()

    def blocks_after(ticks):
        for number in range(ticks):
            agent.offer(float(number % 100))
        agent.rig.let_disk_finish(agent.output)  # Until it has, what it holds changes with its progress.
        gc.collect()
        return sys.getallocatedblocks()

    full = blocks_after(2500)
    if agent.rig.dropped and not agent.output.counters()[agent.rig.dropped]:
        full = blocks_after(2500)
    assert blocks_after(500) - full < 500 * len(agent.names) / 4
    assert agent.rig.dropped is None or agent.output.counters()[agent.rig.dropped] > 0
