"""Keeping a session with a broker, for ever."""

import asyncio
import random
from collections.abc import Callable, Coroutine
from time import monotonic_ns
from typing import Any

import structlog

from edge_agent.durations import SECOND_NS
from edge_agent.plugins.mqtt.credentials import read_credentials
from edge_agent.plugins.mqtt.losses import LinkLostError, Loss
from edge_agent.plugins.mqtt.packets import Limits, Message
from edge_agent.plugins.mqtt.session import Session
from edge_agent.plugins.mqtt.settings import MqttConnection

log = structlog.get_logger()

_FIRST_WAIT_S = 0.1
_LONGEST_WAIT_S = 2.0
_RIVAL_WAIT_S = (5.0, 8.0)  # Long enough for the other client to work, and still back within 10 s of its end.
_STEADY_NS = 20 * SECOND_NS
# Each dismissal in a row adds 1 to the suspicion of a rival, and 2 if it comes sooner than a broker restarts again.
_BRIEF_NS = 3 * SECOND_NS
_RIVAL_SUSPICION = 6


class Link:
    def __init__(self, name: str, connection: MqttConnection, agent: str, role: str | None = None) -> None:
        """Raises InputError for a secret or certificate that cannot be used."""
        read_credentials(connection)
        self.client_id = (connection.client_id or f"edge-agent-{agent}-{name}") + (f"-{role}" if role else "")
        self.fault: str | None = "not connected yet"
        self.connects = 0
        self._connection = connection
        self._log = log.bind(connection=name, client_id=self.client_id)
        self._up_since_ns: int | None = None
        self._suspicion = 0

    def warnings(self) -> list[str]:
        if self._suspicion < _RIVAL_SUSPICION or self._up_for_ns() > _STEADY_NS:
            return []
        return [f"{self._connection.url}: {self._rivalry()}."]

    async def run(
        self,
        serve: Callable[[Session], Coroutine[Any, Any, None]],
        *,
        will: Callable[[], Message] | None = None,
        on_down: Callable[[str], None] = lambda reason: None,
    ) -> None:
        """Call `serve` with each session, and cancel it on the loss. It may end a session with LinkLostError."""
        wait_s, loss, limits = _FIRST_WAIT_S, Loss.UNREACHABLE, Limits()
        while True:
            session = Session(self._connection, self.client_id, after_silence=loss is Loss.SILENT)
            lost = await self._hold(session, serve, will and (lambda: limits.fit(will())))  # noqa: B023
            # The will goes before the broker has stated its limits, so they are learnt from its refusals.
            if lost.loss is Loss.WILL_QOS and limits.qos:
                limits = limits._replace(qos=0)
                continue
            if lost.loss is Loss.WILL_RETAIN and limits.retain:
                limits = limits._replace(retain=False)
                continue
            limits = Limits()
            loss, up_for_ns = lost.loss, self._up_for_ns()
            steady = up_for_ns > _STEADY_NS
            if steady or loss is not Loss.DISMISSED:
                self._suspicion = 0
            else:
                self._suspicion += 2 if up_for_ns < _BRIEF_NS else 1
            rival = self._suspicion >= _RIVAL_SUSPICION
            wait_s = _FIRST_WAIT_S if steady or loss is Loss.DISMISSED else min(2 * wait_s, _LONGEST_WAIT_S)
            self._up_since_ns = None
            reason = self._rivalry() if rival else str(lost)
            if reason != self.fault:
                self._log.warning("mqtt_client_id_shared" if rival else "mqtt_link_down", reason=reason)
            self.fault = reason
            on_down(reason)
            if rival:
                await asyncio.sleep(random.uniform(*_RIVAL_WAIT_S))
            # Otherwise a dismissal is retried at once: that fails if the broker has died, which tells it from a rival.
            elif loss is not Loss.DISMISSED:
                await asyncio.sleep(wait_s)

    async def _hold(
        self,
        session: Session,
        serve: Callable[[Session], Coroutine[Any, Any, None]],
        will: Callable[[], Message] | None,
    ) -> LinkLostError:
        try:
            await session.dial(will)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(session.pump())
                await session.accepted()
                self.fault, self._up_since_ns = None, monotonic_ns()
                self.connects += 1
                self._log.info("mqtt_link_up", url=self._connection.url)
                await serve(session)
        except* LinkLostError as losses:
            lost = losses.exceptions[0]
        finally:
            session.close()
            self.fault = self.fault or "not connected"
        # A TaskGroup drops a cancellation that comes together with a task's error.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        assert isinstance(lost, LinkLostError)
        return lost

    def _up_for_ns(self) -> int:
        return 0 if self._up_since_ns is None else monotonic_ns() - self._up_since_ns

    def _rivalry(self) -> str:
        return (
            f'the broker keeps dropping us, as it does when another client has our client id, "{self.client_id}".'
            " Give each agent its own `name` or `client_id`"
        )
