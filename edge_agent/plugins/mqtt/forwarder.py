"""Store and forward: what the JSON and Sparkplug outputs share.

A message is stored before it is sent and removed once the broker has it. It goes out live at most once, and only
when it is fresh and the broker has just answered a ping, since nothing can be recalled from a frozen broker's socket.
Everything else is backlog, which is sent in order, a little at a time, whenever nothing live waits.
Where the broker refuses a sensor's backlog, only that waits, and its oldest entry is tried again now and then.
"""

import asyncio
from bisect import bisect
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from time import monotonic_ns, time_ns
from typing import Protocol

import structlog

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.outcome import Tick
from edge_agent.durations import SECOND_NS
from edge_agent.phrases import counted
from edge_agent.plugins.mqtt.entries import alarm_entries, result_entries
from edge_agent.plugins.mqtt.link import Link
from edge_agent.plugins.mqtt.packets import Message
from edge_agent.plugins.mqtt.restating import restatements, states_of
from edge_agent.plugins.mqtt.session import Refusal, Session
from edge_agent.plugins.mqtt.settings import MqttConnection, StoreAndForward
from edge_agent.plugins.mqtt.spool import Spool
from edge_agent.ports import SensorInfo
from edge_agent.storage.outbox import Entry, Lane, Outbox

log = structlog.get_logger()

_SLICE_NS = SECOND_NS // 100  # The backlog goes in slices of this much of its rate; a live result waits for one.
_RETRY_NS = 5 * SECOND_NS
_LAST_TICK_S = 1.0
_PREAMBLE_PART = 100  # Messages. Then a tick gets its turn.
_ROW_RESULTS = 1000  # A larger tick goes in parts, so that the first is sent while the next is stored.


class Dialect(Protocol):
    """How messages look on the wire, and what a session needs besides."""

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None: ...

    def note(self, tick: Tick | None, alarms: Sequence[Alarm]) -> None:
        """The plant's present state, whether or not it can be sent."""

    def will(self) -> Message:
        """Called in a thread, once for each CONNECT."""

    async def begin(self, session: Session, wake: asyncio.Event) -> None:
        """Return when results may be sent. Set `wake` when `preamble` has something new."""

    def owes_present(self) -> bool:
        """Whether the preamble would give a result as live."""

    def preamble(self) -> Iterable[Message]:
        """What must be sent before any further message. May end the session with LinkLostError."""

    def births(self) -> Iterable[Message]:
        """The part of a preamble that cannot wait until a tick's results have gone."""

    def encode(self, lane: Lane, entries: Sequence[Entry], *, late: bool) -> list[list[Message]]:
        """The messages of each entry. They are sent at once."""

    def is_understood(self, sensor: str, refusals: Collection[str]) -> bool:
        """Whether a sensor's message that the broker has taken is of use while it refuses these topics."""


class Forwarder:
    """A `ports.Output`."""

    def __init__(
        self,
        kind: str,
        dialect: Dialect,
        link: Link,
        publish: StoreAndForward,
        connection: MqttConnection,
        folder: Path,
    ) -> None:
        self._kind = kind
        self._dialect = dialect
        self._link = link
        self._publish = publish
        self._connection = connection
        self._wake = asyncio.Event()
        self._outbox = outbox = Outbox(folder / f"{kind}-outbox.sqlite", publish.max_backlog)
        self._spool = Spool(outbox, connection.max_delay_ns, self._wake.set)
        self._opened = False
        self._alarms: Sequence[Alarm] = ()  # As last described, until it runs,
        self._announced: set[str] = set()  # and those that it has announced by then.
        self._work: asyncio.Task[None] | None = None
        self._reading: asyncio.Task[bool] | None = None
        self._session: Session | None = None
        self._sending_live = False
        self._backlog_due_ns = 0
        self._barred: dict[tuple[Lane, str], Entry] = {}  # Each refused backlog's oldest entry, by sensor.
        self._tried: set[tuple[Lane, Entry]] = set()  # Those that then went, ahead of their turn in the outbox.
        self._retry_ns = 0
        self._rewind_due: set[Lane] = set()
        self._logged: set[str] = set()  # Refused topics.
        self._sent = self._backfilled = 0

    @property
    def link_fault(self) -> str | None:
        return self._link.fault

    def warnings(self) -> list[str]:
        warnings = [*self._link.warnings(), *self._spool.warnings()]
        refusals = self._session.refusals if self._session else {}
        for refusal in Refusal:
            if topics := sorted(topic for topic, its in refusals.items() if its is refusal):
                others = f" The same holds for {counted(len(topics) - 1, 'other topic')}." if topics[1:] else ""
                warnings.append(f"{self._connection.url} {refusal.value.format(topic=topics[0])}{others}")
        return warnings

    def counters(self) -> Mapping[str, float]:
        counters = {
            "connected": int(self._session is not None),
            "connects_total": self._link.connects,
            "sent_total": self._sent,
            "backfilled_total": self._backfilled,
            **self._spool.counters(),
        }
        return {f"{self._kind}_{name}": count for name, count in counters.items()}

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        self._dialect.describe(sensors, alarms)
        self._alarms = () if self._work else alarms
        self._wake.set()

    def offer(self, tick: Tick) -> None:
        self._dialect.note(tick, ())
        places = range(len(tick.results))
        for some in (places[start : start + _ROW_RESULTS] for start in places[::_ROW_RESULTS]):
            self._spool.add(Lane.RESULTS, len(some), partial(result_entries, tick.results, some), tick.frame.sampled_ns)
        self._ping()

    def announce(self, alarms: Sequence[Alarm]) -> None:
        self._dialect.note(None, alarms)
        self._add_changes(alarms)

    def _add_changes(self, alarms: Sequence[Alarm]) -> None:
        if alarms:
            states = states_of(alarms)
            self._spool.add(Lane.ALARMS, len(alarms), partial(alarm_entries, tuple(alarms)), monotonic_ns(), states)
            if not self._work:
                self._announced.update(states)
            self._ping()

    async def open(self) -> None:
        await self._spool.open()
        self._opened = True

    async def run(self) -> None:
        if not self._work:
            # The work outlives this call, so that `close` can still send the last tick.
            self._work = asyncio.create_task(self._keep_going())
            changes = restatements(self._outbox.told, self._alarms, time_ns())
            self._add_changes([change for key, change in changes.items() if key not in self._announced])
            self._alarms, self._announced = (), set()
        await asyncio.shield(self._work)

    async def close(self) -> None:
        if work := self._work:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_TICK_S):
                    while self._link.fault is None and self._live_waits():  # noqa: ASYNC110
                        await asyncio.sleep(0.005)
            work.cancel()
            await asyncio.wait([work])
        if self._reading:
            await self._reading
        if self._opened:
            self._opened = False
            await self._spool.close()

    def _ping(self) -> None:
        if self._session:
            self._session.ping()  # Its answer comes while the disk works.

    def _live_waits(self) -> bool:
        return bool(self._spool.unstored or self._sending_live or any(self._spool.fresh(lane) for lane in Lane))

    async def _keep_going(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._spool.run())
            tasks.create_task(self._link.run(self._serve, will=self._dialect.will))

    async def _serve(self, session: Session) -> None:
        await self._dialect.begin(session, self._wake)
        self._backlog_due_ns = monotonic_ns() + self._publish.backfill_delay_ns
        self._session = session
        self._barred.clear()
        self._rewind_due.update(Lane)
        try:
            while True:
                self._wake.clear()
                if self._dialect.owes_present():
                    await session.answered_since(monotonic_ns())
                await self._send_in_parts(session, self._dialect.preamble())
                await self._try_barred(session)
                await self._send_live(session, Lane.RESULTS)
                # An alarm's changes never overtake each other, or a subscriber would end on an old state.
                if not (self._spool.has_backlog(Lane.ALARMS) or Lane.ALARMS in self._rewind_due):
                    await self._send_live(session, Lane.ALARMS)
                if monotonic_ns() >= self._backlog_due_ns:
                    await self._send_backlog(session)
                pause_s = None
                if any(self._spool.has_backlog(lane) for lane in Lane):
                    pause_s = (self._backlog_due_ns - monotonic_ns()) / SECOND_NS
                elif self._rewind_due:
                    pause_s = _SLICE_NS / SECOND_NS
                elif self._spool.fresh(Lane.ALARMS):
                    pause_s = 0
                elif self._barred:
                    pause_s = (self._retry_ns - monotonic_ns()) / SECOND_NS
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause_s):
                        await self._wake.wait()
        finally:
            self._session = None

    async def _send_live(self, session: Session, lane: Lane) -> None:
        if not (waiting := self._spool.fresh(lane)):
            return
        newest_ns = waiting[-1].offered_ns
        await session.answered_since(newest_ns)
        if lane is Lane.ALARMS and self._spool.fresh(lane) and self._spool.has_backlog(lane):
            return
        taken = self._spool.take_fresh(lane, newest_ns)
        entries = list(chain.from_iterable(each.batch.entries for each in taken))
        ends = list(accumulate(len(each.batch.entries) for each in taken))
        delivered: list[bool] = []
        self._sending_live = True
        try:
            while (at := len(delivered)) < len(entries):
                await self._send_in_parts(session, self._dialect.births())
                if monotonic_ns() - taken[bisect(ends, at)].offered_ns > self._connection.max_delay_ns:
                    break
                delivered += await self._deliver(session, lane, entries[at : at + session.window], late=False)
        finally:
            self._sending_live = False
            self._sent += sum(delivered)
            went = iter(delivered)
            for each in taken:
                self._spool.settle(lane, each.batch, [entry for entry in each.batch.entries if not next(went, False)])

    async def _send_backlog(self, session: Session) -> None:
        lane = Lane.ALARMS if self._spool.has_backlog(Lane.ALARMS) else Lane.RESULTS
        if not self._spool.has_backlog(lane):
            return
        rate, started_ns = self._publish.backfill_rate, monotonic_ns()
        # A distant broker needs larger slices to reach the rate, as each waits for its acknowledgement.
        most = min(max(rate * (_SLICE_NS + session.round_trip_ns) // SECOND_NS, 1), session.window)
        if not (entries := self._spool.backlog(lane, most)):
            # A disk that hangs must not hold up what the session has to say.
            reading = self._reading = self._reading or asyncio.create_task(self._spool.read_backlog(lane, most))
            await asyncio.wait([reading], timeout=_SLICE_NS / SECOND_NS)
            if reading.done():
                self._reading = None
                if not reading.result():
                    self._backlog_due_ns = started_ns + _RETRY_NS
        else:
            delivered = await self._deliver(session, lane, entries, late=True)
            self._spool.drained(lane, delivered)
            self._backfilled += sum(delivered)
            # Timers run late by about a millisecond, which the next slices make up for.
            since_ns = max(self._backlog_due_ns, started_ns - _SLICE_NS)
            self._backlog_due_ns = since_ns + len(entries) * SECOND_NS // rate

    async def _try_barred(self, session: Session) -> None:
        if self._barred and monotonic_ns() >= self._retry_ns:
            barred, self._barred = self._barred, {}
            for lane in Lane:
                entries = [entry for (its_lane, _), entry in barred.items() if its_lane is lane]
                for entry, went in zip(entries, await self._deliver(session, lane, entries, late=True), strict=True):
                    if went:
                        self._tried.add((lane, entry))
                    if (lane, entry[0]) not in self._barred:
                        self._rewind_due.add(lane)
        if self._rewind_due and self._reading and self._reading.done():
            self._reading = None
        if self._rewind_due and not self._reading:
            for lane in self._rewind_due:
                self._spool.rewind(lane)
            self._rewind_due.clear()

    async def _deliver(self, session: Session, lane: Lane, entries: Sequence[Entry], *, late: bool) -> list[bool]:
        """Whether the broker now has each. Only MQTT 5, or a message that does not come back, says that it has not."""
        ordered = late or lane is Lane.ALARMS
        gone = {entry for entry in entries if (lane, entry) in self._tried} if self._tried else set()
        self._tried.difference_update((lane, entry) for entry in gone)
        due = [entry for entry in entries if entry not in gone and not (ordered and (lane, entry[0]) in self._barred)]
        encoded = self._dialect.encode(lane, due, late=late) if due else []
        refused = await self._send(session, list(chain.from_iterable(encoded)))
        if not session.refusals and not refused and len(due) == len(entries):
            return [True] * len(entries)
        for entry, messages in zip(due, encoded, strict=True):
            refusals = {refused[message] for message in messages if message in refused}
            if not refusals and self._dialect.is_understood(entry[0], session.refusals):
                gone.add(entry)
            elif late and refusals != {Refusal.TOO_LARGE}:  # A smaller one may still go.
                self._retry_ns = self._retry_ns if self._barred else monotonic_ns() + _RETRY_NS
                self._barred.setdefault((lane, entry[0]), entry)
        return [entry in gone for entry in entries]

    async def _send_in_parts(self, session: Session, messages: Iterable[Message]) -> None:
        left = iter(messages)
        while part := list(islice(left, _PREAMBLE_PART)):
            await self._send(session, part)

    async def _send(self, session: Session, messages: Sequence[Message]) -> dict[Message, Refusal]:
        refused = await session.send(messages)
        if new := session.refusals.keys() - self._logged:
            log.error("mqtt_publish_refused", connection=self._publish.connection, topic=min(new), topics=len(new))
        self._logged = set(session.refusals)
        return refused
