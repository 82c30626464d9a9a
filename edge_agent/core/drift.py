"""The drift detector, as kernels: a filtered residual against a fixed limit, with an on-delay and hysteresis.

Nothing here learns a baseline, so a lasting offset stays in alarm.
"""

from edge_agent.core.calibration import FILTER_SAMPLES, FILTER_TICKS
from edge_agent.core.diagnosis import CALM_SHARE, CLEAR_SHARE
from edge_agent.core.records import Condition, Record, Suspect
from edge_agent.kernels import kernel

# No single reading counts for more than so many limits, so a spike raises nothing.
LARGEST_STEP = 4.0


@kernel
def limit_at(plan: Record, estimate: float) -> float:
    return float(plan.tolerance + plan.tolerance_share * abs(estimate))


@kernel
def filter_residual(plan: Record, state: Record, residual: float, limit: float, now_ns: int) -> None:
    # The step may grow with the filtered value, which so reaches a gross error in a few time constants.
    allowed = max(LARGEST_STEP * max(limit, plan.drift_limit), 2 * abs(state.residual))
    step = min(max(residual - state.residual, -allowed), allowed)
    state.residual += step / (FILTER_SAMPLES if plan.sparse_target else FILTER_TICKS)
    if abs(state.residual) < CALM_SHARE * min(limit, plan.drift_limit) or state.drift_calm_ns == 0:
        state.drift_calm_ns = now_ns


@kernel
def debounce(state: Record, condition: int, present: bool, delay_ticks: int) -> None:
    """A condition changes once the evidence against it has outweighed the evidence for it by the delay."""
    if present == (state.conditions[condition] != 0):
        state.timers[condition] = max(state.timers[condition] - 1, 0)
        return
    state.timers[condition] += 1
    if state.timers[condition] >= delay_ticks:
        state.conditions[condition], state.timers[condition] = present, 0


@kernel
def judge_drift(plan: Record, state: Record, limit: float, blame: int) -> None:
    """One tick on which both values can be trusted. Once named, the hard sensor stays named until it clears."""
    drift = Condition.DRIFT.value
    over = abs(state.residual) > limit * (CLEAR_SHARE if state.conditions[drift] else 1.0)
    debounce(state, drift, over, min(plan.on_delay_ticks, 2) if plan.sparse_target else plan.on_delay_ticks)
    if not state.conditions[drift]:
        state.drift_suspect = Suspect.NONE.value
    elif state.drift_suspect != Suspect.HARD_SENSOR:
        state.drift_suspect = Suspect.HARD_SENSOR.value if blame == Suspect.HARD_SENSOR else Suspect.UNKNOWN.value


@kernel
def hand_over(state: Record) -> None:
    """A drift alarm of unknown cause gives way to the alarm that names the cause: one alarm per cause."""
    explained = state.conditions[Condition.INPUT.value] or state.conditions[Condition.PROCESS.value]
    if explained and state.verdict != Suspect.NONE and state.drift_suspect == Suspect.UNKNOWN:
        state.conditions[Condition.DRIFT.value] = state.timers[Condition.DRIFT.value] = 0
        state.drift_suspect = Suspect.NONE.value
