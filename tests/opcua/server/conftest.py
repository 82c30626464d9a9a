import asyncio
import time
from contextlib import suppress
from dataclasses import replace

import pytest

from edge_agent.core.actions import Acknowledge, Shelve, Unshelve
from edge_agent.core.alarms.alarm import Event
from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.plugins.opcua.certificates import Certificates
from edge_agent.plugins.opcua.server.output import ServerOutput
from edge_agent.plugins.opcua.server.settings import OpcUaServer
from tests.peers.loopback import free_port
from tests.peers.node_opcua_client import NodeOpcUaClient
from tests.peers.users import stored_users
from tests.recorder.ticks import sensor, tick

PERIOD_S = 600  # So that no result lapses while a busy machine runs a test.


class Served:
    """A running server, with an agent that does as it is told."""

    def __init__(self, folder, settings, archive):
        self.url = settings.listen
        self.certificates = Certificates(folder, "unit3")
        self.users = stored_users(folder)
        self.output = ServerOutput(
            settings, self.certificates, name="unit3", operate=self.operate, users=self.users, archive=archive
        )
        self.alarms = {}
        self.task = None

    async def start(self, names, alarms, period_s):
        self.period_s = period_s
        self.alarms = {(alarm.sensor, alarm.cause): alarm for alarm in alarms}
        self.describe(*names)
        await self.users.refresh()
        await self.output.open()
        self.task = asyncio.create_task(self.output.run())

    async def stop(self):
        if self.task:
            self.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.task
            self.task = None
            await self.output.close()

    def describe(self, *names, **more):
        self.output.describe([sensor(name, self.period_s, **more) for name in names], list(self.alarms.values()))

    async def publish(self, *results):
        self.output.offer(tick(0, results, period_s=self.period_s))
        for _ in range(5):
            await asyncio.sleep(0)

    def announce(self, alarm):
        self.alarms[alarm.sensor, alarm.cause] = alarm
        self.output.announce([alarm])

    def trust_rejected(self):
        [certificate] = self.certificates.clients.rejected()
        self.certificates.clients.trust(certificate)

    async def operate(self, action, user):
        alarm, now_ns = self.alarms[action.sensor, action.cause], time.time_ns()
        match action:
            case Acknowledge():
                self.announce(alarm.after(Event.ACKNOWLEDGED, now_ns, user, action.comment))
            case Shelve(duration_ns=duration_ns):
                if duration_ns > 86_400 * SECOND_NS:
                    raise InputError("too long")
                self.announce(replace(alarm.after(Event.SHELVED, now_ns, user), shelved_until_ns=now_ns + duration_ns))
            case Unshelve():
                self.announce(replace(alarm.after(Event.UNSHELVED, now_ns, user), shelved_until_ns=None))


@pytest.fixture
async def serve(tmp_path, monkeypatch):
    """Starts servers, unsecured unless `security` is given. Each user's password is "<name>-secret"."""
    servers = []

    def logins(names):
        for name in names:
            monkeypatch.setenv(f"PASSWORD_{name}", f"{name}-secret")
        return {name: {"password": {"env": f"PASSWORD_{name}"}} for name in names}

    async def start(names=("mill",), alarms=(), archive=None, period_s=PERIOD_S, users=(), operators=(), **settings):
        defaults = {"listen": f"opc.tcp://127.0.0.1:{free_port()}", "security": "none"}
        written = defaults | settings | {"users": logins(users), "operators": logins(operators)}
        servers.append(Served(tmp_path, OpcUaServer(**{k: v for k, v in written.items() if v is not None}), archive))
        await servers[-1].start(names, alarms, period_s)
        return servers[-1]

    yield start
    for server in servers:
        await server.stop()


@pytest.fixture(scope="session")
def node_process(tmp_path_factory):
    with NodeOpcUaClient(tmp_path_factory.mktemp("client")) as client:
        yield client


@pytest.fixture
async def node(node_process, serve):
    yield node_process
    await node_process.ask("disconnect")
