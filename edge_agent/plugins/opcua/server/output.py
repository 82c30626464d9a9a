"""The server as an Output. A client reads a fresh result or a bad status, and never an old number."""

import asyncio
import errno
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import structlog

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.outcome import Tick
from edge_agent.core.present import expires_ns
from edge_agent.durations import to_datetime
from edge_agent.errors import InputError
from edge_agent.plugins.opcua.certificates import Certificates
from edge_agent.plugins.opcua.server.access import Access
from edge_agent.plugins.opcua.server.actions import Actions
from edge_agent.plugins.opcua.server.conditions import event_of, is_retained
from edge_agent.plugins.opcua.server.history import read_history
from edge_agent.plugins.opcua.server.internals.listener import Listener
from edge_agent.plugins.opcua.server.internals.session import Services
from edge_agent.plugins.opcua.server.internals.space import Space
from edge_agent.plugins.opcua.server.nodes import SensorNodes
from edge_agent.plugins.opcua.server.point import STARTING, STOPPED, Point
from edge_agent.plugins.opcua.server.settings import OpcUaServer
from edge_agent.ports import Archive, Operate, SensorInfo, Users
from edge_agent.waking import expiry_clock_ns

log = structlog.get_logger()

MOST_QUEUED_TICKS = 20  # Of each period.
MOST_QUEUED_ALARMS = 10_000
VALUES_PER_TURN = 200  # Then the loop gets a turn: a few milliseconds.
LAPSE_CHECK_S = 0.25
FAREWELL_S = 1.0  # How long a stop waits for subscribers to fetch the bad status.

_LISTEN_FIXES = {
    errno.EADDRINUSE: "Stop what uses that port, or choose another in `listen`.",
    errno.EACCES: "Choose a port above 1023 in `listen`.",
}


class ServerOutput:
    def __init__(
        self,
        settings: OpcUaServer,
        certificates: Certificates,
        *,
        name: str,
        operate: Operate,
        users: Users,
        archive: Archive | None,
    ) -> None:
        self._settings = settings
        self._name = name
        self._archive = archive
        self._nodes = SensorNodes(historizing=archive is not None)
        self._access = Access(settings, certificates, users)
        self._actions = Actions(operate, self._nodes, self._access)
        self._listener: Listener | None = None
        self._ticks: dict[int, deque[Tick]] = {}  # By period.
        self._alarms: deque[Alarm] = deque(maxlen=MOST_QUEUED_ALARMS)
        self._due = asyncio.Event()
        self._login_fault: str | None = None
        self._told_since_turn = 0
        self._dropped_ticks = self._dropped_events = 0

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        points = self._nodes.points
        self._nodes.retell([*points, *(info.name for info in sensors)])
        for name in points.keys() - {info.name for info in sensors}:
            # Without a last event, a removed sensor's alarm would stay in the clients' lists.
            for alarm in filter(is_retained, points.pop(name).alarms.values()):
                self._queue_event(Alarm(name, alarm.cause, message="The sensor was removed.", time_ns=time.time_ns()))
        for info in sensors:
            known = points.get(info.name)
            point = points[info.name] = known or Point(info)
            # The last number must not be read with another unit, or stand for as long as a former period.
            changed = (info.unit, info.period_ns) != (point.info.unit, point.info.period_ns)
            point.info = info
            if changed:
                point.withdraw(STARTING)
        self.announce(alarms)
        for point in points.values():
            if point.absence:
                point.withdraw(point.absence)  # To show a drift alarm that was restored.

    async def open(self) -> None:
        settings = self._settings
        self._had_users = self._access.has_users
        await asyncio.to_thread(self._access.load_identity)
        listener = Listener()
        history = partial(read_history, self._archive, self._nodes)
        services = Services(Space(listener.aspace, self._nodes), self._access, self._actions, history)
        try:
            await listener.listen(settings.host, settings.port, self._name, services)
        except OSError as error:
            fix = _LISTEN_FIXES.get(error.errno or 0, "Name an address of this machine in `listen`, or 0.0.0.0.")
            raise InputError(f"The OPC UA server cannot listen on {settings.listen}: {error.strerror}. {fix}") from None
        self._listener = listener
        log.info("opcua_server_listening", url=settings.listen, security=settings.security)
        if (identity := self._access.identity) and (warning := identity.address_warning(settings.host)):
            log.warning("opcua_certificate_address", warning=warning)

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(LAPSE_CHECK_S):
                    await self._due.wait()
            self._due.clear()
            await self._deliver()
            await self._follow_users()

    async def close(self) -> None:
        if (listener := self._listener) is None:
            return
        await self._deliver()
        for point in self._nodes.points.values():
            point.withdraw(STOPPED)
        await self._tell(list(self._nodes.points))
        for items in listener.subscriptions():
            items.sample_held()
        with suppress(TimeoutError):
            async with asyncio.timeout(FAREWELL_S):
                while unsent := [items for items in listener.subscriptions() if items.has_unsent()]:
                    for items in unsent:
                        await items.publish_now()
                    await asyncio.sleep(0.05)
        self._listener = None
        await listener.close()

    def offer(self, tick: Tick) -> None:
        queue = self._ticks.setdefault(tick.frame.period_ns, deque(maxlen=MOST_QUEUED_TICKS))
        self._dropped_ticks += len(queue) == MOST_QUEUED_TICKS
        queue.append(tick)
        self._due.set()

    def announce(self, alarms: Sequence[Alarm]) -> None:
        for alarm in alarms:
            if (point := self._nodes.points.get(alarm.sensor)) and alarm != point.alarm(alarm.cause):
                point.alarms[alarm.cause] = alarm
                self._nodes.untold.add(alarm.sensor)
                self._queue_event(alarm)
        self._due.set()

    def counters(self) -> Mapping[str, float]:
        return {
            "opcua_server_sessions": len(self._listener.sessions()) if self._listener else 0,
            "opcua_server_watched_values": self._nodes.watch_count,
            "opcua_server_refused_clients_total": self._access.refusals,
            "opcua_server_dropped_ticks_total": self._dropped_ticks,
            "opcua_server_dropped_events_total": self._dropped_events,
        }

    def warnings(self) -> list[str]:
        identity = self._access.identity
        warning = identity.warning(datetime.now(UTC)) if identity else None
        return [*filter(None, (warning, self._login_fault)), *self._access.warnings()]

    async def _follow_users(self) -> None:
        assert self._listener
        self._listener.end_revoked_sessions()
        if self._had_users != self._access.has_users:
            self._had_users, self._login_fault = self._access.has_users, None
            try:
                await asyncio.to_thread(self._access.load_identity)
            except InputError as error:
                self._login_fault = f"No user can log in to the OPC UA server until a restart. {error}"
            else:
                self._listener.offer_endpoints()

    def _queue_event(self, alarm: Alarm) -> None:
        self._dropped_events += len(self._alarms) == MOST_QUEUED_ALARMS
        self._alarms.append(alarm)

    async def _deliver(self) -> None:
        for queue in list(self._ticks.values()):
            for _ in range(len(queue)):
                await self._show(queue.popleft())
        now_ns = expiry_clock_ns()
        for point in self._nodes.points.values():
            self._nodes.lapse(point, now_ns)
        untold, self._nodes.untold = self._nodes.untold, set()
        await self._tell(untold)
        for _ in range(len(self._alarms)):
            await self._emit(self._alarms.popleft())

    async def _show(self, tick: Tick) -> None:
        results, period_ns, until_ns = tick.results, tick.frame.period_ns, expires_ns(tick.frame)
        if not results or expiry_clock_ns() > until_ns:
            self._dropped_ticks += bool(results)
            return
        tick_time, sensors = to_datetime(results.time_ns), results.roster.sensors
        for place, point in enumerate(map(self._nodes.points.get, sensors)):
            if point and point.info.period_ns == period_ns:
                point.show(results, place, tick_time, until_ns)
        await self._tell(sensors)

    async def _tell(self, sensors: Iterable[str]) -> None:
        now = datetime.now(UTC)
        for sensor in filter(self._nodes.is_watched, sensors):
            self._told_since_turn += await self._nodes.tell_watchers(sensor, now)
            if self._told_since_turn >= VALUES_PER_TURN:
                self._told_since_turn = 0
                await asyncio.sleep(0)

    async def _emit(self, alarm: Alarm) -> None:
        subscriptions = self._listener.subscriptions() if self._listener else ()
        if listening := [(items, numbers) for items in subscriptions if (numbers := items.event_items())]:
            event = event_of(alarm)
            for items, numbers in listening:
                await items.send(event, numbers)
            await asyncio.sleep(0)
