"""The agent as a Sparkplug B edge node, with each soft sensor as a device. It takes no command but Rebirth."""

import asyncio
import json
import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, starmap
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from pydantic_core import from_json

from edge_agent.core.alarms.alarm import Alarm, Cause
from edge_agent.core.outcome import Tick
from edge_agent.core.results import Results
from edge_agent.durations import SECOND_NS, format_time
from edge_agent.plugins.mqtt.forwarder import Forwarder
from edge_agent.plugins.mqtt.link import Link
from edge_agent.plugins.mqtt.losses import LinkLostError
from edge_agent.plugins.mqtt.packets import Message
from edge_agent.plugins.mqtt.payloads import LARGEST_PAYLOAD_BYTES
from edge_agent.plugins.mqtt.session import Session
from edge_agent.plugins.mqtt.settings import MqttConnection, SparkplugPublish
from edge_agent.plugins.mqtt.sparkplug.metrics import ALARM_METRICS, NO_RESULT, RESULT_METRICS, Device, Fields
from edge_agent.plugins.mqtt.sparkplug.schema import BD_SEQ, NAMESPACE, REBIRTH, SEQ_MODULUS, DataType, Payload, named
from edge_agent.ports import SensorInfo
from edge_agent.storage.atomic import write_atomically
from edge_agent.storage.outbox import Entry, Lane

_BIRTH_EVERY_NS = SECOND_NS  # At most, however often it is asked for.
_BIRTH_AGAIN_NS = 5 * SECOND_NS  # While the broker takes a device's data and has refused its birth.
_VISIT_NS = 6 * SECOND_NS  # A removed sensor's device dies when its backlog has sent nothing for this long.
_OUR_KINDS = ("NBIRTH", "DBIRTH", "DDATA", "DDEATH")
_decode = msgspec.json.Decoder().decode


class SparkplugOutput(Forwarder):
    def __init__(self, publish: SparkplugPublish, connection: MqttConnection, *, agent: str, state_dir: Path) -> None:
        link = Link(publish.connection, connection, agent, "sparkplug")
        self._node = _EdgeNode(publish, agent, connection.max_delay_ns, state_dir / "sparkplug-session.json")
        super().__init__("sparkplug", self._node, link, publish, connection, state_dir)

    @property
    def link_fault(self) -> str | None:
        return super().link_fault or self._node.host_fault


class _EdgeNode:
    def __init__(self, publish: SparkplugPublish, agent: str, max_delay_ns: int, session_file: Path) -> None:
        self._group, self._node, self._host = publish.group, publish.node or agent, publish.primary_host
        self._read_back = publish.read_back
        self._max_delay_ns = max_delay_ns
        self._session_file = session_file
        self._sensors: dict[str, SensorInfo] = {}
        self._latest: dict[str, tuple[Results, int]] = {}  # With when it was offered.
        self._unsaid_ns: dict[str, int] = {}  # Since when a sensor's latest result has been ahead of the host's.
        self._reminder: asyncio.TimerHandle | None = None
        self._wake = asyncio.Event()
        self._alarms: dict[tuple[str, Cause], Alarm] = {}
        self._changed_alarms: set[tuple[str, Cause]] = set()
        self._devices: dict[str, Device] = {}  # Those that are born.
        self._visitors: set[str] = set()  # Sensors that have left the config, and left a backlog.
        self._visit_end: asyncio.TimerHandle | None = None
        self._bd_seq: int | None = None
        self._seq = 0
        self._birth_due = self._birth_asked = False
        self._born_ns = 0
        self._host_online = False
        self._host_time_ms: float = 0

    @property
    def host_fault(self) -> str | None:
        return None if self._host_online or not self._host else f'the primary host "{self._host}" is offline'

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        before, self._sensors = self._sensors, {sensor.name: sensor for sensor in sensors}
        self._birth_due |= before != self._sensors
        self._visitors.difference_update(self._sensors)
        self._latest = {
            name: kept for name, kept in self._latest.items() if before.get(name) == self._sensors.get(name)
        }
        self._alarms = {}
        self._changed_alarms.clear()
        self.note(None, alarms)

    def note(self, tick: Tick | None, alarms: Sequence[Alarm]) -> None:
        if tick:
            now_ns, sensors = time.monotonic_ns(), tick.results.roster.sensors
            self._latest.update(dict.fromkeys(sensors, (tick.results, now_ns)))
            self._unsaid_ns = dict.fromkeys(sensors, now_ns) | self._unsaid_ns
        self._remind()
        for alarm in alarms:
            self._alarms[alarm.sensor, alarm.cause] = alarm
            self._changed_alarms.add((alarm.sensor, alarm.cause))

    def will(self) -> Message:
        # Kept across restarts, or a host would take the will of our last run for the death of this one.
        if self._bd_seq is None:
            self._bd_seq = -1
            with suppress(OSError, ValueError, LookupError, TypeError, OverflowError):
                self._bd_seq = int(from_json(self._session_file.read_bytes())[BD_SEQ])
        self._bd_seq = (self._bd_seq + 1) % SEQ_MODULUS
        with suppress(OSError):  # The outbox reports a failing disk.
            write_atomically(self._session_file, json.dumps({"version": 1, BD_SEQ: self._bd_seq}).encode())
        return Message(self._topic("NDEATH"), self._with_bd_seq().SerializeToString())

    async def begin(self, session: Session, wake: asyncio.Event) -> None:
        self._devices, self._visitors, self._birth_due, self._wake = {}, set(), True, wake
        self._host_online, self._host_time_ms = False, 0

        def hear(topic: str, payload: bytes, retained: bool) -> None:
            if len(payload) > LARGEST_PAYLOAD_BYTES:
                return
            if topic != self._topic("NCMD"):
                self._hear_host(payload)
                wake.set()
            elif not (retained or self._birth_asked) and _asks_for_rebirth(payload):
                self._birth_asked = True
                wait_s = (self._born_ns + _BIRTH_EVERY_NS - time.monotonic_ns()) / SECOND_NS
                asyncio.get_running_loop().call_later(wait_s, rebirth)

        def rebirth() -> None:
            self._birth_due, self._birth_asked = True, False
            wake.set()

        session.on_message = hear
        topics = [self._topic("NCMD"), *([f"{NAMESPACE}/STATE/{self._host}"] if self._host else [])]
        if refused := await session.subscribe(topics, qos=1):
            raise LinkLostError(f'the broker refuses a subscription to "{refused[0]}". Check its access list')
        if self._read_back:
            ours = tuple(self._topic(kind) for kind in _OUR_KINDS)
            filters = [ours[0], *(f"{topic}/+" for topic in ours[1:])]
            await session.read_back(filters, lambda topic: topic.startswith(ours))
        while self.host_fault:
            wake.clear()
            await wake.wait()

    def owes_present(self) -> bool:
        return self._birth_due or self._overdue_in_ns() <= 0

    def preamble(self) -> Iterator[Message]:
        if self.host_fault:
            raise LinkLostError(self.host_fault)
        yield from self.births() if self._birth_due else self._deaths()
        yield from self._catch_up()
        messages = []
        for sensor, cause in sorted(self._changed_alarms):
            if device := self._devices.get(sensor):
                payload = _payload()
                device.add_live(payload, ALARM_METRICS[cause], self._alarms[sensor, cause].fields())
                if payload.metrics:
                    messages.append(self._message("DDATA", sensor, payload))
        self._changed_alarms.clear()
        yield from messages

    def encode(self, lane: Lane, entries: Sequence[Entry], *, late: bool) -> list[list[Message]]:
        if visitors := {sensor for sensor, _ in entries if sensor not in self._sensors}:
            self._visitors |= visitors
            self._birth_due |= not visitors <= self._devices.keys()
            if self._visit_end:
                self._visit_end.cancel()
            self._visit_end = asyncio.get_running_loop().call_later(_VISIT_NS / SECOND_NS, self._end_visits)
        # Every DBIRTH must come before any DDATA, and a reload may have come since the preamble.
        births = list(self.births())
        messages: list[list[Message]] = []
        for sensor, encoded in entries:
            messages.append([])
            fields = json.loads(encoded) if lane is Lane.ALARMS else _decode(encoded)
            if lane is Lane.ALARMS and not late and self._is_present(fields):
                continue
            device = self._devices[sensor]
            payload = _payload()
            if lane is Lane.ALARMS:
                device.add_historical(payload, ALARM_METRICS[fields["cause"]], fields)
            elif late or sensor in self._visitors:
                device.add_historical(payload, RESULT_METRICS, fields)
            else:
                device.add_live(payload, RESULT_METRICS, fields)
                self._note_said(sensor, fields["time"])
            messages[-1].append(self._message("DDATA", sensor, payload))
        messages[0][:0] = births
        return messages

    def is_understood(self, sensor: str, refusals: Collection[str]) -> bool:
        if self._topic("NBIRTH") not in refusals and f"{self._topic('DBIRTH')}/{sensor}" not in refusals:
            return True
        self._birth_due |= time.monotonic_ns() - self._born_ns > _BIRTH_AGAIN_NS
        return False

    def _end_visits(self) -> None:
        self._visitors.clear()
        self._wake.set()

    def _deaths(self) -> list[Message]:
        dead = [name for name in self._devices if name not in self._sensors and name not in self._visitors]
        for name in dead:
            del self._devices[name]
        return [self._message("DDEATH", name, _payload()) for name in dead]

    def _note_said(self, sensor: str, tick_time: str) -> None:
        self._unsaid_ns.pop(sensor, None)
        if (latest := self._latest.get(sensor)) and format_time(latest[0].time_ns) != tick_time:
            self._unsaid_ns[sensor] = latest[1]

    def _overdue_in_ns(self) -> float:
        """Until the first result misses its turn."""
        return min(self._unsaid_ns.values(), default=math.inf) + self._max_delay_ns - time.monotonic_ns()

    def _catch_up(self) -> Iterator[Message]:
        """A host holds the last live value. So where a result has missed its turn, the present is said unstored."""
        overdue_ns = time.monotonic_ns() - self._max_delay_ns
        for sensor in [sensor for sensor, since_ns in self._unsaid_ns.items() if since_ns <= overdue_ns]:
            del self._unsaid_ns[sensor]
            if device := self._devices.get(sensor):
                payload = _payload()
                device.add_live(payload, RESULT_METRICS, self._present(sensor))
                yield self._message("DDATA", sensor, payload)
        self._remind()

    def _remind(self) -> None:
        """A disk that hangs wakes no one."""

        def due() -> None:
            self._reminder = None
            self._wake.set()

        if self._unsaid_ns and not self._reminder:
            self._reminder = asyncio.get_running_loop().call_later(self._overdue_in_ns() / SECOND_NS, due)

    def _present(self, sensor: str) -> Fields:
        if sensor in self._latest and sensor in self._sensors:
            results, offered_ns = self._latest[sensor]
            if time.monotonic_ns() - offered_ns <= self._sensors[sensor].period_ns + self._max_delay_ns:
                return results[results.roster.places[sensor]].fields()
        return NO_RESULT

    def _is_present(self, fields: dict[str, Any]) -> bool:
        """An alarm's present state is the preamble's to send; only the changes before it are history."""
        alarm = self._alarms.get((fields["sensor"], fields["cause"]))
        return alarm is not None and alarm.fields().items() <= fields.items()

    def births(self) -> Iterable[Message]:
        """Each device's is made as it is taken, since all of a large plant's at once would hold up the ticks."""
        if not self._birth_due:
            return ()
        messages = self._deaths()
        self._birth_due, self._born_ns, self._seq = False, time.monotonic_ns(), 0
        birth = self._with_bd_seq()
        birth.metrics.add(name=REBIRTH, timestamp=birth.timestamp, datatype=DataType.BOOLEAN, boolean_value=False)
        messages.append(self._message("NBIRTH", None, birth))
        names = [*self._sensors, *sorted(self._visitors)]
        self._devices = {name: Device(number, self._sensors.get(name)) for number, name in enumerate(names)}
        return chain(messages, starmap(self._device_birth, self._devices.items()))

    def _device_birth(self, sensor: str, device: Device) -> Message:
        self._unsaid_ns.pop(sensor, None)
        birth = _payload()
        device.add_birth(birth, RESULT_METRICS, self._present(sensor))
        for cause, metrics in ALARM_METRICS.items():
            alarm = self._alarms.get((sensor, cause)) or Alarm(sensor, cause)
            device.add_birth(birth, metrics, {**alarm.fields(), "time": None})
        return self._message("DBIRTH", sensor, birth)

    def _hear_host(self, payload: bytes) -> None:
        try:
            state = from_json(payload)
        except ValueError:
            return
        match state:
            # An older message is the will of the host's previous connection.
            case {"online": bool(online), "timestamp": int(time_ms) | float(time_ms)} if time_ms >= self._host_time_ms:
                self._host_online, self._host_time_ms = online, time_ms

    def _with_bd_seq(self) -> Any:
        payload = _payload()
        payload.metrics.add(name=BD_SEQ, timestamp=payload.timestamp, datatype=DataType.INT64, long_value=self._bd_seq)
        return payload

    def _message(self, kind: str, sensor: str | None, payload: Any) -> Message:
        payload.seq, self._seq = self._seq, (self._seq + 1) % SEQ_MODULUS
        return Message(self._topic(kind) + (f"/{sensor}" if sensor else ""), payload.SerializeToString(), qos=0)

    def _topic(self, kind: str) -> str:
        return f"{NAMESPACE}/{self._group}/{kind}/{self._node}"


def _payload() -> Any:
    return Payload(timestamp=time.time_ns() // 1_000_000)


def _asks_for_rebirth(encoded: bytes) -> bool:
    try:
        return named(Payload.FromString(encoded), REBIRTH) is True
    except DecodeError:
        return False
