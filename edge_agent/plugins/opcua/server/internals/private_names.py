"""Every use of a private name of asyncua, each behind a name of our own.

An override of a method that asyncua has renamed would never be called, and the check in it would be lost in silence.
So the server starts only if all the names are still there.
"""

from collections import OrderedDict
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from asyncua import ua
from asyncua.client.ua_client import UASocketProtocol
from asyncua.common.connection import SecureConnection
from asyncua.server.address_space import AddressSpace, NodeData
from asyncua.server.binary_server_asyncio import OPCUAProtocol
from asyncua.server.internal_subscription import InternalSubscription
from asyncua.server.monitored_item_service import MonitoredItemService
from asyncua.server.subscription_service import SubscriptionService
from asyncua.server.uaprocessor import UaProcessor

from edge_agent.errors import InputError

USED: Mapping[Any, str] = {
    UASocketProtocol: "_connection",
    SecureConnection: "_limits",
    AddressSpace: "_nodes",
    SubscriptionService: "_sub_id_counter",
    InternalSubscription: "_triggered_datachanges _triggered_events _publish_cycles_count",
    MonitoredItemService: "_monitored_items _monitored_events _monitored_datachange"
    " _create_events_monitored_item _create_data_change_monitored_item _modify_monitored_item",
    OPCUAProtocol: "_buffer _process_one_msg",
    UaProcessor: "_connection _transport _process_message",
}


def require_private_names() -> None:
    for owner, names in USED.items():
        for name in names.split():
            # A method is on its class, and an attribute is set by the constructor.
            if not hasattr(owner, name) and name not in owner.__init__.__code__.co_names:
                raise InputError(
                    f"The OPC UA server cannot run on asyncua {version('asyncua')}, which has no"
                    f" {owner.__name__}.{name}. Install edge-agent again, with the version of asyncua that it requires."
                )


def limit_answers(protocol: Any, most_bytes: int) -> None:
    """asyncua's client holds a server's answers to the limits that the server has set for requests."""
    limits = protocol._connection._limits
    limits.max_message_size, limits.max_chunk_count = most_bytes, 0


def keep_nodes_in(space: AddressSpace, nodes: AddressSpace | Mapping[ua.NodeId, NodeData]) -> None:
    space._nodes = nodes._nodes if isinstance(nodes, AddressSpace) else nodes


def set_next_subscription_id(service: SubscriptionService, number: int) -> None:
    service._sub_id_counter = number - 1


class ItemService(MonitoredItemService):
    """A subclass gives `refuse_change`."""

    by_number = property(lambda self: self._monitored_items)
    number_by_handle = property(lambda self: self._monitored_datachange)
    unsent_values = property(lambda self: self.isub._triggered_datachanges)
    unsent_events = property(lambda self: self.isub._triggered_events)

    def __init__(self, subscription: InternalSubscription, space: AddressSpace) -> None:
        super().__init__(subscription, space)
        # asyncua takes them from the front one by one, for which a plain dict needs quadratic time.
        subscription._triggered_datachanges = OrderedDict(subscription._triggered_datachanges)

    async def add(self, item: ua.MonitoredItemCreateRequest, read_denial: Any) -> ua.MonitoredItemCreateResult:
        if item.ItemToMonitor.AttributeId == ua.AttributeIds.EventNotifier:
            return self._create_events_monitored_item(item)
        return await self._create_data_change_monitored_item(item, read_denial)

    def event_items(self) -> list[int]:
        return [item for items in self._monitored_events.values() for item in items]

    def renew_lifetime(self) -> None:
        self.isub._publish_cycles_count = 0

    def has_unsent(self) -> bool:
        return bool(self.unsent_values or self.unsent_events)

    def _modify_monitored_item(self, params: ua.MonitoredItemModifyRequest) -> ua.MonitoredItemModifyResult:
        if status := self.refuse_change(params):
            return ua.MonitoredItemModifyResult(ua.StatusCode(status))
        return super()._modify_monitored_item(params)


class Connection(OPCUAProtocol):
    unparsed_bytes = property(lambda self: len(self._buffer))

    async def _process_one_msg(self, header: Any, buf: Any) -> bool:
        """asyncua goes on after a failed handshake, with the certificate that was claimed in it."""
        sound = False
        try:
            if self.transport and not self.transport.is_closing():
                sound = await super()._process_one_msg(header, buf)
        finally:
            if self.transport and not sound:
                self.transport.close()
        return sound


class Processor(UaProcessor):
    """A subclass gives `admit`, which raises to refuse a request."""

    transport = property(lambda self: self._transport)

    async def _process_message(self, typeid: ua.NodeId, requesthdr: Any, seqhdr: Any, body: Any) -> Any:
        await self.admit(typeid, self._connection.security_policy)
        return await super()._process_message(typeid, requesthdr, seqhdr, body)
