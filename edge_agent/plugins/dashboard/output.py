"""The dashboard as the agent sees it. Pages ask and nothing is pushed, so a viewer leaves no queue behind."""

import asyncio
import errno
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

import structlog
from aiohttp import web, web_app
from aiohttp.http import HttpProcessingError

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.outcome import Tick
from edge_agent.errors import InputError
from edge_agent.plugins.dashboard.board import Board
from edge_agent.plugins.dashboard.listener import Listener
from edge_agent.plugins.dashboard.routes import Routes
from edge_agent.plugins.dashboard.settings import Dashboard
from edge_agent.ports import SensorInfo, Services

_IDLE_S = 30
_RENEWAL_CHECK_S = 3600

log = structlog.get_logger()

# A malformed request is the client's fault, and must not fill the journal with tracebacks.
_server_log = logging.getLogger(__name__)
_server_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class DashboardOutput:
    def __init__(self, settings: Dashboard, state_dir: Path, services: Services) -> None:
        self._settings = settings
        self._state_dir = state_dir
        self._board = Board(services.present)
        self._routes = Routes(settings, self._board, services)
        self._runner = web.AppRunner(
            self._routes.application(),
            access_log=None,
            logger=_server_log,
            keepalive_timeout=_IDLE_S,
            handler_cancellation=True,
            shutdown_timeout=0.5,
        )
        self._listener = Listener()
        self._expiry: Callable[[], str | None] = lambda: None

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        self._board.describe(sensors, alarms)

    async def open(self) -> None:
        settings = self._settings
        if settings.tls:
            await self._load_certificate()
        await self._runner.setup()
        try:
            await self._listener.open(settings.host, settings.port, cast(web.Server, self._runner.server))
        except OSError as error:
            await self.close()
            why = (
                "the port is in use. Stop what uses it, or choose another"
                if error.errno == errno.EADDRINUSE
                else "give an address of this PC and a port above 1023"
            )
            raise InputError(
                f"The dashboard cannot listen on {settings.listen}: {why} in publish.dashboard.listen."
            ) from None
        log.info("dashboard_listening", url=settings.url)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_RENEWAL_CHECK_S)
            if self.warnings():
                with suppress(InputError):  # The warning stands.
                    await self._load_certificate()

    async def close(self) -> None:
        await self._listener.close()
        if self._runner.server:
            await self._runner.cleanup()
        with suppress(AttributeError):  # This private cache would keep each replaced dashboard and its results.
            web_app._cached_build_middleware.cache_clear()

    def offer(self, tick: Tick) -> None:
        self._board.offer(tick)

    def announce(self, alarms: Sequence[Alarm]) -> None:
        self._board.announce(alarms)

    def counters(self) -> Mapping[str, float]:
        server = self._runner.server
        counters = self._routes.counters | self._routes.gate.counters
        counters["web_refused_total"] += self._listener.dropped
        return counters | {"web_connections": len(server.connections) if server else 0}

    def warnings(self) -> Sequence[str]:
        return [expiry] if (expiry := self._expiry()) else []

    async def _load_certificate(self) -> None:
        from edge_agent.plugins.dashboard import tls  # Its library takes megabytes that plain HTTP can do without.

        self._listener.tls, certificate = await asyncio.to_thread(tls.load, self._settings, self._state_dir)
        self._expiry = partial(tls.expiry, certificate)
        log.info("dashboard_certificate", sha256=tls.fingerprint(certificate))
