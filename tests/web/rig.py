"""The dashboard on loopback, with the test in the agent's place."""

import asyncio
import time
from dataclasses import replace

import aiohttp

from edge_agent.agent.supervisor import CurrentArchive
from edge_agent.core.present import Present
from edge_agent.core.wear import Wear
from edge_agent.errors import InputError
from edge_agent.plugins.dashboard.output import DashboardOutput
from edge_agent.plugins.dashboard.settings import Dashboard
from edge_agent.ports import Services, Vitals
from tests.peers.loopback import free_port
from tests.peers.users import stored_users
from tests.recorder import ticks


def now_s():
    """The present, in the seconds that `ticks` counts."""
    return int(time.time()) - ticks.START_NS // 10**9


def slow_sensor(name="mill", **fields):
    """With a period so long that one result stays live for a whole test."""
    return ticks.sensor(name, period_s=3600, **fields)


class NoCommands:
    def about(self, sensor):
        raise InputError


class Rig:
    def __init__(self, sensors, archive=None, card=None, **settings):
        self.settings = Dashboard(listen=f"127.0.0.1:{free_port()}", **settings)
        self.url = f"http://{self.settings.listen}"
        self.vitals = Vitals("unit3", True, {"dcs": None}, {"ticks_total": 7, "recorder_bytes": 5}, [])
        self.sensors = sensors
        recorder_off = CurrentArchive(lambda: None)
        card = card or {"facts": [["Method", "linear"]], "listings": [], "remarks": []}
        self.present = Present()
        self.wears = {}
        services = Services(
            operate=None,
            commands=NoCommands(),
            users=stored_users(None),
            present=self.present,
            archive=archive or recorder_off,
            vitals=lambda: self.vitals,
            sources={},
            card_of=lambda _: card,
            wear_of=lambda name: self.wears.get(name, Wear([], [], True, None)),
        )
        self.output = DashboardOutput(self.settings, None, services)
        self.output.describe(sensors, [])

    def offer(self, *results, **frame):
        second = (results[0].time_ns - ticks.START_NS) / 1e9
        tick = ticks.tick(second, results, period_s=self.sensors[0].period_ns / 1e9, **frame)
        self.present.take(tick)
        self.output.offer(tick)

    def say(self, **vitals):
        self.vitals = replace(self.vitals, **vitals)

    async def get(self, path, method="GET", **options):
        async with aiohttp.request(method, self.url + path, **options) as response:
            await response.read()
            return response

    async def json(self, path, **query):
        response = await self.get(path, params=query)
        assert response.status == 200, await response.text()
        return await response.json()

    async def raw(self, request):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.settings.port)
        writer.write(request)
        status = await reader.readline()
        writer.close()
        return int(status.split()[1])

    async def __aenter__(self):
        await self.output.open()
        return self

    async def __aexit__(self, *_):
        await self.output.close()
