"""Keeping a process as small as its live arrays.

The C library keeps freed memory that lies between other blocks, and a large array cannot reuse it. So values that are
moved from small arrays into large ones would take their room twice.
"""

import atexit
import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_WORTH_VALUES = 2_000_000
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGE_BYTES = 4 * 2**20


def return_memory() -> None:
    _call("malloc_trim", 0)


def keep_one_heap() -> None:
    """Before any thread starts. Or each keeps a heap of its own, whose free room no other can use."""
    _call("mallopt", _M_ARENA_MAX, 1)


def always_return_large_blocks() -> None:
    """Once it has freed a large block, glibc would keep one of that size in the heap of each thread that asks again."""
    _call("mallopt", _M_MMAP_THRESHOLD, _LARGE_BYTES)
    _call("mallopt", _M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)


def return_memory_after(columns: int, rows: int) -> None:
    """Now and then, in a loop that has let go of so many columns."""
    if columns * rows % _WORTH_VALUES < rows:
        return_memory()


@contextmanager
def one_large_job() -> Iterator[None]:
    """For a process that ends with this job. Its objects are mostly its libraries', and its memory is in arrays."""
    keep_one_heap()
    atexit.register(gc.freeze)
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # Only glibc has them.
            getattr(ctypes.CDLL(None), name)(*arguments)
