"""The training report: how good a model is on rows that it had not seen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge_agent.core.model.calibration import FILTER_SAMPLES
from edge_agent.core.model.model import Model
from edge_agent.kernels import Floats
from edge_agent.reports import card
from edge_agent.reports.card import Listing, amount, number
from edge_agent.reports.charts import ESTIMATE, LIMIT, MEASURED, TimeAxis, chart
from edge_agent.reports.page import write_page
from edge_agent.training.card import scores
from edge_agent.training.prepare.record import thinned
from edge_agent.training.sensor_error.comparison import Form
from edge_agent.training.smoothing import smoothed
from edge_agent.training.train import Validation, WholeHistory

_CLOSE_UP_ROWS = 300
_MOST_DOTS = 1200


def write_training_report(path: Path, model: Model, validation: Validation, notes: Sequence[str] = ()) -> None:
    """`notes` are the reader's, on what it dropped from the history."""
    unit, score = model.units.get(model.target, ""), model.card["validation"]
    residuals = validation.measured - validation.estimates
    write_page(
        path,
        "training.html",
        model=model,
        unit=unit,
        rows=f"{len(residuals):,}",
        headlines=[
            (amount(score["rmse"], unit, 3), "RMSE on validation rows"),
            (f"{score['r2']:.3f}", "R²"),
            _against_best_baseline(model),
            (amount(model.calibration.drift_limit, unit, 3), "default drift limit"),
        ],
        trend=_trend(validation, slice(None)),
        close_up=_trend(validation, slice(-_CLOSE_UP_ROWS, None)) if len(residuals) > 2 * _CLOSE_UP_ROWS else None,
        close_up_rows=_CLOSE_UP_ROWS,
        sensor_error=validation.history and _sensor_error(model, validation.history, validation.has_time),
        correction=card.correction(model),
        sensor_changes=card.sensor_changes(model),
        residuals=_residuals(model, validation, residuals),
        spread=_spread(validation, residuals),
        ranges=_by_operating_range(validation),
        scores=card.scores(model),
        members=card.members(model),
        inputs=card.inputs(model),
        influences=[one["influence"] for one in card.inputs_by_influence(model)],
        dropped=card.dropped(model),
        facts=card.facts(model),
        drift_limit=card.drift_limit(model),
        drift_filter=card.drift_filter(model),
        notes=notes,
    )


def _against_best_baseline(model: Model) -> tuple[str, str]:
    best = min(model.card["baselines"], key=lambda baseline: baseline["rmse"])
    ratio = model.card["validation"]["rmse"] / best["rmse"] if best["rmse"] else 1.0
    change = "the same" if abs(ratio - 1) < 0.005 else f"{abs(ratio - 1):.0%} {'less' if ratio < 1 else 'more'}"
    return change, f"error {'as' if change == 'the same' else 'than'} the best baseline ({best['name']})"


def _trend(validation: Validation, rows: slice) -> str:
    time = TimeAxis(validation.time_ns[rows], validation.has_time)
    with time.chart(2.7) as (drawn, axes):
        time.line(axes, validation.measured[rows], MEASURED, alpha=0.7)
        time.line(axes, validation.estimates[rows], ESTIMATE, alpha=0.85)
    return drawn.source


def _sensor_error(model: Model, history: WholeHistory, has_time: bool) -> str:
    time, error = TimeAxis(history.time_ns, has_time), history.sensor_error
    with time.chart(2.7) as (drawn, axes):
        axes.axhline(0, color=LIMIT, linewidth=0.6)
        if error is None:
            residuals = history.target - history.estimates
            time.line(axes, residuals, MEASURED, alpha=0.5)
            known = np.isfinite(residuals)
            residuals[known] = _filtered(model, residuals[known])
            time.line(axes, residuals, ESTIMATE)
        else:
            size = 100 if error.form is Form.GAIN else 1
            learned = np.where(np.isfinite(history.target), size, np.nan)
            time.line(axes, learned * error.shown_by(history.estimates), MEASURED, alpha=0.5)
            time.line(axes, np.where(np.isfinite(error.readings), size * error.errors, np.nan), ESTIMATE)
            for change in error.changes:
                axes.axvline(time.place(change.tick), color=LIMIT, linewidth=0.8, linestyle="--")
            if references := error.references:
                shown = thinned(np.flatnonzero(references.believed), _MOST_DOTS)
                ticks = references.ticks[shown]
                errors = size * error.shown_by(references.values[shown], ticks)
                axes.plot(time.place(ticks), errors, "o", color=LIMIT, ms=4 if len(shown) < 100 else 1.5)
    return drawn.source


def _filtered(model: Model, residuals: Floats) -> Floats:
    return smoothed(residuals, FILTER_SAMPLES if model.calibration.sparse_target else model.calibration.filter_ticks)


def _residuals(model: Model, validation: Validation, residuals: Floats) -> str:
    time = TimeAxis(validation.time_ns, validation.has_time)
    with time.chart(2.4) as (drawn, axes):
        time.line(axes, residuals, MEASURED, alpha=0.5)
        time.line(axes, _filtered(model, residuals), ESTIMATE)
        for sign in (-1, 1):
            axes.axhline(sign * model.calibration.drift_limit, color=LIMIT, linewidth=1, linestyle="--")
    return drawn.source


def _spread(validation: Validation, residuals: Floats) -> str:
    shown = slice(None, None, -(-len(residuals) // _MOST_DOTS))
    with chart(3.0, across=2) as drawn:
        against, histogram = drawn.axes
        against.plot(validation.measured[shown], validation.estimates[shown], ".", color=ESTIMATE, ms=3, alpha=0.4)
        ends = [validation.measured.min(), validation.measured.max()]
        against.plot(ends, ends, color=LIMIT, linewidth=1)
        against.set(xlabel="measured", ylabel="estimate")
        reach = float(np.quantile(np.abs(residuals), 0.998)) or 1.0
        bins = int(np.clip(np.sqrt(len(residuals)), 7, 51))
        counts, edges = np.histogram(residuals.clip(-reach, reach), bins, (-reach, reach))
        histogram.stairs(100 * counts / len(residuals), edges, fill=True, color=MEASURED)
        histogram.set(xlabel="residual", ylabel="% of rows")
    return drawn.source


def _by_operating_range(validation: Validation) -> Listing:
    """By the estimate: sorting by the measurement would sort by its noise, and show a bias that is not there."""
    keys, count = ("rmse", "mne", "mpe", "bias"), int(np.clip(len(validation.estimates) // 20, 1, 5))
    parts = np.array_split(np.argsort(validation.estimates, kind="stable"), count)
    rows = []
    for part in parts:
        estimates = validation.estimates[part]
        score, span = scores(estimates, validation.measured[part]), f"{number(estimates[0])} to {number(estimates[-1])}"
        rows.append([span, f"{len(part):,}", *(number(score[key], 3) for key in keys)])
    return Listing(("Estimate", "Rows", "RMSE", "MNE", "MPE", "Bias"), rows)
