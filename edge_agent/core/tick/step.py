"""A soft sensor's tick from end to end, as one kernel. `run` has one frame for many sensors, `replay` the reverse."""

import math
from typing import NamedTuple

from numpy import float32, float64, int8, int64
from numpy.typing import NDArray

from edge_agent.core.model.mechanism import derive, farthest_calculated
from edge_agent.core.records import Records, dtype_of
from edge_agent.core.result import NO_TIME, Row
from edge_agent.core.tick import adaptation, correction, diagnosis, drift, fitness, guard, summary, trend, trial
from edge_agent.core.tick.best import choose_best
from edge_agent.core.tick.bounds import bound_estimate
from edge_agent.core.tick.codes import NO_TAG, Suspect, Why
from edge_agent.core.tick.conditions import latches
from edge_agent.core.tick.context import feed, note_doubt
from edge_agent.core.tick.inputs import Input, Inputs
from edge_agent.core.tick.plan import Plan
from edge_agent.core.tick.reference import estimate_at, remember_estimate
from edge_agent.core.tick.state import State
from edge_agent.core.tick.workspace import Workspace, calls_for, signal_of, table, vector, watch_reference
from edge_agent.kernels import Floats, Ints, array_at, kernel
from edge_agent.networks.ensemble import Weights, held_input
from edge_agent.tags import Quality

ADDRESS, CALLS = range(2)  # The rows of `sensors`. An address is a `Workspace`'s.

_WORKSPACE, _INPUT = dtype_of(Workspace), dtype_of(Input)
# A convicted input that moves the estimate by less than so many drift limits does not stop the drift judgement.
_HARMLESS_LIMITS = 2.0


class JointCheck(NamedTuple):
    distance: float
    familiar: bool
    wild: bool  # So far off as to spoil later estimates.
    gain: float  # With which the filters took in this frame; 0 if they did not.
    left_out: float  # What a stand-in kept out of the estimate.


@kernel
def run_ticks(
    sensors: Ints, values: Floats, qualities: NDArray[int8], steady_ns: Ints, to_utc_ns: int, rows: Records, stop: int
) -> int:
    """Step each sensor through the frames, which lie end to end, and fill `rows` sensor by sensor.

    A sensor stops after the first tick at which it has one of the `Call`s in `stop`. Returns after how many ticks the
    last of them did so, or 0 if none did. `sensors[CALLS]` gets each one's calls at its last tick.
    """
    ticks, stopped = len(steady_ns), 0
    width = len(values) // max(ticks, 1)
    for sensor in range(sensors.shape[1]):
        space = array_at(_WORKSPACE, (sensors[ADDRESS, sensor], 1))[0]
        row = space.row
        for tick in range(ticks):
            now_ns, frame, before = steady_ns[tick], slice(tick * width, (tick + 1) * width), signal_of(row)
            _step(space, values[frame], qualities[frame], now_ns)
            space.steady_ns, space.time_ns = now_ns, now_ns + to_utc_ns
            row.due_ns += to_utc_ns * (row.due_ns != NO_TIME)
            row.suspect_since_ns += to_utc_ns * (row.suspect_since_ns != NO_TIME)
            rows[sensor * ticks + tick] = row
            calls = calls_for(before, row) | watch_reference(space.reference, values[frame], qualities[frame], now_ns)
            sensors[CALLS, sensor] = calls
            if calls & stop:
                stopped = tick + 1
                break
    return stopped


@kernel
def _step(space: Workspace, values: Floats, qualities: NDArray[int8], now_ns: int) -> None:
    plan, state, row, inputs = space.plan, space.state, space.row, array_at(_INPUT, vector(space.inputs))
    precision, recipe = array_at(float64, table(space.precision)), array_at(float64, table(space.recipe))
    weights = Weights(array_at(int64, table(space.network_plan)), array_at(float64, vector(space.network_numbers)))
    memory, last_x = array_at(float64, vector(space.memory)), array_at(float64, vector(space.last_x))
    x, history = array_at(float64, vector(space.x)), array_at(float64, vector(space.history))
    means, known = array_at(float64, table(space.means)), array_at(float64, table(space.known))
    past = array_at(float32, table(space.past))

    scale = adaptation.widen(plan, state.adaptation, now_ns)
    hard = guard.read_hard_sensor(plan, state.guard, values, qualities, state.maintenance)
    row.hard = hard.value
    row.value = row.raw = row.low = row.high = row.limit = math.nan
    stand_in, troubled, all_failed = _read(plan, state, inputs, values, qualities, x, row)
    judged, familiar, half = False, False, math.nan
    if row.why < Why.UNDEFINED:
        check = _check_jointly(plan, state, inputs, precision, x, row, stand_in, troubled == 0, now_ns)
        familiar = check.familiar
        undefined = derive(recipe, x)
        if undefined >= 0:
            _note(row, Why.UNDEFINED.value, undefined)
        else:
            check = _check_calculated(recipe, row, check)
            familiar = check.familiar
            row.raw, spread = feed(plan, state.context, weights, memory, last_x, x, now_ns)
            held = held_input(weights, memory)
            if 0 <= held < len(inputs) and inputs[held].negligible:
                held = NO_TAG
            if held >= 0:
                _note(row, Why.SPIKE.value, held)
            state.reference.bias = adaptation.correction(plan, state.adaptation, inputs, x, row.raw, known, now_ns)
            half = _add_interval(plan, state, inputs, row, spread, check.distance, stand_in, scale)
            harmless = _diagnose(plan, state, inputs, precision, row, check, hard.known)
            note_doubt(plan, state.context, troubled > 0 or not harmless, check.wild and held < 0)
            if trial.is_rechecking(state.trial, state.conditions) or state.context.warm_up_left > 0:
                _note(row, Why.WARMING_UP.value, NO_TAG)
            elif trial.is_far(plan, state.trial, row, hard.known):
                _note(row, Why.UNPROVEN.value, NO_TAG)
            elif harmless and familiar and held < 0 and check.gain > 0 and hard.known and plan.skilful:
                judged = _judge_drift(plan, state, inputs, precision, history, means, row, now_ns)

    _grade(plan, state, row, familiar)
    if row.why != Why.STOPPED:
        summary.update_conditions(plan, state, row, hard.quality != Quality.GOOD or hard.frozen, all_failed)
    _correct(plan, state, inputs, precision, means, row, hard, now_ns)
    choose_best(plan, state.best, row, hard, state.drift.suspect, state.diagnosis.verdict)
    summary.publish_residual(plan, state, row)
    summary.name_suspect(plan, state, inputs, precision, row, hard.frozen, now_ns)
    summary.summarise(plan, state, row, judged)
    fitness.assess(plan, state.fitness, state.adaptation, row, now_ns)
    # A lab value is about another time than this tick's.
    sound = hard.known and state.guard.hard_jump_left == 0 and not (plan.sparse_target or plan.target_delay_ns)
    adaptation.remember(plan, state.adaptation, past, x, row, sound, half, now_ns)
    remember_estimate(plan, state.reference, history, row.raw if row.why <= Why.REFUTED else math.nan, now_ns)


@kernel
def _read(
    plan: Plan, state: State, inputs: Inputs, values: Floats, qualities: NDArray[int8], x: Floats, row: Row
) -> tuple[int, int, bool]:
    """Copy the inputs into x. Returns the one to reconstruct, how many are in doubt, and whether all have failed."""
    row.why, row.why_tag = guard.check_running(plan, values, qualities), NO_TAG
    if row.why == Why.STOPPED:
        _stop(plan, state, inputs)
    if row.why >= Why.BAD_RUNNING:
        return NO_TAG, 0, row.why == Why.BAD_RUNNING
    trouble, troubled_tag, troubled = guard.read_inputs(state.guard, inputs, values, qualities, x)
    stand_in = _stand_in(state.diagnosis.verdict, inputs, trouble, troubled_tag, troubled)
    if stand_in != NO_TAG and trouble == Why.BAD_INPUT:
        x[stand_in] = inputs[stand_in].usual
    else:
        _note(row, trouble, troubled_tag)
    return stand_in, troubled, trouble == Why.BAD_INPUT and troubled == len(inputs)


@kernel
def _grade(plan: Plan, state: State, row: Row, familiar: bool) -> None:
    """The last reasons for doubt, and the quality that follows from the worst."""
    if row.why != Why.STOPPED and guard.starting_up(plan, state.guard, familiar):
        _note(row, Why.STARTING_UP.value, NO_TAG)
    if state.drift.suspect == Suspect.UNKNOWN:
        _note(row, Why.DISPUTED.value, NO_TAG)
        # The hard sensor may be the one that is right.
        _stretch_interval(row, state.drift.residual)
    _note(row, bound_estimate(plan, row), NO_TAG)
    if abs(state.adaptation.far_in_a_row) >= fitness.FAR_TO_REFUTE:
        _note(row, Why.REFUTED.value, NO_TAG)
    if not plan.skilful:
        _note(row, Why.NO_SKILL.value, NO_TAG)
    if row.why == Why.GOOD:
        row.quality = Quality.GOOD.value
    else:
        row.quality = Quality.UNCERTAIN.value if row.why < Why.UNDEFINED else Quality.BAD.value


@kernel
def _note(row: Row, why: int, tag: int) -> None:
    if why > row.why:
        row.why, row.why_tag = why, tag


@kernel
def _stand_in(verdict: int, inputs: Inputs, trouble: int, troubled_tag: int, troubled: int) -> int:
    """The input to reconstruct from the others. It must be the only one in doubt, and allowed to ride through."""
    tag = NO_TAG
    if troubled == 0 or (troubled == 1 and verdict == troubled_tag):
        tag = verdict if verdict >= 0 and (troubled == 1 or not inputs[verdict].negligible) else NO_TAG
    elif troubled == 1 and trouble != Why.UNCERTAIN_INPUT and verdict == Suspect.NONE:
        tag = troubled_tag
    return tag if tag != NO_TAG and inputs[tag].ride_error >= 0 else NO_TAG


@kernel
def _check_jointly(
    plan: Plan,
    state: State,
    inputs: Inputs,
    precision: Floats,
    x: Floats,
    row: Row,
    stand_in: int,
    all_present: bool,
    now_ns: int,
) -> JointCheck:
    distance, oddest = diagnosis.measure(inputs, precision, x)
    gain = left_out = 0.0
    if all_present and row.why == Why.GOOD and state.guard.start_up_left == 0:
        gain = diagnosis.follow(plan, state.diagnosis, inputs, precision, now_ns)
    if stand_in != NO_TAG:
        tag = inputs[stand_in]
        x[stand_in] = diagnosis.reconstruct(inputs, precision, stand_in)
        left_out = tag.sensitivity * (tag.z - (x[stand_in] - tag.usual) / tag.deviation)
        distance, oddest = diagnosis.measure(inputs, precision, x)
        _note(row, Why.RECONSTRUCTED.value, stand_in)
    distance, oddest = diagnosis.overlook_negligible(
        plan, state.diagnosis.verdict, inputs, precision, x, distance, oddest
    )
    farthest, excess = guard.farthest_outside(inputs, x)
    if excess > guard.ENVELOPE_MARGIN:
        _note(row, Why.OUTSIDE.value, farthest)
    wild = excess > guard.SPOILING_MARGIN
    if distance > plan.distance_limit:
        _note(row, Why.UNFAMILIAR.value, oddest)
        shift = inputs[oddest].sensitivity * inputs[oddest].pull / precision[oddest, oddest]
        wild = wild or abs(shift) > drift.LARGEST_STEP * (plan.drift_limit + plan.interval_floor)
    familiar = excess <= guard.ENVELOPE_MARGIN and distance <= plan.distance_limit
    return JointCheck(distance, familiar, wild, gain, left_out)


@kernel
def _check_calculated(recipe: Floats, row: Row, check: JointCheck) -> JointCheck:
    """A quotient can be far outside its training range while each of its tags is within its own."""
    farthest, excess = farthest_calculated(recipe)
    if excess <= guard.ENVELOPE_MARGIN:
        return check
    _note(row, Why.CALCULATED_OUTSIDE.value, farthest)
    return JointCheck(check.distance, False, check.wild or excess > guard.SPOILING_MARGIN, check.gain, check.left_out)


@kernel
def _add_interval(
    plan: Plan, state: State, inputs: Inputs, row: Row, spread: float, distance: float, stand_in: int, scale: float
) -> float:
    """Returns half of it."""
    half_width = plan.interval_floor + plan.interval_per_spread * spread
    half_width += plan.interval_per_distance * math.sqrt(distance)
    half_width *= scale
    if stand_in != NO_TAG:
        half_width += inputs[stand_in].ride_error
    row.value = row.raw + state.reference.bias
    row.low, row.high = row.value - half_width, row.value + half_width
    row.limit = max(plan.tolerance, plan.tolerance_share * abs(row.value))
    return half_width


@kernel
def _stretch_interval(row: Row, error: float) -> None:
    """Let it also hold a true value that is this far above the estimate."""
    row.low, row.high = row.low + min(error, 0.0), row.high + max(error, 0.0)


@kernel
def _diagnose(
    plan: Plan, state: State, inputs: Inputs, precision: Floats, row: Row, check: JointCheck, hard_known: bool
) -> bool:
    """Reach a verdict on the inputs. Returns whether the estimate is still fit to judge the hard sensor by."""
    hard_known = hard_known and not plan.sparse_target and not plan.target_delay_ns
    hard_known = hard_known and state.drift.suspect != Suspect.HARD_SENSOR
    if hard_known:
        diagnosis.follow_mismatch(plan, state.diagnosis, row.hard - row.value - check.left_out, check.gain)
    else:
        state.diagnosis.mismatch *= 1 - check.gain
    diagnosis.judge(plan, state.diagnosis, inputs, precision, hard_known)
    accused = diagnosis.accuses(state.diagnosis)
    if accused and state.diagnosis.verdict >= 0:
        _note(row, Why.CONVICTED.value, state.diagnosis.verdict)
    elif accused:
        _note(row, Why.UPSET.value if state.diagnosis.verdict == Suspect.PROCESS else Why.INPUTS_DISAGREE.value, NO_TAG)

    expected = diagnosis.expected_residual(state.diagnosis, inputs, precision)
    if row.why != Why.RECONSTRUCTED:
        _stretch_interval(row, expected)
    drift.reconsider(state.drift, state.diagnosis.verdict, inputs, precision)
    new = diagnosis.new_residual(state.diagnosis, inputs, precision)
    harmless = not accused or (state.diagnosis.verdict >= 0 and abs(new) < _HARMLESS_LIMITS * plan.drift_limit)
    if not harmless:
        drift.excuse(plan, state.drift, state.diagnosis.verdict)
    return bool(harmless)


@kernel
def _judge_drift(
    plan: Plan, state: State, inputs: Inputs, precision: Floats, history: Floats, means: Floats, row: Row, now_ns: int
) -> bool:
    """Returns whether there was anything to judge: a lab value counts once, and for the time it was taken."""
    estimate = row.value
    if plan.target_delay_ns:
        estimate = estimate_at(plan, state.reference, history, now_ns - plan.target_delay_ns) + state.reference.bias
    if math.isnan(estimate) or (plan.sparse_target and state.guard.hard_unchanged_ticks > 0):
        return False
    residual, named = row.hard - estimate, state.drift.suspect == Suspect.HARD_SENSOR
    drift.judge(plan, state.drift, state.conditions.drift, state.diagnosis, inputs, precision, row, residual, now_ns)
    if not named and adaptation.may_be_outdated(
        state.adaptation, state.reference.bias, state.drift.residual, row.limit
    ):
        drift.withhold_blame(state.drift)
    drift.heed_references(
        state.drift, state.conditions.drift, adaptation.side(state.adaptation, state.drift.residual, row.limit)
    )
    if row.why == Why.GOOD and not plan.sparse_target:
        correction.learn(plan, state.correction, estimate, residual, state.drift.proven, now_ns)
        trend.follow(
            plan, state.trend, means, estimate, residual, correction.scale_of(plan, state.correction, estimate), now_ns
        )
    return True


@kernel
def _correct(
    plan: Plan,
    state: State,
    inputs: Inputs,
    precision: Floats,
    means: Floats,
    row: Row,
    hard: guard.HardSensor,
    now_ns: int,
) -> None:
    """Fill the fields of the correction. A fault is seen only some time after it began, so a verdict goes back."""
    found, verdict = state.diagnosis, state.diagnosis.verdict
    accused = diagnosis.accuses(found)
    if accused:
        correction.take_back(state.correction, inputs[verdict].calm_error if verdict >= 0 else found.calm_error)
        trend.take_back(state.trend, means, inputs[verdict].calm_ns if verdict >= 0 else found.upset_calm_ns)
    if found.upset_calm_ns == now_ns:
        found.calm_error = state.correction.proven_error
    slightest = diagnosis.CALM_SHARE * plan.drift_limit
    for index in range(len(inputs)):
        tag = inputs[index]
        slight = abs(tag.sensitivity * tag.filtered_pull) < slightest * precision[index, index]
        if tag.calm_ns == now_ns or (slight and index != verdict):
            tag.calm_error = state.correction.proven_error
    hinted = found.hint >= 0 and not inputs[found.hint].negligible
    disputed = accused or state.drift.suspect == Suspect.UNKNOWN
    correction.correct(plan, state.correction, row, hard, disputed or hinted or state.guard.hard_jump_left > 0, now_ns)
    withheld = disputed or (hinted and not state.drift.proven) or state.maintenance
    row.due_ns = NO_TIME if withheld else state.trend.due_ns


@kernel
def _stop(plan: Plan, state: State, inputs: Inputs) -> None:
    """A shutdown looks like an upset, so evidence that has not yet raised an alarm is dropped."""
    guard.note_stop(plan, state.guard, inputs)
    state.context.fed = False
    for latch in latches(state.conditions):
        latch.timer = 0
    state.drift.settling_left = plan.settling_ticks
    if not state.conditions.input.on and not state.conditions.process.on:
        diagnosis.forget(state.diagnosis, inputs)
    if not state.conditions.drift.on:
        state.drift.residual = 0.0
