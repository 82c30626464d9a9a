"""Where adaptation starts from: how the model's out-of-fold errors split into noise, bias and shape."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from edge_agent.core.learning import solver
from edge_agent.core.learning.learner import MOST_SAMPLES
from edge_agent.core.model.model import Model
from edge_agent.core.records import new_records
from edge_agent.core.settings import SensorSettings
from edge_agent.core.tick import adaptation
from edge_agent.core.tick.plan import input_records, plan_record
from edge_agent.kernels import Floats

_DRAWS, _STEPS = 3, 8
_FEWEST_ROWS = 30
# Beyond so many standard deviations from what the others imply, a row counts the less the farther it is.
_OUTLYING = 4.0
_SLOW_TICKS = 97  # What lasts so long is not passing.


def with_tuned_rates(model: Model, inputs: Floats, target: Floats, out_of_fold: Floats) -> Model:
    """Evenly spaced rows play the part of reference samples. `inputs` [T, n] are the raw ones."""
    rows = np.flatnonzero(np.isfinite(inputs).all(axis=1) & np.isfinite(target - out_of_fold))
    if len(rows) < _FEWEST_ROWS:
        return model
    calibration = model.calibration
    some = rows[:: 1 + len(rows) // 100_000]  # All of a long record would double the memory.
    plane = (
        model.ensemble.target_mean + (inputs[some] - calibration.mean) / calibration.deviation @ calibration.sensitivity
    )
    bend = float(f"{np.sqrt(np.mean((out_of_fold[some] - plane) ** 2)):.3g}")
    model = replace(model, calibration=replace(calibration, usual_bend=bend))
    settings, usual = SensorSettings(model.target, model), np.array(solver.USUAL_VARIANCES)
    plan: Any = plan_record(settings)[0]
    tags: Any = input_records(settings)
    known, every = np.zeros((adaptation.POINT + 2 * len(tags), MOST_SAMPLES + 1)), -(-len(rows) // MOST_SAMPLES)
    found = []
    for draw in range(_DRAWS):
        drawn, variances = rows[draw * every // _DRAWS :: every], usual
        samples = new_records(solver.Sample, len(drawn))
        samples["taken_ns"], samples["error"] = (
            drawn * model.period_ns,
            (target - out_of_fold)[drawn] / plan.typical_error,
        )
        adaptation.place_all(
            plan, tags, model.calibration.precision, np.ascontiguousarray(inputs[drawn]), out_of_fold[drawn], known
        )
        lasts_ns = solver.memories_ns(float(np.median(np.diff(samples["taken_ns"]))))
        for _ in range(_STEPS):
            variances, _, error, variance, _ = solver.weigh(samples, known, lasts_ns, variances, usual)
            samples["noise"] = np.clip((error / _OUTLYING) ** 4 / variance - variance, 0.0, 4 * error**2)
        found.append(variances)
    tuned, slow = np.mean(found, axis=0), slice(-1 - adaptation.LIKENESSES, -1)
    # A history that the model was fitted to cannot show how far the plant will move over the years.
    tuned[slow] = np.maximum(tuned[slow], usual[slow])
    rounded = [float(f"{variance:.3g}") for variance in tuned]
    share, ticks = _passing(target - out_of_fold)
    calibration = replace(model.calibration, error_variances=rounded, passing_share=share, passing_ticks=ticks)
    return replace(model, calibration=calibration)


def _passing(errors: Floats) -> tuple[float, float]:
    """From the correlation of the quick part of the errors at one tick and at three. Lab values show none."""
    known = np.isfinite(errors)
    errors = np.where(known, errors, 0.0)
    slow = uniform_filter1d(errors, _SLOW_TICKS) / np.maximum(uniform_filter1d(known * 1.0, _SLOW_TICKS), 1e-9)
    quick = (errors - slow) * known
    now, at_one, at_three = (float(quick[lag:] @ quick[: len(quick) - lag]) for lag in (0, 1, 3))
    if at_one <= 0:
        return 0.0, 1.0
    ticks = -2 / np.log(np.clip(at_three / at_one, 0.02, 0.98))
    return float(f"{min(at_one / now * np.exp(1 / ticks), 0.95):.3g}"), float(f"{ticks:.3g}")
