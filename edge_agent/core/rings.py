"""The two rings in which a sensor keeps its last day, for a sample that has yet to come. They are most of its memory.

In a large fleet, a sensor that has no use for them yet keeps longer slots, and fewer. Its first sample splits them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.tick.adaptation import INPUTS
from edge_agent.core.tick.plan import PAST_SLOTS, SLOTS
from edge_agent.durations import DAY_NS
from edge_agent.kernels import Floats

LARGE_FLEET = 1000  # In sensors. It is large with more.
_COARSE_SLOTS = 288, 24


class Rings(NamedTuple):
    history: Floats  # See `tick.reference`,
    past: NDArray[np.float32]  # and `tick.adaptation`.

    @classmethod
    def new(cls, inputs: int, *, coarse: bool = False) -> "Rings":
        slots, past_slots = _COARSE_SLOTS if coarse else (SLOTS, PAST_SLOTS)
        return cls(np.full(slots, math.nan), np.zeros((past_slots, INPUTS + inputs), np.float32))

    @property
    def coarse(self) -> bool:
        return len(self.history) < SLOTS

    @staticmethod
    def coarse_slots_ns(fine_ns: tuple[int, int]) -> tuple[int, ...]:
        """How long each ring's slots must be to span a day, as multiples of these."""
        return tuple(ns * -(-DAY_NS // (slots * ns)) for slots, ns in zip(_COARSE_SLOTS, fine_ns, strict=True))

    def split(self, fine_ns: tuple[int, int], now_ns: int) -> "Rings":
        """Each fine slot up to the tick at `now_ns` gets the means of the coarse one that it lies in."""
        rings = Rings.new(self.past.shape[1] - INPUTS)
        old: Any
        new: Any
        for old, old_ns, new, new_ns in zip(self, self.coarse_slots_ns(fine_ns), rings, fine_ns, strict=True):
            slots = now_ns // new_ns - np.arange(len(new))
            homes = slots // (old_ns // new_ns)
            kept = homes > now_ns // old_ns - len(old)
            new[slots[kept] % len(new)] = old[homes[kept] % len(old)]
        return rings
