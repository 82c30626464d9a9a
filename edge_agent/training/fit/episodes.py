"""Periods in which the target kept far from what ordinary inputs explain, as it does before a recalibration."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import find_objects, label, median_filter

from edge_agent.kernels import Floats, Ints
from edge_agent.training.prepare.normal_inputs import Cloud
from edge_agent.training.prepare.record import Record, thinned

_MEDIAN_SAMPLES = 75
# In standard deviations of the usual error: an episode reaches the first, and lasts while it is above the second.
_PEAK, _EDGE = 4.0, 2.0
_ORDINARY_SHARE = 0.95
_JUDGED_ROWS = 20_000
_MOST_JUDGED = 20


class Episode(NamedTuple):
    first: int  # Ticks, both included.
    last: int
    excess: float  # Of the target over its estimate, at the worst.
    fades: bool  # It is at its worst early on, as the time after a cleaning is in a history that is mostly fouled.


def find_episodes(record: Record, residuals: Floats) -> list[Episode]:
    """The worst first. `residuals` [T] are the target less estimates from folds that left their tick out.

    Where the inputs were new to that fold, the model is as likely to be wrong as the sensor, and nothing is said.
    """
    rows = record.rows
    if len(rows) < 4 * _MEDIAN_SAMPLES:
        return []
    usual = 1.48 * np.median(np.abs(residuals[rows]))
    levels = median_filter(residuals[rows], _MEDIAN_SAMPLES)
    periods = [period for (period,) in find_objects(label(np.abs(levels) > _EDGE * usual)[0])]
    periods.sort(key=lambda period: -np.abs(levels[period]).max())
    episodes = []
    for period in periods[:_MOST_JUDGED]:
        excess = max(levels[period].min(), levels[period].max(), key=abs)
        if abs(excess) > _PEAK * usual and _are_ordinary(record, rows[period]):
            early, _, late = (abs(np.median(third)) for third in np.array_split(levels[period].repeat(3), 3))
            episodes.append(Episode(int(rows[period][0]), int(rows[period][-1]), float(excess), early > 1.3 * late))
    return episodes


def _are_ordinary(record: Record, rows: Ints) -> bool:
    fold = record.folds[record.blocks_of(rows)[len(rows) // 2]]
    others = np.setdiff1d(record.fitted_in(fold), rows)
    during, elsewhere = (record.signals[thinned(some, _JUDGED_ROWS)].astype(float) for some in (rows, others))
    cloud = Cloud.of(elsewhere)
    own, usual = (cloud.distance(cloud.standardise(inputs)) for inputs in (during, elsewhere))
    return bool(np.median(own) <= np.quantile(usual, _ORDINARY_SHARE))
