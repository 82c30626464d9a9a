"""A plant server and a broker on loopback, for the agent and its peers to run between."""

import json
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

import numpy as np
import yaml
from asyncua import ua
from asyncua.sync import Client
from pydantic_core import from_json

from benchmarks.speed.figures import Mismatch, require_same
from benchmarks.speed.models import INPUTS, rbf_model, saved, unit_rows
from benchmarks.speed.processes import ROOT, Process, listening, program, running
from benchmarks.speed.programs.plant import row_at
from benchmarks.speed.replay import numpy_loop
from edge_agent.core.model.model import Model
from edge_agent.durations import SECOND_NS
from edge_agent.kernels import Floats
from tests.peers.loopback import free_port
from tests.peers.mosquitto import Mosquitto

AGENT = (sys.executable, "-m", "edge_agent")
WINDOW_S = 10
WINDOWS = 3
_SETTLING_S = 3
_TAIL_BYTES = 1_000_000
_TAGS = {
    "opcua": lambda unit, column: {"from": "dcs", "node": f"nsu=urn:plant;s=U{unit}.{column}"},
    "json": lambda unit, column: (
        {"from": "broker", "topic": f"plant/U{unit}/{column}", "field": "v", "time_field": "t", "quality_field": "q"}
    ),
    "sparkplug": lambda unit, column: {"from": "broker", "sparkplug": f"Plant/U{unit}", "metric": f"c{column}"},
}


class Message(NamedTuple):
    topic: str
    time_s: float  # What it says.
    heard_s: float
    fields: dict[str, Any]  # Those that are checked.
    size: int = 0


class Usage(NamedTuple):
    cores: float  # The median of the windows.
    peak_mb: float
    first_s: int
    last_s: int
    gb_a_day: float  # Written to the disk.


@dataclass(frozen=True)
class Site:
    folder: Path
    plant_port: int
    broker_port: int
    rows: Floats
    source: str = "opcua"  # Or what `programs.gateway` publishes.

    def config(
        self, units: Sequence[int], *, server_port: int | None = None, period_ns: int = SECOND_NS, **outputs: Any
    ) -> Path:
        """A config in a new folder, with a sensor for each entry of `units` that reads that unit's tags."""
        folder, width = Path(mkdtemp(dir=self.folder)), self.rows.shape[1]
        model = saved(rbf_model(width - 1), folder / "rbf.npz", period_ns)
        publish: dict[str, Any] = {"mqtt": {"to": "broker", "prefix": "softsensors"}, **outputs}
        if server_port:
            publish["opcua_server"] = {"listen": f"opc.tcp://127.0.0.1:{server_port}", "security": "none"}
        config = {
            "name": folder.name,
            "connections": {
                "dcs": {"url": f"opc.tcp://127.0.0.1:{self.plant_port}", "security": "none"},
                "broker": {"url": f"mqtt://127.0.0.1:{self.broker_port}"},
            },
            "tags": {
                f"u{unit}_{column}": _TAGS[self.source](unit, column)
                for unit in dict.fromkeys(units)
                for column in range(width)
            },
            "sensors": {
                f"s{number}": {
                    "model": "rbf.npz",
                    "inputs": {name: f"u{unit}_{column}" for column, name in enumerate(model.inputs)},
                    "hard_sensor": f"u{unit}_{width - 1}",
                }
                for number, unit in enumerate(units)
            },
            "publish": publish,
        }
        (path := folder / "agent.yaml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper))
        return path

    def agent(
        self, config: Path, command: Sequence[str] = AGENT, checkout: Path = ROOT
    ) -> AbstractContextManager[Process]:
        return running(config.with_name("agent.log"), *command, "run", config, checkout=checkout)

    @contextmanager
    def subscriber(self, qos: int = 1) -> Iterator["Heard"]:
        """Mosquitto's own client, which stamps each live result as it comes and costs next to nothing."""
        options = ("-h", "127.0.0.1", "-p", self.broker_port, "-q", qos, "--nodelay", "-F", "%U %t %p")
        with running(self.folder / "heard.log", "mosquitto_sub", *options, "-t", "softsensors/+") as process:
            yield Heard(process.log)

    def check(
        self, messages: Sequence[Message], units: Sequence[int], *, computes: bool = True, model: Model | None = None
    ) -> None:
        """Each message holds a reading of the last three seconds and, if it `computes`, NumPy's estimate for it."""
        unit = np.array([units[int(message.fields["sensor"][1:])] for message in messages])
        second = np.array([int(message.time_s) for message in messages])
        hard, value = (np.array([message.fields[key] for message in messages], float) for key in ("hard", "value"))
        recent = np.array([row_at(second - age, unit, len(self.rows)) for age in range(4)])
        row = recent[np.abs(self.rows[recent, -1] - hard).argmin(axis=0), np.arange(len(messages))]
        require_same("the hard sensors' readings", hard, self.rows[row, -1], 0)
        if computes:
            expected = numpy_loop((model or rbf_model(self.rows.shape[1] - 1)).ensemble, self.rows[:, :-1])
            require_same("the published estimates", value, expected[row], 1e-8)


@contextmanager
def site(units: int, inputs: int = INPUTS, source: str = "opcua", written: int = 0) -> Iterator[Site]:
    """`written` sensors have nodes for their write-back."""
    with TemporaryDirectory() as name, Mosquitto(name, "max_inflight_messages 0") as broker:
        folder, port, rows = Path(name), free_port(), unit_rows(inputs)
        np.save(folder / "rows.npy", rows)
        server = *program("plant"), port, folder / "rows.npy", units, written
        gateway = *program("gateway"), broker.port, folder / "rows.npy", units, source
        with running(folder / "plant.log", *(server if source == "opcua" else gateway)) as plant:
            plant.until(lambda: source != "opcua" or listening(port))
            yield Site(folder, port, broker.port, rows, source)


class Heard:
    def __init__(self, path: Path) -> None:
        self._path = path

    def has_value(self, sensor: str) -> bool:
        """Whether its latest result has a number."""
        with self._path.open("rb") as file:
            file.seek(max(self._path.stat().st_size - _TAIL_BYTES, 0))
            _, found, rest = file.read().rpartition(f" softsensors/{sensor} ".encode())
        latest, ended, _ = rest.partition(b"\n")
        return bool(found and ended) and json.loads(latest)["value"] is not None

    def between(self, first_s: float, last_s: float) -> list[Message]:
        messages = []
        with self._path.open() as lines:
            for line in filter(lambda line: line.endswith("\n"), lines):
                heard_s, topic, payload = line.split(" ", 2)
                fields = from_json(payload)
                if first_s <= (time_s := datetime.fromisoformat(fields["time"]).timestamp()) < last_s:
                    kept = {key: fields.get(key) for key in ("sensor", "value", "hard")}
                    messages.append(Message(topic, time_s, float(heard_s), kept, len(payload)))
        return messages


class Watcher(list[float]):
    def datachange_notification(self, _: Any, value: float, __: Any) -> None:
        self.append(value)


@contextmanager
def watching(port: int, sensors: int) -> Iterator[Watcher]:
    """An OPC UA client that subscribes to every estimate, as a DCS would."""
    logging.getLogger("asyncua").setLevel(logging.ERROR)
    with Client(f"opc.tcp://127.0.0.1:{port}", timeout=30, watchdog_intervall=30) as client:
        watcher, index = Watcher(), client.get_namespace_index("urn:edge-agent:sensors")
        nodes = [client.get_node(ua.NodeId(f"s{number}.Value", index)) for number in range(sensors)]
        client.create_subscription(500, watcher).subscribe_data_change(nodes, queuesize=10)
        yield watcher


def usage(process: Process, window_s: int = WINDOW_S, windows: int = WINDOWS) -> Usage:
    first_s = int(time.time()) + _SETTLING_S
    cpu_s, written_mb = [], []
    for window in range(windows + 1):
        time.sleep(max(first_s - 0.05 + window * window_s - time.time(), 0))
        cpu_s.append(process.cpu_s())
        written_mb.append(process.written_mb())
    time.sleep(1)  # For the last values to reach the subscribers.
    gb_a_day = 86.4 * (written_mb[-1] - written_mb[0]) / (windows * window_s)
    return Usage(median(np.diff(cpu_s)) / window_s, process.peak_mb(), first_s, first_s + windows * window_s, gb_a_day)


def require_served(watcher: Watcher, messages: Sequence[Message]) -> None:
    if missing := {message.fields["value"] for message in messages} - set(watcher):
        raise Mismatch(f"{len(missing):,} of {len(messages):,} values on MQTT were not seen on OPC UA")
