"""Operators' actions, from the command line or the network. Each is announced, stored and audited on return."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import groupby

from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.agent.state.store import StateStore
from edge_agent.core.actions import Action, Refusal
from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.engine import Engine
from edge_agent.core.outcome import Moment, Notice, Outcome
from edge_agent.durations import SECOND_NS

AGENT_USER = "edge-agent"

_MOST_NOTICES = 10_000
_SAMPLES_APART_NS = 60 * SECOND_NS


class Operations:
    def __init__(
        self,
        engine: Engine,
        store: StateStore,
        warnings: Warnings,
        announce: Callable[[Sequence[Alarm]], None],
        moment: Callable[[], Moment],
    ) -> None:
        self._engine = engine
        self._store = store
        self._warnings = warnings
        self._announce = announce
        self._moment = moment
        self._notices: asyncio.Queue[Notice] = asyncio.Queue(_MOST_NOTICES)
        self._sampled_ns: dict[str, int] = {}
        self._merged: dict[str, Notice] = {}  # By sensor: the samples of this minute that are yet to be audited.

    async def operate(self, action: Action, user: str) -> Outcome:
        """A `ports.Operate`."""
        try:
            outcome = self._engine.apply(action, self._moment(), user)
        except Refusal as refusal:
            await self._audit(user, [refusal.notice])
            raise
        if outcome.alarms:
            self._announce(outcome.alarms)
        if outcome.notices:
            # Shielded: the action has been taken, so it is recorded even if its caller hangs up now.
            saved = self._store.save([notice.sensor for notice in outcome.notices])
            await asyncio.shield(asyncio.gather(self._audit(user, outcome.notices), saved))
        return outcome

    def note(self, notices: Sequence[Notice], now_ns: int) -> None:
        """What happened at a tick with no operator: a window expired, or a reference tag brought a sample."""
        for sensor in [sensor for sensor in self._merged if self._sampled_ns[sensor] <= now_ns]:
            self._sampled_ns[sensor] = now_ns + _SAMPLES_APART_NS
            self._queue(self._merged.pop(sensor))
        for notice in notices:
            if notice.event.startswith("sample_"):
                # A process value that was named as the reference would push every real entry out of the audit log.
                if now_ns < self._sampled_ns.get(notice.sensor, now_ns):
                    message = (
                        f'The reference tag of "{notice.sensor}" changes more than once a minute, and each change'
                        " corrects the estimate. Check that it holds lab or manual values."
                    )
                    self._warnings.report("reference_restless", message, about=notice.sensor, lasts_s=600)
                    self._merged[notice.sensor] = _merge(self._merged.get(notice.sensor), notice)
                    continue
                self._sampled_ns[notice.sensor] = now_ns + _SAMPLES_APART_NS
            self._queue(notice)

    def _queue(self, notice: Notice) -> None:
        self._store.save_soon([notice.sensor])
        if not self._notices.full():
            self._notices.put_nowait(notice)

    async def run(self) -> None:
        while True:
            await self._audit(AGENT_USER, [await self._notices.get()])

    async def _audit(self, user: str, notices: Sequence[Notice]) -> None:
        for event, some in groupby(notices, lambda notice: notice.event):
            await self._store.audit(user, event, *({"sensor": notice.sensor, **notice.details} for notice in some))


def _merge(earlier: Notice | None, notice: Notice) -> Notice:
    """One entry for several samples: the last that was accepted, or else the last, with how many there were of each."""
    counts = {key: int(earlier.details[key] or 0) if earlier else 0 for key in ("accepted", "refused")}
    counts[notice.event.removeprefix("sample_")] += 1
    shown = earlier if earlier and counts["accepted"] and notice.event == "sample_refused" else notice
    return Notice(shown.event, shown.sensor, {**shown.details, **counts})
