"""Sources and outputs running against a broker, with limits wide enough for a busy machine unless a test says."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress
from time import monotonic_ns

import numpy as np

from edge_agent.core.alarms.alarm import Alarm, Cause
from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Tick
from edge_agent.core.result import Drift, Result
from edge_agent.core.results import Results
from edge_agent.durations import SECOND_NS
from edge_agent.plugins.mqtt.output import MqttOutput
from edge_agent.plugins.mqtt.settings import MqttConnection, MqttPublish, MqttTag, SparkplugTag
from edge_agent.plugins.mqtt.source import MqttSource
from edge_agent.ports import SensorInfo
from edge_agent.tags import Quality
from tests.peers.loopback import eventually

START_NS = 1_800_000_000 * SECOND_NS


def connection(broker, **settings):
    return MqttConnection(**{"url": broker.url, "max_delay": "30s", **settings})


def tag(**settings):
    return (SparkplugTag if "sparkplug" in settings else MqttTag)(**{"from": "broker", **settings})


class Notebook:
    """An inlet that keeps everything."""

    def __init__(self):
        self.readings = []
        self.links = []

    def take(self, reading):
        self.readings.append(reading)

    def link(self, status):
        self.links.append(status)

    def of(self, name):
        return [reading for reading in self.readings if reading.tag == name]

    def value(self, name):
        """The latest value, if it is good."""
        return next((last.value for last in self.of(name)[-1:] if last.quality is Quality.GOOD), None)

    def reason(self, name):
        return next((last.reason or "" for last in self.of(name)[-1:]), "")

    def up(self):
        return bool(self.links) and (self.links[-1].alive_until_ns or 0) > time.monotonic_ns()

    def why_down(self):
        return (self.links and self.links[-1].reason) or ""


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def listening(broker, tags, *, wait=True, **settings):
    source, notebook = MqttSource("broker", connection(broker, **settings), tags, agent="unit3"), Notebook()
    async with running(source.run(notebook)):
        if wait:
            await eventually(notebook.up)
        yield source, notebook


def json_output(broker, folder, *, publish=None, **settings):
    section = MqttPublish(**{"to": "broker", "backfill_delay": "1ms", "backfill_rate": 100_000, **(publish or {})})
    return MqttOutput(section, connection(broker, **settings), agent="unit3", state_dir=folder)


@asynccontextmanager
async def publishing(output, sensors=("air",), *, alarms=(), wait=True):
    output.describe([info(name) for name in sensors], alarms)
    await output.open()
    try:
        async with running(output.run()):
            if wait:
                await eventually(lambda: counter(output, "connected"))
            yield output
    finally:
        await output.close()


def counter(output, name):
    return next(count for key, count in output.counters().items() if key.partition("_")[2] == name)


def info(name):
    return SensorInfo(name, "3f9a", 60 * SECOND_NS, "t/h", 0.0, 120.0, "air_flow", (), {})


def tick(number, sensors=("air",), **changes):
    """The tick `number` seconds after the start, whose estimates are that number."""
    time_ns, value = START_NS + number * SECOND_NS, float(number)
    result = Result(time_ns, "", value, Quality.GOOD, None, value - 1, value + 1, value, Drift.OK, None, "3f9a")
    frame = Frame(time_ns, time_ns, SECOND_NS, (), np.zeros(0), np.zeros(0, np.int8), {}, monotonic_ns())
    return Tick(frame, Results.of(result._replace(sensor=name, **changes) for name in sensors))


def alarm_changes(*events, sensor="air"):
    alarm = Alarm(sensor, Cause.DRIFT, message="air_flow reads high. Calibrate it.")
    return [alarm := alarm.after(event, START_NS + at * SECOND_NS) for at, event in enumerate(events)]


def column(messages, key):
    return [message[key] for message in messages]
