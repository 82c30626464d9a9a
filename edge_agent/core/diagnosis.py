"""Which tag is wrong? The joint check of the inputs, as kernels.

With z the standardised inputs and P their inverse training covariance, the pull is Pz and the distance zᵀPz.
Input j disagrees with what the others imply by (Pz)ⱼ/Pⱼⱼ, and correcting it alone would take (Pz)ⱼ²/Pⱼⱼ off the
distance. One frame shows what is unfamiliar; the filtered z shows what is wrong.
"""

import math

from edge_agent.core.calibration import FILTER_TICKS
from edge_agent.core.records import Record, Records, Suspect
from edge_agent.kernels import Floats, kernel

# What is raised at a limit is cleared at this share of it.
CLEAR_SHARE = 0.7
# A fault is dated from when its measure last stood below this share of its limit.
CALM_SHARE = 0.3
# A limit is this much above the largest value met out of fold.
HEADROOM = 1.5

_LARGEST_Z = 1e6
_TIE_SHARE = 0.97
# In squared limits: how much better one explanation of the residual must be than the other.
_EVIDENCE = 0.15


@kernel
def measure(inputs: Records, precision: Floats, x: Floats) -> tuple[float, int]:
    """The frame's distance, and the input that adds most to it."""
    for index in range(len(inputs)):
        tag = inputs[index]
        tag.z = min(max((x[index] - tag.mean) / tag.deviation, -_LARGEST_Z), _LARGEST_Z)
    distance, largest, oddest = 0.0, 0.0, 0
    for index in range(len(inputs)):
        pull = 0.0
        for other in range(len(inputs)):
            pull += precision[index, other] * inputs[other].z
        inputs[index].pull = pull
        distance += pull * inputs[index].z
        if pull * pull > largest * precision[index, index]:
            largest, oddest = pull * pull / precision[index, index], index
    return max(distance, 0.0), oddest


@kernel
def reconstruct(inputs: Records, precision: Floats, index: int) -> float:
    """The value that the other inputs imply for this one. Follows `measure`."""
    pull = 0.0
    for other in range(len(inputs)):
        if other != index:
            pull += precision[index, other] * inputs[other].z
    tag = inputs[index]
    return float(min(max(tag.mean - tag.deviation * pull / precision[index, index], tag.low), tag.high))


@kernel
def follow(plan: Record, state: Record, inputs: Records, precision: Floats, now_ns: int) -> None:
    """Move the filtered inputs toward this frame. The step is limited, so that a spike convicts nothing."""
    step = 0.0
    for index in range(len(inputs)):
        tag = inputs[index]
        step += (tag.z - tag.filtered_z) * (tag.pull - tag.filtered_pull)
    allowed = max(plan.distance_limit, 4 * state.upset)
    gain = (math.sqrt(allowed / step) if step > allowed else 1.0) / FILTER_TICKS
    state.upset = 0.0
    for index in range(len(inputs)):
        tag = inputs[index]
        tag.filtered_z += gain * (tag.z - tag.filtered_z)
        tag.filtered_pull += gain * (tag.pull - tag.filtered_pull)
        state.upset += tag.filtered_z * tag.filtered_pull
        if abs(tag.filtered_pull) < CALM_SHARE * tag.error_limit * precision[index, index] or tag.calm_ns == 0:
            tag.calm_ns = now_ns
    if state.upset < CALM_SHARE * plan.upset_limit or state.upset_calm_ns == 0:
        state.upset_calm_ns = now_ns


@kernel
def input_error(inputs: Records, precision: Floats, index: int) -> float:
    """How much too high an input has been reading, in standard deviations."""
    return float(inputs[index].filtered_pull / precision[index, index])


@kernel
def judge_inputs(plan: Record, state: Record, inputs: Records, precision: Floats) -> int:
    """What the inputs alone say: an input's index, or a `Suspect`."""
    best, best_score, second_score = 0, 0.0, 0.0
    for index in range(len(inputs)):
        score = inputs[index].filtered_pull * input_error(inputs, precision, index)
        if score > best_score:
            best, best_score, second_score = index, score, best_score
        elif score > second_score:
            second_score = score
    share = 1.0 if state.verdict == Suspect.NONE else CLEAR_SHARE
    upset = state.upset > share**2 * plan.upset_limit
    if not upset and abs(input_error(inputs, precision, best)) <= share * inputs[best].error_limit:
        return Suspect.NONE.value
    # What may be left once the one input is corrected. The standing verdict has the benefit of the doubt.
    allowed = min(max(plan.upset_limit / HEADROOM**2, state.upset / 4), plan.upset_limit)
    if state.verdict == best:
        allowed /= CLEAR_SHARE
    elif state.verdict == Suspect.PROCESS:
        allowed *= CLEAR_SHARE**2
    if state.upset - best_score > allowed:
        return Suspect.PROCESS.value if upset else Suspect.NONE.value
    return Suspect.SOME_INPUT.value if second_score > _TIE_SHARE * best_score else best


@kernel
def explain_residual(plan: Record, state: Record, inputs: Records, precision: Floats) -> int:
    """Who causes the residual: an input's index, the hard sensor, or unknown when the evidence is even.

    In units of their limits, let r be the residual, u an input's disagreement with the others, and k the residual
    that u = 1 would cause. Blaming the hard sensor leaves u² unexplained; blaming the input, (r − ku)²/(1 + k²).
    """
    r = state.residual / plan.drift_limit
    rival, rival_lead = Suspect.NONE.value, -math.inf
    for index in range(len(inputs)):
        tag = inputs[index]
        u = input_error(inputs, precision, index) / tag.error_limit
        k = -tag.sensitivity * tag.error_limit / plan.drift_limit
        unexplained = (r - k * u) ** 2 / (1 + k * k)
        if unexplained < r * r / 2 and u * u - unexplained > rival_lead:
            rival, rival_lead = index, u * u - unexplained
    if rival_lead > _EVIDENCE * (CLEAR_SHARE**2 if rival == state.verdict else 1.0):
        return rival
    inputs_ordinary = state.upset < plan.upset_limit / HEADROOM**2
    return Suspect.HARD_SENSOR.value if rival_lead < -_EVIDENCE and inputs_ordinary else Suspect.UNKNOWN.value
