"""The monitored items of one subscription, with our own sampling, queues and events."""

import math
import time
from collections import deque
from collections.abc import Collection
from typing import Any

from asyncua import ua
from asyncua.server.internal_subscription import InternalSubscription
from asyncua.ua.uaprotocol_auto import DataChangeFilter  # What is decoded; `ua.DataChangeFilter` is a subclass.

from edge_agent.plugins.opcua.server import event_filter
from edge_agent.plugins.opcua.server.conditions import Event, Ids, system_event
from edge_agent.plugins.opcua.server.internals.private_names import ItemService
from edge_agent.plugins.opcua.server.internals.space import Space
from edge_agent.plugins.opcua.server.nodes import SERVER
from edge_agent.plugins.opcua.server.sampling import Sampling, Scale
from edge_agent.plugins.opcua.server.variables import VARIABLES

MOST_ITEMS = 100_000  # Of all clients together.
MOST_QUEUED_VALUES = 100  # Per item.
MOST_QUEUED_EVENTS = 10_000  # Whatever the client asks: a refresh that overflowed would hide alarms.
SLOWEST_SAMPLING_MS = 86_400_000.0


class Items(ItemService):
    def __init__(self, subscription: InternalSubscription, space: Space) -> None:
        super().__init__(subscription, space)
        self._sensors = space.sensors
        self._samplings: dict[int, Sampling] = {}
        self._holding: set[int] = set()
        self._next_due_s = math.inf  # No held value is due before then.
        self._creating = ua.MonitoringParameters()
        # A sample shows only once it is published, so held values need no timer of their own.
        self._publish, subscription.publish_results = subscription.publish_results, self._sample_and_publish

    async def create_monitored_items(
        self, params: ua.CreateMonitoredItemsParameters, read_denial: Any = None
    ) -> list[ua.MonitoredItemCreateResult]:
        results = []
        for item in params.ItemsToCreate:
            status = self._settle(item.ItemToMonitor, item.RequestedParameters)
            if max(self._sensors.watch_count, len(self.by_number)) >= MOST_ITEMS:
                status = ua.StatusCodes.BadTooManyMonitoredItems
            if status:
                results.append(ua.MonitoredItemCreateResult(ua.StatusCode(status)))
            else:
                self._creating = item.RequestedParameters
                results.append(result := await self.add(item, read_denial))
                result.RevisedSamplingInterval = item.RequestedParameters.SamplingInterval
                if added := self.by_number.get(result.MonitoredItemId):
                    self._sampling_of(added)
        return results

    def refuse_change(self, params: ua.MonitoredItemModifyRequest) -> int | None:
        if item := self.by_number.get(params.MonitoredItemId):
            asked = params.RequestedParameters
            if item.where_clause_evaluator and not asked.Filter:
                asked.Filter = item.filter
            if status := self._settle(item.read_value_id, asked):
                return status
            item.client_handle, item.filter = asked.ClientHandle, asked.Filter
            self._sampling_of(item).change(asked)
            self._next_due_s = 0
        return None

    def delete_monitored_items(self, ids: list[int]) -> list[ua.StatusCode]:
        for number in ids:
            self._samplings.pop(number, None)
            self._holding.discard(number)
        return list(super().delete_monitored_items(ids))

    def _settle(self, target: ua.ReadValueId, asked: ua.MonitoringParameters) -> int | None:
        """Revise what was asked (OPC 10000-4, 7.21). Else a refusal."""
        if not asked.SamplingInterval >= 0:
            asked.SamplingInterval = self.isub.data.RevisedPublishingInterval
        asked.SamplingInterval = min(asked.SamplingInterval, SLOWEST_SAMPLING_MS)
        chosen: Any = asked.Filter
        if target.AttributeId == ua.AttributeIds.EventNotifier:
            asked.QueueSize = MOST_QUEUED_EVENTS
            if not isinstance(chosen, ua.EventFilter) or not chosen.SelectClauses:
                return ua.StatusCodes.BadEventFilterInvalid
            return None if event_filter.is_supported(chosen) else ua.StatusCodes.BadMonitoredItemFilterUnsupported
        asked.QueueSize = min(asked.QueueSize or 1, MOST_QUEUED_VALUES)
        if chosen and not isinstance(chosen, DataChangeFilter):
            return ua.StatusCodes.BadMonitoredItemFilterUnsupported
        if chosen and chosen.DeadbandType == ua.DeadbandType.Percent:
            if not self._analog_sensor(target):
                return ua.StatusCodes.BadFilterNotAllowed
            if not 0 <= chosen.DeadbandValue <= 100:
                return ua.StatusCodes.BadDeadbandFilterInvalid
        return None

    def _analog_sensor(self, target: ua.ReadValueId) -> str | None:
        """The sensor whose unit and range the target has, if any."""
        address = self._sensors.find(target.NodeId) if target.AttributeId == ua.AttributeIds.Value else None
        return address.sensor if address and address.path in VARIABLES and VARIABLES[address.path].analog else None

    def _sampling_of(self, item: Any) -> Sampling:
        """Made on demand, since asyncua passes an item's first value before it returns the item."""
        if (sampling := self._samplings.get(item.monitored_item_id)) is None:
            sampling = Sampling(self._creating, self._analog_sensor(item.read_value_id))
            self._samplings[item.monitored_item_id] = sampling
        return sampling

    async def datachange_callback(self, handle: int, value: ua.DataValue, error: ua.StatusCode | None = None) -> None:
        """asyncua's own ignores the sampling interval, marks no overflow, and lets a deadband hide a bad status."""
        item = self.by_number[number := self.number_by_handle[handle]]
        sampling, now_s = self._sampling_of(item), time.monotonic()
        if sampling.held and sampling.due_s <= now_s:
            self._sample(item, sampling, sampling.due_s)
        point = self._sensors.points.get(sampling.sensor or "")
        scale = Scale(point.info.unit, point.info.range_low, point.info.range_high) if point else sampling.scale
        sampling.held = ua.DataValue(StatusCode=error) if error else value, scale
        if sampling.due_s <= now_s:
            self._sample(item, sampling, now_s)
        else:
            self._holding.add(number)
            self._next_due_s = min(self._next_due_s, sampling.due_s)

    def _sample(self, item: Any, sampling: Sampling, at_s: float) -> None:
        number = item.monitored_item_id
        self._holding.discard(number)
        if item.mode != ua.MonitoringMode.Reporting:
            sampling.held = None
        elif value := sampling.take(at_s):
            queue = self.unsent_values.setdefault(number, deque())
            sampling.enqueue(queue, ua.MonitoredItemNotification(item.client_handle, value))

    def sample_held(self, until_s: float = math.inf) -> None:
        """Those due by then. A stop takes them all, or a slow client would be left with a good number."""
        if self._next_due_s <= until_s:
            for number in list(self._holding):
                if (sampling := self._samplings[number]).due_s <= until_s:
                    self._sample(self.by_number[number], sampling, sampling.due_s)
            self._next_due_s = min((self._samplings[number].due_s for number in self._holding), default=math.inf)

    async def _sample_and_publish(self, requestdata: Any = None) -> bool:
        # asyncua ends a subscription without telling its client, which would go on showing the last good number.
        # It also counts our own stalls against the client. So a subscription lasts as long as its session.
        self.renew_lifetime()
        self.sample_held(time.monotonic())
        return bool(await self._publish(requestdata))

    async def send(self, event: Event, items: Collection[int]) -> None:
        """To those of `items` that watch the server, or the sensor that the event comes from."""
        source = event["SourceNode"].Value
        for number in items:
            item = self.by_number.get(number)
            if not item or not item.read_value_id or item.mode != ua.MonitoringMode.Reporting:
                continue
            if source != SERVER and item.read_value_id.NodeId not in (SERVER, source):
                continue
            if (fields := event_filter.selected_fields(item.filter, event)) is not None:
                queue = self.unsent_events.setdefault(number, deque())
                queue.append(ua.EventFieldList(item.client_handle, fields))
                if len(queue) > item.queue_size:
                    queue.popleft()
                    lost = system_event(Ids.EventQueueOverflowEventType, "Events were lost")
                    queue[0] = ua.EventFieldList(item.client_handle, event_filter.selected_fields(item.filter, lost))

    async def publish_now(self) -> None:
        await self.isub.publish_results()
