"""A client's session, which can change nothing and has its subscriptions to itself.

In asyncua all sessions share one pool of subscriptions, methods are not told who calls, and `admin` may do anything.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sized
from typing import Any, NamedTuple, NoReturn, cast

from asyncua import ua
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import InternalSession
from asyncua.server.subscription_service import SubscriptionService

from edge_agent.core.roles import User
from edge_agent.plugins.opcua.server.access import Access
from edge_agent.plugins.opcua.server.actions import Actions
from edge_agent.plugins.opcua.server.conditions import Ids, event_of, is_retained, system_event
from edge_agent.plugins.opcua.server.internals.items import Items
from edge_agent.plugins.opcua.server.internals.private_names import set_next_subscription_id
from edge_agent.plugins.opcua.server.internals.space import Space

LARGEST_REQUEST_BYTES = 2_000_000
MOST_NODES = 10_000  # In a call that reads or subscribes.
MOST_COSTLY_NODES = 1000  # In a call that browses, reads history or calls methods.
MOST_REFERENCES = 50_000  # In the answer to a browse; the rest follow in pages.
FASTEST_PUBLISHING_MS = 10.0
SLOWEST_PUBLISHING_MS = 3_600_000.0

_REFRESH = {ua.NodeId(Ids.ConditionType_ConditionRefresh), ua.NodeId(Ids.ConditionType_ConditionRefresh2)}
# asyncua makes a logger for each subscription id and Python never frees one, so the ids must come round again.
_subscription_ids = itertools.cycle(range(1, 256))


class Services(NamedTuple):
    space: Space
    access: Access
    actions: Actions
    read_history: Callable[[ua.HistoryReadParameters], Awaitable[list[ua.HistoryReadResult]]]


class Session(InternalSession):
    def __init__(self, server: InternalServer, services: Services, client: str) -> None:
        super().__init__(server, services.space, SubscriptionService(services.space, server), client, external=True)
        self._services = services
        self.signed_in: User | None = None

    def items(self) -> dict[int, Items]:
        subscriptions = self.subscription_service.subscriptions
        return {number: cast(Items, found.monitored_item_srv) for number, found in subscriptions.items()}

    async def create_session(self, params: ua.CreateSessionParameters, sockname: Any = None) -> ua.CreateSessionResult:
        result = await super().create_session(params, sockname)
        result.MaxRequestMessageSize = LARGEST_REQUEST_BYTES
        return result

    async def activate_session(
        self, params: ua.ActivateSessionParameters, peer_certificate: bytes | None
    ) -> ua.ActivateSessionResult:
        self.signed_in = await self._services.access.log_in(params.UserIdentityToken, self.nonce or b"", self.name)
        params.UserIdentityToken = ua.AnonymousIdentityToken()  # To asyncua, everyone is the same plain user.
        return await super().activate_session(params, None)

    async def write(self, params: ua.WriteParameters) -> list[ua.StatusCode]:
        return [ua.StatusCode(ua.StatusCodes.BadNotWritable)] * len(params.NodesToWrite)

    async def _refuse(self, params: Any) -> NoReturn:
        raise ua.UaStatusCodeError(ua.StatusCodes.BadUserAccessDenied)

    add_nodes = delete_nodes = add_references = delete_references = _refuse

    async def read(self, params: ua.ReadParameters) -> list[ua.DataValue]:
        _limit(params.NodesToRead, MOST_NODES)
        return await super().read(params)

    async def browse(self, params: ua.BrowseParameters) -> list[ua.BrowseResult]:
        _limit(params.NodesToBrowse, MOST_COSTLY_NODES)
        page = MOST_REFERENCES // len(params.NodesToBrowse)
        params.RequestedMaxReferencesPerNode = min(params.RequestedMaxReferencesPerNode or page, page)
        return await super().browse(params)

    async def translate_browsepaths_to_nodeids(self, params: list[ua.BrowsePath]) -> list[ua.BrowsePathResult]:
        _limit(params, MOST_COSTLY_NODES)
        results = []
        for path in params:
            results += await super().translate_browsepaths_to_nodeids([path])
            await asyncio.sleep(0)  # A path through the folder looks at every sensor.
        return results

    async def history_read(self, params: ua.HistoryReadParameters) -> list[ua.HistoryReadResult]:
        _limit(params.NodesToRead, MOST_COSTLY_NODES)
        return await self._services.read_history(params)

    async def create_subscription(
        self, params: ua.CreateSubscriptionParameters, callback: Any, request_callback: Any = None
    ) -> ua.CreateSubscriptionResult:
        params.RequestedPublishingInterval = _publishing_ms(params.RequestedPublishingInterval)
        service = self.subscription_service
        set_next_subscription_id(service, next(free for free in _subscription_ids if free not in service.subscriptions))
        result = await super().create_subscription(params, callback, request_callback)
        subscription = service.subscriptions[result.SubscriptionId]
        subscription.monitored_item_srv = Items(subscription, self._services.space)
        return result

    def modify_subscription(self, params: ua.ModifySubscriptionParameters) -> ua.ModifySubscriptionResult:
        params.RequestedPublishingInterval = _publishing_ms(params.RequestedPublishingInterval)
        return super().modify_subscription(params)

    async def create_monitored_items(
        self, params: ua.CreateMonitoredItemsParameters
    ) -> list[ua.MonitoredItemCreateResult]:
        _limit(params.ItemsToCreate, MOST_NODES)
        return await super().create_monitored_items(params)

    async def call(self, params: list[ua.CallMethodRequest]) -> list[ua.CallMethodResult]:
        _limit(params, MOST_COSTLY_NODES)
        results = []
        for request in params:
            if request.MethodId in _REFRESH:
                status = await self._refresh(request)
            else:
                status = await self._services.actions.call(request, self.signed_in)
            results.append(ua.CallMethodResult(status))
        return results

    async def _refresh(self, request: ua.CallMethodRequest) -> ua.StatusCode:
        numbers = [argument.Value for argument in request.InputArguments or ()]
        if not 1 <= len(numbers) <= 2 or not all(isinstance(number, int) for number in numbers):
            return ua.StatusCode.BadInvalidArgument
        if (items := self.items().get(numbers[0])) is None:
            return ua.StatusCode.BadSubscriptionIdInvalid
        chosen = numbers[1:] or items.event_items()
        if not set(chosen) <= set(items.event_items()):
            return ua.StatusCode.BadMonitoredItemIdInvalid
        await items.send(system_event(Ids.RefreshStartEventType, "Refresh started"), chosen)
        points = self._services.space.sensors.points
        for sensor in list(points):
            for alarm in filter(is_retained, points[sensor].alarms.values() if sensor in points else ()):
                await items.send(event_of(alarm), chosen)
            await asyncio.sleep(0)
        await items.send(system_event(Ids.RefreshEndEventType, "Refresh ended"), chosen)
        return ua.StatusCode.Good


def _limit(operations: Sized | None, most: int) -> None:
    if not operations:
        raise ua.UaStatusCodeError(ua.StatusCodes.BadNothingToDo)
    if len(operations) > most:
        raise ua.UaStatusCodeError(ua.StatusCodes.BadTooManyOperations)


def _publishing_ms(asked_ms: float) -> float:
    """At 0, asyncua would send a message for each value, in the middle of a tick."""
    return min(asked_ms, SLOWEST_PUBLISHING_MS) if asked_ms > FASTEST_PUBLISHING_MS else FASTEST_PUBLISHING_MS
