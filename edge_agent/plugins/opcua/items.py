"""The monitored items of one subscription: one for each node, kept matched to the tags and to the server."""

import itertools
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from asyncua import ua
from msgspec.structs import replace

from edge_agent.core.present import life_ns
from edge_agent.durations import MILLISECOND_NS, SECOND_NS, format_duration
from edge_agent.plugins.opcua.notifications import Change
from edge_agent.plugins.opcua.session import PATIENT_S, Session
from edge_agent.plugins.opcua.settings import NodeAddress, OpcUaTag
from edge_agent.plugins.opcua.values import judge, status_name, status_reason
from edge_agent.ports import Inlet
from edge_agent.tags import Quality, Reading

_RETRY_NS = 2 * SECOND_NS
_SLACK_NS = SECOND_NS
_SLOWEST_MS = 86_400_000
_GOOD = Quality.GOOD


@dataclass(slots=True)
class Memory:
    """What outlives a session."""

    pinned: dict[int, str] = field(default_factory=dict)  # The URI that each written index meant when first seen.
    resubscribe_ns: int = 0  # Until then, items that give only their first value do not end the subscription.


@dataclass(frozen=True, slots=True)
class Pace:
    period_ns: int  # The shortest of any sensor.
    sampling_ns: int  # As we ask.
    publishing_ns: int  # As granted, like the next.
    keep_alive_ns: int


@dataclass(slots=True, eq=False)
class Item:
    address: NodeAddress
    tags: tuple[tuple[str, float, float], ...] = ()  # Name, scale and offset.
    timestamps: bool = False  # Whether a new timestamp counts as a change.
    stale_after_ns: int = 0  # The shortest among its tags; 0 if one has none.
    node: ua.NodeId | None = None
    handle: int = 0  # Ours, and never reused, so a late change for a removed item finds nothing.
    server_id: int | None = None  # None while it is not monitored.
    sampling_ns: int = 0  # As granted.
    slowness: str | None = None  # Why its value may be too old.
    prompt: bool = False  # It is known to be sampled often enough.
    grace_ns: int = 0  # How long the server may take to report a change.
    retry_ns: int = 0
    last: Change | None = None
    heard_ns: int = 0  # Of the last report, or of the item's creation.
    has_reported: bool = False  # Ever, in this subscription.
    trouble: str | None = None  # Why it has no value.
    # The rest is the audit's.
    read_ns: int = 0  # When it was last read or, while it stalls, when it may be again.
    read_status: int = 0
    stalls: int = 0  # Unanswered reads in a row.
    doubted_ns: int | None = None  # When a read disagreed with the last report.
    died_ns: int = 0

    @property
    def withheld(self) -> bool:
        return self.last is None and self.trouble is not None


class Items:
    def __init__(self, session: Session, subscription_id: int, inlet: Inlet, pinned: dict[int, str]) -> None:
        self._session = session
        self._subscription_id = subscription_id
        self._inlet = inlet
        self._pinned = pinned
        self._by_address: dict[NodeAddress, Item] = {}
        self._by_handle: dict[int, Item] = {}
        self._handles = itertools.count(1)
        self._unwanted: list[int] = []
        self._outdated: set[Item] = set()  # Their settings have changed.
        self._namespaces = session.namespaces
        self._pace = Pace(0, 0, 0, 0)
        self.changed_ns = 0  # When any item last reported more than its first value.

    def __len__(self) -> int:
        return len(self._by_address)

    @property
    def monitored(self) -> int:
        return len(self._by_handle)

    def watched(self) -> Collection[Item]:
        return self._by_handle.values()

    def retag(self, tags: Mapping[str, OpcUaTag]) -> None:
        """From this call on a tag hears only from its new node. `tend` tells the server."""
        wanted: dict[NodeAddress, dict[str, OpcUaTag]] = {}
        for name, tag in tags.items():
            wanted.setdefault(NodeAddress.parse(tag.node), {})[name] = tag
        for address in self._by_address.keys() - wanted.keys():
            self._release(self._by_address.pop(address))
        for address, sharing in wanted.items():
            item = self._by_address.setdefault(address, Item(address))
            before, item.tags = item.tags, tuple((name, tag.scale, tag.offset) for name, tag in sharing.items())
            item.stale_after_ns = min(tag.stale_after_ns or 0 for tag in sharing.values())
            if joined := [tag for tag in item.tags if tag not in before]:
                if item.last:
                    self._report(item, joined, replace(item.last, source_ns=None))
                elif item.trouble:
                    self._mark_bad(item, item.trouble)
            self._judge_pace(item)
            timestamps = any(tag.stale_after_ns for tag in sharing.values())
            if timestamps != item.timestamps:
                item.timestamps = timestamps
                self._outdated.add(item)

    def take(self, changes: Iterable[Change], received_ns: int) -> None:
        find, take = self._by_handle.get, self._inlet.take
        for change in changes:
            if (item := find(change.handle)) is None:
                continue
            if item.last:
                self.changed_ns = received_ns
            item.last, item.heard_ns, item.doubted_ns, item.has_reported = change, received_ns, None, True
            # Good and finite, as nearly all are.
            if item.prompt and type(value := change.value) is float and change.status == 0 and value - value == 0:
                for name, scale, offset in item.tags:
                    take(Reading(name, value * scale + offset, _GOOD, received_ns, change.source_ns))
            else:
                self._report(item, item.tags, change)

    async def tend(self, pace: Pace) -> None:
        """Remove what is no longer wanted, and add what is missing or has moved."""
        before, self._pace = self._pace, pace
        if pace.sampling_ns != before.sampling_ns:
            self._outdated.update(self.watched())  # Changed in place, so that none stops reporting meanwhile.
        elif pace != before:
            for item in self.watched():
                self._judge_pace(item)
        if self._namespaces != self._session.namespaces:
            self._namespaces = self._session.namespaces
            for item in list(self._by_handle.values()):
                if self._resolve(item.address) != item.node:
                    self.renew(item, "has moved to another namespace index")
        if self._unwanted:
            unwanted, self._unwanted = self._unwanted, []
            await self._session.in_parts("monitor", unwanted, lambda part: self._call("DeleteMonitoredItems", part))
        outdated, self._outdated = [item for item in self._outdated if item.server_id is not None], set()
        await self._session.in_parts("monitor", outdated, self._modify)
        if len(self._by_handle) == len(self._by_address):
            return
        now_ns = time.monotonic_ns()
        missing = []
        for item in self._by_address.values():
            if not item.handle and item.retry_ns <= now_ns:
                item.node = self._resolve(item.address)
                if item.node is None:
                    written = item.address.namespace
                    uri = self._pinned.get(written, written) if isinstance(written, int) else written
                    self._failed(item, f'is in the namespace "{uri}", which the server does not have')
                else:
                    missing.append(item)
        await self._session.in_parts("monitor", missing, self._create)

    def renew(self, item: Item, reason: str) -> None:
        """Bad until `tend` has made it again, and it has reported."""
        self._release(item)
        self._mark_bad(item, reason)

    def withhold(self, item: Item, reason: str) -> None:
        """Bad until it reports."""
        if not item.withheld or reason != item.trouble:
            item.trouble, item.doubted_ns = reason, None
            self._mark_bad(item, reason)

    def _resolve(self, address: NodeAddress) -> ua.NodeId | None:
        if address.may_move:
            index = int(address.namespace)
            if index not in self._pinned and index < len(self._session.namespaces):
                self._pinned[index] = self._session.namespaces[index]
            address = address._replace(namespace=self._pinned.get(index, index))
        return self._session.resolve(address)

    async def _create(self, items: list[Item]) -> Sequence[Any]:
        requests = []
        for item in items:
            self._by_handle.pop(item.handle, None)
            handle = next(self._handles)
            # Before the call, as the first report can overtake its answer. A reload may have dropped the item.
            if self._by_address.get(item.address) is item:
                item.handle, item.last, item.doubted_ns, item.heard_ns = handle, None, None, time.monotonic_ns()
                self._by_handle[handle] = item
            wanted = ua.ReadValueId(NodeId=item.node, AttributeId=ua.AttributeIds.Value)
            settings = _parameters(item, handle, self._pace.sampling_ns)
            requests.append(ua.MonitoredItemCreateRequest(wanted, ua.MonitoringMode.Reporting, settings))
        results = await self._call("CreateMonitoredItems", ua.TimestampsToReturn.Source, requests)
        for item, request, result in zip(items, requests, results, strict=False):
            if item.handle != request.RequestedParameters.ClientHandle:
                self._unwanted.append(result.MonitoredItemId)
            elif result.StatusCode.is_bad():
                self._release(item)
                if item.timestamps and "Filter" in status_name(result.StatusCode.value):
                    item.timestamps = False  # Then `stale_after` sees changes of value only, which errs to bad.
                else:
                    self._failed(item, status_reason(result.StatusCode.value))
            else:
                early, item.last = item.last, None
                item.server_id, item.trouble = result.MonitoredItemId, None
                item.sampling_ns = _granted_ns(result.RevisedSamplingInterval)
                self._judge_pace(item)
                if early:
                    self.take([early], item.heard_ns)
        return results

    async def _modify(self, items: list[Item]) -> Sequence[Any]:
        requests = [
            ua.MonitoredItemModifyRequest(item.server_id or 0, _parameters(item, item.handle, self._pace.sampling_ns))
            for item in items
        ]
        results = await self._call("ModifyMonitoredItems", ua.TimestampsToReturn.Source, requests)
        for item, result in zip(items, results, strict=False):
            if result.StatusCode.is_good():
                item.sampling_ns = _granted_ns(result.RevisedSamplingInterval)
                self._judge_pace(item)
            elif item.handle:
                self.renew(item, "has not yet reported with its new settings")
        return results

    async def _call(self, service: str, *parameters: Any) -> Sequence[Any]:
        # A gateway may first try each item's device.
        answer = await self._session.call(service, self._subscription_id, *parameters, timeout_s=PATIENT_S)
        return answer.Results or []

    def _judge_pace(self, item: Item) -> None:
        """Silence means "unchanged" only as often as the server looks, and tells."""
        if item.server_id is None:
            return
        pace, before = self._pace, item.slowness
        item.grace_ns = max(item.sampling_ns, pace.sampling_ns) + pace.keep_alive_ns + _SLACK_NS
        every_ns = max(item.sampling_ns, pace.publishing_ns)
        item.prompt = every_ns <= life_ns(max(pace.period_ns, pace.sampling_ns, item.stale_after_ns))
        item.slowness = None
        if not item.prompt:
            every = format_duration(every_ns)
            item.slowness = f"may be {every} old, as the server updates it no faster (`stale_after` can allow that)"
        if item.last and item.slowness != before:
            self._report(item, item.tags, replace(item.last, source_ns=None))

    def _release(self, item: Item) -> None:
        self._by_handle.pop(item.handle, None)
        if item.server_id is not None:
            self._unwanted.append(item.server_id)
        item.handle, item.server_id, item.retry_ns, item.prompt = 0, None, 0, False

    def _failed(self, item: Item, reason: str) -> None:
        item.retry_ns = time.monotonic_ns() + _RETRY_NS
        if reason != item.trouble:
            item.trouble = reason
            self._mark_bad(item, reason)

    def _mark_bad(self, item: Item, reason: str) -> None:
        item.last = None
        for name, _, _ in item.tags:
            self._inlet.take(Reading.bad(name, reason, time.monotonic_ns()))

    def _report(self, item: Item, tags: Iterable[tuple[str, float, float]], change: Change) -> None:
        if item.server_id is None:
            return  # Until we know how often it is sampled.
        number, quality, reason = judge(change.value, change.status)
        if item.slowness and quality is _GOOD:
            quality, reason = Quality.UNCERTAIN, item.slowness
        for name, scale, offset in tags:
            self._inlet.take(Reading(name, number * scale + offset, quality, item.heard_ns, change.source_ns, reason))


def _parameters(item: Item, handle: int, sampling_ns: int) -> ua.MonitoringParameters:
    # A tick takes each tag's latest value, so a longer queue would only deliver old ones after a stall.
    parameters = ua.MonitoringParameters(
        ClientHandle=handle, SamplingInterval=sampling_ns / MILLISECOND_NS, QueueSize=1, DiscardOldest=True
    )
    if item.timestamps:
        parameters.Filter = ua.DataChangeFilter(Trigger=ua.DataChangeTrigger.StatusValueTimestamp)
    return parameters


def _granted_ns(granted_ms: float) -> int:
    return int(min(granted_ms, _SLOWEST_MS) * MILLISECOND_NS) if granted_ms > 0 else 0
