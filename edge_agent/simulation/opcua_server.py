"""A plant's OPC UA server: read-only tags, without security, on loopback only."""

import logging
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from asyncua import Server, ua

from edge_agent.simulation.loopback import HOST, require_free

NAMESPACE = "urn:plant"
USUAL_PORT = 4840

# By `Quality`.
_STATUS = (ua.StatusCodes.Good, ua.StatusCodes.Uncertain, ua.StatusCodes.BadSensorFailure)


class TagServer:
    def __init__(self, server: Server, nodes: Sequence[ua.NodeId]) -> None:
        self._server, self._nodes = server, nodes

    async def send(self, values: Sequence[float], qualities: Sequence[int] | None = None) -> None:
        """One value for each tag. They are written without yielding, so a client never sees half of a row."""
        now = datetime.now(UTC)
        for node, value, quality in zip(self._nodes, values, qualities or [0] * len(values), strict=True):
            await self._server.write_attribute_value(node, _data_value(value, _STATUS[quality], now))


def _data_value(value: float, status: int, now: datetime | None) -> ua.DataValue:
    variant = ua.Variant(value, ua.VariantType.Double)
    return ua.DataValue(variant, ua.StatusCode(status), SourceTimestamp=now, ServerTimestamp=now)


def node_of(folder: str, name: str) -> str:
    return f"nsu={NAMESPACE};s={folder}.{name}"


@asynccontextmanager
async def tag_server(port: int, folders: Sequence[str], units: Mapping[str, str]) -> AsyncIterator[TagServer]:
    """In each folder a variable for each key of `units`, named as `node_of` says. It is bad until its first value."""
    # The library warns that there is no certificate, which is the intention here.
    logging.getLogger("asyncua").setLevel(logging.ERROR)
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://{HOST}:{port}")
    server.set_server_name("edge-agent simulated plant")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    server.allow_remote_admin(False)

    index = await server.register_namespace(NAMESPACE)
    nodes = []
    for folder in folders:
        parent = await server.nodes.objects.add_object(ua.NodeId(folder, index), ua.QualifiedName(folder, index))
        for name, unit in units.items():
            variable = await parent.add_variable(
                ua.NodeId(f"{folder}.{name}", index), ua.QualifiedName(name, index), 0.0
            )
            waiting = _data_value(math.nan, ua.StatusCodes.BadWaitingForInitialData, None)
            await server.write_attribute_value(variable.nodeid, waiting)
            if unit:
                described = ua.EUInformation(UnitId=-1, DisplayName=ua.LocalizedText(unit))
                await variable.add_property(ua.NodeId(0, index), ua.QualifiedName("EngineeringUnits", 0), described)
            nodes.append(variable.nodeid)

    require_free(port)
    await server.start()
    try:
        yield TagServer(server, nodes)
    finally:
        await server.stop()
