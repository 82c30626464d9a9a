"""MQTT's framing, and its PUBLISH packet (MQTT 5.0, 2.1 and 3.3). No I/O.

paho makes several objects and system calls for each message, which at plant scale is most of the agent's work. So these
are written and read here, many at a time, and paho handles all other packets.
"""

from functools import lru_cache
from typing import NamedTuple

import msgspec

KEPT_BYTES = 9_000_000  # Of one packet, where MQTT allows 256 MB. More than any payload that we accept.

_PUBLISH = 0x30


class Message(msgspec.Struct, frozen=True, gc=False):
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False


class Limits(NamedTuple):
    """What an MQTT 5 broker says that it takes. One that gets more hangs up."""

    qos: int = 1
    retain: bool = True
    packet_bytes: int = 268_435_460

    def fit(self, message: Message) -> Message:
        if message.qos <= self.qos and message.retain <= self.retain:
            return message
        return Message(message.topic, message.payload, min(message.qos, self.qos), message.retain and self.retain)

    def admit(self, message: Message) -> bool:
        return len(publish_packet(message, 1, True)) <= self.packet_bytes


def publish_packet(message: Message, packet_id: int, version_5: bool) -> bytes:
    topic, payload, qos = message.topic.encode(), message.payload, message.qos
    # The id is for an acknowledgement, and the zero says that there are no properties.
    between = (packet_id.to_bytes(2) if qos else b"") + b"\0" * version_5
    start = _start(_PUBLISH | qos << 1 | message.retain, len(topic), len(between) + len(payload))
    return b"".join((start, topic, between, payload))


def read_publish(first: int, body: bytes, version_5: bool) -> tuple[bytes, bytes, int]:
    """The topic, the payload and the packet's id, or 0 if it has none. Raises ValueError."""
    at = topic_end = 2 + int.from_bytes(body[:2])
    packet_id = 0
    if first & 6:
        at += 2
        packet_id = int.from_bytes(body[topic_end:at])
    if version_5:
        at = sum(_length(body, at) or (len(body), 1))
    if at > len(body) or first & 4:  # We never ask for QoS 2.
        raise ValueError("a message is malformed")
    return body[2:topic_end], body[at:], packet_id


class Splitter:
    """Cuts a stream into packets. One that is longer than `KEPT_BYTES` is cut short, and is still too large to use."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []  # Of a packet that has begun,
        self._missing = 0  # and lacks at least this much.
        self._surplus = 0

    def split(self, data: bytes) -> list[tuple[int, bytes]]:
        """The first byte and the body of each packet that is now whole. Raises ValueError."""
        data, self._surplus = data[self._surplus :], max(self._surplus - len(data), 0)
        self._parts += [data] if data else []
        self._missing -= len(data)
        if self._missing > 0:
            return []
        data, packets, at = b"".join(self._parts), [], 0
        self._missing, end = 1, len(data)
        while length := _length(data, at + 1):
            start, size = length
            kept_end = start + (size if size < KEPT_BYTES else KEPT_BYTES)
            if kept_end > end:
                self._missing = kept_end - end
                break
            packets.append((data[at], data[start:kept_end]))
            at = start + size
        self._parts, self._surplus = [data[at:]] if at < end else [], max(self._surplus, at - end)
        return packets


@lru_cache(maxsize=512)
def _start(first: int, topic_bytes: int, further_bytes: int) -> bytes:
    """All that comes before the topic."""
    start, size = [first], 2 + topic_bytes + further_bytes
    while size > 127:
        start.append(size & 127 | 128)
        size >>= 7
    return bytes([*start, size]) + topic_bytes.to_bytes(2)


def _length(data: bytes, at: int) -> tuple[int, int] | None:
    """Where a variable byte integer ends, and its value. None if it is not all there."""
    size = shift = 0
    while at < len(data):
        size |= (data[at] & 127) << shift
        if data[at] < 128:
            return at + 1, size
        at, shift = at + 1, shift + 7
        if shift > 21:
            raise ValueError("a length is malformed")
    return None
