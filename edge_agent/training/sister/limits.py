"""The parent's calibration, moved to a sister.

The sister's rows are too few to show what is normal, so they can only move and widen what the parent knew.
"""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edge_agent.core.model.calibration import FILTER_SAMPLES, Calibration
from edge_agent.core.model.mechanism import pack
from edge_agent.core.model.model import Model
from edge_agent.core.tick.diagnosis import HEADROOM
from edge_agent.core.tick.guard import ENVELOPE_MARGIN
from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Ensemble
from edge_agent.training.calibrate.trials import Trials
from edge_agent.training.prepare.dataset import Dataset
from edge_agent.training.prepare.failures import NO_RAILS
from edge_agent.training.prepare.normal_inputs import Cloud, believed_values, frozen_ticks
from edge_agent.training.prepare.spells import quiet_band
from edge_agent.training.sister.transmitters import Shift
from edge_agent.training.smoothing import smoothed

_COVERAGE = 0.95
_COVERING_DEVIATIONS = 1.96
# Of an input's offset: so much of it may be that day's, as with a filter that clogs, and pass again.
_PASSING_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Findings:
    """What the sister's rows showed."""

    ensemble: Ensemble
    shift: Shift  # Of the raw inputs.
    shift_doubt: Floats  # The covariance of its error, standardised.
    target_shift: Shift
    rows: Ints
    errors: Floats  # Out of fold, at those rows.
    doubt: float  # The RMS error that the correction may have over the parent's range, beyond those.


def moved_cloud(parent: Calibration, shift: Shift, doubt: Floats) -> Cloud:
    mean = shift.of(parent.mean)
    passing = np.diag(np.minimum(_PASSING_SHARE * np.abs(mean - parent.mean) / parent.deviation, 1.0) ** 2)
    precision = np.linalg.inv(np.linalg.inv(parent.precision) + doubt + passing)
    return Cloud(mean, shift.gain * parent.deviation, np.ascontiguousarray(precision))


def moved_calibration(model: Model, dataset: Dataset, found: Findings) -> Calibration:
    parent, shift, gain = model.calibration, found.shift, float(found.target_shift.gain[0])
    inputs = np.ascontiguousarray(dataset.inputs[:, : len(dataset.tags)])
    seen = inputs[np.isfinite(inputs).all(axis=1)]
    cloud = moved_cloud(parent, shift, found.shift_doubt)
    z = cloud.standardise(seen)
    filtered = smoothed(z, parent.filter_ticks)

    # The parent's interval, as it would have been published on these rows.
    spreads = found.ensemble.run(dataset.inputs, dataset.starts)[1][found.rows]
    distances = cloud.distance(cloud.standardise(inputs[found.rows]))
    widths = gain * (parent.interval_floor + parent.interval_per_distance * np.sqrt(distances))
    widths += parent.interval_per_spread * spreads
    widening = max(float(np.quantile(np.abs(found.errors) / widths, _COVERAGE)), 1.0)
    width = widening * float(np.median(widths))
    added = float(np.hypot(width, _COVERING_DEVIATIONS * found.doubt)) - width
    # The cloud is wider than the parent's, so the same frame is nearer to its centre.
    stretch = float(np.sqrt(len(cloud.mean) / np.trace(cloud.precision @ np.linalg.inv(parent.precision))))
    drifts = smoothed(found.errors, FILTER_SAMPLES if parent.sparse_target else parent.filter_ticks)
    drift_limit = max(gain * parent.drift_limit, HEADROOM * float(np.abs(drifts).max()))

    spans = np.array([(values.min(), values.max()) for values in map(believed_values, (*seen.T, dataset.target))])
    both = Shift(np.append(shift.offset, found.target_shift.offset), np.append(shift.gain, gain))
    low = np.minimum(both.of(np.append(parent.low, parent.target_low)), spans[:, 0])
    high = np.maximum(both.of(np.append(parent.high, parent.target_high)), spans[:, 1])
    # A target that was never negative is held to that, so a move must not take its range across zero.
    low[-1] = max(low[-1], min(parent.target_low, spans[-1, 0], 0.0))
    readings = dataset.sensor_error.readings if dataset.sensor_error else dataset.target
    columns = [*inputs.T, readings]
    frozen = [
        ticks and max(ticks, frozen_ticks(column[np.isfinite(column)], parent.filter_ticks))
        for ticks, column in zip((*parent.frozen_ticks, parent.target_frozen_ticks), columns, strict=True)
    ]
    moved = replace(
        parent,
        mean=cloud.mean,
        deviation=cloud.deviation,
        low=low[:-1],
        high=high[:-1],
        precision=cloud.precision,
        frozen_ticks=np.array(frozen[:-1], float),
        error_limit=np.maximum(
            np.hypot(parent.error_limit, 2 * np.sqrt(_added_scatter(parent, cloud))),
            HEADROOM * np.abs(cloud.errors(filtered)).max(axis=0),
        ),
        sensitivity=_sensitivity(model, dataset, found),
        ride_error=np.where(parent.ride_error < 0, parent.ride_error, gain * widening * parent.ride_error + added),
        distance_limit=max(parent.distance_limit, HEADROOM * float(np.quantile(cloud.distance(z), 0.99))),
        upset_limit=max(parent.upset_limit, HEADROOM**2 * float(cloud.distance(filtered).max())),
        drift_limit=float(np.hypot(drift_limit, 3 * found.doubt)),
        interval_floor=gain * widening * parent.interval_floor + added,
        interval_per_spread=widening * parent.interval_per_spread,
        interval_per_distance=gain * widening * stretch * parent.interval_per_distance,
        target_low=float(low[-1]),
        target_high=float(high[-1]),
        target_frozen_ticks=int(frozen[-1]),
        gross_error=max(gain * parent.gross_error, HEADROOM * (width + added)),
        largest_step=gain * widening * parent.largest_step,
    )
    rails = np.array([dataset.rails.get(tag, NO_RAILS) for tag in (*dataset.tags, model.target)])
    return replace(moved, **_moved_marks(parent, both, columns, rails, spans))


def _added_scatter(parent: Calibration, cloud: Cloud) -> Floats:
    """The variance that each input has gained about what the others imply."""
    return np.maximum(1 / np.diag(cloud.precision) - 1 / np.diag(parent.precision), 0.0)


def _sensitivity(model: Model, dataset: Dataset, found: Findings) -> Floats:
    """The parent's, which is a mean over all loads, with what the correction adds on these rows."""
    parent, gain = model.calibration, found.target_shift.gain[0]
    cloud = Cloud(found.shift.of(parent.mean), found.shift.gain * parent.deviation, parent.precision)
    inputs = np.ascontiguousarray(dataset.inputs[:, : len(dataset.tags)])
    bare = replace(found.ensemble, members=model.ensemble.members)
    before, after = (
        Trials(inputs, dataset.starts, one, pack(dataset.derived, dataset.tags), model.warm_up_ticks).sensitivity(cloud)
        for one in (bare, found.ensemble)
    )
    return np.where(parent.sensitivity == 0, 0.0, gain * parent.sensitivity + after - before)


def _moved_marks(
    parent: Calibration, shift: Shift, columns: list[Floats], rails: Floats, spans: Floats
) -> dict[str, Any]:
    """`rails` and `spans` are [tags, 2], as the sister's rows show them. A model of the first release has no marks."""
    if parent.flat_band is None:
        return {}
    marks: Any = parent
    margins = ENVELOPE_MARGIN * np.ptp(spans, axis=1)
    # A quieter transmitter must not pass for a flat line.
    bands = np.array([quiet_band(column) for column in columns])
    moved = {"flat_band": np.where(bands > 0, np.minimum(bands, shift.gain * marks.flat_band), marks.flat_band)}
    with np.errstate(over="ignore"):
        for end, (side, sign) in enumerate((("low", -1), ("high", 1))):
            # Times the sign, outward is upward.
            edge = sign * spans[:, end]
            rail, rest, known = (getattr(parent, f"{name}_{side}") for name in ("rail", "rest", "known"))
            # A transmitter saturates, and a damper shuts, at the same reading on both units, or at the moved one.
            ends = np.array([sign * rail, sign * shift.of(rail), sign * rails[:, end]])
            ends[:2] = np.where((ends[:2] > edge) & (np.abs(rail) < sys.float_info.max), ends[:2], np.inf)
            moved[f"rail_{side}"] = sign * ends.min(axis=0)
            rests = np.minimum(sign * rest, sign * shift.of(rest))
            moved[f"rest_{side}"] = np.where(np.abs(rest) < sys.float_info.max, sign * rests, rest)
            moved[f"known_{side}"] = sign * np.maximum(sign * shift.of(known), edge + margins)
    return {name: values.clip(-sys.float_info.max, sys.float_info.max) for name, values in moved.items()}
