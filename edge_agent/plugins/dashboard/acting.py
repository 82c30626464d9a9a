"""An action from the page. What was typed is read as the command line reads it, and goes to the same command."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field

from edge_agent.core.roles import User
from edge_agent.durations import parse_duration_ns, to_ns
from edge_agent.errors import InputError
from edge_agent.numbers import parse_number
from edge_agent.plugins.dashboard.gate import Gate, read_body
from edge_agent.ports import Commands

_REMEMBERED = 50  # Actions of a session.
_MUST_HAVE_SEEN = ("promote", "rollback", "shadow")
_CONTROLS = (
    *("model", "previous_model", "retrained_model", "shadow", "retraining"),
    *("bias", "last_sample", "maintenance_until"),
)


def _number(written: str) -> float:
    return parse_number(written.replace("−", "-"))  # The pages write a true minus, which may be copied.


def _instant_ns(written: str) -> int:
    """The browser's zone need not be the agent's, so a time comes with its offset. "now" is by the agent's clock."""
    if written == "now":
        return time.time_ns()
    moment = datetime.fromisoformat(written)
    if moment.tzinfo is None:
        raise ValueError("Give the time with its offset from UTC.")
    return to_ns(moment)


# By a form's field: the command's argument, and how to read it.
_TYPED: dict[str, tuple[str, Callable[[str], float]]] = {
    "sample": ("sample", _number),
    "as_found": ("as_found", _number),
    "as_left": ("as_left", _number),
    "duration": ("duration_ns", parse_duration_ns),
    "taken": ("taken_ns", _instant_ns),
    "start": ("start_ns", _instant_ns),
    "end": ("end_ns", _instant_ns),
}


class _Act(BaseModel):
    """Its other keys are the command's arguments, which the command checks."""

    model_config = ConfigDict(extra="allow")

    id: str = Field(min_length=1, max_length=200)  # A second request with it gets the answer to the first.
    command: str


class Acting:
    def __init__(self, gate: Gate, commands: Commands) -> None:
        self._gate = gate
        self._commands = commands

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/api/act", self._act)]

    def controls(self, sensor: str) -> dict[str, Any] | None:
        """What decides which actions a sensor's page offers."""
        try:
            about = self._commands.about(sensor)
        except InputError:  # A reload has just removed it.
            return None
        acceptances = about["learnt"]["acceptances"] if about["learnt"] else 0
        return {key: about[key] for key in _CONTROLS} | {"acceptances": acceptances}

    async def _act(self, request: web.Request) -> web.Response:
        act = await read_body(request, _Act)
        session = await self._gate.actor(request)
        if act.command not in self._commands.open_to(session.user.role):
            raise web.HTTPForbidden(text=f"The role {session.user.role} does not allow this.")
        if act.id not in session.acts:
            session.acts[act.id] = asyncio.create_task(self._give(act, session.user))
            for old in list(session.acts)[:-_REMEMBERED]:
                del session.acts[old]
        # Once begun, an action is finished and audited even if the connection drops.
        status, answer = await asyncio.shield(session.acts[act.id])
        return web.json_response(answer, status=status)

    async def _give(self, act: _Act, user: User) -> tuple[int, object]:
        arguments = dict(act.model_extra or {})
        if act.command in _MUST_HAVE_SEEN and arguments.get("seen") is None:
            return 400, {"error": "Name the models that were seen."}
        for field, (argument, read) in _TYPED.items():
            if field in arguments:
                try:
                    arguments[argument] = read(str(arguments.pop(field)))
                except (InputError, ValueError) as error:
                    return 400, {"error": str(error), "field": field}
        try:
            return 200, await self._commands.give(act.command, user, arguments)
        except InputError as refusal:
            return 409, {"error": str(refusal)}
