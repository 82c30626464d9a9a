"""The plant's OPC UA server: the services that the agent uses, with no security. asyncua only encodes the messages."""

import struct
from collections import deque
from datetime import UTC, datetime
from typing import Any

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import nodeid_from_binary, struct_from_binary, struct_to_binary

from benchmarks.soak.consumers import Controller
from benchmarks.soak.rig import Rig
from benchmarks.soak.simulated.peer import Peer, Session
from benchmarks.soak.simulated.wire import Wire
from benchmarks.soak.truth import disowned

_NO_SECURITY = "http://opcfoundation.org/UA/SecurityPolicy#None"
_OPEN_HEADER = struct.pack("<i", len(_NO_SECURITY)) + _NO_SECURITY.encode() + struct.pack("<ii", -1, -1)


class Dcs(Peer):
    def __init__(self, rig: Rig, url: str) -> None:
        super().__init__(rig.now_s)
        self.url = url
        self.clock_is_bad = False
        self.controller = Controller(rig)
        self._rig = rig
        self._namespaces = ["http://opcfoundation.org/UA/", "urn:plant", "urn:another-plant"]
        self._cycle()

    def accept(self, wire: Wire) -> None:
        _Session(self, wire, 10 * self._rig.setting.pace.unit_s)

    def start(self) -> None:
        """As after a download, its namespaces have changed places."""
        super().start()
        self._namespaces[1:] = self._namespaces[:0:-1]
        self.controller.restart()

    def silence_subscriptions(self) -> None:
        for session in self.sessions:
            session.silent = True

    def state(self, node: ua.NodeId) -> tuple[float, int, float]:
        """A tag's value, its status, and when it was taken."""
        pace = self._rig.setting.pace
        at_s = pace.scanned_s(self.now_s())
        value = pace.feed(at_s) if node.Identifier == "feed" else pace.clock(at_s)
        if self.clock_is_bad and node.Identifier == "opcua_clock":
            return disowned(value), ua.StatusCodes.BadSensorFailure, at_s
        return value if self._namespaces[node.NamespaceIndex] == "urn:plant" else disowned(value), 0, at_s

    def data_value(self, value: float, status: int, at_s: float) -> ua.DataValue:
        taken = datetime.fromtimestamp(self._rig.setting.epoch_s + at_s, UTC)
        return ua.DataValue(ua.Variant(value), ua.StatusCode(status), taken)

    def read(self, node: ua.NodeId, attribute: int) -> ua.DataValue:
        if attribute != ua.AttributeIds.Value:
            return ua.DataValue(ua.NodeId(ua.ObjectIds.Double) if attribute == ua.AttributeIds.DataType else 3)
        if node.NamespaceIndex:
            return self.data_value(*self.state(node))
        known = {ua.ObjectIds.Server_NamespaceArray: self._namespaces, ua.ObjectIds.Server_ServiceLevel: 255}
        return ua.DataValue(known.get(node.Identifier, 0))

    def write(self, node: ua.NodeId, number: float) -> ua.StatusCode:
        if self._namespaces[node.NamespaceIndex] != "urn:plant":
            return ua.StatusCode(ua.StatusCodes.BadNodeIdUnknown)
        self.controller.written(node.Identifier, number, self.now_s())
        return ua.StatusCode()

    def _cycle(self) -> None:
        """At a slow pace it publishes at each scan, whatever it was asked for."""
        pace = self._rig.setting.pace
        self._rig.after(0.1 if pace.unit_s == 1 else pace.scan_s, self._cycle)
        for session in [] if self.frozen else self.sessions:
            session.publish()


class _Session(Session):
    peer: Dcs

    def __init__(self, dcs: Dcs, wire: Wire, patience_s: float) -> None:
        super().__init__(dcs, wire, patience_s)
        self.silent = False
        self._sent = self._notifications = self._idle = 0
        self._waiting: deque[int] = deque()  # Publish requests.
        self._items: dict[int, ua.NodeId] = {}  # By the client's handle, which serves as their id too.
        self._told: dict[int, tuple] = {}

    def first_length(self, data: bytearray) -> int:
        return int.from_bytes(data[4:7], "little") + (data[7] << 24)

    def take(self, message: bytes) -> None:
        if message.startswith(b"HEL"):
            self.write(b"ACKF" + struct.pack("<6I", 28, 0, 65_536, 65_536, 0, 0))
            return
        if message.startswith(b"CLO"):
            self.end()
            return
        at = 16 + (len(_OPEN_HEADER) if message.startswith(b"OPN") else 4)
        request_id, body = int.from_bytes(message[at : at + 4], "little"), message[at + 4 :]
        service = ua.ObjectIdNames[nodeid_from_binary(Buffer(body)).Identifier].partition("Request")[0]
        if service == "Publish":
            self._waiting.append(request_id)
            return
        request = struct_from_binary(getattr(ua, f"{service}Request"), Buffer(body))
        response = getattr(ua, f"{service}Response")()
        self._answer(service, getattr(request, "Parameters", None), response)
        self._send(request_id, response, opening=service == "OpenSecureChannel")

    def publish(self) -> None:
        self._idle += 1
        if self.silent or not self._waiting:
            return
        states = {handle: self.peer.state(node) for handle, node in self._items.items()}
        changes = [
            ua.MonitoredItemNotification(handle, self.peer.data_value(*state))
            for handle, state in states.items()
            if self._told.get(handle) != state
        ]
        if changes or self._idle >= 2:
            response = ua.PublishResponse()
            response.Parameters.SubscriptionId, response.Parameters.MoreNotifications = 1, False
            news = response.Parameters.NotificationMessage
            news.SequenceNumber = self._notifications + 1
            news.NotificationData = [ua.DataChangeNotification(changes)] if changes else []
            self._notifications += bool(changes)
            self._told, self._idle = states, 0
            self._send(self._waiting.popleft(), response)

    def _answer(self, service: str, asked: Any, response: Any) -> None:
        dcs, answer = self.peer, getattr(response, "Parameters", None)
        anonymous = ua.UserTokenPolicy("anonymous", ua.UserTokenType.Anonymous)
        security = {"SecurityMode": ua.MessageSecurityMode.None_, "SecurityPolicyUri": _NO_SECURITY}
        match service:
            case "OpenSecureChannel":
                answer.SecurityToken = ua.ChannelSecurityToken(1, 1, RevisedLifetime=2**31)
            case "GetEndpoints":
                response.Endpoints = [ua.EndpointDescription(dcs.url, UserIdentityTokens=[anonymous], **security)]
            case "CreateSession":
                answer.ServerEndpoints = [ua.EndpointDescription(dcs.url, UserIdentityTokens=[anonymous], **security)]
                answer.AuthenticationToken, answer.RevisedSessionTimeout = ua.NodeId(1), asked.RequestedSessionTimeout
            case "Read":
                response.Results = [dcs.read(one.NodeId, one.AttributeId) for one in asked.NodesToRead]
            case "Write":
                response.Results = [dcs.write(one.NodeId, one.Value.Value.Value) for one in asked.NodesToWrite]
            case "CreateSubscription" | "ModifySubscription":
                answer.RevisedPublishingInterval, answer.RevisedMaxKeepAliveCount = 100, 2
                if service == "CreateSubscription":
                    answer.SubscriptionId = 1
            case "CreateMonitoredItems":
                for one in asked.ItemsToCreate:
                    self._items[handle := one.RequestedParameters.ClientHandle] = one.ItemToMonitor.NodeId
                    response.Results.append(ua.MonitoredItemCreateResult(ua.StatusCode(), handle, 100, 1))
            case "DeleteMonitoredItems":
                for handle in asked.MonitoredItemIds:
                    self._items.pop(handle, None)
                    response.Results.append(ua.StatusCode())

    def _send(self, request_id: int, response: Any, *, opening: bool = False) -> None:
        self._sent += 1
        security = _OPEN_HEADER if opening else struct.pack("<I", 1)
        rest = struct.pack("<I", 1) + security + struct.pack("<II", self._sent, request_id) + struct_to_binary(response)
        self.write((b"OPNF" if opening else b"MSGF") + struct.pack("<I", 8 + len(rest)) + rest)
