"""Sparkplug metrics as readings.

Nodes report changes only, so a value holds only while we have heard its birth and every message since. A death, a
gap in `seq` or a payload that cannot be read makes the node's tags bad until its next birth.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from google.protobuf.message import DecodeError
from msgspec.structs import replace

from edge_agent.durations import SECOND_NS
from edge_agent.plugins.mqtt.packets import Message
from edge_agent.plugins.mqtt.payloads import scaled_reading
from edge_agent.plugins.mqtt.settings import SparkplugTag
from edge_agent.plugins.mqtt.sparkplug.schema import (
    BD_SEQ,
    NAMESPACE,
    QUALITY,
    REBIRTH,
    SEQ_MODULUS,
    TEMPLATE,
    Aliases,
    DataType,
    Member,
    Payload,
    QualityCode,
    members,
    named,
    value_of,
)
from edge_agent.tags import Reading, Relay

LARGEST_PAYLOAD_BYTES = 8_000_000
MOST_METRICS = 100_000  # In one payload.

_REBIRTH_EVERY_NS = 5 * SECOND_NS
_SIGNED_BITS: dict[int, int] = {DataType.INT8: 8, DataType.INT16: 16, DataType.INT32: 32, DataType.INT64: 64}
_NUMERIC = frozenset(DataType) - {DataType.DATE_TIME}
_OFFLINE = "is on a Sparkplug node that is offline"
_KINDS = ("NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH")


@dataclass(slots=True)
class _Device:
    """A device, or under the name "" the node itself."""

    tags: dict[str, dict[str, SparkplugTag]] = field(default_factory=dict)  # By metric, then by the tag's name.
    datatypes: dict[str, int] | None = None  # From its birth; None while it is not alive.
    aliases: Aliases = field(default_factory=dict)
    times_ns: dict[str, int] = field(default_factory=dict)  # Each metric's latest.
    went_back: bool = False  # Only a birth tells a backdated value from a change by a clock that was set back.

    def fail(self, reason: str, received_ns: int) -> list[Reading]:
        self.datatypes = None
        return [Reading.bad(name, reason, received_ns) for tags in self.tags.values() for name in tags]


@dataclass(slots=True)
class _Node:
    command_topic: str
    devices: dict[str, _Device] = field(default_factory=dict)
    next_seq: int | None = None  # None until a birth, and again once we have lost track.
    bd_seq: Any = None
    wants_birth: bool = True
    asked_ns: int | None = None
    doubted_ns: int | None = None  # Since a death that does not match its birth, until it speaks again.

    def fail(self, reason: str, received_ns: int) -> list[Reading]:
        self.next_seq, self.wants_birth, self.doubted_ns = None, True, None
        return [reading for device in self.devices.values() for reading in device.fail(reason, received_ns)]


class Consumer:
    def __init__(self) -> None:
        self._nodes: dict[str, _Node] = {}  # By subscription.
        self._tags: dict[str, SparkplugTag] = {}

    def retag(self, tags: Mapping[str, SparkplugTag]) -> list[Reading]:
        """A new tag is bad until the birth that it asks for; the others go on."""
        before, self._nodes = self._nodes, {}
        for node in before.values():
            for device in node.devices.values():
                device.tags = {}
        new = []
        for name, tag in tags.items():
            group, node_id, device_id = [*tag.sparkplug.split("/"), ""][:3]
            subscription = _subscription(group, node_id)
            node = before.get(subscription) or _Node(f"{NAMESPACE}/{group}/NCMD/{node_id}")
            node = self._nodes.setdefault(subscription, node)
            node.devices.setdefault(device_id, _Device()).tags.setdefault(tag.metric, {})[name] = tag
            if self._tags.get(name) != tag:
                node.wants_birth, node.asked_ns = True, None
                new.append(Reading.bad(name, "waits for the birth of its Sparkplug node", time.monotonic_ns()))
        self._tags = dict(tags)
        return new

    def subscriptions(self) -> Collection[str]:
        return self._nodes.keys()

    def subscription_of(self, topic: str) -> str | None:
        levels = topic.split("/")
        if len(levels) < 4 or levels[0] != NAMESPACE or levels[2] not in _KINDS:
            return None
        subscription = _subscription(levels[1], levels[3])
        return (
            subscription if subscription in self._nodes and len(levels) == (4 if levels[2][0] == "N" else 5) else None
        )

    def forget(self, subscriptions: Iterable[str]) -> list[str]:
        """We no longer hear these nodes. Returns the names of their tags."""
        names = []
        for node in filter(None, map(self._nodes.get, subscriptions)):
            node.bd_seq = node.asked_ns = None
            names += [reading.tag for reading in node.fail("", 0)]
        return names

    def rebirth_requests(self, subscribed: Collection[str], now_ns: int) -> list[Message]:
        requests = []
        for subscription, node in self._nodes.items():
            due = node.asked_ns is None or now_ns - node.asked_ns >= _REBIRTH_EVERY_NS
            if node.wants_birth and due and subscription in subscribed:
                node.asked_ns = now_ns
                requests.append(rebirth_request(node.command_topic))
        return requests

    def unanswered(self, now_ns: int) -> list[Reading]:
        """Give up the nodes that were in doubt and have not answered a request for their birth."""
        return [
            reading
            for node in self._nodes.values()
            if node.doubted_ns is not None and now_ns - node.doubted_ns > _REBIRTH_EVERY_NS
            for reading in node.fail(_OFFLINE, now_ns)
        ]

    def hear(self, topic: str, encoded: bytes, received_ns: int, utc_ns: int) -> list[Reading]:
        """For a topic that `subscription_of` knows."""
        _, group, kind, node_id, device_id = [*topic.split("/"), ""][:5]
        node = self._nodes[_subscription(group, node_id)]
        if len(encoded) > LARGEST_PAYLOAD_BYTES:
            return node.fail(f"has a Sparkplug payload of over {LARGEST_PAYLOAD_BYTES // 1_000_000} MB", received_ns)
        try:
            payload = Payload.FromString(encoded)
        except DecodeError:
            return node.fail("has a payload that is not Sparkplug B", received_ns)
        device = node.devices.get(device_id)
        aliases = device.aliases if device and kind.endswith("DATA") else {}
        found = list(islice(members(payload.metrics, aliases, birth=kind.endswith("BIRTH")), MOST_METRICS + 1))
        if len(found) > MOST_METRICS:
            return node.fail(f"has a Sparkplug payload of over {MOST_METRICS} metrics", received_ns)

        if kind == "NDEATH":
            return _node_death(node, payload, received_ns)
        readings = []
        if kind == "NBIRTH":
            readings = _node_birth(node, payload, received_ns)
        elif node.next_seq is None:
            node.wants_birth = True
            return []
        elif not payload.HasField("seq") or payload.seq != node.next_seq:
            return node.fail("may have changed in a Sparkplug message that was missed", received_ns)
        node.next_seq, node.doubted_ns = (payload.seq + 1) % SEQ_MODULUS, None

        if device:
            if kind == "DDEATH":
                readings += device.fail("is on a Sparkplug device that is offline", received_ns)
            elif kind.endswith("BIRTH"):
                device.aliases = aliases
                readings += _birth(device, payload, found, received_ns)
            elif (changes := _changes(device, payload, found, received_ns, utc_ns)) is not None:
                readings += changes
                node.wants_birth |= device.went_back
            else:
                return node.fail("may have changed in a Sparkplug message that its birth does not explain", received_ns)
        return readings


def rebirth_request(command_topic: str) -> Message:
    command = Payload(timestamp=time.time_ns() // 1_000_000)
    command.metrics.add(name=REBIRTH, timestamp=command.timestamp, datatype=DataType.BOOLEAN, boolean_value=True)
    return Message(command_topic, command.SerializeToString(), qos=0)


def birth_readings(tags: Mapping[str, SparkplugTag], payload: Any, found: list[Member]) -> list[Reading]:
    """What one birth would give tags that are named after their metrics."""
    return _birth(_Device({name: {name: tag} for name, tag in tags.items()}), payload, found, 0)


def _subscription(group: str, node_id: str) -> str:
    # All of the node's devices, because they share its `seq`.
    return f"{NAMESPACE}/{group}/+/{node_id}/#"


def _node_death(node: _Node, payload: Any, received_ns: int) -> list[Reading]:
    bd_seq = named(payload, BD_SEQ)
    if node.next_seq is None or None in (bd_seq, node.bd_seq) or bd_seq == node.bd_seq:
        return node.fail(_OFFLINE, received_ns)
    # The will of an earlier connection, which is to be ignored. But some nodes miscount, so we ask if it lives.
    node.wants_birth, node.asked_ns, node.doubted_ns = True, None, node.doubted_ns or received_ns
    return []


def _node_birth(node: _Node, payload: Any, received_ns: int) -> list[Reading]:
    readings = node.fail("is on a Sparkplug device that has not been born. Check its name", received_ns)
    node.bd_seq, node.wants_birth = named(payload, BD_SEQ), False
    return readings


def _birth(device: _Device, payload: Any, found: list[Member], received_ns: int) -> list[Reading]:
    device.datatypes = {member.path: member.metric.datatype for member in found if member.path}
    device.times_ns = {}
    readings = {
        name: Reading.bad(name, f'has no live metric "{metric}" in its Sparkplug birth', received_ns)
        for metric, tags in device.tags.items()
        for name in tags
    }
    readings.update((reading.tag, reading) for reading in _changes(device, payload, found, received_ns, None) or ())
    device.went_back = False
    return list(readings.values())


def _changes(
    device: _Device, payload: Any, found: list[Member], received_ns: int, utc_ns: int | None
) -> list[Reading] | None:
    """None if the payload does not fit the birth. A birth is the present state, and needs no `utc_ns`."""
    if device.datatypes is None:
        return None
    readings = []
    sent_ns = _instant_ns(payload.timestamp)
    relay = None if utc_ns is None else Relay(utc_ns, sent_ns=sent_ns)
    for path, metric, holders in found:
        if path is None:
            return None
        if metric.is_historical or any(holder.is_historical for holder in holders):
            continue
        if device.datatypes.get(path) == TEMPLATE and (trouble := _trouble(metric)):
            # What is said of an instance holds for the members that it leaves out, too.
            inside = (name for member, tags in device.tags.items() if member.startswith(f"{path}/") for name in tags)
            readings += [Reading.bad(name, trouble, received_ns, relay) for name in inside]
        if path not in device.tags:
            continue
        if path not in device.datatypes:
            return None
        times_ms = (each.timestamp for each in (metric, *reversed(holders), payload))
        source_ns = _instant_ns(next(filter(None, times_ms), 0))
        if source_ns:
            device.times_ns[path] = max(source_ns, device.times_ns.get(path, 0))
            device.went_back |= source_ns < device.times_ns[path]
        trouble = next(filter(None, map(_trouble, (*holders, metric))), None)
        for name, tag in device.tags[path].items():
            if trouble:
                reading = Reading.bad(name, trouble, received_ns)
            else:
                reading = _reading(name, tag, metric, device.datatypes[path], received_ns)
            # Every message is heard, in order, so a value with no time is the present one.
            readings.append(replace(reading, source_ns=source_ns, relay=relay if source_ns or trouble else None))
    return readings


def _instant_ns(time_ms: int) -> int | None:
    """A time before 2001 is from a clock that was never set."""
    return time_ms * 1_000_000 if 1e12 <= time_ms < 9e12 else None


def _trouble(metric: Any) -> str | None:
    for key, held in zip(metric.properties.keys, metric.properties.values, strict=False):
        if key == QUALITY and (code := value_of(held)) != QualityCode.GOOD:
            return f"is not marked good by its Sparkplug node (quality {code if isinstance(code, int) else 'unknown'})"
    return "is null" if metric.is_null else None


def _reading(name: str, tag: SparkplugTag, metric: Any, datatype: int, received_ns: int) -> Reading:
    if datatype == TEMPLATE:
        return Reading.bad(name, f'is a template. Name one of its members, as "{tag.metric}/Member"', received_ns)
    if datatype not in _NUMERIC:
        return Reading.bad(name, "is not a number", received_ns)
    written = value_of(metric)
    if isinstance(written, int) and (bits := _SIGNED_BITS.get(datatype)):
        # Signed integers travel as unsigned ones, which some nodes extend to 32 bits and some do not.
        written = (written + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return scaled_reading(name, tag, written, received_ns)
