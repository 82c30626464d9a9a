"""Keeping Python's garbage collections short, since no tick runs during one.

A collection takes as long as there are objects to walk, and most of a large plant's are there for good. So once many
have survived one, they are frozen: no later collection walks them, and they are still freed when nothing refers to
them. Only those that die as a cycle stay, such as a lost connection's. They are swept, at the price of one long pause,
once they have come to a good share of the memory. The others are collected often, so that few dead ones are frozen.
"""

import asyncio
import gc
import sys

_MOST_SURVIVORS = 5000  # About a millisecond's walk.
_LOOK_EVERY_S = 10
_LOOKS = 30  # Memory that is only busy, such as a queue's, is free at one of these.
_MOST_GROWTH = 1.2


async def keep_collections_short() -> None:
    gc.callbacks.append(_freeze_many_survivors)
    try:
        level = await _least_blocks()
        while True:
            if await _least_blocks() > _MOST_GROWTH * level:
                sweep()
                level = await _least_blocks()
    finally:
        gc.callbacks.remove(_freeze_many_survivors)


def sweep() -> None:
    """Collect among the frozen too."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def _freeze_many_survivors(phase: str, info: dict[str, int]) -> None:
    # Survivors have moved on to the next generation, if there is one.
    if phase == "stop" and _objects_in(min(info["generation"] + 1, 2)) > _MOST_SURVIVORS:
        gc.freeze()


def _objects_in(generation: int) -> int:
    """In one call, so that no other thread runs while the list exists.

    The list may hold a tuple that another thread is still building, and that thread would then raise SystemError.
    """
    return next(map(len, map(gc.get_objects, [generation])))


async def _least_blocks() -> int:
    least = sys.maxsize
    for _ in range(_LOOKS):
        await asyncio.sleep(_LOOK_EVERY_S)
        gc.collect()
        least = min(least, sys.getallocatedblocks())
    return least
