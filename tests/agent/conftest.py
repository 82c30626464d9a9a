import asyncio
import random
import shutil
import threading
import uuid
from contextlib import asynccontextmanager, suppress

import pytest

from edge_agent.agent.control.client import Unreachable, ask
from edge_agent.agent.service import run_agent
from edge_agent.durations import SECOND_NS
from tests.agent.models import flow_model
from tests.peers.agent import write_config
from tests.peers.loopback import eventually
from tests.peers.mosquitto import Mosquitto, Subscriber


class Mill:
    """Publishes the plant of `flow_model` twenty times a second, and hears what the agent says of it."""

    def __init__(self, broker, folder):
        self.name = f"unit-{uuid.uuid4().hex[:8]}"
        self.folder = folder
        self.feed = 40.0
        self.hard_error = 0.0
        self.client = Subscriber(broker, f"{self.name}/#", "spBv1.0/#")
        self.config = {
            "name": self.name,
            "connections": {"broker": {"url": broker.url, "max_delay": "20s"}},
            "tags": {
                tag: {"from": "broker", "topic": f"plant/{self.name}", "field": tag, "stale_after": "20s"}
                for tag in ("feed", "dp", "flow")
            },
            "sensors": {
                "mill": {"model": "flow.npz", "hard_sensor": "flow", "drift": {"tolerance": "3%", "on_delay": "200ms"}}
            },
            "publish": {"mqtt": {"to": "broker", "prefix": self.name, "backfill_delay": "10ms"}},
        }
        # A loaded test machine holds values for many ticks.
        self.config["sensors"]["mill"]["frozen_after"] = dict.fromkeys(("feed", "dp", "flow"), "never")
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._feed)

    def save(self):
        return write_config(self.folder / "unit.yaml", self.config)

    def heard(self, topic="mill"):
        return self.client.json(f"{self.name}/{topic}")

    def _feed(self):
        noise = random.Random(0)
        while not self._stop.wait(0.05):
            feed, dp = noise.gauss(self.feed, 0.02), noise.gauss(20, 0.02)
            flow = 2 * feed + dp + self.hard_error + noise.gauss(0, 0.1)
            self.client.publish(f"plant/{self.name}", {"feed": feed, "dp": dp, "flow": flow})

    def __enter__(self):
        self.client.__enter__()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self.client.__exit__()


class Embedded:
    """An output that keeps what it is given, and the way to command the agent that gives it."""

    def __init__(self, config):
        self.config = config
        self.ticks, self.alarms, self.calls = [], [], []

    def describe(self, sensors, alarms):
        self.sensors = {sensor.name: sensor for sensor in sensors}

    async def open(self):
        self.calls.append("open")

    async def run(self):
        await asyncio.Future()

    async def close(self):
        self.calls.append("close")

    def offer(self, tick):
        self.ticks.append(tick)

    def announce(self, alarms):
        self.alarms += alarms

    def counters(self):
        return {}

    def warnings(self):
        return ()

    def results(self, sensor="mill", since=0):
        return [result for tick in self.ticks[since:] for result in tick.results if result.sensor == sensor]

    async def next(self, sensor="mill", **wanted):
        """The first result from now on that has these fields."""
        since = len(self.ticks)

        def fits(result):
            return all(result.fields()[name] == value for name, value in wanted.items())

        return await eventually(lambda: next(filter(fits, self.results(sensor, since)), None))

    async def ask(self, command, **arguments):
        return await asyncio.to_thread(ask, self.config, command, patience_s=120, **arguments)

    async def until(self, condition):
        """The first status that satisfies it."""
        async with asyncio.timeout(60):
            while not condition(status := await self.ask("status")):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return status


@pytest.fixture(scope="session")
def agent_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    models = {"flow": {}, "next": {"offset": 1}, "third": {"offset": 2}, "hourly": {"period_ns": 3600 * SECOND_NS}}
    models["quick"] = {"filter_ticks": 20}  # Its drift alarm takes a second, and the others' ten.
    models["heat"] = {"offset": 150, "target": "outlet_temp", "unit": "degC"}
    return folder, {name: flow_model(folder / f"{name}.npz", **how).id for name, how in models.items()}


@pytest.fixture
def ids(agent_models):
    return agent_models[1]


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def mill(broker, tmp_path, agent_models):
    shutil.copytree(agent_models[0], tmp_path, dirs_exist_ok=True)
    with Mill(broker, tmp_path) as mill:
        yield mill


@pytest.fixture
def running():
    """`async with running(config) as agent:` runs the agent in the test's own loop, as the demo does."""

    @asynccontextmanager
    async def running(config):
        agent = Embedded(config)
        task = asyncio.create_task(run_agent(config, extra_outputs=[agent]))
        try:
            await eventually(lambda: agent.calls or task.done(), 240)
            while not task.done():
                with suppress(Unreachable):
                    await agent.ask("status")
                    break
            if task.done():
                await task
            yield agent
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    return running
