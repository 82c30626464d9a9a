"""Running the agent's own sources for a moment, to hear what it would hear."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence
from copy import copy

from edge_agent.core.sampler import Sampler, TagRule
from edge_agent.ports import Source
from edge_agent.sections import Tag
from edge_agent.tags import LinkStatus, Quality, Reading


class Heard:
    """An inlet that keeps the last word on each tag and link."""

    def __init__(self, rules: Sequence[TagRule]) -> None:
        self._sampler = Sampler(rules)
        self.readings: dict[str, Reading] = {}
        self.up: set[str] = set()
        self.troubles: dict[str, str] = {}  # Why each link was last down.

    def take(self, reading: Reading) -> None:
        self._sampler.take(reading)
        if state := self._sampler.state_of(reading.tag, reading.received_ns):
            self.readings[reading.tag] = state

    def link(self, status: LinkStatus) -> None:
        if status.alive_until_ns is None:
            self.up.discard(status.connection)
            self.troubles[status.connection] = status.reason or ""
        else:
            self.up.add(status.connection)

    def has_all(self, connections: Collection[str], tags: Mapping[str, Tag]) -> bool:
        return self.up.issuperset(connections) and all(
            name in self.readings and (tag.FIRST_READING_TELLS or self.readings[name].quality is not Quality.BAD)
            for name, tag in tags.items()
            if tag.connection in connections
        )


async def listen(sources: Mapping[str, Source], tags: Mapping[str, Tag], wait_s: float, period_ns: int = 0) -> Heard:
    # One message is enough here, where nothing is published.
    rules = [TagRule(name, tag.connection, tag.holds_for_ns(period_ns), occasional=True) for name, tag in tags.items()]
    heard, deadline_s = Heard(rules), time.monotonic() + wait_s
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(source.run(heard)) for source in sources.values()]
        while time.monotonic() < deadline_s and not heard.has_all(sources, tags):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        # A source that stops may say that its link is down.
        snapshot = copy(heard)
        snapshot.readings, snapshot.up, snapshot.troubles = dict(heard.readings), set(heard.up), dict(heard.troubles)
        for task in running:
            task.cancel()
    return snapshot
