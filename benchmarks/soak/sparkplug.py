"""Sparkplug B payloads, from the specification's field numbers and with none of the product's code."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

_TYPES = {int: 4, float: 10, bool: 11}


class Metric(NamedTuple):
    name: str | None
    value: Any
    time_ms: int
    quality: int | None = None
    historical: bool = False
    alias: int | None = None


def encode(time_ms: int, seq: int | None, metrics: list[Metric]) -> bytes:
    return _field(1, time_ms) + b"".join(_field(2, _metric(one)) for one in metrics) + _field(3, seq)


def decode(payload: bytes) -> tuple[int | None, list[Metric]]:
    """Its `seq` and its metrics."""
    seq, metrics = None, []
    for number, content in _fields(payload):
        if number == 3:
            seq = content
        elif number == 2:
            fields = dict(_fields(content))
            name = fields[1].decode() if 1 in fields else None
            quality = _quality(fields[9]) if 9 in fields else None
            metrics.append(Metric(name, _value(fields), fields.get(3, 0), quality, bool(fields.get(5)), fields.get(2)))
    return seq, metrics


def _metric(metric: Metric) -> bytes:
    kind = type(metric.value)
    encoded = _field(1, metric.name.encode()) + _field(3, metric.time_ms) + _field(4, _TYPES[kind])
    if metric.quality is not None:
        encoded += _field(9, _field(1, b"Quality") + _field(2, _field(1, 3) + _field(3, metric.quality)))
    return encoded + _field(5, metric.historical or None) + _field({int: 11, float: 13, bool: 14}[kind], metric.value)


def _value(fields: dict[int, Any]) -> Any:
    if fields.get(7):
        return None
    if 15 in fields:
        return fields[15].decode()
    return bool(fields[14]) if 14 in fields else fields.get(13, fields.get(11))


def _quality(properties: bytes) -> int | None:
    fields = list(_fields(properties))
    keys, values = ([content for number, content in fields if number == wanted] for wanted in (1, 2))
    return dict(_fields(values[keys.index(b"Quality")])).get(3, 0) if b"Quality" in keys else None


def _field(number: int, content: bytes | float | None) -> bytes:
    if content is None:
        return b""
    if isinstance(content, bytes):
        return varint(number << 3 | 2) + varint(len(content)) + content
    if isinstance(content, float):
        return varint(number << 3 | 1) + struct.pack("<d", content)
    return varint(number << 3) + varint(content)


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(message):
        key, at = read_varint(message, at)
        if key & 7 == 1:
            content, at = struct.unpack_from("<d", message, at)[0], at + 8
        else:
            content, at = read_varint(message, at)
            if key & 7 == 2:
                content, at = message[at : at + content], at + content
        yield key >> 3, content


def varint(number: int) -> bytes:
    """MQTT writes its lengths so too."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varint(message: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = shift = 0
    while (byte := message[at]) > 127:
        number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
    return number | byte << shift, at + 1
