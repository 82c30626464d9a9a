"""paho clients of the two brokers."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.peers.mosquitto import Mosquitto


def remembering_broker(folder: Path) -> Mosquitto:
    """It saves only on SIGUSR1, before the agent first connects, so it keeps nothing of the agent's."""
    return Mosquitto(
        folder, "persistence true", f"persistence_location {folder}/", "autosave_interval 0", "queue_qos0_messages true"
    )


class Observer:
    """A subscriber that misses nothing which the broker has acknowledged, however the broker is killed.

    Its session is in the broker's saved database, so a restarted broker queues for it from the first moment. While it
    is connected, Mosquitto writes a message to its socket before acknowledging that to the agent. It takes QoS 0 and so
    never writes, which lets it read that socket to its end after a kill. Were this untrue, a run would show a gap.
    """

    def __init__(
        self, broker: Mosquitto, topics: tuple[str, ...], hear: Callable[[str, bytes], None], lose: Callable[[], None]
    ) -> None:
        self.ready = threading.Event()
        self._port = broker.port
        self._client = client = Client(CallbackAPIVersion.VERSION2, "soak-observer", clean_session=False)
        client.reconnect_delay_set(0.05, 0.05)
        client.on_connect = lambda *_: client.subscribe([(topic, 0) for topic in topics])
        client.on_subscribe = lambda *_: self.ready.set()
        client.on_disconnect = lambda *_: (lose(), self.ready.clear())
        client.on_message = lambda _, __, message: hear(message.topic, message.payload)

    def __enter__(self) -> "Observer":
        self._client.connect("127.0.0.1", self._port, keepalive=65_535)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()


class FieldClient:
    """A `rig.Client` with no thread, so a message is in the socket when `publish` returns."""

    def __init__(self, port: int, will: tuple[str, bytes] | None, topic: str | None, hear: Callable | None) -> None:
        self.connections = 0
        self._port, self._away = port, False
        self._client = client = Client(CallbackAPIVersion.VERSION2, f"soak-{id(self)}")
        if will:
            client.will_set(*will, qos=1)

        def accepted(*_: object) -> None:
            self.connections += 1
            if topic:
                client.subscribe(topic)

        client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_connect, client.on_message = accepted, lambda *_: hear()

    @property
    def connected(self) -> bool:
        """Asking also does its work."""
        client = self._client
        with suppress(OSError):
            if not (self._away or client.socket()):
                client.connect("127.0.0.1", self._port, keepalive=65_535)
            client.loop_read()
            client.loop_write()
        return client.socket() is not None and client.is_connected() and not self._away

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        self._client.publish(topic, payload, retain=retain)

    def hang_up(self) -> None:
        self._away = True
        if sock := self._client.socket():
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def come_back(self) -> None:
        self._away = False
