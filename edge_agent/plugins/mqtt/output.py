"""Results and alarm changes as JSON. No result is retained, so none can outlive the agent and pass for live."""

import asyncio
import json
from collections.abc import Collection, Sequence
from pathlib import Path

from edge_agent.core.alarms.alarm import Alarm, AlarmState, Cause
from edge_agent.core.outcome import Tick
from edge_agent.plugins.mqtt.forwarder import Forwarder
from edge_agent.plugins.mqtt.link import Link
from edge_agent.plugins.mqtt.packets import Message
from edge_agent.plugins.mqtt.session import Session
from edge_agent.plugins.mqtt.settings import MqttConnection, MqttPublish
from edge_agent.ports import SensorInfo
from edge_agent.storage.outbox import Entry, Lane


class MqttOutput(Forwarder):
    def __init__(self, publish: MqttPublish, connection: MqttConnection, *, agent: str, state_dir: Path) -> None:
        link = Link(publish.connection, connection, agent)
        super().__init__("mqtt", _JsonTopics(publish, agent), link, publish, connection, state_dir)


class _JsonTopics:
    def __init__(self, publish: MqttPublish, agent: str) -> None:
        self._prefix = publish.prefix
        self._retain_alarms = publish.retain_alarms
        self._status_topic = f"{publish.prefix}/{agent}/status"
        self._online = False
        self._alarms: dict[str, dict[Cause, Alarm]] = {}  # Those that are not normal.
        self._outdated: set[str] = set()  # Sensors whose retained list of alarms is out of date.

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        self._outdated.update(self._alarms)
        self._alarms = {sensor.name: {} for sensor in sensors}
        self._outdated.update(self._alarms)
        self.note(None, alarms)

    def note(self, tick: Tick | None, alarms: Sequence[Alarm]) -> None:
        for alarm in alarms:
            standing = self._alarms.setdefault(alarm.sensor, {})
            if alarm.state is AlarmState.NORMAL:
                standing.pop(alarm.cause, None)
            else:
                standing[alarm.cause] = alarm
            self._outdated.add(alarm.sensor)

    def will(self) -> Message:
        return Message(self._status_topic, b"offline", retain=True)

    async def begin(self, session: Session, wake: asyncio.Event) -> None:
        self._online = False
        self._outdated.update(self._alarms)

    def owes_present(self) -> bool:
        return False

    def preamble(self) -> list[Message]:
        messages = [] if self._online else [Message(self._status_topic, b"online", retain=True)]
        if self._retain_alarms:
            messages += [self._standing_alarms(sensor) for sensor in sorted(self._outdated)]
        self._online = True
        self._outdated.clear()
        return messages

    def births(self) -> list[Message]:
        return []

    def encode(self, lane: Lane, entries: Sequence[Entry], *, late: bool) -> list[list[Message]]:
        ending = "/alarm" if lane is Lane.ALARMS else "/backfill" if late else ""
        return [
            [Message(f"{self._prefix}/{sensor}{ending}", payload[:-1] + b',"backfill":true}' if late else payload)]
            for sensor, payload in entries
        ]

    def is_understood(self, sensor: str, refusals: Collection[str]) -> bool:
        return True

    def _standing_alarms(self, sensor: str) -> Message:
        alarms = self._alarms.get(sensor, {})
        standing = [alarms[cause].fields() for cause in Cause if cause in alarms]
        return Message(f"{self._prefix}/{sensor}/alarms", json.dumps(standing).encode(), retain=True)
