"""The addresses that are served. Those that change something are in `gate` and `acting`."""

import json
import socket
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from edge_agent.plugins.dashboard import metrics
from edge_agent.plugins.dashboard.acting import Acting
from edge_agent.plugins.dashboard.alarm_views import LISTS
from edge_agent.plugins.dashboard.board import Board, Track
from edge_agent.plugins.dashboard.gate import Gate
from edge_agent.plugins.dashboard.pacing import BusyError, Pacer
from edge_agent.plugins.dashboard.questions import Filter, Json, span_of, whole
from edge_agent.plugins.dashboard.settings import Dashboard
from edge_agent.plugins.dashboard.views import Views
from edge_agent.ports import Services

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "edge-agent",
    "X-Content-Type-Options": "nosniff",
}
_LARGEST_BODY_BYTES = 16_384

_json = partial(web.json_response, dumps=partial(json.dumps, allow_nan=False, separators=(",", ":")))


class Routes:
    def __init__(self, settings: Dashboard, board: Board, services: Services) -> None:
        self.gate = Gate(settings, services.users, services.commands)
        self._acting = Acting(self.gate, services.commands)
        self.counters = {"web_requests_total": 0, "web_refused_total": 0}
        self._board = board
        self._vitals = services.vitals
        self._card = services.card_of
        self._pacer = Pacer()
        self._metrics_pacer = Pacer()  # Its own, so that many viewers cannot make a scrape time out.
        self._views = Views(board, services.vitals, services.archive, services.wear_of, self._pacer)
        self._names = {"localhost", socket.gethostname().lower(), settings.host, *settings.hosts}
        self._files = _static_files()

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._admit, self.gate.guard], client_max_size=_LARGEST_BODY_BYTES)
        application.on_response_prepare.append(_add_headers)
        application.add_routes(
            [
                web.get("/", self._file, name="page"),
                web.get("/static/{file:.+}", self._file, name="static"),
                web.get("/healthz", self._health, name="health"),
                web.get("/metrics", self._metrics, name="metrics"),
                *self.gate.routes(),
                *self._acting.routes(),
                web.get("/api/overview", self._overview),
                web.get("/api/agent", self._agent),
                web.get("/api/standing", self._standing),
                web.get("/api/maintenance", self._maintenance),
                web.get("/api/maintenance.csv", self._spreadsheet),
                web.get("/api/report", self._report),
                web.get("/api/alarms", self._alarm_log),
                web.get("/api/sensor", self._sensor),
                web.get("/api/trend", self._trend),
                web.get("/api/trend.csv", self._trend_sheet),
                web.get("/api/card", self._model_card),
            ]
        )
        return application

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self.counters["web_requests_total"] += 1
        if not self._is_ours(request.headers.get(hdrs.HOST, "")):
            self.counters["web_refused_total"] += 1
            raise web.HTTPMisdirectedRequest(
                text="This agent does not answer to that name. Use its IP address, or add the name to"
                " publish.dashboard.hosts in its config.\n"
            )
        try:
            return await handler(request)
        except BusyError:
            self.counters["web_refused_total"] += 1
            raise web.HTTPServiceUnavailable(text="Too many viewers.\n", headers={"Retry-After": "1"}) from None

    def _is_ours(self, header: str) -> bool:
        """A foreign page can point its own DNS name at us and then read us. It cannot do so with an IP address."""
        host = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
        try:
            ip_address(host)
        except ValueError:
            return not header or host.lower().removesuffix(".") in self._names
        return True

    async def _file(self, request: web.Request) -> web.Response:
        if not (found := self._files.get(request.match_info.get("file", "index.html"))):
            raise web.HTTPNotFound
        return web.Response(body=found[0], content_type=found[1], charset="utf-8")

    async def _health(self, request: web.Request) -> web.Response:
        """A plant link that is down does not fail it: restarting the agent would not mend that."""
        vitals = self._vitals()
        troubled = vitals.warnings or any(fault is not None for fault in vitals.links.values())
        status = "stalled" if not vitals.ticking else "degraded" if troubled else "ok"
        body: dict[str, object] = {"status": status}
        if self.gate.shows(request, "pages") or self.gate.shows(request, "metrics"):
            body |= {"name": vitals.name, "links": dict(vitals.links), "warnings": list(vitals.warnings)}
        return _json(body, status=200 if vitals.ticking else 503)

    async def _metrics(self, _: web.Request) -> web.Response:
        body = await metrics.exposition(self._board, self._vitals, self._metrics_pacer)
        return web.Response(body=body, headers={hdrs.CONTENT_TYPE: metrics.CONTENT_TYPE})

    async def _with_agent(self, view: Json) -> web.Response:
        return _json(view | {"agent": await self._views.agent()})

    async def _agent(self, _: web.Request) -> web.Response:
        return await self._with_agent({})

    async def _overview(self, request: web.Request) -> web.Response:
        return await self._with_agent(await self._views.overview(Filter.of(request), whole(request, "page", "0")))

    async def _standing(self, request: web.Request) -> web.Response:
        if (name := request.query.get("list", LISTS[0])) not in LISTS:
            raise web.HTTPBadRequest(text=f"list is one of {', '.join(LISTS)}.\n")
        rows = whole(request, "rows", "100")
        return await self._with_agent(await self._views.alarms.listed(name, Filter.of(request), rows))

    async def _alarm_log(self, request: web.Request) -> web.Response:
        rows = whole(request, "rows", "100")
        return _json(await self._views.alarms.log(request.query.get("sensor"), Filter.of(request), rows))

    async def _maintenance(self, request: web.Request) -> web.Response:
        page = whole(request, "page", "0")
        return await self._with_agent(await self._views.maintenance.page(Filter.of(request), page))

    async def _report(self, request: web.Request) -> web.Response:
        return web.json_response(text=await self._views.maintenance.report(Filter.of(request)))

    async def _spreadsheet(self, request: web.Request) -> web.Response:
        return _saved("maintenance", await self._views.maintenance.spreadsheet(Filter.of(request)))

    async def _sensor(self, request: web.Request) -> web.Response:
        view = await self._views.sensor(track := self._track(request))
        return await self._with_agent(view | {"controls": self._acting.controls(track.info.name)})

    async def _trend(self, request: web.Request) -> web.Response:
        span = span_of(request)
        return _json(await self._views.trends.trend(self._track(request), *span))

    async def _trend_sheet(self, request: web.Request) -> web.Response:
        span, track = span_of(request), self._track(request)
        return _saved(track.info.name, await self._views.trends.spreadsheet(track, *span))

    async def _model_card(self, request: web.Request) -> web.Response:
        async with self._pacer.turn():
            return _json(self._card(self._track(request).info.name))

    def _track(self, request: web.Request) -> Track:
        if track := self._board.tracks.get(request.query.get("sensor", "")):
            return track
        raise web.HTTPNotFound(text="This agent has no sensor of that name.\n")


def _saved(name: str, body: bytes) -> web.Response:
    saved = {hdrs.CONTENT_DISPOSITION: f"attachment; filename*=UTF-8''{quote(name, safe='')}.csv"}
    return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=saved)


def _static_files() -> dict[str, tuple[bytes, str]]:
    """The page names all its modules, or a browser would find them in five round trips, one import after another."""
    links = "".join(f'<link rel="modulepreload" href="static/{path.name}">' for path in _STATIC.glob("*.js"))
    return {
        path.relative_to(_STATIC).as_posix(): (path.read_bytes().replace(b"<!-- modules -->", links.encode()), kind)
        for path in _STATIC.rglob("*")
        if (kind := _TYPES.get(path.suffix))
    }


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
