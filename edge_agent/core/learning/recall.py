"""What was known at the time at which a sample was taken, from the two rings that the tick keeps."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.records import Records
from edge_agent.core.rings import LARGE_FLEET
from edge_agent.core.tick.adaptation import HALF, HARD, INPUTS, RAW, TICKS, VALUE, WHY
from edge_agent.core.tick.codes import Why
from edge_agent.core.tick.plan import PAST_SLOTS, SLOTS, Plan
from edge_agent.core.tick.state import State
from edge_agent.durations import format_duration
from edge_agent.errors import InputError
from edge_agent.kernels import Floats

FAILED_Z = 100.0  # An input that is so many standard deviations out has failed.


@dataclass(frozen=True, slots=True, eq=False)
class Recall:
    plan: Plan
    state: State
    inputs: Records
    history: Floats
    past: NDArray[np.float32]

    def newest(self) -> Floats:
        return self._bounded(self.past[self.state.adaptation.slot % PAST_SLOTS].astype(float))

    def at(self, taken_ns: int) -> Floats:
        """What was known at that time, as a row of `past`. Raises InputError if nothing was."""
        plan, state = self.plan, self.state
        asked, newest = taken_ns // int(plan.slot_ns), int(state.reference.slot)
        if not (newest or self.past[:, TICKS].any()):
            raise InputError("The sensor has made no estimate yet, so there is nothing to compare.")
        # A sample of this moment may be a little ahead of the last tick.
        if asked > newest + 1:
            raise InputError("The sample's time is in the future. Check its date and its time zone.")
        if asked <= newest - SLOTS:
            kept = format_duration(SLOTS * int(plan.slot_ns))
            raise InputError(f"The sample is too old: past estimates are kept for {kept}.")
        if 0 < state.reference.kept_since_ns > taken_ns:
            raise InputError(
                f"The sample is too old: in an agent of over {LARGE_FLEET:,} sensors, less of the past is kept until a"
                " sensor's first sample. From now on this one keeps a day or more, so enter a newer sample."
            )
        raw = float(self.history[min(asked, newest) % SLOTS])
        slot = min(taken_ns // int(plan.past_slot_ns), int(state.adaptation.slot))
        then: Floats = self.past[slot % PAST_SLOTS].astype(float)
        if slot > state.adaptation.slot - PAST_SLOTS and then[TICKS] and np.isfinite(then[[RAW, VALUE, HALF]]).all():
            finer = plan.slot_ns < plan.past_slot_ns  # Then `history` knows better what the estimate was,
            if finer and not math.isnan(raw):
                then[[RAW, VALUE, HARD]] += raw - then[RAW]
            if not (finer and math.isnan(raw) and then[WHY] <= Why.REFUTED):  # or that there was none.
                return self._bounded(then)
        if math.isnan(raw):
            raise InputError("No good estimate is on hand for the time of the sample, so there is nothing to compare.")
        # The inputs of that time were not kept, so the usual ones stand in and little but the bias is learnt.
        half = 2 * plan.typical_error * state.adaptation.interval_scale
        known = 1, raw, raw + state.reference.bias, math.nan, half, plan.target_mean, Why.GOOD
        return np.array([*known, *self.inputs["usual"]], float)

    def is_blurred(self, taken_ns: int) -> bool:
        """Whether `at` has only a mean of good ticks and a fault's, which describes neither."""
        step_ns, length_ns = int(self.plan.slot_ns), int(self.plan.past_slot_ns)
        first_ns, newest = taken_ns // length_ns * length_ns, int(self.state.reference.slot)
        around = np.arange(first_ns // step_ns, (first_ns + length_ns - 1) // step_ns + 1)
        own, *others = np.isfinite(self.history[np.minimum([taken_ns // step_ns, *around], newest) % SLOTS])
        return step_ns < length_ns and not own and any(others)

    def _bounded(self, then: Floats) -> Floats:
        """An input that hardly matters may have failed unnoticed, and would spoil the new normal."""
        mean, reach = self.inputs["trained_mean"], FAILED_Z * self.inputs["deviation"]
        then[INPUTS:] = np.where(abs(then[INPUTS:] - mean) < reach, then[INPUTS:], self.inputs["usual"])
        return then
