"""The listening socket and its connections. A session lives exactly as long as its connection.

asyncua lets a new channel take over any session by its token, which is a counter, and serves it even if the login
then fails. Here nothing outlives a connection, so there is nothing to take over and nothing to pile up.
"""

import asyncio
import socket
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from asyncua import Server, ua
from asyncua.common.connection import TransportLimits
from asyncua.crypto.security_policies import SecurityPolicyFactory
from asyncua.server.address_space import AttributeService, ViewService
from asyncua.server.internal_server import InternalServer
from cryptography import x509

from edge_agent.plugins.opcua.server.conditions import NAMESPACE, Ids
from edge_agent.plugins.opcua.server.internals.capabilities import (
    MOST_CONNECTIONS,
    MOST_SUBSCRIPTIONS,
    state_capabilities,
)
from edge_agent.plugins.opcua.server.internals.items import Items
from edge_agent.plugins.opcua.server.internals.private_names import (
    Connection,
    Processor,
    keep_nodes_in,
    require_private_names,
)
from edge_agent.plugins.opcua.server.internals.session import (
    LARGEST_REQUEST_BYTES,
    Services,
    Session,
)
from edge_agent.plugins.opcua.server.internals.standard_nodes import StandardNodes
from edge_agent.plugins.opcua.server.nodes import FOLDER, FOLDER_NAME

MOST_UNACKNOWLEDGED_MESSAGES = 20  # Per subscription.
MOST_UNSENT_BYTES = 32_000_000
CHUNK_BYTES = 65_535

_PRODUCT_URI = "urn:edge-agent"
_CREATE_SESSION = ua.NodeId(Ids.CreateSessionRequest_Encoding_DefaultBinary)
_REGISTER_SERVER = {
    ua.NodeId(Ids.RegisterServerRequest_Encoding_DefaultBinary),
    ua.NodeId(Ids.RegisterServer2Request_Encoding_DefaultBinary),
}


class Listener(InternalServer):
    def __init__(self) -> None:
        require_private_names()
        super().__init__()
        self._standard_nodes = StandardNodes()
        keep_nodes_in(self.aspace, self._standard_nodes)
        self.max_connections = MOST_CONNECTIONS
        self.max_subscriptions = MOST_SUBSCRIPTIONS
        self.max_unacked_messages_per_subscription = MOST_UNACKNOWLEDGED_MESSAGES
        self.connections: list[Connection] = []
        self._closing: list[asyncio.Task[Any]] = []

    async def listen(self, host: str, port: int, name: str, services: Services) -> None:
        """Raises OSError."""
        self.services = services
        identity = services.access.identity
        limits = TransportLimits(CHUNK_BYTES, CHUNK_BYTES, LARGEST_REQUEST_BYTES // 8192, LARGEST_REQUEST_BYTES)
        self._socket = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self, self._policies, self.connections, self._closing, limits),
            host,
            port,
            start_serving=False,
        )
        try:
            uri = identity.application_uri if identity else f"urn:{socket.gethostname()}:edge-agent:{name}"
            await self._fill(uri, name)
            await self._socket.start_serving()
            await self.start()
        except BaseException:
            self._socket.close()
            raise

    async def load_standard_address_space(self, shelf_file: object = None) -> None:
        if not await asyncio.to_thread(self._standard_nodes.load):
            await super().load_standard_address_space()
            await asyncio.to_thread(self._standard_nodes.save)

    async def _fill(self, uri: str, name: str) -> None:
        server = Server(self)
        await server.init()
        await server.set_application_uri(uri)
        await server.set_build_info(
            _PRODUCT_URI, "edge-agent", "edge-agent", version("edge-agent"), "", datetime.now(UTC)
        )
        await server.register_namespace(NAMESPACE)
        await server.nodes.objects.add_folder(FOLDER, FOLDER_NAME)
        await state_capabilities(server, self.services.space.sensors.historizing)
        self.attribute_service = AttributeService(self.services.space)
        self.view_service = ViewService(self.services.space)

        self._application = ua.ApplicationDescription(uri, _PRODUCT_URI, ua.LocalizedText(f"edge-agent {name}"))
        self.offer_endpoints()

    def offer_endpoints(self) -> None:
        """Again when the first user is added, for the connections that come after."""
        access = self.services.access
        certificate = x509.load_der_x509_certificate(access.identity.certificate.der) if access.identity else None
        key = access.identity.private_key if access.identity else None
        self._policies = [SecurityPolicyFactory(policy, mode, certificate, key) for policy, mode in access.offers()]
        self.endpoints = access.endpoints(self._application)
        self._application.DiscoveryUrls = [self.endpoints[0].EndpointUrl]

    def end_revoked_sessions(self) -> None:
        for connection in list(self.connections):
            session = connection.processor and connection.processor.session
            user = session.signed_in if isinstance(session, Session) else None
            if user and not self.services.access.is_current(user):
                connection.processor.transport.abort()

    async def close(self) -> None:
        self._socket.close()
        for transport in list(self.asyncio_transports):
            transport.abort()
        await asyncio.sleep(0)
        self.time_task.cancel()  # `stop` would wait out its one-second sleep, and has nothing else to do.
        await asyncio.gather(*self._closing, self.time_task, return_exceptions=True)

    def sessions(self) -> list[Session]:
        sessions = (connection.processor.session for connection in self.connections if connection.processor)
        return [session for session in sessions if isinstance(session, Session) and session.is_activated()]

    def subscriptions(self) -> Iterator[Items]:
        return (items for session in self.sessions() for items in session.items().values())

    def create_session(self, name: Any, user: Any = None, external: bool = False) -> Session:
        return Session(self, self.services, name[0])

    def lookup_external_session(self, auth_token: ua.NodeId) -> None:
        return None


class _Connection(Connection):
    iserver: Listener

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if self.transport:
            self.processor = _Processor(self.iserver, transport, self.limits)
            self.processor.set_policies(self.policies)
            transport.set_write_buffer_limits(MOST_UNSENT_BYTES)
            # A client that lost power between two sessions would otherwise keep its place for ever.
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def connection_lost(self, ex: BaseException | None) -> None:
        self.closing_tasks[:] = [task for task in self.closing_tasks if not task.done()]
        super().connection_lost(ex)

    def pause_writing(self) -> None:
        """The client asks and does not read."""
        if self.transport:
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        """asyncua would collect all that a header announces, up to 4 GB, before it looks at the size."""
        super().data_received(data)
        if self.transport and self.unparsed_bytes > CHUNK_BYTES:
            self.transport.abort()


class _Processor(Processor):
    iserver: Listener

    async def admit(self, typeid: ua.NodeId, policy: Any) -> None:
        if typeid in _REGISTER_SERVER:  # Needs no session, and asyncua keeps whatever is registered.
            raise ua.UaStatusCodeError(ua.StatusCodes.BadServiceUnsupported)
        if typeid == _CREATE_SESSION:
            if self.session and self.session.is_activated():
                raise ua.UaStatusCodeError(ua.StatusCodes.BadTooManySessions)
            await super().close()
            await self.iserver.services.access.check_channel(policy.Mode, policy.peer_certificate, self.name[0])

    async def close(self) -> None:
        """Also called when a session times out, whose socket asyncua would leave open."""
        await super().close()
        self.transport.abort()
