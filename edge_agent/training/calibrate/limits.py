"""The limits of the guard, the diagnosis and the drift alarm, from what training rows show out of fold.

Plant residuals are strongly autocorrelated, so limits from textbook distributions flood the operator. Every limit
here is a margin above what the live filters would have shown on rows that the fit had not seen.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_agent.core.model.calibration import FILTER_SAMPLES, Calibration
from edge_agent.core.model.mechanism import with_derived
from edge_agent.core.tick.diagnosis import HEADROOM
from edge_agent.heap import return_memory
from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.networks.ensemble import Ensemble
from edge_agent.training.calibrate import timing
from edge_agent.training.calibrate.leeway import Leeway
from edge_agent.training.calibrate.marks import marks_of
from edge_agent.training.calibrate.trials import Trials
from edge_agent.training.prepare.failures import NO_RAILS
from edge_agent.training.prepare.normal_inputs import Cloud, believed_values, frozen_ticks, ordinary_rows
from edge_agent.training.prepare.record import chunks, thinned
from edge_agent.training.prepare.typos import is_leap
from edge_agent.training.smoothing import smoothed

_FOLDS = 5
_COVERAGE = 0.95
_INTERVAL_ROWS = 100_000
# A target is sparse when fewer than this share of the rows have it.
_SPARSE_SHARE = 0.2
# As shares of the target's whole range: the most that may pass as a lasting error, and as a single one.
_WIDEST_DRIFT_SHARE = 1 / 3
_GROSS_SHARE = 0.5


def calibrate(
    inputs: Floats,
    target: Floats,
    out_of_fold: Floats,
    spread: Floats,
    starts: Flags,
    *,
    ensemble: Ensemble,
    recipe: Floats,
    warm_up_ticks: int,
    period_ns: int,
    target_delay_ns: int = 0,
    running: Flags | None = None,
    rails: Sequence[tuple[float, float]] = (),
    limits: tuple[float, float] = (-math.inf, math.inf),
    skilful: bool = True,
    readings: Floats | None = None,
) -> Calibration:
    """`inputs` [T, n] are the raw inputs. NaN marks a bad input, and a row with no target or no estimate.

    `rails` are those of the inputs and then of the target. `readings` are the hard sensor's own, where the target
    was corrected: a corrected value never repeats, however coarse the sensor is.
    """
    filter_ticks = timing.filter_ticks(period_ns)
    whole = np.isfinite(inputs).all(axis=1)
    ordinary = np.zeros(len(inputs), bool)
    ticks = ordinary_rows(inputs, np.flatnonzero(whole))
    ordinary[ticks] = True
    cloud = Cloud.at(inputs, ticks)
    lows, highs, known_lows, known_highs = np.array([_ends(column[ticks]) for column in inputs.T]).T.copy()

    readings = target if readings is None else readings
    measured = whole & np.isfinite(target)
    sparse = measured.sum() < _SPARSE_SHARE * whole.sum()
    believed = believed_values(target[measured])
    scored = ordinary & np.isfinite(target) & np.isfinite(out_of_fold)
    residuals = (target - out_of_fold)[scored]
    # Even an exact fit needs limits above zero.
    resolution = 1e-6 * max(float(np.ptp(believed)), float(np.abs(believed).max()), 1e-9)
    span = float(np.ptp(believed))
    drift_limit = max(_drift_limit(residuals, FILTER_SAMPLES if sparse else filter_ticks, span), resolution)

    noise = float(np.quantile(np.abs(residuals), _COVERAGE)) + resolution
    trials = Trials(inputs, starts, ensemble, recipe, warm_up_ticks, ordinary)
    sensitivity = trials.sensitivity(cloud)
    negligible = trials.negligible(lows, highs, drift_limit, noise, filter_ticks)
    # Exactly 0 marks a negligible input, so a trial that showed nothing must not give it.
    sensitivity = np.where(negligible, 0.0, np.where(sensitivity == 0, np.finfo(float).tiny, sensitivity))
    strength = np.where(negligible, 0.0, np.maximum(trials.strength(cloud), np.abs(sensitivity)))
    leeway = Leeway.of(cloud, strength, drift_limit)
    distance = np.full(len(inputs), np.nan)
    return_memory()
    distance[ordinary], upset, errors = _out_of_fold_disagreement(inputs, ticks, cloud, filter_ticks, leeway)
    some = thinned(np.arange(len(residuals)), _INTERVAL_ROWS)
    floor, per_spread, per_distance = _interval(
        np.abs(residuals[some]) + resolution, spread[scored][some], distance[scored][some]
    )
    count, unusual = inputs.shape[1], float(np.quantile(distance[ordinary], 0.999))
    del distance, residuals
    marks: dict[str, Any] = marks_of([*inputs.T, readings], rails or [NO_RAILS] * (count + 1), filter_ticks)
    if sparse:
        marks["flat_ticks"][-1] = 0  # A lab value stands until the next one.
    settling_ticks = 0
    if running is not None and not running.all():
        misses = target - ensemble.run(with_derived(recipe, inputs), starts)[0]
        settling_ticks = timing.settling_ticks(misses, running, noise, period_ns)
    return Calibration(
        mean=cloud.mean,
        deviation=cloud.deviation,
        low=known_lows,
        high=known_highs,
        precision=leeway.widened(cloud).precision,
        frozen_ticks=np.array([frozen_ticks(column[whole], filter_ticks) for column in inputs.T], float),
        error_limit=leeway.error_limit(errors),
        sensitivity=sensitivity,
        ride_error=trials.ride_error(cloud, noise, float(believed.std())),
        distance_limit=max(HEADROOM * unusual, 3.0 * count + 20),
        upset_limit=HEADROOM**2 * max(upset, 3 * (count + 4.0)),
        drift_limit=drift_limit,
        interval_floor=floor,
        interval_per_spread=per_spread,
        interval_per_distance=per_distance,
        target_low=float(believed.min()),
        target_high=float(believed.max()),
        target_frozen_ticks=0 if sparse else frozen_ticks(readings[whole & np.isfinite(readings)], filter_ticks),
        sparse_target=bool(sparse),
        longest_gap_ticks=trials.longest_gap_ticks(noise / 2),
        target_delay_ns=target_delay_ns,
        filter_ticks=filter_ticks,
        steady_ticks=timing.steady_ticks(period_ns),
        settling_ticks=settling_ticks,
        skilful=skilful,
        gross_error=max(_GROSS_SHARE * span, HEADROOM * noise),
        largest_step=math.inf if sparse else _largest_step(target, noise),
        lowest=limits[0],
        highest=limits[1],
        **marks,
    )


def _ends(column: Floats) -> tuple[float, float, float, float]:
    """The lowest and highest of all values, and of those that are no leap."""
    known = column[~is_leap(column)]
    return column.min(), column.max(), known.min(), known.max()


def _largest_step(target: Floats, noise: float) -> float:
    steps = np.abs(np.diff(target))
    steps = steps[np.isfinite(steps)]
    return HEADROOM * max(float(np.quantile(steps, 0.999)), noise) if len(steps) else math.inf


def _peak(sizes: Floats) -> float:
    """The largest size, unless it towers so far above the rest that a few bad rows must have made it."""
    return float(min(sizes.max(), 2.5 * np.quantile(sizes, 0.95)))


def _drift_limit(residuals: Floats, ticks: int, span: float) -> float:
    gross = 4 * np.quantile(np.abs(residuals), 0.95)
    residuals = np.where(np.abs(residuals) > 3 * gross, 0.0, residuals.clip(-gross, gross))
    # A short record may never show what noise alone can do.
    by_noise = 3 * float(np.sqrt(np.mean(residuals**2) / (2 * ticks - 1)))
    # Trouble that stayed in the history must not widen the limit until the same trouble passes.
    return max(
        min(HEADROOM * _peak(np.abs(smoothed(residuals, ticks))), _WIDEST_DRIFT_SHARE * span), HEADROOM * by_noise
    )


def _out_of_fold_disagreement(
    inputs: Floats, ticks: Ints, cloud: Cloud, filter_ticks: int, leeway: Leeway
) -> tuple[Floats, float, Floats]:
    """Each row's distance, the peak of the filtered distance, and the peak of each input's filtered error."""
    distances, upsets, errors = [], [], []
    for fold in np.array_split(np.arange(len(ticks)), min(_FOLDS, len(ticks))):
        others, level = leeway.widened(Cloud.at(inputs, np.delete(ticks, fold), cloud.deviation)), 0 * cloud.mean
        for some in chunks(ticks[fold]):
            z = others.standardise(inputs[some])
            distances.append(others.distance(z))
            z = smoothed(z, filter_ticks, level)
            level = z[-1]
            upsets.append(others.distance(z).max())
            errors.append(np.abs(others.errors(z)).max(axis=0))
    return np.concatenate(distances), float(np.max(upsets)), np.max(errors, axis=0)


def _interval(errors: Floats, spread: Floats, distance: Floats) -> tuple[float, float, float]:
    """Fit the size of the error to the members' spread and to the distance, then scale that to cover 95%."""
    from scipy.optimize import nnls  # 20 MB, which need not be held during the fit.

    terms = np.column_stack([np.ones(len(errors)), np.nan_to_num(spread), np.sqrt(distance)])
    typical = np.minimum(errors, np.quantile(errors, 0.98))
    # A fixed part keeps the interval open at the centre, and widening outward, whatever the fit finds.
    fixed = typical.mean() * np.array([0.3, 0.0, 0.3 / max(terms[:, 2].mean(), 1e-9)])
    weights = fixed + nnls(terms, typical - terms @ fixed)[0]
    ratios = errors / (terms @ weights)
    # The future is a new stretch of time, so the interval must also hold in most stretches, not just on the whole.
    stretches = np.array_split(ratios, int(np.clip(len(ratios) // 100, 1, _FOLDS)))
    in_most = np.quantile([np.quantile(stretch, _COVERAGE) for stretch in stretches], 0.7)
    whole = np.quantile(ratios, min(_COVERAGE * (1 + 1 / len(ratios)), 1.0))
    floor, per_spread, per_distance = weights * np.clip(in_most, whole, 1.5 * whole)
    return float(floor), float(per_spread), float(per_distance)
