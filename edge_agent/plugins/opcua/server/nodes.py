"""The soft sensors' share of the address space.

No node is stored: each question is answered from `PARTS` and the sensor's `Point`. So the 200,000 nodes of 1,000
sensors take no memory and no time to make, and a tick works only on the variables that some client watches.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from asyncua import ua

from edge_agent.core.alarms.alarm import Cause
from edge_agent.plugins.opcua.server.conditions import NAMESPACE_INDEX, Ids, Kind, condition_path, node_id
from edge_agent.plugins.opcua.server.parts import CHILDREN, PARTS, Part, parent_of
from edge_agent.plugins.opcua.server.point import LATE, Point
from edge_agent.plugins.opcua.server.variables import VARIABLES, Sample, data_value
from edge_agent.waking import expiry_clock_ns

FOLDER = ua.NodeId(1, NAMESPACE_INDEX)  # A number, so that no sensor's name can clash with it.
FOLDER_NAME = ua.QualifiedName("Sensors", NAMESPACE_INDEX)
SERVER = ua.NodeId(Ids.Server)

Attribute = ua.AttributeIds
Watcher = Callable[[int, ua.DataValue], Awaitable[None]]

_REMOVED: Sample = None, ua.StatusCodes.BadNodeIdUnknown
_CONDITIONS = tuple(condition_path(cause) for cause in Cause)


class Address(NamedTuple):
    sensor: str
    path: str


@dataclass(slots=True)
class _Watch:
    part: Part
    watchers: dict[int, Watcher] = field(default_factory=dict)
    told: Sample | None = None


class SensorNodes:
    def __init__(self, *, historizing: bool) -> None:
        self.points: dict[str, Point] = {}
        self.untold: set[str] = set()  # Sensors that changed other than by a tick.
        self.historizing = historizing
        # Kept when a sensor is removed, so that its clients hear of it again if a later reload brings it back.
        self._watches: dict[str, dict[str, _Watch]] = {}
        self._watched: dict[int, Address] = {}

    def find(self, node: ua.NodeId) -> Address | None:
        if node.NamespaceIndex == NAMESPACE_INDEX and isinstance(node.Identifier, str):
            sensor, dot, path = node.Identifier.partition(".")
            if sensor in self.points and path in PARTS and (path or not dot):
                return Address(sensor, path)
        return None

    def lapse(self, point: Point, now_ns: int) -> None:
        if now_ns > point.expires_ns:
            point.withdraw(LATE)
            self.untold.add(point.info.name)

    def read(self, address: Address, attribute: ua.AttributeIds) -> ua.DataValue:
        part, point = PARTS[address.path], self.points[address.sensor]
        if attribute == Attribute.Value and part.sample:
            self.lapse(point, expiry_clock_ns())
            return data_value(part.kind, part.sample(point), point.time, datetime.now(UTC))
        if (variant := self._attribute(address, part, attribute)) is None:
            return ua.DataValue(StatusCode=ua.StatusCode(ua.StatusCodes.BadAttributeIdInvalid))
        return ua.DataValue(variant)

    def _attribute(self, address: Address, part: Part, attribute: ua.AttributeIds) -> ua.Variant | None:
        has_history = self.historizing and address.path in VARIABLES
        match attribute:
            case Attribute.NodeClass:
                return ua.Variant(_node_class(part), Kind.Int32)
            case Attribute.AccessLevel | Attribute.UserAccessLevel if part.sample:
                level = ua.AccessLevel.CurrentRead.mask | (ua.AccessLevel.HistoryRead.mask if has_history else 0)
                return ua.Variant(level, Kind.Byte)
            case Attribute.NodeId:
                return ua.Variant(node_id(*address), Kind.NodeId)
            case Attribute.BrowseName:
                return ua.Variant(_browse_name(address), Kind.QualifiedName)
            case Attribute.DisplayName:
                return ua.Variant(ua.LocalizedText(_browse_name(address).Name), Kind.LocalizedText)
            case Attribute.Description:
                return ua.Variant(ua.LocalizedText(part.description), Kind.LocalizedText)
            case Attribute.WriteMask | Attribute.UserWriteMask:
                return ua.Variant(0, Kind.UInt32)
            case Attribute.EventNotifier if not part.sample:
                return ua.Variant(int(not address.path), Kind.Byte)  # Bit 0: a client may subscribe to its events.
            case Attribute.DataType if part.sample:
                return ua.Variant(ua.NodeId(part.data_type or part.kind.value), Kind.NodeId)
            case Attribute.ValueRank if part.sample:
                return ua.Variant(ua.ValueRank.OneDimension if part.is_array else ua.ValueRank.Scalar, Kind.Int32)
            case Attribute.ArrayDimensions if part.sample:
                return ua.Variant([0] if part.is_array else None, Kind.UInt32, is_array=True)
            case Attribute.MinimumSamplingInterval if part.sample:
                return ua.Variant(0.0, Kind.Double)
            case Attribute.Historizing if part.sample:
                return ua.Variant(has_history, Kind.Boolean)
        return None

    def references_to_sensors(self, reference: int) -> Iterator[ua.ReferenceDescription]:
        return (_link(reference, Address(sensor, "")) for sensor in self.points)

    def references(
        self, address: Address, link_to_stored: Callable[[int, ua.NodeId, bool], ua.ReferenceDescription]
    ) -> Iterator[ua.ReferenceDescription]:
        sensor, path = address
        part = PARTS[path]
        yield link_to_stored(Ids.HasTypeDefinition, ua.NodeId(part.type_definition), True)
        for child in CHILDREN[path]:
            yield _link(PARTS[child].reference, Address(sensor, child))
        for method in part.methods:
            yield link_to_stored(Ids.HasComponent, ua.NodeId(method), True)
        if path:
            yield _link(part.reference, Address(sensor, parent_of(path)), forward=False)
            if path in _CONDITIONS:
                yield _link(Ids.HasCondition, Address(sensor, ""), forward=False)
        else:
            yield link_to_stored(Ids.Organizes, FOLDER, False)
            yield link_to_stored(Ids.HasNotifier, SERVER, False)
            for condition in _CONDITIONS:
                yield _link(Ids.HasCondition, Address(sensor, condition))

    def retell(self, sensors: Sequence[str]) -> None:
        """Steady values too, whose unit or range may have changed."""
        self.untold.update(sensors)
        for sensor in sensors:
            for watch in self._watches.get(sensor, {}).values():
                watch.told = None

    def watch(self, address: Address, handle: int, watcher: Watcher) -> None:
        watch = self._watches.setdefault(address.sensor, {}).setdefault(address.path, _Watch(PARTS[address.path]))
        watch.watchers[handle] = watcher
        watch.told = None  # The newcomer may have read something that the others have yet to hear.
        self._watched[handle] = address

    def unwatch(self, handle: int) -> None:
        if address := self._watched.pop(handle, None):
            watches = self._watches[address.sensor]
            del watches[address.path].watchers[handle]
            if not watches[address.path].watchers:
                del watches[address.path]
            if not watches:
                del self._watches[address.sensor]

    def is_watched(self, sensor: str) -> bool:
        return sensor in self._watches

    @property
    def watch_count(self) -> int:
        return len(self._watched)

    async def tell_watchers(self, sensor: str, now: datetime) -> int:
        """Pass on what changed, and return how many watchers that took. Never suspends."""
        if not (watches := self._watches.get(sensor)):
            return 0
        point = self.points.get(sensor)
        told = 0
        for path, watch in watches.items():
            sample = watch.part.sample(point) if point and watch.part.sample else _REMOVED
            # A client may ask to hear of each new timestamp, to know that a steady estimate is alive.
            if sample != watch.told or path == "Value":
                watch.told = sample
                value = data_value(watch.part.kind, sample, point.time if point else now, now)
                for handle, watcher in watch.watchers.items():
                    await watcher(handle, value)
                told += len(watch.watchers)
        return told


def _node_class(part: Part) -> ua.NodeClass:
    return ua.NodeClass.Variable if part.sample else ua.NodeClass.Object


def _browse_name(address: Address) -> ua.QualifiedName:
    return ua.QualifiedName(address.path.rpartition(".")[2] or address.sensor, PARTS[address.path].namespace)


def _link(reference: int, target: Address, *, forward: bool = True) -> ua.ReferenceDescription:
    part, name = PARTS[target.path], _browse_name(target)
    return ua.ReferenceDescription(
        ua.NodeId(reference),
        forward,
        node_id(*target),
        name,
        ua.LocalizedText(name.Name),
        _node_class(part),
        ua.NodeId(part.type_definition),
    )
