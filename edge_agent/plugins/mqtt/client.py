"""paho, set up for one connection. This is all that uses its private parts, for which its version is pinned."""

import asyncio
import math
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import chain, repeat
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MessageType, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.exception import MalformedPacket

from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.plugins.mqtt.credentials import read_credentials
from edge_agent.plugins.mqtt.losses import dial_failed
from edge_agent.plugins.mqtt.packets import Message, Splitter, read_publish
from edge_agent.plugins.mqtt.settings import MqttConnection

_READ_BYTES = 32_768  # Then a tick gets its turn.
_PUBLISH, _PUBACK, _PINGRESP = map(int, (MessageType.PUBLISH, MessageType.PUBACK, MessageType.PINGRESP))


class BrokerClient(Client):
    """It has no thread and never reconnects. It only queues what it is to send, until `loop_write`."""

    def __init__(
        self,
        connection: MqttConnection,
        client_id: str,
        on_pong: Callable[[], None],
        on_puback: Callable[[int, bool], None],
        on_heard: Callable[[bytes, bytes, bool], None],
    ) -> None:
        """`on_puback` gets a packet's id and whether it was refused; `on_heard` a topic, payload and retain flag."""
        self.version_5 = connection.version == "5"
        version = MQTTProtocolVersion.MQTTv5 if self.version_5 else MQTTProtocolVersion.MQTTv311
        super().__init__(CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False)
        self.last_will: Message | None = None
        self.patience_ns = max(connection.timeout_ns, connection.max_delay_ns)
        self.connect_timeout = connection.timeout_ns / SECOND_NS
        self.packet_ids = chain.from_iterable(repeat(range(1, 65_536)))
        self.on_socket_register_write = lambda *_: None
        self._settings = connection
        self._on_pong = on_pong
        self._on_puback = on_puback
        self._on_heard = on_heard
        self._splitter = Splitter()

    async def dial(self, will: Callable[[], Message] | None) -> None:
        """Open the socket and queue CONNECT. `will` is called in a thread, and only if it comes to that."""
        dialled: Future[OSError | InputError | None] = Future()
        dialled.set_running_or_notify_cancel()
        # A daemon, so that a name lookup that hangs does not hold up the agent's exit.
        threading.Thread(target=lambda: dialled.set_result(self._dial(will)), daemon=True).start()
        try:
            async with asyncio.timeout(3 * self.patience_ns / SECOND_NS):
                error = await asyncio.wrap_future(dialled)
        except TimeoutError as timeout:
            error = timeout
        if error:
            raise dial_failed(error)

    def ping(self) -> None:
        self._send_pingreq()

    def queue(self, packets: Sequence[bytes]) -> None:
        """We never send a packet again, so paho need keep no record of these."""
        if packets:
            self._packet_queue(_PUBLISH, b"".join(packets), 0, qos=1)

    def _dial(self, will: Callable[[], Message] | None) -> OSError | InputError | None:
        def opened(_: Client, __: Any, sock: Any) -> None:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if will:
                self.last_will = last = will()
                self.will_set(last.topic, last.payload, last.qos, last.retain)

        try:
            credentials = read_credentials(self._settings)
            if self._settings.username:
                self.username_pw_set(self._settings.username, credentials.password)
            if credentials.tls:
                self.tls_set_context(credentials.tls)
            self.on_socket_open = opened
            self.connect(self._settings.host, self._settings.port, min(math.ceil(self.patience_ns / SECOND_NS), 65_535))
        except (OSError, InputError) as error:
            return error
        return None

    def _mid_generate(self) -> int:
        return next(self.packet_ids)

    def _packet_read(self) -> MQTTErrorCode:
        """All that has come, up to a limit. What came before a hang-up is handled first, as it may give the reason."""
        read_bytes = 0
        while self._sock and read_bytes < _READ_BYTES:
            try:
                data = self._sock_recv(_READ_BYTES)
            except BlockingIOError:
                break
            except OSError:
                data = b""
            if code := self._handle(data) if data else MQTTErrorCode.MQTT_ERR_CONN_LOST:
                return code
            read_bytes += len(data)
        return MQTTErrorCode.MQTT_ERR_AGAIN

    def _handle(self, data: bytes) -> MQTTErrorCode:
        try:
            packets = self._splitter.split(data)
        except ValueError:
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
        for first, body in packets:
            if first == _PUBACK:
                # A packet id, and in MQTT 5 perhaps a reason code, which from 128 up is a failure.
                self._on_puback(int.from_bytes(body[:2]), len(body) > 2 and body[2] >= 128)
            elif code := self._handle_other(first, body):
                return code
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _handle_other(self, first: int, body: bytes) -> MQTTErrorCode:
        if first & 0xF0 == _PUBLISH:
            try:
                topic, payload, packet_id = read_publish(first, body, self.version_5)
            except ValueError:
                return MQTTErrorCode.MQTT_ERR_PROTOCOL
            self._on_heard(topic, payload, bool(first & 1))
            return self._send_puback(packet_id) if packet_id else MQTTErrorCode.MQTT_ERR_SUCCESS
        if first == _PINGRESP:
            self._on_pong()
        self._in_packet.update({"command": first, "remaining_length": len(body), "packet": bytearray(body), "pos": 0})
        try:
            return self._packet_handle()
        except MalformedPacket:
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
