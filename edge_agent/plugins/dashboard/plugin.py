"""The dashboard's place in the agent."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from edge_agent.findings import Finding
from edge_agent.plugin import Blueprint, Plugin, Site
from edge_agent.plugins.dashboard.settings import Dashboard
from edge_agent.sections import Section, signature_of

if TYPE_CHECKING:
    from edge_agent.ports import Output, Services


class _Publish(Section):
    dashboard: Dashboard | None = None


class _Dashboard(Plugin):
    publish = _Publish
    turn = 4

    def outputs(self, site: Site, services: Services) -> Iterator[Blueprint]:
        def make() -> Output:
            from edge_agent.plugins.dashboard.output import DashboardOutput

            return DashboardOutput(settings, site.state_dir, services)

        if settings := site.publish.dashboard:
            yield Blueprint("dashboard", make, signature_of(settings), holds=settings.port)

    def check_host(self, site: Site) -> Iterator[Finding]:
        if settings := site.publish.dashboard:
            from edge_agent.plugins.dashboard.check import check_host

            yield from check_host(settings, site.state_dir)


PLUGIN = _Dashboard()
