"""The estimates of the last day or more, for a lab value or a reference sample that arrives late."""

import math

from edge_agent.core.records import record
from edge_agent.core.tick.plan import Plan
from edge_agent.kernels import Floats, kernel


@record
class ReferenceState:
    bias: float  # What was last added to the networks' estimate.
    slot: int  # The newest of the ring of past estimates.
    slot_sum: float
    slot_ticks: int
    kept_since_ns: int  # See `Rings.since_ns`. It is 0 unless the rings were short.


@kernel
def remember_estimate(plan: Plan, state: ReferenceState, history: Floats, raw: float, now_ns: int) -> None:
    """Add a tick to the ring of past estimates; `raw` is NaN unless it was good."""
    slots, slot = len(history), now_ns // plan.slot_ns
    if slot != state.slot:
        for passed in range(min(slot - state.slot, slots) if slot > state.slot else slots):
            history[(slot - passed) % slots] = math.nan
        state.slot, state.slot_sum, state.slot_ticks = slot, 0.0, 0
    if not math.isnan(raw):
        state.slot_sum += raw
        state.slot_ticks += 1
        history[slot % slots] = state.slot_sum / state.slot_ticks


@kernel
def estimate_at(plan: Plan, state: ReferenceState, history: Floats, then_ns: int) -> float:
    """The raw estimate of a past time, or NaN if none is on hand."""
    slots, slot = len(history), then_ns // plan.slot_ns
    return float(history[slot % slots]) if state.slot - slots < slot <= state.slot else math.nan
