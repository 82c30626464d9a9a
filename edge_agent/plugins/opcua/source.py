"""A plant's OPC UA server as a source of readings. After any loss it starts again from nothing."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime

import structlog

from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.plugins.opcua.certificates import Certificates
from edge_agent.plugins.opcua.failures import LinkError
from edge_agent.plugins.opcua.handshake import LOGIN_REFUSED
from edge_agent.plugins.opcua.items import Memory
from edge_agent.plugins.opcua.session import TIMEOUT_S, Session, open_session
from edge_agent.plugins.opcua.settings import NodeAddress, OpcUaConnection, OpcUaTag
from edge_agent.plugins.opcua.subscription import Subscription
from edge_agent.ports import Inlet
from edge_agent.tags import LinkStatus, Reading

log = structlog.get_logger()

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 2.0
_LOGIN_PAUSE_S = 8.0  # Servers lock an account that is tried too often.


class OpcUaSource:
    def __init__(
        self,
        name: str,
        connection: OpcUaConnection,
        tags: Mapping[str, OpcUaTag],
        certificates: Certificates,
        period_ns: int = SECOND_NS,
    ) -> None:
        """`period_ns` is the shortest of any sensor. Raises InputError if the password cannot be read."""
        if connection.password:
            connection.password.read()
        self.name = name
        self.connection = connection
        self.certificates = certificates
        self.session: Session | None = None  # While connected, for write-back to share.
        self._tags = dict(tags)
        self._period_ns = period_ns
        self._inlet: Inlet | None = None
        self._subscription: Subscription | None = None
        self._memory = Memory()
        self._trouble: str | None = None
        self._counts = Counter(opcua_values_total=0, opcua_connects_total=0, opcua_items_revived_total=0)

    def retag(self, tags: Mapping[str, OpcUaTag], period_ns: int) -> None:
        """Change the tags while running. Those that stay keep their monitored items, and do not report again."""
        before, self._tags = self._tags, dict(tags)
        if (self._tags, period_ns) == (before, self._period_ns):
            return
        self._period_ns = period_ns
        for name, tag in tags.items():
            old = before.get(name, tag).node
            if self._inlet and old != tag.node and NodeAddress.parse(old) != NodeAddress.parse(tag.node):
                self._inlet.take(Reading.bad(name, "has not yet reported from its new node", time.monotonic_ns()))
        if self._subscription:
            self._subscription.retag(self._tags, period_ns)

    def counters(self) -> Mapping[str, float]:
        return {**self._counts, "opcua_items": self._subscription.items.monitored if self._subscription else 0}

    def warnings(self) -> list[str]:
        if not self.session or not (theirs := self.session.server_certificate):
            return []
        now = datetime.now(UTC)
        ours = None if self.connection.security == "none" else self.certificates.identity().warning(now)
        expiry = theirs.expiry(now)
        found = [
            ours,
            expiry and f"The certificate of {self.connection.url} {expiry}. Trust the new one once it is made.",
        ]
        return [warning for warning in found if warning]

    async def run(self, inlet: Inlet) -> None:
        self._inlet = inlet
        pause_s = _FIRST_PAUSE_S
        timeout_s = max(TIMEOUT_S, (self.connection.link_timeout_ns or 0) / SECOND_NS)
        inlet.link(LinkStatus.down(self.name, f"Connecting to {self.connection.url}."))
        while True:
            began_s = time.monotonic()
            try:
                async with open_session(self.connection, self.certificates, timeout_s) as session:
                    # Reported here, since closing the session of a frozen server takes a while.
                    self._went_down(inlet, await self._follow(session, inlet))
                if time.monotonic() - began_s > 10:
                    pause_s = _FIRST_PAUSE_S
            except (LinkError, InputError) as error:
                self._went_down(inlet, error)
                if isinstance(error, LinkError) and error.status in LOGIN_REFUSED:
                    pause_s = _LOGIN_PAUSE_S
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def _follow(self, session: Session, inlet: Inlet) -> Exception:
        """Until the link fails; returns why."""
        subscription = Subscription(self.name, self.connection, session, inlet, self._counts)
        await subscription.create(self._period_ns, self._memory)
        subscription.retag(self._tags, self._period_ns)
        self.session, self._subscription, self._trouble = session, subscription, None
        self._counts["opcua_connects_total"] += 1
        log.info("opcua_link_up", connection=self.name, url=session.url, policy=session.policy)
        for warning in self.warnings():
            log.warning("opcua_certificate_expiry", connection=self.name, warning=warning)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(subscription.tend())
                # Not as a task: Python 3.11 leaves a parent marked as cancelled if a task fails after the block's end.
                await subscription.listen()
        except* LinkError as failures:
            failure = failures.exceptions[0]
        finally:
            self.session = self._subscription = None
        # A TaskGroup drops a cancellation that comes together with a task's error.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        return failure

    def _went_down(self, inlet: Inlet, error: Exception) -> None:
        inlet.link(LinkStatus.down(self.name, str(error)))
        if str(error) != self._trouble:
            self._trouble = str(error)
            log.warning("opcua_link_down", connection=self.name, reason=self._trouble)
