"""A soft sensor's tick from end to end, as one kernel. `run` calls it with one frame and `replay` with many."""

import math

from numpy import int8
from numpy.typing import NDArray

from edge_agent.core import diagnosis, drift, guard
from edge_agent.core.best import choose_best
from edge_agent.core.calibration import FILTER_TICKS
from edge_agent.core.context import feed, note_doubt
from edge_agent.core.mechanism import derive
from edge_agent.core.records import NO_TAG, Condition, Judgement, Record, Records, Status, Suspect, Why
from edge_agent.core.reference import remember_estimate
from edge_agent.kernels import Floats, Ints, kernel
from edge_agent.networks.ensemble import Weights, held_input
from edge_agent.tags import Quality


@kernel
def run_ticks(
    plans: Records,
    states: Records,
    inputs: Records,
    precision: Floats,
    recipe: Floats,
    weights: Weights,
    memory: Floats,
    last_x: Floats,
    x: Floats,
    history: Floats,
    values: Floats,
    qualities: NDArray[int8],
    steady_ns: Ints,
    rows: Records,
) -> None:
    """Fill a row for each frame. x has room for the raw inputs followed by the derived ones."""
    plan, state = plans[0], states[0]
    for tick in range(len(rows)):
        row, now_ns = rows[tick], steady_ns[tick]
        row.why, row.why_tag = guard.check_running(plan, values[tick], qualities[tick]), NO_TAG
        row.hard, hard_quality, hard_frozen = guard.read_hard_sensor(plan, state, values[tick], qualities[tick])
        row.value = row.raw = row.low = row.high = row.limit = math.nan
        comparable = False

        if row.why == Why.STOPPED:
            guard.note_stop(plan, state, inputs)
        elif row.why != Why.BAD_RUNNING:
            trouble, troubled_tag, troubled = guard.read_inputs(inputs, values[tick], qualities[tick], x)
            stand_in = _stand_in(state, inputs, trouble, troubled_tag, troubled)
            if stand_in != NO_TAG and trouble == Why.BAD_INPUT:
                x[stand_in] = inputs[stand_in].mean
            else:
                _note(row, trouble, troubled_tag)
            if row.why < Why.UNDEFINED:
                distance, familiar, left_out = _check_jointly(
                    plan, state, inputs, precision, x, row, stand_in, troubled == 0, now_ns
                )
                undefined = derive(recipe, x)
                if undefined >= 0:
                    _note(row, Why.UNDEFINED.value, undefined)
                else:
                    row.raw, spread = feed(plan, state, weights, memory, last_x, x, now_ns)
                    held = held_input(weights, memory)
                    if held >= 0:
                        _note(row, Why.SPIKE.value, held)
                    _finish_estimate(plan, state, inputs, x, row, spread, distance, stand_in, troubled > 0)
                    comparable = hard_quality == Quality.GOOD and not hard_frozen and not state.maintenance
                    comparable = comparable and not (plan.sparse_target and state.hard_unchanged_ticks > 0)
                    usable = comparable and familiar and troubled == 0 and state.start_up_left == 0
                    _diagnose(plan, state, inputs, precision, row, usable, left_out, now_ns)

        if row.why == Why.GOOD:
            row.quality = Quality.GOOD.value
        else:
            row.quality = Quality.UNCERTAIN.value if row.why < Why.UNDEFINED else Quality.BAD.value
        judged = comparable and row.why == Why.GOOD
        if judged:
            drift.judge_drift(plan, state, row.limit, _blame(plan, state, inputs, precision, row.limit))
        if row.why != Why.STOPPED:
            _update_conditions(plan, state, row, hard_quality == Quality.BAD or hard_frozen)
        _name_suspect(state, inputs, precision, row, hard_frozen, plan.period_ns, now_ns)
        _summarise(plan, state, row, judged)
        choose_best(plan, state, row, hard_quality, hard_frozen)
        remember_estimate(plan, state, history, row.raw if row.why == Why.GOOD else math.nan, now_ns)


@kernel
def _note(row: Record, why: int, tag: int) -> None:
    if why > row.why:
        row.why, row.why_tag = why, tag


@kernel
def _stand_in(state: Record, inputs: Records, trouble: int, troubled_tag: int, troubled: int) -> int:
    """The input to reconstruct from the others. It must be the only one in doubt, and allowed to ride through."""
    tag = NO_TAG
    if troubled == 0 or (troubled == 1 and state.verdict == troubled_tag):
        tag = max(state.verdict, NO_TAG)
    elif troubled == 1 and trouble != Why.UNCERTAIN_INPUT and state.verdict == Suspect.NONE:
        tag = troubled_tag
    return tag if tag != NO_TAG and inputs[tag].ride_error >= 0 else NO_TAG


@kernel
def _check_jointly(
    plan: Record,
    state: Record,
    inputs: Records,
    precision: Floats,
    x: Floats,
    row: Record,
    stand_in: int,
    all_present: bool,
    now_ns: int,
) -> tuple[float, bool, float]:
    """Returns the distance, whether the frame is familiar, and what a stand-in keeps out of the estimate."""
    distance, oddest = diagnosis.measure(inputs, precision, x)
    if all_present and state.start_up_left == 0:
        diagnosis.follow(plan, state, inputs, precision, now_ns)
    left_out = 0.0
    if stand_in != NO_TAG:
        tag = inputs[stand_in]
        x[stand_in] = diagnosis.reconstruct(inputs, precision, stand_in)
        left_out = tag.sensitivity * (tag.z - (x[stand_in] - tag.mean) / tag.deviation)
        distance, oddest = diagnosis.measure(inputs, precision, x)
        _note(row, Why.RECONSTRUCTED.value, stand_in)
    farthest, excess = guard.farthest_outside(inputs, x)
    if excess > guard.ENVELOPE_MARGIN:
        _note(row, Why.OUTSIDE.value, farthest)
    if distance > plan.distance_limit:
        _note(row, Why.UNFAMILIAR.value, oddest)
    familiar = excess <= guard.ENVELOPE_MARGIN and distance <= plan.distance_limit
    if guard.starting_up(state, familiar):
        _note(row, Why.STARTING_UP.value, NO_TAG)
    return distance, familiar, left_out


@kernel
def _finish_estimate(
    plan: Record,
    state: Record,
    inputs: Records,
    x: Floats,
    row: Record,
    spread: float,
    distance: float,
    stand_in: int,
    troubled: bool,
) -> None:
    spoiled = guard.farthest_outside(inputs, x)[1] > guard.SPOILING_MARGIN
    note_doubt(plan, state, troubled or stand_in != NO_TAG, spoiled)
    if state.warm_up_left > 0:
        _note(row, Why.WARMING_UP.value, NO_TAG)
    half_width = plan.interval_floor + plan.interval_per_spread * spread
    half_width += plan.interval_per_distance * math.sqrt(distance)
    if stand_in != NO_TAG:
        half_width += inputs[stand_in].ride_error
    row.value = row.raw + state.bias
    row.low, row.high = row.value - half_width, row.value + half_width
    row.limit = drift.limit_at(plan, row.value)


@kernel
def _blame(plan: Record, state: Record, inputs: Records, precision: Floats, limit: float) -> int:
    """Who causes the residual, if it is large enough to ask."""
    if abs(state.residual) <= diagnosis.CLEAR_SHARE * limit:
        return Suspect.NONE.value
    return diagnosis.explain_residual(plan, state, inputs, precision)


@kernel
def _diagnose(
    plan: Record,
    state: Record,
    inputs: Records,
    precision: Floats,
    row: Record,
    usable: bool,
    left_out: float,
    now_ns: int,
) -> None:
    """Take in this tick's residual if it is `usable`, and reach a verdict on the inputs."""
    warm = state.warm_up_left == 0 or row.why == Why.RECONSTRUCTED
    if usable and warm and state.verdict != Suspect.PROCESS:
        drift.filter_residual(plan, state, row.hard - row.value - left_out, row.limit, now_ns)
    elif state.verdict != Suspect.NONE and state.drift_suspect != Suspect.HARD_SENSOR:
        # What the fault put into the residual must not be held against the hard sensor afterwards.
        state.residual *= 1 - 1 / FILTER_TICKS

    verdict = diagnosis.judge_inputs(plan, state, inputs, precision)
    if verdict == Suspect.NONE and state.drift_suspect != Suspect.HARD_SENSOR:
        # An error too small for the other inputs to show can still be large in the residual.
        limit = plan.drift_limit / (1.0 if state.verdict >= 0 else diagnosis.CLEAR_SHARE)
        verdict = max(_blame(plan, state, inputs, precision, limit), Suspect.NONE.value)
    state.verdict = verdict
    if verdict >= 0:
        _note(row, Why.CONVICTED.value, verdict)
    elif verdict != Suspect.NONE:
        _note(row, Why.UPSET.value if verdict == Suspect.PROCESS else Why.INPUTS_DISAGREE.value, NO_TAG)


@kernel
def _update_conditions(plan: Record, state: Record, row: Record, hard_failed: bool) -> None:
    drift.debounce(state, Condition.NO_ESTIMATE.value, row.quality == Quality.BAD, plan.failure_delay_ticks)
    if row.quality == Quality.BAD:
        return  # A lost link proves nothing about any one tag, so the other alarms hold.
    watched = plan.hard_column != NO_TAG and not plan.sparse_target and not state.maintenance
    drift.debounce(state, Condition.HARD_SENSOR.value, watched and hard_failed, plan.failure_delay_ticks)
    wrong_input = state.verdict >= 0 or state.verdict == Suspect.SOME_INPUT or row.why >= Why.FROZEN
    delay_ticks = plan.on_delay_ticks + FILTER_TICKS  # A verdict takes a while to settle, and it already shows.
    drift.debounce(state, Condition.INPUT.value, wrong_input, delay_ticks)
    drift.debounce(state, Condition.PROCESS.value, state.verdict == Suspect.PROCESS, delay_ticks)
    drift.hand_over(state)


@kernel
def _name_suspect(
    state: Record, inputs: Records, precision: Floats, row: Record, hard_frozen: bool, period_ns: int, now_ns: int
) -> None:
    row.suspect, row.suspect_error, row.suspect_since_ns = Suspect.NONE.value, math.nan, now_ns
    if row.why == Why.FROZEN or (row.why == Why.RECONSTRUCTED and row.why_tag != state.verdict):
        row.suspect = row.why_tag
        row.suspect_since_ns = now_ns - max(inputs[row.why_tag].unchanged_ticks, state.doubted_ticks - 1) * period_ns
    elif state.verdict >= 0:
        row.suspect, row.suspect_since_ns = state.verdict, inputs[state.verdict].calm_ns
        row.suspect_error = diagnosis.input_error(inputs, precision, state.verdict) * inputs[state.verdict].deviation
    elif state.verdict != Suspect.NONE:
        row.suspect, row.suspect_since_ns = state.verdict, state.upset_calm_ns
    elif hard_frozen and row.why != Why.STOPPED:
        row.suspect, row.suspect_error = Suspect.HARD_SENSOR.value, row.hard - row.value
        row.suspect_since_ns = now_ns - state.hard_unchanged_ticks * period_ns
    elif state.drift_suspect != Suspect.NONE:
        row.suspect, row.suspect_error, row.suspect_since_ns = state.drift_suspect, state.residual, state.drift_calm_ns


@kernel
def _summarise(plan: Record, state: Record, row: Record, judged: bool) -> None:
    row.conditions = 0
    for condition in range(len(state.conditions)):
        row.conditions |= state.conditions[condition] << condition
    if state.conditions[Condition.DRIFT.value]:
        row.drift = Judgement.ALARM.value
    else:
        row.drift = Judgement.OK.value if judged else Judgement.SUSPENDED.value
    row.residual = math.nan if plan.hard_column == NO_TAG or row.quality == Quality.BAD else state.residual

    if state.maintenance:
        row.health = Status.CHECK_FUNCTION.value
    elif row.why == Why.STOPPED:
        row.health = Status.OFF_SPEC.value
    elif row.quality == Quality.BAD or state.conditions[Condition.HARD_SENSOR.value]:
        row.health = Status.FAILURE.value
    elif state.conditions[Condition.DRIFT.value] or state.conditions[Condition.INPUT.value]:
        row.health = Status.MAINTENANCE_REQUIRED.value
    else:
        row.health = Status.NORMAL.value if row.quality == Quality.GOOD else Status.OFF_SPEC.value
