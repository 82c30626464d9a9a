"""Reading each output as its manual page says. No code of the product's decodes anything."""

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.soak import sparkplug
from benchmarks.soak.record import Audited, Change, Mishap, Output, Seen, Shown
from benchmarks.soak.rig import Rig
from benchmarks.soak.truth import CLOCKS, GROUP, NAME, PREFIX

SUBSCRIPTIONS = (f"{PREFIX}/+", f"{PREFIX}/+/backfill", f"{PREFIX}/+/alarm", f"spBv1.0/{GROUP}/+/{NAME}/#")

_FIELDS = Seen._fields[Seen._fields.index("quality") :]
_NUMBERS = ("value", "raw", "hard", "best")
_METRICS = {name.title().replace("_", ""): name for name in _FIELDS}
_QUALITIES = ("good", "uncertain", "bad")
_SAMPLE = re.compile(r"^edge_agent_(\w+)\{(.*)\} (\S+)$", re.MULTILINE)


def label_s(rig: Rig, time: str | float) -> float:
    return round((datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time) - rig.setting.epoch_s, 3)


def result(rig: Rig, output: Output, at_s: float, fields: dict[str, Any], *, live: bool = True) -> Seen:
    return Seen(output, fields["sensor"], at_s, live, label_s(rig, fields["time"]), *map(fields.get, _FIELDS))


def change(rig: Rig, output: Output, fields: dict[str, Any]) -> Change:
    rest = map(fields.get, ("state", "event", "seq", "acknowledged"))
    return Change(output, fields["sensor"], fields["cause"], label_s(rig, fields["time"]), *rest)


class Subscriber:
    """A historian on the JSON topics, and a Sparkplug host."""

    def __init__(self, rig: Rig) -> None:
        self.latest: dict[tuple[Output, str], Seen] = {}  # Each sensor's live result.
        self._rig = rig
        self._bd_seq = self._next_seq = None
        self._names: dict[int, str] = {}
        self._held: dict[str, dict[str, Any]] = {}  # By device that is alive, then by metric.

    def hear(self, topic: str, payload: bytes) -> None:
        rig, levels = self._rig, topic.split("/")
        if levels[0] != PREFIX:
            self._hear_sparkplug(levels[2], levels[-1], *sparkplug.decode(payload))
        elif levels[-1] == "alarm":
            rig.note(change(rig, Output.MQTT, json.loads(payload)))
        else:
            self._note(result(rig, Output.MQTT, rig.now_s(), json.loads(payload), live=len(levels) == 2))

    def lose_broker(self) -> None:
        self._next_seq = None
        for device in list(self._held):
            self._let_go(device)
            del self._held[device]

    def alarms(self) -> dict[tuple[str, str], str]:
        """As the host shows them."""
        return {
            (device, name.split("/")[1]): state
            for device, held in list(self._held.items())
            for name, state in list(held.items())
            if name.endswith("/State") and state != "normal"
        }

    def _hear_sparkplug(self, kind: str, device: str, seq: int | None, metrics: list[sparkplug.Metric]) -> None:
        if kind in ("NBIRTH", "NDEATH"):
            bd_seq = next(one.value for one in metrics if one.name == "bdSeq")
            if kind == "NBIRTH" or bd_seq == self._bd_seq:
                self.lose_broker()
            if kind == "NBIRTH":
                self._bd_seq, self._next_seq = bd_seq, seq + 1
            return
        if seq != self._next_seq or (kind == "DDATA" and device not in self._held):
            self._rig.note(Mishap(self._rig.now_s(), f"a {kind} of {device} has seq {seq}, not {self._next_seq}"))
            return
        self._next_seq = (seq + 1) % 256
        if kind == "DDEATH":
            self._let_go(device)
            del self._held[device]
            return
        if kind == "DBIRTH":
            self._names |= {one.alias: one.name for one in metrics}
            self._held[device] = {}
        named = {self._names[one.alias]: one for one in metrics}
        live = not any(one.historical for one in metrics)
        values = self._held[device] if live else {}
        values |= {name: one.value for name, one in named.items()}
        if estimate := named.get("Value"):
            fields = {field: values.get(name) for name, field in _METRICS.items()}
            fields |= {"sensor": device, "time": estimate.time_ms / 1000}
            if estimate.quality == 192:  # A host may go by either.
                fields["quality"] = "good"
            if live:
                self._let_go(device)
            self._note(result(self._rig, Output.SPARKPLUG, self._rig.now_s(), fields, live=live))

    def _let_go(self, device: str) -> None:
        if (held := self.latest.pop((Output.SPARKPLUG, device), None)) and held.quality == "good":
            now_s = self._rig.now_s()
            if now_s - held.at_s > 1.1 * self._rig.setting.pace.period_s:
                self._rig.note(held._replace(output=Output.HOST, at_s=now_s))

    def _note(self, seen: Seen) -> None:
        self._rig.note(seen)
        if seen.live:
            self.latest[seen.output, seen.sensor] = seen


class Controller:
    """The DCS's fall-back: whenever a heartbeat moves or a good quality is written, it uses what its nodes hold."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._nodes: dict[str, float] = {}

    def restart(self) -> None:
        self._nodes.clear()

    def written(self, node: str, number: float, at_s: float) -> None:
        self._nodes[node] = number
        sensor, key = node.split("/")
        if key != "value":
            quality, value = (
                _QUALITIES[int(self._nodes.get(f"{sensor}/quality", 2))],
                self._nodes.get(f"{sensor}/value"),
            )
            self._rig.note(Seen(Output.WRITE_BACK, sensor, at_s, True, None, quality, value))


def overview(rig: Rig, asked_s: float, page: str) -> Iterator[Seen]:
    """Its rows have no time, so only the clocks can be judged."""
    for row in json.loads(page)["sensors"]:
        if (shown := row["result"]) and row["name"] in CLOCKS:
            yield Seen(Output.DASHBOARD, row["name"], asked_s, True, None, shown["quality"], shown["value"])


def sensor_page(rig: Rig, asked_s: float, page: str) -> Iterator[Seen]:
    if fields := json.loads(page)["result"]:
        yield result(rig, Output.DASHBOARD, asked_s, fields)


def metrics(rig: Rig, asked_s: float, page: str) -> Iterator[Seen | Shown]:
    sensors, states = defaultdict(dict), {}
    for name, written, number in _SAMPLE.findall(page):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', written))
        if name == "alarm":
            states[labels["sensor"], labels["cause"]] = labels["state"]
        elif "sensor" in labels:
            sensors[labels["sensor"]][name] = float(number)
    for sensor, samples in sensors.items():
        if time := samples.get("result_timestamp_seconds"):
            time = math.floor(time * 1000) / 1000  # As the other outputs write it.
            fields = {"sensor": sensor, "time": time, "quality": _QUALITIES[int(samples["quality"])]}
            yield result(rig, Output.METRICS, asked_s, fields | {"value": samples.get("estimate")})
        elif "estimate" in samples or samples.get("quality") == 0:
            yield Mishap(asked_s, f"/metrics has an estimate of {sensor} with no time")
    yield Shown(Output.METRICS, asked_s, rig.now_s(), states)


def stored(rig: Rig, results: Path, alarms: Path, state: Path) -> Iterator[Seen | Change | Audited]:
    """The two tables of `export`, and the audit log."""
    for table in filter(Path.exists, (results, alarms)):
        with table.open() as file:
            for row in csv.DictReader(file):
                fields = {name: float(cell) if name in _NUMBERS else cell for name, cell in row.items() if cell}
                if table is alarms:
                    yield change(rig, Output.RECORDER, fields)
                else:
                    yield result(rig, Output.RECORDER, rig.now_s(), fields, live=False)
    for file in sorted(state.glob("audit.jsonl*"), reverse=True):
        for line in file.read_text().splitlines():
            if line.endswith("}"):  # A full disk may leave half a line.
                entry = json.loads(line)
                yield Audited(label_s(rig, entry["time"]), entry)
