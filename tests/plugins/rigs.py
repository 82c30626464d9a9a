"""The far side of each kind of tag and of each output, as a real server or client on loopback.

A new plugin adds its rig to `SOURCES` or `OUTPUTS`, and then has to pass the tests beside this file.
"""

import asyncio
import itertools
import json
import re
from contextlib import AsyncExitStack

import aiohttp
from asyncua import Client

from edge_agent.config.schema import Config
from tests.peers.loopback import free_port
from tests.peers.mosquitto import Mosquitto, Subscriber

_FOLDERS = (f"Rig{number}" for number in itertools.count())


class Rig(AsyncExitStack):
    """`connection` is the config's block for the peer, which is named "peer"."""

    connection = None

    def __init__(self, request):
        super().__init__()
        self.fixture = request.getfixturevalue
        self.folder = self.fixture("tmp_path")

    async def begin(self):
        """Start the peer."""

    def freeze(self):
        """The peer stops answering, and keeps its sockets open."""

    def let_disk_finish(self, output):
        """Wait for the output's thread, without giving the loop a turn."""

    def config(self, **sections):
        written = {"name": "unit3", "sensors": {}, "connections": {"peer": self.connection} if self.connection else {}}
        return Config.model_validate(written | sections, context={"folder": self.folder})


class OnBroker(Rig):
    async def begin(self):
        self.broker = self.enter_context(Mosquitto(self.folder))
        self.client = self.enter_context(Subscriber(self.broker, "#"))
        self.connection = {"url": self.broker.url, "max_delay": "30s"}

    async def kill(self):
        self.broker.kill()

    async def start(self):
        self.broker.start()

    def freeze(self):
        self.broker.freeze()
        self.callback(self.broker.thaw)

    def let_disk_finish(self, output):
        output._spool._disk.submit(int).result()


class OnServer(Rig):
    async def begin(self):
        self.server, self._prefix = self.fixture("plant_server"), next(_FOLDERS)
        self.connection = {"url": self.server.url, "security": "none", "link_timeout": "20s"}
        self.push_async_callback(self.start)

    def named(self, name):
        return f"{self._prefix}.{name}"

    async def kill(self):
        await self.server.kill()

    async def start(self):
        if not self.server.process:
            await self.server.start()

    def freeze(self):
        self.server.freeze()
        self.callback(self.server.thaw)


# A source's rig gives `tag(signal)`, the keys that read a signal, and `say(values)`, which may be repeated.

_MQTT_IN = {f"mqtt_in_{name}_total" for name in ("connects", "messages", "bad_readings", "floods")}


class Topics(OnBroker):
    counters = _MQTT_IN

    def tag(self, signal):
        return {"topic": f"plant/{signal}", "stale_after": "1h"}

    async def say(self, values):
        for signal, value in values.items():
            self.client.publish(f"plant/{signal}", str(value))


class Metrics(OnBroker):
    counters = _MQTT_IN

    def tag(self, signal):
        return {"sparkplug": "Plant/PLC", "metric": signal}

    async def say(self, values):
        metrics = [{"name": signal, "type": "Double", "value": value} for signal, value in values.items()]
        birth = self.fixture("tahu").encode({"timestamp": 1, "seq": 0, "metrics": metrics})
        self.client.publish("spBv1.0/Plant/NBIRTH/PLC", birth)


class Nodes(OnServer):
    counters = frozenset(("opcua_values_total", "opcua_connects_total", "opcua_items_revived_total", "opcua_items"))
    _added = frozenset()

    def tag(self, signal):
        return {"node": self.server.node(self.named(signal))}

    async def say(self, values):
        tags = {self.named(signal): value for signal, value in values.items()}
        await self.server.add({name: value for name, value in tags.items() if name not in self._added})
        await self.server.set(tags)
        self._added |= tags.keys()

    async def kill(self):
        await super().kill()
        self._added = frozenset()


SOURCES = {"node": Nodes, "topic": Topics, "sparkplug": Metrics}  # By the first of a tag kind's KEYS.

# An output's rig gives its `settings`, and `shown(output)`: what a reader would now take as the good estimate of
# "mill", or None. `dropped` is the counter of what its queue could not hold.

_FORWARDER = "connected connects_total sent_total backfilled_total dropped_total backlog unstored storing"


def _counters(prefix, names):
    return {f"{prefix}_{name}" for name in names.split()}


class JsonSubscriber(OnBroker):
    settings = {"to": "peer", "backfill_delay": "1ms"}  # noqa: RUF012
    counters, dropped = _counters("mqtt", _FORWARDER), "mqtt_dropped_total"

    async def shown(self, output):
        value = None
        for heard in list(self.client.heard):
            if heard.topic == "softsensors/unit3/status":
                value = value if heard.payload == b"online" else None
            elif heard.topic == "softsensors/mill":
                result = json.loads(heard.payload)
                value = result["value"] if result["quality"] == "good" else None
        return value


class SparkplugHost(OnBroker):
    settings = {"to": "peer", "group": "Plant", "backfill_delay": "1ms"}  # noqa: RUF012
    counters, dropped = _counters("sparkplug", _FORWARDER), "sparkplug_dropped_total"

    async def shown(self, output):
        value = alias = None
        for heard in list(self.client.heard):
            if "DEATH" in heard.topic and heard.topic.endswith(("/unit3", "/mill")):
                value = None
            elif heard.topic.endswith("/mill"):
                for metric in self.fixture("tahu").decode(heard.payload)["metrics"]:
                    alias = metric["alias"] if metric.get("name") == "Value" else alias
                    if alias is not None and metric.get("alias") == alias and not metric.get("isHistorical"):
                        value = metric["value"] if metric["properties"]["Quality"]["value"] == 192 else None
        return value


class Dcs(OnServer):
    counters, dropped = _counters("write_back", "writes_total refused_total dropped_total"), "write_back_dropped_total"

    async def begin(self):
        await super().begin()
        keys = ("value", "quality", "heartbeat")
        await self.server.add({self.named(key): {"value": 2.0, "type": "Double", "writable": True} for key in keys})
        nodes = {key: self.server.node(self.named(key)) for key in keys}
        self.settings = {"mill": nodes | {"to": "peer", "value": {"node": nodes["value"], "min": 0, "max": 100}}}

    async def shown(self, output):
        written = dict(await self.server.ask("writes"))
        return written.get(self.named("value")) if written.get(self.named("quality")) == 0 else None


class OpcUaClient(Rig):
    counters = _counters(
        "opcua_server", "sessions watched_values refused_clients_total dropped_ticks_total dropped_events_total"
    )
    dropped = "opcua_server_dropped_ticks_total"

    async def begin(self):
        self.settings = {"listen": f"opc.tcp://127.0.0.1:{free_port()}", "security": "none"}

    async def shown(self, output):
        try:
            async with Client(self.settings["listen"], timeout=60) as client:
                read = await client.get_node("ns=2;s=mill.Value").read_data_value(raise_on_bad_status=False)
        except ConnectionRefusedError:
            return None
        return read.Value.Value if read.StatusCode.is_good() else None


class Scraper(Rig):
    counters = _counters("web", "sign_ins_total sign_ins_refused_total requests_total refused_total connections")
    dropped = None  # It keeps the latest results, and has no queue.

    async def begin(self):
        self.settings = {"listen": f"127.0.0.1:{free_port()}"}

    async def shown(self, output):
        try:
            async with aiohttp.request("GET", f"http://{self.settings['listen']}/metrics") as response:
                found = re.search(r'^edge_agent_estimate\{sensor="mill"\} ([0-9.]+)$', await response.text(), re.M)
        except aiohttp.ClientConnectorError:
            return None
        return found and float(found[1])


class History(Rig):
    settings = {"enabled": True}  # noqa: RUF012
    counters = _counters("recorder", "ticks_total dropped_ticks_total dropped_alarms_total queued_ticks bytes failing")
    dropped = "recorder_dropped_ticks_total"

    async def shown(self, output):
        latest = await output.results("mill", 0, 2**62, 1, newest_first=True)
        return latest[0].value if latest else None


# By the output's key in the config.
OUTPUTS = {
    "mqtt": JsonSubscriber,
    "sparkplug": SparkplugHost,
    "write_back": Dcs,
    "opcua_server": OpcUaClient,
    "dashboard": Scraper,
    "recorder": History,
}


async def until(condition):
    """As `eventually`, for a condition that must be awaited."""
    async with asyncio.timeout(60):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
