"""What the agent does for each command on its control socket. Arguments and answers are plain JSON."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, validate_call

from edge_agent.agent.control.retrainer import Job, Retrainer
from edge_agent.agent.control.server import Handler
from edge_agent.agent.state.choices import handed_over
from edge_agent.agent.state.lineup import Lineup, promoted, rolled_back, shadowed
from edge_agent.core.actions import ACTIONS, Action
from edge_agent.core.alarms.alarm import AlarmState
from edge_agent.core.roles import Role, User
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import format_duration, format_time
from edge_agent.errors import InputError, did_you_mean
from edge_agent.storage.model_file import load_model
from edge_agent.waking import expiry_clock_ns

if TYPE_CHECKING:
    from edge_agent.agent.agent import Agent

Answer = dict[str, Any]
_ModelId = Annotated[str, Field(pattern="^[0-9a-f]{12}$")]
_Change = tuple[_ModelId, _ModelId]  # The model in service, and the one to take its place.
_Time = Annotated[int, Field(gt=0, lt=2**62)]

_CHANGED = 'The models of "{}" have changed since you looked. Nothing was done: compare them again.'
_FINITE = ConfigDict(allow_inf_nan=False, extra="forbid")


# The roles of the commands that are no `Action`. The others are for the control socket alone.
_ROLES = dict.fromkeys(("retrain", "stop_retraining", "shadow", "promote", "rollback"), Role.ENGINEER)


class Commands:
    """A `ports.Commands`. Whoever can open the control socket may give any."""

    def __init__(self, agent: "Agent", tasks: asyncio.TaskGroup) -> None:
        self._agent = agent
        self._config = str(agent.path.absolute())
        self._retrainer = Retrainer(tasks, self.shadow)
        own: tuple[Callable[..., Awaitable[Answer]], ...] = self.status, self.reload, self.promote, self.rollback
        own += self.shadow, self.retrain, self.stop_retraining
        answerers = {method.__name__: validate_call(method) for method in own}
        answerers |= {command: partial(self._operate, kind) for command, kind in ACTIONS.items()}
        self.handlers: dict[str, Handler] = {name: partial(self._handle, one) for name, one in answerers.items()}

    def open_to(self, role: Role) -> list[str]:
        needs = _ROLES | {command: kind.role for command, kind in ACTIONS.items()}
        return [command for command, needed in needs.items() if role.includes(needed)]

    async def give(self, command: str, user: User, arguments: Mapping[str, Any]) -> Answer:
        if command not in self.open_to(user.role):
            raise InputError(f"The role {user.role} does not allow this.")
        if not self._agent.started:
            raise InputError("The agent is still starting. Try again.")
        answer: Answer = await self.handlers[command](user.name, arguments)
        return answer

    def about(self, sensor: str) -> Answer:
        return self._about(self._agent.engine.point(sensor).settings)

    async def status(self, user: str, sensor: str | None = None) -> Answer:
        agent, vitals = self._agent, self._agent.vitals()
        names = agent.lineup.choices if sensor is None else [agent.engine.point(sensor).settings.name]
        return {
            "name": vitals.name,
            "config": self._config,
            "state_dir": str(agent.lineup.setup.config.state_dir.absolute()),
            "pid": os.getpid(),
            "started": format_time(agent.started_ns),
            "time": format_time(agent.tick_loop.moment().time_ns),
            "ticking": vitals.ticking,
            "links": vitals.links,
            "warnings": vitals.warnings,
            "counters": vitals.counters,
            # Ticks go on while they are sent, and so may a reload.
            "sensors": (self.about(name) for name in names if name in agent.lineup.choices),
        }

    async def reload(self, user: str) -> Answer:
        return {"changes": await self._agent.reload(user), "overridden": self._overridden()}

    async def promote(self, user: str, sensor: str | None = None, seen: _Change | None = None) -> Answer:
        return await self._choose(sensor, user, "model_promoted", partial(_as_seen, promoted, seen))

    async def rollback(self, user: str, sensor: str | None = None, seen: _Change | None = None) -> Answer:
        return await self._choose(sensor, user, "model_rolled_back", partial(_as_seen, rolled_back, seen))

    async def shadow(
        self, user: str, sensor: str | None, model: _ModelId | None, seen: _ModelId | None = None
    ) -> Answer:
        """Take the model that `retrain` has left in the state folder, or with none, drop the one that it left."""

        def how(lineup: Lineup, name: str) -> Lineup:
            if seen not in (None, lineup.choices[name].retrained):
                raise InputError(_CHANGED.format(name))
            state_dir = lineup.setup.config.state_dir
            return shadowed(lineup, name, load_model(handed_over(state_dir, model)) if model else None)

        answer = await self._choose(sensor, user, "model_retrained" if model else "candidate_discarded", how)
        return answer | {"candidate": self._shadow(answer["sensor"])}

    async def retrain(
        self,
        user: str,
        sensor: str | None = None,
        start_ns: _Time | None = None,
        end_ns: _Time | None = None,
        as_read: bool = False,
    ) -> Answer:
        """Start it. `status` tells how it goes."""
        lineup, settings = self._agent.lineup, self._agent.engine.point(sensor).settings
        if (start_ns or 0) >= (end_ns := min(end_ns or time.time_ns(), time.time_ns())):
            raise InputError("The start is not before the end, or is in the future.")
        same_hard_sensor = [one.name for one in lineup.sensors if one.hard_sensor == settings.hard_sensor]
        request = {"start_ns": start_ns, "end_ns": end_ns - 1, "as_read": as_read}
        self._retrainer.start(Job(settings, lineup.setup.config.state_dir, same_hard_sensor, request), user)
        asked = {"start": start_ns and format_time(start_ns), "end": format_time(end_ns), "as_read": as_read}
        await self._agent.store.audit(user, "retraining_started", {"sensor": settings.name, **asked})
        return {"sensor": settings.name}

    async def stop_retraining(self, user: str, sensor: str | None = None) -> Answer:
        name = self._agent.engine.point(sensor).settings.name
        self._retrainer.stop(name, user)
        await self._agent.store.audit(user, "retraining_stopped", {"sensor": name})
        return {"sensor": name}

    async def _operate(self, kind: type[Action], user: str, /, **arguments: Any) -> Answer:
        (action,) = TypeAdapter(tuple[kind], config=_FINITE).validate_python([arguments])  # type: ignore[valid-type]
        alarms, notices = await self._agent.operations.operate(action, user)
        link = arguments.get("link")
        # Only if there were no alarms, since those of a connection outlast the reload that removes it.
        if link is not None and not alarms and link not in (links := self._agent.vitals().links):
            raise InputError(f'There is no connection "{link}". {did_you_mean(link, links)}')
        noted = {"sensor": notices[0].sensor, **notices[0].details} if notices else {}
        return noted | {"alarms": [alarm.fields() for alarm in alarms]}

    async def _handle(
        self, answerer: Callable[..., Awaitable[Answer]], user: str, arguments: Mapping[str, Any]
    ) -> Answer:
        if "self" in arguments:  # pydantic's wrapper would take it for its own.
            raise InputError("self: There is no such argument.")
        try:
            answer = await answerer(user, **arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{first['loc'][-1]}: {first['msg']}.") from None
        return answer | {"unsaved": self._agent.warnings.messages("checkpoint_failed", "audit_failed")}

    async def _choose(self, named: str | None, user: str, action: str, how: Callable[[Lineup, str], Lineup]) -> Answer:
        sensor = self._agent.engine.point(named).settings.name
        compared = self._shadow(sensor)
        before = await self._agent.choose_model(sensor, user, action, how)
        now = self._agent.lineup.choices[sensor]
        return {
            "sensor": sensor,
            "from": before.in_service,
            "to": now.in_service,
            "configured": now.configured,
            "shadow": compared,
        }

    def _overridden(self) -> list[str]:
        return [name for name, choice in self._agent.lineup.choices.items() if choice.in_service != choice.configured]

    def _about(self, sensor: SensorSettings) -> Answer:
        agent, model = self._agent, sensor.model
        point, now, result = (
            agent.engine.point(sensor.name),
            agent.tick_loop.moment(),
            agent.present.result(sensor.name, expiry_clock_ns()),
        )
        choice, ends_ns = agent.lineup.choices[sensor.name], point.maintenance_ends_ns
        alarms = point.annunciator.alarms.values()
        return {
            "name": sensor.name,
            "plant_unit": agent.lineup.setup.config.sensors[sensor.name].plant_unit,
            "unit": model.units.get(model.target) or None,
            "period": format_duration(model.period_ns),
            "hard_sensor": sensor.hard_sensor,
            "model": model.id,
            "configured_model": choice.configured,
            "previous_model": choice.previous,
            "retrained_model": choice.retrained,
            "result": result.fields() if result else None,
            "alarms": [one.fields() | {"link": one.link} for one in alarms if one.state is not AlarmState.NORMAL],
            "maintenance_until": None if ends_ns is None else format_time(ends_ns - now.steady_ns + now.time_ns),
            "bias": point.estimator.bias,
            "learnt": point.learnt(now),
            "last_sample": point.last_sample,
            "shadow": self._shadow(sensor.name),
            "retraining": (retraining := self._retrainer.latest.get(sensor.name)) and asdict(retraining),
        }

    def _shadow(self, sensor: str) -> Answer | None:
        score = self._agent.engine.point(sensor).score
        return score.fields() if score else None


def _as_seen(how: Callable[[Lineup, str], Lineup], seen: _Change | None, lineup: Lineup, name: str) -> Lineup:
    """A page may be old, and must not put a model into service that its user never saw."""
    changed = how(lineup, name)
    if seen not in (None, (lineup.choices[name].in_service, changed.choices[name].in_service)):
        raise InputError(_CHANGED.format(name))
    return changed
