"""A sensor's settings and its model's calibration, merged into records for the tick."""

import math
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, cast

from edge_agent.core.model.calibration import MARKS, Calibration
from edge_agent.core.records import Records, copied, fill, new_records, record, record_of, values_of
from edge_agent.core.settings import SensorSettings
from edge_agent.core.tick.codes import NO_TAG
from edge_agent.core.tick.inputs import Input
from edge_agent.core.tick.rails import Marks
from edge_agent.durations import DAY_NS, SECOND_NS

# The on-delay is this part of the filters' time constant.
_ON_DELAYS_PER_FILTER = 3
# A server's restart is over by then, and should wake no one.
_FAILURE_DELAY_NS = 60 * SECOND_NS
# A shutdown looks like an upset until the plant counts as stopped. The estimate turns uncertain at once all the same.
_VERDICT_DELAY_NS = 300 * SECOND_NS
_SETTLING_NS = 600 * SECOND_NS
_LONGEST_START_UP_NS = 3600 * SECOND_NS
_SHORTEST_SLOT_NS = 60 * SECOND_NS
# A lab result comes hours after its sample. So the estimates of a day or more are kept, and the inputs more coarsely.
SLOTS, PAST_SLOTS = 1440, 288
# The hard sensor is trusted for so many ticks after a calibration, within these bounds, and gives so many samples.
_TRUSTED_TICKS, _TRUSTED_NS = 120, (1800 * SECOND_NS, 5 * DAY_NS)
TRUSTED_SAMPLES = 24
_WORTHWHILE_SHARE = 0.025
_FITNESS_NS = 7 * DAY_NS


@record
class Plan:
    """What is fixed for one sensor. A field with the name of one in `Calibration` is copied from there."""

    distance_limit: float
    upset_limit: float
    drift_limit: float
    interval_floor: float
    interval_per_spread: float
    interval_per_distance: float
    target_low: float
    target_high: float
    target_delay_ns: int
    sparse_target: bool
    longest_gap_ticks: int
    filter_ticks: int
    steady_ticks: int
    skilful: bool
    gross_error: float = math.inf
    largest_step: float = math.inf
    lowest: float = -math.inf
    highest: float = math.inf

    hard_column: int = NO_TAG  # Its place in the frame.
    running_column: int = NO_TAG
    running_above: float
    running_below: float
    tolerance: float
    tolerance_share: float
    period_ns: int
    slot_ns: int  # Past estimates are kept as the mean of each so long a time.
    warm_up_ticks: int
    familiar_ticks: int  # A start-up ends once the inputs have looked normal for longer,
    start_up_ticks: int  # or after so long.
    on_delay_ticks: int
    failure_delay_ticks: int
    verdict_delay_ticks: int
    settling_ticks: int
    hard_frozen_ticks: int
    hard_marks: Marks
    never_negative: bool
    trained_drift_limit: float  # `adaptation.widen` sets `drift_limit` from it, and `tolerance` unless that is given.
    widest_drift_limit: float
    tolerance_given: bool
    target_mean: float
    target_deviation: float
    typical_error: float  # The RMSE of training's validation.
    bend_unit: float  # So that the networks' curvature counts for much only where it is larger than in training.
    past_slot_ns: int  # The same as `slot_ns`, for the inputs.
    trusted_ticks: int  # After a calibration.
    trusted_filter_ticks: float
    fitness_ticks: int


def plan_record(settings: SensorSettings) -> Records:
    model, running, tolerance = settings.model, settings.running_when, settings.tolerance
    plan = cast(Plan, SimpleNamespace(**_trained(model.calibration)[0]))
    values = vars(plan)
    plan.period_ns = model.period_ns
    _plan_learning(plan, settings)
    plan.warm_up_ticks = model.warm_up_ticks
    plan.familiar_ticks = max(plan.steady_ticks, model.calibration.settling_ticks)
    plan.start_up_ticks = max(_ticks(settings, _LONGEST_START_UP_NS), 2 * plan.familiar_ticks, plan.familiar_ticks + 3)
    on_delay_ticks = plan.filter_ticks // _ON_DELAYS_PER_FILTER
    plan.on_delay_ticks = on_delay_ticks if settings.on_delay_ns is None else _ticks(settings, settings.on_delay_ns)
    plan.failure_delay_ticks = max(_ticks(settings, _FAILURE_DELAY_NS), 3)
    plan.verdict_delay_ticks = max(_ticks(settings, _VERDICT_DELAY_NS), plan.filter_ticks + on_delay_ticks)
    plan.settling_ticks = max(_ticks(settings, _SETTLING_NS), model.calibration.settling_ticks)
    plan.hard_frozen_ticks = _frozen_ticks(settings, settings.hard_sensor, model.calibration.target_frozen_ticks)
    values["hard_marks.flat_ticks"] = _flat_ticks(settings, settings.hard_sensor, values["hard_marks.flat_ticks"])
    plan.never_negative = plan.target_low >= 0 and plan.lowest == -math.inf
    plan.running_above = -math.inf if running is None or running.above is None else running.above
    plan.running_below = math.inf if running is None or running.below is None else running.below
    plan.trained_drift_limit, plan.tolerance_given = plan.drift_limit, tolerance is not None
    if tolerance is None:
        plan.tolerance = model.calibration.drift_limit
    elif tolerance.relative:
        # A share of an estimate near zero would be less than the noise.
        largest = max(abs(model.calibration.target_low), abs(model.calibration.target_high))
        plan.tolerance = min(model.calibration.drift_limit, tolerance.amount * largest)
        plan.tolerance_share = tolerance.amount
    else:
        plan.tolerance = tolerance.amount
    return record_of(Plan, values)


def _plan_learning(plan: Plan, settings: SensorSettings) -> None:
    model, period_ns = settings.model, settings.model.period_ns
    plan.target_mean, plan.target_deviation = model.ensemble.target_mean, model.ensemble.target_deviation
    plan.typical_error = model.typical_error or plan.interval_floor / 2
    plan.bend_unit = max(model.calibration.usual_bend or plan.target_deviation / 2, plan.typical_error)
    # However little is known, a drift of a few percent must be seen wherever training could see one.
    worthwhile = _WORTHWHILE_SHARE * abs(plan.target_mean)
    plan.widest_drift_limit = (
        max(plan.drift_limit, worthwhile) if plan.drift_limit < 2 * worthwhile else 2 * plan.drift_limit
    )
    # A quarter more than the delay is kept.
    kept_ns = max(settings.reference.delay_ns if settings.reference else 0, model.calibration.target_delay_ns) * 5 // 4
    plan.slot_ns = max(period_ns, _SHORTEST_SLOT_NS, kept_ns // SLOTS)
    past_ns = kept_ns if settings.reference else max(kept_ns, DAY_NS)
    plan.past_slot_ns = max(_ticks(settings, past_ns // PAST_SLOTS), 1) * period_ns
    usual_ns = min(max(_TRUSTED_TICKS * period_ns, _TRUSTED_NS[0]), _TRUSTED_NS[1])
    plan.trusted_ticks = _ticks(settings, usual_ns if settings.trusted_ns is None else settings.trusted_ns)
    plan.trusted_filter_ticks = max(plan.trusted_ticks / TRUSTED_SAMPLES / 5, 1)
    plan.fitness_ticks = max(_ticks(settings, _FITNESS_NS), 200)


def input_records(settings: SensorSettings) -> Records:
    inputs = copied(Input, _trained(settings.model.calibration)[1])
    if not settings.ride_through:
        inputs["ride_error"] = -1
    if settings.frozen_after_ns:
        frozen, flat = inputs["frozen_ticks"], inputs["marks"]["flat_ticks"]
        for index, tag in enumerate(settings.tags_of(settings.model)):
            frozen[index] = _frozen_ticks(settings, tag, frozen[index])
            flat[index] = _flat_ticks(settings, tag, flat[index])
    return inputs


@lru_cache(64)
def _trained(calibration: Calibration) -> tuple[dict[str, Any], Records]:
    """The plan and the inputs as far as the model decides them. Many sensors may share it."""
    numbers, arrays = calibration.stored()
    marks = {name: arrays[name] for name in MARKS if name in arrays}
    plans, inputs = new_records(Plan), new_records(Input, len(calibration.mean))
    fill(plans, numbers | {"hard_marks": {name: entries[-1] for name, entries in marks.items()}})
    fill(inputs, arrays | {"marks": {name: entries[:-1] for name, entries in marks.items()}})
    inputs["trained_mean"] = inputs["usual"] = calibration.mean
    inputs["negligible"] = calibration.sensitivity == 0
    return values_of(plans), inputs


def _flat_ticks(settings: SensorSettings, tag: str | None, trained: int) -> int:
    """`frozen_after` also says how long a flat line must last."""
    return _frozen_ticks(settings, tag, trained) if trained else 0


def _ticks(settings: SensorSettings, duration_ns: int) -> int:
    return -(-duration_ns // settings.model.period_ns)


def _frozen_ticks(settings: SensorSettings, tag: str | None, trained: float) -> int:
    if tag is None or tag not in settings.frozen_after_ns:
        return int(trained)
    return _ticks(settings, settings.frozen_after_ns[tag] or 0)
