"""A subscriber that misses nothing which the broker has acknowledged, however the broker is killed.

Its session is in the broker's saved database, so a restarted broker queues for it from the first moment. While it is
connected, Mosquitto writes a message to its socket before acknowledging that to the agent. It takes QoS 0 and so
never writes, which lets it read that socket to its end after a kill. Were any of this untrue, the run would show a gap.
"""

import json
import threading
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.soak.plant import PREFIX
from benchmarks.soak.record import Heard
from tests.peers.mosquitto import Mosquitto


def remembering_broker(folder: Path) -> Mosquitto:
    """It saves only on SIGUSR1, before the agent first connects, so it keeps nothing of the agent's."""
    return Mosquitto(
        folder, "persistence true", f"persistence_location {folder}/", "autosave_interval 0", "queue_qos0_messages true"
    )


class Observer:
    def __init__(self, broker: Mosquitto, since_s: float, now_s: Callable[[], float]) -> None:
        self.heard: list[Heard] = []
        self.latest: dict[str, Heard] = {}  # Each sensor's last live result.
        self.ready = threading.Event()
        self._port = broker.port
        self._since_s = since_s
        self._now_s = now_s
        self._client = client = Client(CallbackAPIVersion.VERSION2, "soak-observer", clean_session=False)
        client.reconnect_delay_set(0.05, 0.05)
        client.on_connect = lambda *_: client.subscribe([(f"{PREFIX}/+", 0), (f"{PREFIX}/+/backfill", 0)])
        client.on_subscribe = lambda *_: self.ready.set()
        client.on_disconnect = lambda *_: self.ready.clear()
        client.on_message = lambda _, __, message: self._hear(message)

    def __enter__(self) -> "Observer":
        self._client.connect("127.0.0.1", self._port, keepalive=65_535)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _hear(self, message: MQTTMessage) -> None:
        fields = json.loads(message.payload)
        late = fields.pop("backfill", False)
        heard = Heard(
            sensor=fields["sensor"],
            seq=fields["seq"],
            tick_s=datetime.fromisoformat(fields["time"]).timestamp() - self._since_s,
            good=fields["quality"] == "good",
            value=fields["value"],
            reason=fields["reason"],
            content=hash(json.dumps(fields)),
            live=not late,
            arrived_s=self._now_s(),
        )
        self.heard.append(heard)
        if heard.live:
            self.latest[heard.sensor] = heard
