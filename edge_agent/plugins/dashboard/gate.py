"""Signing in, and who may see what. A route is closed unless it is named here, so a new one cannot be forgotten."""

import base64
import hmac
import math
from typing import Any, TypeVar

import structlog
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from edge_agent.core.roles import User
from edge_agent.durations import MILLISECOND_NS, SECOND_NS
from edge_agent.plugins.dashboard import origin
from edge_agent.plugins.dashboard.sessions import Session, Sessions
from edge_agent.plugins.dashboard.settings import Dashboard, Part
from edge_agent.ports import Commands, TooManyAttempts, Users

TOKEN_HEADER = "X-Session-Token"

_OPEN_ROUTES = ("page", "static", "health", "session", "sign_in")
_IN_CLEAR = (
    "A password would cross the network in clear here. Use the agent's own machine, or have"
    " publish.dashboard.listen begin with https://."
)
_USERS_LOST = (
    "Nobody can sign in, because the agent cannot read its users. On its machine, restore users.json in the state"
    " folder, or delete it and add the users again. Its log names the fault."
)

_Body = TypeVar("_Body", bound=BaseModel)

log = structlog.get_logger()


class _Credentials(BaseModel):
    name: str
    password: str


class Gate:
    def __init__(self, settings: Dashboard, users: Users, commands: Commands) -> None:
        self.counters = {"web_sign_ins_total": 0, "web_sign_ins_refused_total": 0}
        self._settings = settings
        self._users = users
        self._commands = commands
        self._sessions = Sessions(users, settings.session_ns)
        # The agents of one machine share a browser's cookies. With the prefix, plain HTTP cannot set it.
        self._cookie = f"{'__Host-' if settings.tls else ''}edge-agent-{settings.port}"

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/session", self._tell_session, name="session"),
            web.post("/api/sign-in", self._sign_in, name="sign_in"),
            web.post("/api/sign-out", self._sign_out),
        ]

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info.route
        if route.method == hdrs.METH_POST and not origin.is_from_our_page(request):
            raise web.HTTPForbidden(text="Only the dashboard's own page may ask this.")
        if route.name == "metrics" and not self.shows(request, "metrics"):
            await self._require_password(request)
        elif route.name not in (*_OPEN_ROUTES, "metrics") and not self.shows(request, "pages"):
            raise web.HTTPUnauthorized(text="Sign in first.")
        return await handler(request)

    def shows(self, request: web.Request, part: Part) -> bool:
        return not self._users.exist or part in self._settings.anonymous or self._session(request) is not None

    async def actor(self, request: web.Request) -> Session:
        """The session that may act. A user who was removed a moment ago has none."""
        if self._acting(request):
            await self._users.refresh()
        if session := self._acting(request):
            return session
        raise web.HTTPUnauthorized(text="You are not signed in. Nothing was done.")

    def _session(self, request: web.Request) -> Session | None:
        return self._sessions.find(request.cookies.get(self._cookie, ""))

    def _acting(self, request: web.Request) -> Session | None:
        session, token = self._session(request), request.headers.get(TOKEN_HEADER, "")
        return session if session and token.isascii() and hmac.compare_digest(token, session.token) else None

    async def _tell_session(self, request: web.Request) -> web.Response:
        return web.json_response(self._standing(request, self._acting(request)))

    def _standing(self, request: web.Request, session: Session | None) -> dict[str, Any]:
        return {
            "has_users": self._users.exist,
            "fault": _USERS_LOST if self._users.are_lost else None,
            "private": origin.arrives_privately(request),
            "may_look": session is not None or self.shows(request, "pages"),
            "user": session and {"name": session.user.name, "role": session.user.role},
            "left_ms": session and session.left_ns // MILLISECOND_NS,
            "commands": self._commands.open_to(session.user.role) if session else [],
        }

    async def _sign_in(self, request: web.Request) -> web.Response:
        sent = await read_body(request, _Credentials)
        user = await self._identify(request, sent.name, sent.password)
        if earlier := self._session(request):
            self._sessions.end(earlier)
        session = self._sessions.begin(user)
        self.counters["web_sign_ins_total"] += 1
        log.info("signed_in", user=user.name, role=user.role, client=origin.address_of(request))
        response = web.json_response(self._standing(request, session) | {"token": session.token})
        response.set_cookie(
            self._cookie,
            session.cookie,
            max_age=math.ceil(self._settings.session_ns / SECOND_NS),
            secure=self._settings.tls or origin.is_https(request),
            httponly=True,
            samesite="Strict",
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        if session := self._session(request):
            self._sessions.end(session)
            log.info("signed_out", user=session.user.name)
        return web.json_response(self._standing(request, None))

    async def _require_password(self, request: web.Request) -> None:
        """For Prometheus. No challenge is sent, at which a browser would ask for a password and send it in clear."""
        try:
            _, credentials = request.headers.get(hdrs.AUTHORIZATION, "").split()
            name, password = base64.b64decode(credentials, validate=True).decode().split(":", 1)
        except ValueError:
            how = "Send a user's name and password by basic authentication."
            raise web.HTTPUnauthorized(
                text=f"{how if origin.is_private(request) else _IN_CLEAR} Or list `metrics` in"
                " publish.dashboard.anonymous."
            ) from None
        await self._identify(request, name, password)

    async def _identify(self, request: web.Request, name: str, password: str) -> User:
        address = origin.address_of(request)
        refusal: web.HTTPException
        try:
            if not origin.is_private(request):
                refusal = web.HTTPForbidden(text=_IN_CLEAR)
            elif user := await self._users.sign_in(name, password, address):
                return user
            elif self._users.are_lost:
                refusal = web.HTTPUnauthorized(text=_USERS_LOST)
            else:
                # An unknown name is not logged: it may be a password, typed in the wrong box.
                known = self._users.named(name)
                log.warning("sign_in_refused", user=known and known.name, client=address)
                refusal = web.HTTPUnauthorized(text="The name or the password is wrong.")
        except TooManyAttempts as limit:
            text = f"Too many attempts. Try again in {limit.wait_s} s."
            refusal = web.HTTPTooManyRequests(text=text, headers={hdrs.RETRY_AFTER: str(limit.wait_s)})
        self.counters["web_sign_ins_refused_total"] += 1
        raise refusal


async def read_body(request: web.Request, kind: type[_Body]) -> _Body:
    try:
        return kind.model_validate_json(await request.read())
    except ValidationError as error:
        first = error.errors()[0]  # Its text never holds the input, which may be a password.
        raise web.HTTPBadRequest(
            text=f"{'.'.join(map(str, first['loc'][:1])) or 'The request'}: {first['msg']}."
        ) from None
