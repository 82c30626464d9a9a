"""The correction that trusted samples have taught, applied at each tick, as kernels.

The model's error is taken to be a Gaussian process. Its covariance between two moments is Σ θ[t, s] · Tₜ · Sₛ, where
Tₜ = exp(−|Δt| / τₜ) fades at three rates, and Sₛ says how alike the two sets of inputs are: not at all (a bias), by
their product (a gain on each input, and on the estimate), or by a broad and a narrow Gaussian (curvature). Two more
gains serve a plant that has left its training: on how far the inputs disagree, and on the networks' own curvature.
`learning.solver` weighs the samples; here those weights meet the present inputs.
"""

import math

from numpy import float32
from numpy.typing import NDArray

from edge_agent.core.records import record
from edge_agent.core.result import Row
from edge_agent.core.tick.codes import Why
from edge_agent.core.tick.inputs import Inputs
from edge_agent.core.tick.plan import Plan
from edge_agent.kernels import Floats, kernel
from edge_agent.networks.activation import decay

RATES, LIKENESSES, PULLED = 3, 7, 6
# The rows of `known`, which has a column for each sample and a last one for the present.
# First come the likenesses, as scratch, and then a weight for each rate and likeness.
WEIGHTS = LIKENESSES
ESTIMATE = WEIGHTS + RATES * LIKENESSES
# The last rows are the inputs, and then as many for the samples' pulls, which `diagnosis` explains.
BEND, SQUARE, POINT = ESTIMATE + 1, ESTIMATE + 2, ESTIMATE + 3
# The columns of `past`, a ring with the means of each slot of time. The inputs come last.
# LEVEL is the raw estimate that goes with those inputs, for when RAW is replaced by that of a shorter time.
TICKS, RAW, VALUE, HARD, HALF, LEVEL, WHY, INPUTS = range(8)

# In mean squared standard deviations of the inputs.
_BROAD, _NARROW = 2.5, 0.3
_LARGEST_Z, _LARGEST_BEND = 6.0, 4.0
_MOST_WIDENING = 3.0
# The drift limit allows for so many standard deviations of the correction.
_DOUBTS = 3.0
# No sample is believed, and no correction made, beyond this share of the estimate or else the target's whole range.
LARGEST_SHARE = 0.3
# A hard sensor that is farther off than this after a calibration was not put right, or has failed since.
_BELIEVED_SHARE = 0.04


@record
class Memory:
    """One of the three rates at which an error is forgotten."""

    lasts_ns: float = 1.0
    variance: float  # What returns once it is.


@record
class AdaptationState:
    samples: int
    newest_ns: int  # When the newest sample was taken.
    fast: Memory
    medium: Memory
    slow: Memory
    passing: float  # The newest sample's share of an error that lasts only a few ticks,
    passing_ns: float = 1.0  # and its time constant.
    doubt: float  # The variance of the correction just after a sample,
    noise: float  # and of a measurement around the true value.
    unsettled: float  # The variance that a surprising sample leaves until the next one.
    surprises: float  # Fading counts of such samples, and of those that showed a lasting step.
    lasted: float
    old_bias: float  # A bias that the first release learnt.
    interval_scale: float = 1.0  # Of the trained interval, so that it covers 95% of the samples.
    slot: int  # The newest of `past`.
    trusted_until_ns: int  # After a calibration.
    trusted_residual: float = math.nan  # The hard sensor minus the raw estimate, lightly filtered, while it is so.
    hard_error: float  # These two are against reference samples, filtered.
    estimate_error: float
    far_in_a_row: int  # Samples far outside the interval on one side; negative for below.
    far_ns: int  # When the last of them was taken, and its value.
    far_value: float
    normal_ns: int  # When the inputs were last normal.


@kernel
def place(plan: Plan, inputs: Inputs, x: Floats, raw: float, known: Floats, column: int) -> None:
    """Write one moment's standardised inputs and estimate into a column of `known`."""
    square, scale, bend = 0.0, 1 / math.sqrt(len(inputs)), raw - plan.target_mean
    for index in range(len(inputs)):
        z = min(max((x[index] - inputs[index].trained_mean) / inputs[index].deviation, -_LARGEST_Z), _LARGEST_Z)
        known[POINT + index, column] = scale * z
        square += (scale * z) ** 2
        bend -= inputs[index].sensitivity * z
    known[BEND, column] = bend / math.sqrt(plan.bend_unit**2 + (bend / _LARGEST_BEND) ** 2)
    known[SQUARE, column] = square
    known[ESTIMATE, column] = min(max((raw - plan.target_mean) / plan.target_deviation, -_LARGEST_Z), _LARGEST_Z)


@kernel
def liken(known: Floats, column: int, count: int) -> None:
    """Fill the first rows of `known` with each likeness of this column to the first `count`."""
    level, product, gain, broad, narrow = known[0], known[1], known[2], known[3], known[4]
    bent, pulled, estimates, bends, squares = known[5], known[PULLED], known[ESTIMATE], known[BEND], known[SQUARE]
    bend, inputs = bends[column], (len(known) - POINT) // 2
    for other in range(count):
        product[other], pulled[other], bent[other] = 0.0, 0.0, bend * bends[other]
    for row in range(POINT, POINT + inputs):
        z, others, pulls = known[row, column], known[row], known[row + inputs]
        for other in range(count):
            product[other] += z * others[other]
            pulled[other] += z * pulls[other]
    estimate, square = estimates[column], squares[column]
    for other in range(count):
        apart = abs(square + squares[other] - 2 * product[other])
        level[other], gain[other] = 1.0, estimate * estimates[other]
        broad[other], narrow[other] = decay(apart / _BROAD), decay(apart / _NARROW)


@kernel
def place_all(plan: Plan, inputs: Inputs, precision: Floats, x: Floats, raw: Floats, known: Floats) -> None:
    """`precision` is training's."""
    for sample in range(len(raw)):
        place(plan, inputs, x[sample], raw[sample], known, sample)
        for index in range(len(inputs)):
            pull = 0.0
            for other in range(len(inputs)):
                pull += precision[index, other] * known[POINT + other, sample]
            known[POINT + len(inputs) + index, sample] = pull


@kernel
def widen(plan: Plan, state: AdaptationState, now_ns: int) -> float:
    """The factor on the trained interval, by the errors seen and by their age. The plan's drift limit follows it."""
    scale, doubt = 1.0, 0.0
    if state.samples:
        doubt = state.doubt
        for memory in (state.fast, state.medium, state.slow):
            doubt += memory.variance * (1 - decay(2 * max(now_ns - state.newest_ns, 0) / memory.lasts_ns))
        widening = math.sqrt((state.noise + doubt) / (state.noise + state.doubt))
        scale = state.interval_scale * min(widening, _MOST_WIDENING)
        if state.unsettled:
            scale = math.sqrt(scale**2 + state.unsettled / plan.typical_error**2)
            doubt += state.unsettled
    plan.drift_limit = plan.trained_drift_limit
    if doubt:
        plan.drift_limit = min(math.sqrt(plan.trained_drift_limit**2 + _DOUBTS**2 * doubt), plan.widest_drift_limit)
    if not plan.tolerance_given:
        plan.tolerance = plan.drift_limit
    return scale


@kernel
def correction(
    plan: Plan, state: AdaptationState, inputs: Inputs, x: Floats, raw: float, known: Floats, now_ns: int
) -> float:
    """What to add to the raw estimate."""
    if state.samples == 0:
        return state.old_bias
    present = known.shape[1] - 1
    place(plan, inputs, x, raw, known, present)
    liken(known, present, state.samples)
    total = state.passing * decay(abs(now_ns - state.newest_ns) / state.passing_ns)
    for rate, memory in enumerate((state.fast, state.medium, state.slow)):
        kept = decay(max(now_ns - state.newest_ns, 0) / memory.lasts_ns)
        part = 0.0
        for kind in range(LIKENESSES if rate else 1):  # What passes quickly is a bias alone.
            likeness, weights = known[kind], known[WEIGHTS + rate * LIKENESSES + kind]
            for sample in range(state.samples):
                part += weights[sample] * likeness[sample]
        total += kept * part
    largest = max(plan.target_high - plan.target_low, LARGEST_SHARE * abs(raw))
    return state.old_bias + min(max(total, -largest), largest)


@kernel
def is_learnable(why: int) -> bool:
    """Whether an error of this estimate is the model's, and not that of a failed input or of a memory still filling."""
    return why <= Why.CONVICTED and why != Why.SPIKE and why != Why.WARMING_UP and why != Why.STARTING_UP


@kernel
def remember(
    plan: Plan,
    state: AdaptationState,
    past: NDArray[float32],
    x: Floats,
    row: Row,
    hard_known: bool,
    half: float,
    now_ns: int,
) -> None:
    """Keep this tick for a sample that has yet to arrive."""
    if row.why < Why.UNFAMILIAR:
        state.normal_ns = now_ns
    slots, slot = len(past), now_ns // plan.past_slot_ns
    if slot != state.slot:
        for passed in range(min(slot - state.slot, slots) if slot > state.slot else slots):
            for column in range(past.shape[1]):
                past[(slot - passed) % slots, column] = 0
        state.slot = slot
    if not is_learnable(row.why):
        state.trusted_residual = math.nan
        return
    means, hard = past[slot % slots], row.hard if hard_known else math.nan
    means[TICKS] += 1
    for column, value in enumerate((row.raw, row.value, hard, half, row.raw)):
        means[RAW + column] += (value - means[RAW + column]) / means[TICKS]
    means[WHY] = max(means[WHY], row.why)
    for index in range(len(means) - INPUTS):
        means[INPUTS + index] += (x[index] - means[INPUTS + index]) / means[TICKS]
    # Each reading is judged before the filter, which would shrink a gross error to a believable one.
    if abs(hard - row.value) > max(2 * (plan.drift_limit + half), _BELIEVED_SHARE * abs(hard)):
        state.trusted_residual = math.nan
    elif now_ns > state.trusted_until_ns or math.isnan(state.trusted_residual):
        state.trusted_residual = hard - row.raw
    else:
        state.trusted_residual += (hard - row.raw - state.trusted_residual) / plan.trusted_filter_ticks


@kernel
def may_be_outdated(state: AdaptationState, bias: float, residual: float, limit: float) -> bool:
    """Whether the residual could be a correction that is no longer due, as after an input's repair.

    It is asked only where references have been compared with the hard sensor, since the next one will tell.
    """
    return state.estimate_error != 0 and residual * bias < 0 and abs(bias) > max(limit, abs(residual) / 1.5)


@kernel
def side(state: AdaptationState, residual: float, limit: float) -> int:
    """Whom the reference samples bear out: 1 for the estimate, -1 for the hard sensor, 0 if they cannot tell."""
    hard, estimate = abs(state.hard_error), abs(state.estimate_error)
    same_way = (state.hard_error - state.estimate_error) * residual > 0
    least = 0.0 if state.unsettled else limit / 2  # A surprising sample has widened the limit itself.
    if not same_way or max(hard, estimate) < max(least, 2 * min(hard, estimate)):
        return 0
    return 1 if hard > estimate else -1
