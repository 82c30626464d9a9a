"""An MQTT 3.1.1 broker with clean sessions."""

import math
from collections.abc import Callable
from functools import cache

from benchmarks.soak.simulated.peer import Peer, Session
from benchmarks.soak.simulated.wire import Wire
from benchmarks.soak.sparkplug import read_varint, varint


class Broker(Peer):
    def __init__(self, now_s: Callable[[], float]) -> None:
        super().__init__(now_s)
        self.clients: list[Client] = []  # The plant's.
        self._retained: dict[str, bytes] = {}
        self._held: list[tuple[str, bytes, bool]] = []

    def accept(self, wire: Wire) -> None:
        _Session(self, wire)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        if self.frozen:
            self._held.append((topic, payload, retain))
            return
        if retain:
            self._retained[topic] = payload
        for client in self.clients:
            if client.connected and any(_matches(one, topic) for one in client.topics):
                client.hear(topic, payload)
        for session in self.sessions:
            if any(_matches(one, topic) for one in session.topics):
                session.send(0x30, _text(topic) + payload)

    def retained(self, wanted: str) -> list[tuple[str, bytes]]:
        return [(topic, payload) for topic, payload in self._retained.items() if _matches(wanted, topic)]

    def kill(self) -> None:
        super().kill()
        self._retained.clear()
        for client in self.clients:
            client.connected = False

    def start(self) -> None:
        super().start()
        for client in self.clients:
            client.connect()

    def resume(self) -> None:
        """The agent's pings are answered before the plant's old messages are passed on, which is the worse order."""
        super().resume()
        held, self._held = self._held, []
        for message in held:
            self.publish(*message)


class Client:
    """A `rig.Client`."""

    def __init__(self, broker: Broker, will: tuple[str, bytes] | None, topics: tuple[str, ...], hear: Callable) -> None:
        self.topics, self.hear = topics, hear
        self.connected, self.connections = True, 1
        self._broker, self._will, self._away = broker, will, False
        broker.clients.append(self)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        self._broker.publish(topic, payload, retain)

    def hang_up(self) -> None:
        was_connected, self.connected, self._away = self.connected, False, True
        if was_connected:
            self._broker.publish(*self._will)

    def come_back(self) -> None:
        self._away = False
        self.connect()

    def connect(self) -> None:
        if self._broker.up and not self._away:
            self.connected = True
            self.connections += 1


class _Session(Session):
    peer: Broker

    def __init__(self, broker: Broker, wire: Wire) -> None:
        super().__init__(broker, wire, math.inf)
        self.topics: list[str] = []
        self._id: bytes | None = None
        self._will: tuple[str, bytes, bool] | None = None

    def send(self, head: int, body: bytes) -> None:
        self.write(bytes([head]) + varint(len(body)) + body)

    def first_length(self, data: bytearray) -> int:
        return sum(read_varint(data, 1))

    def end(self) -> None:
        super().end()
        if self._will:
            self.peer.publish(*self._will)

    def take(self, message: bytes) -> None:
        head, body = message[0], message[read_varint(message, 1)[1] :]
        match head >> 4:
            case 1:
                self._connect(body)
            case 3:
                topic, rest = _split(body)
                self.peer.publish(topic.decode(), rest[2:] if head & 6 else rest, bool(head & 1))
                if head & 6:
                    self.send(0x40, rest[:2])
            case 8 | 10 as kind:
                topics, rest = [], body[2:]
                while rest:
                    topic, rest = _split(rest)
                    topics.append(topic.decode())
                    rest = rest[1:] if kind == 8 else rest
                self.topics = [one for one in self.topics if one not in topics] + (topics if kind == 8 else [])
                self.send(*((0x90, body[:2] + bytes(len(topics))) if kind == 8 else (0xB0, body[:2])))
                for wanted in topics if kind == 8 else ():
                    for topic, payload in self.peer.retained(wanted):
                        self.send(0x31, _text(topic) + payload)
            case 12:
                self.send(0xD0, b"")
            case 14:
                self._will = None
                self.end()

    def _connect(self, body: bytes) -> None:
        flags, self.patience_s = body[7], 1.5 * int.from_bytes(body[8:10])
        client_id, rest = _split(body[10:])
        for older in [one for one in self.peer.sessions if one._id == client_id]:
            older.end()
        self._id = client_id
        if flags & 4:
            topic, rest = _split(rest)
            self._will = topic.decode(), _split(rest)[0], bool(flags & 32)
        self.send(0x20, bytes(2))


def _split(body: bytes) -> tuple[bytes, bytes]:
    end = 2 + int.from_bytes(body[:2])
    return body[2:end], body[end:]


def _text(text: str) -> bytes:
    return len(text.encode()).to_bytes(2) + text.encode()


@cache
def _matches(wanted: str, topic: str) -> bool:
    pattern, levels = wanted.split("/"), topic.split("/")
    if pattern[-1] == "#":
        pattern, levels = pattern[:-1], levels[: len(pattern) - 1]
    return len(pattern) == len(levels) and all(one in ("+", level) for one, level in zip(pattern, levels, strict=True))
