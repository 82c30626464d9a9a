"""One connection to a broker, from CONNECT to its loss, driven by the event loop.

Each has a new paho client and a clean session, so nothing queued for one connection is sent or heard on the next.
A broker answers a ping only after what it had queued for us, so pings show how old a message can be.
"""

import asyncio
import socket
import ssl
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import Enum
from time import monotonic_ns
from typing import Any

from paho.mqtt.client import Client, DisconnectFlags
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edge_agent.durations import SECOND_NS, format_duration
from edge_agent.plugins.mqtt.client import BrokerClient
from edge_agent.plugins.mqtt.losses import LinkLostError, Loss, hung_up_early, refused
from edge_agent.plugins.mqtt.packets import Limits, Message, publish_packet
from edge_agent.plugins.mqtt.settings import MqttConnection

# After a stall a broker still has its publishers' backlog to pass on, behind the answers to our pings.
SETTLE_NS = SECOND_NS

_PING_EVERY_NS = SECOND_NS // 4
_MOST_UNACKNOWLEDGED = 500
_TOPICS_PER_SUBSCRIBE = 100
_ECHO_PATIENCE_S = 0.5  # Not every broker passes a message on before it answers a later ping.


class Refusal(Enum):
    """Why the broker does not have a message, worded to follow its address."""

    DENIED = 'refuses messages to "{topic}". Check its access list.'
    TOO_LARGE = 'takes no packet as large as a message to "{topic}". Raise its maximum packet size.'
    NOT_ECHOED = (
        'does not send back our messages to "{topic}", so it may be dropping them, and results are kept. Let this'
        " user write and read the topic in its access list."
    )


class Session:
    """Nothing moves unless `pump` runs. It raises when the link is lost, and the owner then cancels what waits."""

    def __init__(self, connection: MqttConnection, client_id: str, *, after_silence: bool) -> None:
        self.on_message: Callable[[str, bytes, bool], None] = lambda topic, payload, retained: None
        self.on_vouch: Callable[[], None] = lambda: None
        self.vouched_ns = 0  # Whatever is heard from now on left its publisher after about this time.
        self.round_trip_ns = 0  # The shortest seen.
        self.window = _MOST_UNACKNOWLEDGED
        self.limits = Limits()
        self.refusals: dict[str, Refusal] = {}  # By topic, as of its last message.
        self._connection = connection
        self._after_silence = after_silence
        self._socket: socket.socket | None = None
        self._accepted = False
        self._lost: LinkLostError | None = None
        self._pings_ns: deque[int] = deque()
        self._pinged_ns = self._answered_ns = self._settled_ns = monotonic_ns()
        self._unacknowledged: dict[int, Message] = {}
        self._wanted_bytes = 1
        self._refused: dict[Message, Refusal] = {}
        self._echoed_topics: Callable[[str], bool] = lambda topic: False
        self._unechoed: dict[tuple[str, bytes], Message] = {}
        self._grants: dict[int, list[ReasonCode]] = {}
        self._stirred = asyncio.Event()
        self._progress = asyncio.Event()
        self._loop = asyncio.get_running_loop()

        client = BrokerClient(connection, client_id, self._on_pong, self._on_puback, self._on_message)
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        self._client = client

    async def dial(self, will: Callable[[], Message] | None) -> None:
        """`will` is called in a thread, once for each CONNECT."""
        await self._client.dial(will)
        sock = self._client.socket()
        assert isinstance(sock, socket.socket)
        self._socket, self._descriptor = sock, sock.fileno()
        self._client.on_socket_close = lambda *_: self._let_go()
        self._loop.add_reader(self._descriptor, self._stirred.set)
        self._pinged_ns = monotonic_ns()

    async def pump(self) -> None:
        ping_every_ns = min(_PING_EVERY_NS, self._connection.max_delay_ns // 4)
        patience_ns = self._client.patience_ns
        timer = self._loop.call_soon(self._stirred.set)
        due_ns = 0
        try:
            while True:
                await self._stirred.wait()
                self._stirred.clear()
                self._read()
                if self._lost:
                    raise self._lost
                now_ns = monotonic_ns()
                if self._accepted and now_ns >= due_ns:
                    self.ping()
                if now_ns - (self._pings_ns[0] if self._pings_ns else self._pinged_ns) > patience_ns:
                    raise LinkLostError(f"the broker was silent for {format_duration(patience_ns)}", Loss.SILENT)
                if now_ns >= due_ns:
                    due_ns = now_ns + ping_every_ns
                    timer.cancel()
                    timer = self._loop.call_later(ping_every_ns / SECOND_NS + 0.001, self._stirred.set)
                self._flush()
        finally:
            timer.cancel()

    async def accepted(self) -> None:
        await self._until(lambda: self._accepted)

    async def settled(self) -> None:
        """Wait until the broker is prompt and has no backlog from a stall to pass on."""
        await self._until(lambda: self.vouched_ns > 0)

    async def answered_since(self, since_ns: int) -> None:
        """Wait for the answer to a ping that was sent after that time."""
        if self._pinged_ns < since_ns:
            self.ping()
        await self._until(lambda: self._answered_ns >= since_ns)

    def ping(self) -> None:
        self._queue_ping()
        self._flush()

    async def subscribe(self, topics: Sequence[str], qos: int) -> list[str]:
        """The topics that the broker refused."""
        denied = [topic for topic in topics if not self.limits.admit(Message(topic, b"1"))]
        for some in self._in_packets(topics):
            _, packet_id = self._client.subscribe([(topic, qos) for topic in some])
            self._flush()
            await self._until(lambda: packet_id in self._grants)  # noqa: B023
            grants = self._grants.pop(packet_id or 0)
            denied += [topic for topic, grant in zip(some, grants, strict=False) if grant.is_failure]
        return denied

    async def read_back(self, subscriptions: Sequence[str], covers: Callable[[str], bool]) -> None:
        """Nothing acknowledges QoS 0, so from now on a message to these topics counts only once it has come back."""
        await self.subscribe(subscriptions, qos=0)
        self._echoed_topics = covers

    def unsubscribe(self, topics: Sequence[str]) -> None:
        for some in self._in_packets(topics):
            self._client.unsubscribe(some)
        self._stirred.set()

    async def send(self, messages: Sequence[Message]) -> dict[Message, Refusal]:
        """Return once the broker has all but those that it refused. Never called twice at once."""
        self._refused = {}
        for start in range(0, len(messages), self.window):
            unconfirmed = self._queue(messages[start : start + self.window])
            self._flush()
            self._batch_acknowledgements()
            await self._until(lambda: not self._unacknowledged)
            if unconfirmed:
                await self.answered_since(monotonic_ns())
                await self._await_echoes()
        if self.refusals:
            # A message that was too large still waits, whatever becomes of smaller ones.
            for message in messages:
                if self.refusals.get(message.topic) is not Refusal.TOO_LARGE:
                    self.refusals.pop(message.topic, None)
        self.refusals.update((message.topic, refusal) for message, refusal in self._refused.items())
        return self._refused

    def _queue_ping(self) -> None:
        self._pinged_ns = monotonic_ns()
        self._pings_ns.append(self._pinged_ns)
        self._client.ping()

    def _queue(self, messages: Sequence[Message]) -> bool:
        """Whether some of them will have no acknowledgement."""
        packets, unconfirmed = [], False
        fit, most_bytes, version_5 = self.limits.fit, self.limits.packet_bytes, self._client.version_5
        for message, packet_id in zip(messages, self._client.packet_ids, strict=False):
            if len(packet := publish_packet(fitted := fit(message), packet_id, version_5)) > most_bytes:
                self._refused[message] = Refusal.TOO_LARGE
                continue
            packets.append(packet)
            if fitted.qos:
                self._unacknowledged[packet_id] = message
            else:
                unconfirmed = True
                if self._echoed_topics(message.topic):
                    self._unechoed[message.topic, message.payload] = message
        self._client.queue(packets)
        return unconfirmed

    def _batch_acknowledgements(self) -> None:
        """A broker writes each by itself, and waking for each would cost more than all else that a result needs.

        Each has 4 bytes at least, so the socket need not count as readable before it holds nearly that for all.
        """
        wanted_bytes = max(3 * (len(self._unacknowledged) - 1), 1)
        if wanted_bytes != self._wanted_bytes and sys.platform == "linux":
            self._wanted_bytes = wanted_bytes
            self._set_option(socket.SOL_SOCKET, socket.SO_RCVLOWAT, wanted_bytes)

    async def _await_echoes(self) -> None:
        """Not for a topic that is known to be refused, which would hold up the others at every tick."""

        def all_back() -> bool:
            return all(self.refusals.get(topic) is Refusal.NOT_ECHOED for topic, _ in self._unechoed)

        if not all_back():
            with suppress(TimeoutError):
                async with asyncio.timeout(_ECHO_PATIENCE_S):
                    await self._until(all_back)
        self._refused.update(dict.fromkeys(self._unechoed.values(), Refusal.NOT_ECHOED))
        self._unechoed.clear()

    def _in_packets(self, topics: Sequence[str]) -> Iterator[list[str]]:
        """Without a topic that is too long for any. A packet has 8 bytes at most besides them, and each has 3."""
        some: list[str] = []
        size = 8
        for topic in filter(lambda topic: self.limits.admit(Message(topic, b"1")), topics):
            more = len(topic.encode()) + 3
            if some and (len(some) == _TOPICS_PER_SUBSCRIBE or size + more > self.limits.packet_bytes):
                yield some
                some, size = [], 8
            some.append(topic)
            size += more
        if some:
            yield some

    def close(self) -> None:
        """Say the last will ourselves and hang up. If the broker misses that, it publishes the will."""
        if self._socket and self._accepted and not self._client.want_write():
            if (will := self._client.last_will) and (
                self._connection.version != "5" or len(self._unacknowledged) < self.window
            ):
                self._queue([will])
            with_will = will and self._connection.version == "5"
            self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, identifier=4) if with_will else None)
            self._flush()
        if sock := self._socket:
            self._let_go()
            sock.close()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._progress.clear()
            await self._progress.wait()

    def _read(self) -> None:
        self._client.loop_read()
        self._progress.set()
        self._batch_acknowledgements()
        if self._socket:
            if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
                self._loop.call_soon(self._stirred.set)
            if sys.platform == "linux":
                # A broker that leaves Nagle's algorithm on would hold its next packet for our delayed ACK, 40 ms.
                self._set_option(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _flush(self) -> None:
        """Never from one of paho's callbacks: a write that fails would wait for ever for the lock that they hold."""
        if self._client.want_write():
            self._client.loop_write()
        if self._socket and self._client.want_write():
            self._loop.add_writer(self._descriptor, self._on_writable)

    def _on_writable(self) -> None:
        self._loop.remove_writer(self._descriptor)
        self._stirred.set()

    def _set_option(self, level: int, option: int, setting: int) -> None:
        if self._socket:
            with suppress(OSError):  # The next read reports a dead socket.
                self._socket.setsockopt(level, option, setting)

    def _let_go(self) -> None:
        if self._socket:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._socket = None
            self._stirred.set()

    def _on_connect(self, _: Client, __: Any, ___: Any, code: ReasonCode, properties: Properties | None) -> None:
        if code.is_failure:
            self._lost = refused(str(code))
            return
        self._accepted = True
        self.window = min(self.window, getattr(properties, "ReceiveMaximum", self.window))
        self.limits = Limits(
            getattr(properties, "MaximumQoS", self.limits.qos),
            bool(getattr(properties, "RetainAvailable", True)),
            getattr(properties, "MaximumPacketSize", self.limits.packet_bytes),
        )
        if self._after_silence:
            self._settled_ns = monotonic_ns() + SETTLE_NS
        self._queue_ping()

    def _on_disconnect(self, _: Client, __: Any, flags: DisconnectFlags, code: ReasonCode, ___: Any) -> None:
        lost = hung_up_early(tls=self._connection.tls)
        if self._accepted:
            why = f': "{code}"' if flags.is_disconnect_packet_from_server else ""
            # After a stall it is our own silence that the broker has given up on.
            stalled = monotonic_ns() - self._answered_ns > self._connection.max_delay_ns
            lost = LinkLostError(f"the broker closed the connection{why}", Loss.SILENT if stalled else Loss.DISMISSED)
        self._lost = self._lost or lost

    def _on_subscribe(self, _: Client, __: Any, packet_id: int, grants: list[ReasonCode], ___: Any) -> None:
        self._grants[packet_id] = grants

    def _on_puback(self, packet_id: int, failed: bool) -> None:
        message = self._unacknowledged.pop(packet_id, None)
        if message and failed:
            self._refused[message] = Refusal.DENIED

    def _on_message(self, encoded_topic: bytes, payload: bytes, retained: bool) -> None:
        try:
            topic = encoded_topic.decode()
        except UnicodeDecodeError:
            return
        if not self._echoed_topics(topic):
            self.on_message(topic, payload, retained)
            return
        self._unechoed.pop((topic, payload), None)
        if self.refusals.get(topic) is Refusal.NOT_ECHOED:
            del self.refusals[topic]

    def _on_pong(self) -> None:
        if not self._pings_ns:
            return
        now_ns, sent_ns = monotonic_ns(), self._pings_ns.popleft()
        self.round_trip_ns = min(self.round_trip_ns or now_ns - sent_ns, now_ns - sent_ns)
        if now_ns - self._answered_ns > self._connection.max_delay_ns:
            self._settled_ns = now_ns + SETTLE_NS
        self._answered_ns = sent_ns
        if sent_ns >= self._settled_ns:
            self.vouched_ns = sent_ns
            self.on_vouch()
