"""OPC UA's place in the agent: the plant's servers as sources, write-back to them, and our own server."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from pydantic import Field

from edge_agent.findings import Finding
from edge_agent.plugin import Blueprint, Faults, Names, Plugin, Site, Visit
from edge_agent.plugins.opcua.server.settings import OpcUaServer
from edge_agent.plugins.opcua.settings import NodeAddress, OpcUaConnection, OpcUaTag, WriteBack
from edge_agent.sections import Section, signature_of

if TYPE_CHECKING:
    from edge_agent.ports import Output, Services, Source


class _Publish(Section):
    opcua_server: OpcUaServer | None = None
    write_back: dict[str, WriteBack] = Field(default_factory=dict)
    """By sensor: the nodes on the plant's own server that it is written to."""


class _OpcUa(Plugin):
    connection = OpcUaConnection
    tags = (OpcUaTag,)
    publish = _Publish
    suggested = ("opcua_server", "write_back")
    turn = 2

    def source(self, site: Site, name: str, period_ns: int, role: str) -> Source:
        from edge_agent.plugins.opcua.access import Access
        from edge_agent.plugins.opcua.source import OpcUaSource

        access = Access.of(site, name)
        return OpcUaSource(name, access.connection, access.tags, access.certificates, period_ns)

    def outputs(self, site: Site, services: Services) -> Iterator[Blueprint]:
        def write_back() -> Output:
            from edge_agent.plugins.opcua.write_back import WriteBackOutput

            # The config has checked that each connection which it looks up is an OPC UA one.
            return WriteBackOutput(targets, cast(Mapping[str, Any], services.sources))

        def serve() -> Output:
            from edge_agent.plugins.opcua.certificates import Certificates
            from edge_agent.plugins.opcua.server.output import ServerOutput

            certificates = Certificates(site.state_dir, site.name)
            archive = services.archive if site.keeps_history else None
            return ServerOutput(
                server, certificates, name=site.name, operate=services.operate, users=services.users, archive=archive
            )

        if targets := site.publish.write_back:
            shares = {target.connection for target in targets.values()}
            yield Blueprint("write_back", write_back, targets, holds=None, shares=shares)
        if server := site.publish.opcua_server:
            yield Blueprint("opcua_server", serve, signature_of(server, site.keeps_history), holds=server.port)

    def check_config(self, site: Site, names: Names) -> Faults:
        if not site.publish.write_back:
            return
        taken = {
            (site.server_of(tag.connection), NodeAddress.parse(tag.node)): f'read as the tag "{name}"'
            for name, tag in site.tags.items()
            if isinstance(tag, OpcUaTag)
        }
        for sensor, target in site.publish.write_back.items():
            here = ("publish", "write_back", sensor)
            yield from names.sensor(here, sensor)
            yield from names.connection((*here, "to"), target.connection, OpcUaConnection)
            for key, node in target.nodes.items():
                server, address = site.server_of(target.connection), NodeAddress.parse(node)
                # A tag that names its namespace by index may be this very node.
                by_index = ((server, NodeAddress(index, address.identifier)) for index in range(1, 64))
                if use := next(filter(None, map(taken.get, ((server, address), *by_index))), None):
                    yield (*here, key), f"this node is also {use}. Write to a node that has no other use."
                taken[server, address] = f'written by "{sensor}"'

    def check_host(self, site: Site) -> Iterable[Finding]:
        from edge_agent.plugins.opcua.check import check_host

        return check_host(site)

    async def check_connection(self, site: Site, name: str) -> Visit:
        from edge_agent.plugins.opcua.check import check_server

        return await check_server(site, name)


PLUGIN = _OpcUa()
