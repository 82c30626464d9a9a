"""Viewers share the loop with the ticks. So their work is done in short slices, one at a time, with rests between."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

Item = TypeVar("Item")

SLICE = 100  # Sensors: about a millisecond of work.
MOST_WAITING = 64
REST_PER_WORK = 4  # So all viewers together get a fifth of the loop at most.


class BusyError(Exception):
    """Too many requests are waiting already."""


def slices(items: Sequence[Item], size: int = SLICE) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class Pacer:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._free_at_s = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """For one slice. Its CPU time counts, in whichever thread it was spent."""
        if self._waiting >= MOST_WAITING:
            raise BusyError
        self._waiting += 1
        try:
            async with self._lock:
                await asyncio.sleep(max(0.0, self._free_at_s - time.monotonic()))
                began_s, began_cpu_s = time.monotonic(), time.process_time()
                try:
                    yield
                finally:
                    work_s = min(time.monotonic() - began_s, time.process_time() - began_cpu_s)
                    self._free_at_s = time.monotonic() + REST_PER_WORK * work_s
        finally:
            self._waiting -= 1
