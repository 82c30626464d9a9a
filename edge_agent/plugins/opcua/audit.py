"""Reading the quiet items, since an item, its device or the whole subscription can die behind healthy keep-alives.

The reads run beside the subscription and never end the link: a gateway may hold one for as long as a PLC is dead.
"""

import asyncio
import time

import structlog
from asyncua import ua

from edge_agent.durations import SECOND_NS
from edge_agent.plugins.opcua.failures import LinkError
from edge_agent.plugins.opcua.items import Item, Items, Memory
from edge_agent.plugins.opcua.notifications import Change
from edge_agent.plugins.opcua.session import Session
from edge_agent.plugins.opcua.values import judge, status_of, status_reason
from edge_agent.tags import Quality

log = structlog.get_logger()

_AT_ONCE = 50
_FRESH_MS = 1000
_CACHED_MS = 2**31 - 1  # The age that asks a server to leave the device alone (OPC 10000-4, Read).
_LONGEST_REST_NS = 30 * SECOND_NS
_RESUBSCRIBE_EVERY_NS = 600 * SECOND_NS


class Audit:
    def __init__(self, session: Session, items: Items, memory: Memory) -> None:
        self._session = session
        self._items = items
        self._memory = memory
        self._reads: dict[asyncio.Task[None], list[Item]] = {}
        self._overlaps = False  # Reads have been seen not to queue up behind one that fails.

    @property
    def waiting(self) -> bool:
        return not all(read.done() for read in self._reads)

    def stop(self) -> None:
        for read in self._reads:
            read.cancel()

    def step(self, current_ns: int) -> int:
        """Call it just after the server has answered a read. It has reported all it had up to `current_ns`.

        Returns how many items were found dead. Raises LinkError if the subscription is deaf.
        """
        self._overlaps |= self.waiting
        quiet = [item for item in self._items.watched() if current_ns - item.heard_ns > item.grace_ns]
        dead = []
        for item in quiet:
            if item.doubted_ns and current_ns - item.doubted_ns > item.grace_ns:
                if item.read_status >> 31:
                    # A new item would only bring the server's last good number back.
                    self._items.withhold(item, status_reason(item.read_status))
                else:
                    dead.append(item)
        if dead:
            self._revive(dead)
        # Items seldom die alone.
        self._read_some(quiet, len(quiet) if dead else min(_AT_ONCE, 4 * self._session.largest_call("read")))
        return len(dead)

    def _revive(self, dead: list[Item]) -> None:
        log.warning("opcua_items_dead", url=self._session.url, count=len(dead), tag=dead[0].tags[0][0])
        now_ns = time.monotonic_ns()
        if any(self._shows_deafness(item, now_ns) for item in dead):
            self._memory.resubscribe_ns = now_ns + _RESUBSCRIBE_EVERY_NS
            raise LinkError(f"{self._session.url} answers reads, but its subscription no longer reports changes.")
        for item in dead:
            item.died_ns = now_ns
            self._items.renew(item, "is no longer reported by the server")

    def _shows_deafness(self, item: Item, now_ns: int) -> bool:
        """Making it again did not help, and no item has changed since. Starting afresh costs all tags a moment."""
        if not item.died_ns or item.died_ns < self._items.changed_ns:
            return False
        if item.last:
            # It gives a first value and no more, but so does a server with a deadband of its own.
            return now_ns >= self._memory.resubscribe_ns
        # One that never spoke while others did is at fault itself.
        return item.has_reported or not any(other.has_reported for other in self._items.watched())

    def _read_some(self, quiet: list[Item], most: int) -> None:
        now_ns = time.monotonic_ns()
        busy = {item for items in self._reads.values() for item in items}
        due = [item for item in quiet if item.handle and item.doubted_ns is None and item not in busy]
        due = sorted((item for item in due if item.read_ns <= now_ns), key=lambda item: item.read_ns)
        together = [item for item in due if not item.stalls][:most]
        # Only reading them one by one shows which of them held a read up.
        alone = sorted((item for item in due if item.stalls), key=lambda item: item.stalls)
        room = max(_AT_ONCE - len(self._reads), 0) if self._overlaps else 1
        groups = [[item for item in together if _is_bad(item) is bad] for bad in (False, True)]
        for items in filter(None, [*groups, *([item] for item in alone[:room])]):
            read = asyncio.create_task(self._read(items))
            self._reads[read] = items
            read.add_done_callback(self._reads.pop)

    async def _read(self, items: list[Item]) -> None:
        before = [(item.handle, item.last) for item in items]
        # A tag that is bad already gives no reason to trouble its device.
        max_age_ms = _CACHED_MS if _is_bad(items[0]) else _FRESH_MS
        asked_ns = time.monotonic_ns()
        answers: list[ua.DataValue] | None
        try:
            answers = await self._session.read([item.node for item in items if item.node], max_age_ms=max_age_ms)
        except LinkError:
            answers = None  # If the link is at fault, the subscription finds that out.
            self._overlaps |= time.monotonic_ns() - asked_ns < SECOND_NS
        for index, (item, (handle, last)) in enumerate(zip(items, before, strict=True)):
            item.read_ns = time.monotonic_ns()
            if item.handle == handle and item.last is last:
                if answers:
                    self._answered(item, answers[index])
                else:
                    self._unanswered(item)

    def _unanswered(self, item: Item) -> None:
        if item.stalls:  # So it was read alone.
            item.read_ns += min(SECOND_NS << min(item.stalls, 10), _LONGEST_REST_NS)
            if not _is_bad(item):
                self._items.withhold(item, "is not reported and cannot be read, so its device may be down")
        item.stalls += 1

    def _answered(self, item: Item, answer: ua.DataValue) -> None:
        if item.stalls > 1:  # Its device is back, perhaps with other tags.
            for other in self._items.watched():
                other.read_ns = min(other.read_ns, item.read_ns)
        item.stalls, item.read_status = 0, status_of(answer)
        if item.withheld:
            if not item.read_status >> 31:
                self._items.renew(item, "has not yet reported again")
        elif not _agrees(item.last, answer):
            item.doubted_ns = item.read_ns


def _is_bad(item: Item) -> bool:
    """By the subscription's own word."""
    return bool(item.last and item.last.status >> 31)


def _agrees(last: Change | None, answer: ua.DataValue) -> bool:
    if last is None:
        return False
    reported, read = judge(last.value, last.status), judge(answer.to_python(), status_of(answer))
    return reported[1] is read[1] and (read[1] is Quality.BAD or reported[0] == read[0])
