"""The two rings in which a sensor keeps its last day, for a sample that has yet to come. They are most of its memory.

In a large fleet, a sensor that has no use for them yet keeps only their newest slots. Those hold the same numbers, so
the size of the fleet decides only how late a first sample may come, and never what is made of it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.tick.adaptation import INPUTS
from edge_agent.core.tick.plan import PAST_SLOTS, SLOTS, Plan
from edge_agent.core.tick.state import State
from edge_agent.kernels import Floats

LARGE_FLEET = 1000  # In sensors. It is large with more.
_SHORT_SLOTS = 245, 49  # Four hours or more, and the slots that are filling.


class Rings(NamedTuple):
    history: Floats  # See `tick.reference`,
    past: NDArray[np.float32]  # and `tick.adaptation`.

    @classmethod
    def new(cls, inputs: int, *, short: bool = False) -> "Rings":
        slots, past_slots = _SHORT_SLOTS if short else (SLOTS, PAST_SLOTS)
        return cls(np.full(slots, math.nan), np.zeros((past_slots, INPUTS + inputs), np.float32))

    @property
    def short(self) -> bool:
        return len(self.history) < SLOTS

    def since_ns(self, plan: Plan, state: State) -> int:
        """The steady time from which both hold all."""
        history_ns = (state.reference.slot - len(self.history) + 1) * plan.slot_ns
        return int(max(history_ns, (state.adaptation.slot - len(self.past) + 1) * plan.past_slot_ns))

    def lengthened(self, state: State) -> "Rings":
        rings = Rings.new(self.past.shape[1] - INPUTS)
        old: Any
        new: Any
        for old, new, newest in zip(self, rings, (state.reference.slot, state.adaptation.slot), strict=True):
            slots = newest - np.arange(len(old))
            new[slots % len(new)] = old[slots % len(old)]
        return rings
