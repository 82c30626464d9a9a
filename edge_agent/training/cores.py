"""Work spread over the processor's cores. No job reads what another writes, so their number never changes a result."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

# Each holds its own arrays, and the Python between kernels runs on one at a time.
_MOST_THREADS = 3


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(work: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> list[_Result]:
    """In the order of the jobs."""
    with ThreadPoolExecutor(min(core_count(), _MOST_THREADS)) as threads:
        return list(threads.map(work, jobs))


def done_ahead(jobs: Sequence[Callable[[], _Result]]) -> Iterator[_Result]:
    """In their order. While the caller works with one result, another thread goes on to the next ones."""
    with ThreadPoolExecutor(1) as thread:
        coming = [thread.submit(job) for job in jobs[1:]]
        yield jobs[0]()  # Here, so that Ctrl-C stops a lone job at once.
        yield from (one.result() for one in coming)
