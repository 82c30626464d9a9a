"""What normal inputs look like, learned so that a few bad training rows do not change the picture."""

from dataclasses import dataclass

import numpy as np

from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.training.prepare.outliers import foreign
from edge_agent.training.prepare.record import chunks, thinned
from edge_agent.training.prepare.typos import is_leap

# No two instruments agree for ever to better than this share of their standard deviation.
_AGREEMENT = 0.05
_JUDGED_ROWS = 100_000


@dataclass(frozen=True)
class Cloud:
    """The inputs' mean and covariance."""

    mean: Floats
    deviation: Floats
    precision: Floats  # Of the standardised inputs.

    @classmethod
    def of(cls, rows: Floats, deviation: Floats | None = None) -> "Cloud":
        mean = rows.mean(axis=0)
        if deviation is None:
            deviation = np.maximum(rows.std(axis=0), 1e-9 * np.maximum(np.abs(mean), 1e-9))
        z = (rows - mean) / deviation
        covariance = z.T @ z / len(z) + _AGREEMENT**2 * np.eye(len(mean))
        return cls(mean, deviation, np.ascontiguousarray(np.linalg.inv(covariance)))

    @classmethod
    def at(cls, inputs: Floats, ticks: Ints, deviation: Floats | None = None) -> "Cloud":
        """Of these rows of the inputs, or enough of them."""
        return cls.of(inputs[thinned(ticks, _JUDGED_ROWS)], deviation)

    def standardise(self, rows: Floats) -> Floats:
        return (rows - self.mean) / self.deviation

    def distance(self, z: Floats) -> Floats:
        """The squared Mahalanobis distance of each standardised row."""
        distance: Floats = np.einsum("ij,ij->i", z @ self.precision, z)
        return distance

    def errors(self, z: Floats) -> Floats:
        """How far each input is above what the others imply, in standard deviations."""
        return z @ self.precision / np.diag(self.precision)


def plausible(values: Floats) -> Flags:
    """False for a value, such as -9999, that lies farther beyond the bulk than the bulk is wide."""
    low, high = np.quantile(values, [0.02, 0.98], axis=0, method="nearest")
    # A tag that mostly stands still has no bulk to judge by.
    width = np.where(high > low, high - low, np.inf)
    within: Flags = (values >= low - 1.5 * width) & (values <= high + 1.5 * width)
    return within


def believed_values(column: Floats) -> Floats:
    """The values that set a tag's known range."""
    values = column[np.isfinite(column) & ~is_leap(column)]
    return values[plausible(values)]


def ordinary_rows(inputs: Floats, ticks: Ints) -> Ints:
    """These ticks, less the few that are grossly wrong, in one input or in their combination."""
    candidates = np.logical_and.reduce([plausible(column[ticks]) for column in inputs.T])
    if candidates.mean() < 0.5:
        return ticks
    core = candidates
    deviation = Cloud.at(inputs, ticks[core]).deviation
    # Bad rows stretch the covariance toward themselves and so hide. Refitting on the nearest rows shows them.
    for _ in range(3):
        cloud = Cloud.at(inputs, ticks[core], deviation)
        parts = (cloud.standardise(inputs[some]).clip(-1e6, 1e6) for some in chunks(ticks))
        distance = np.concatenate([cloud.distance(z) for z in parts])
        usual = np.quantile(distance[candidates], 0.97)
        core = candidates & (distance <= usual)
    apart = candidates & (distance > 15 * max(usual, inputs.shape[1]))
    return np.asarray(ticks[candidates & ~foreign(inputs, ticks, apart)])


def frozen_ticks(values: Floats, fewest_ticks: int) -> int:
    """So many equal values in a row mean that the tag is frozen; 0 for one that stands still by nature."""
    runs = np.diff(np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]])))
    if len(runs) < 100 or len(runs) < len(values) / 50:
        return 0
    # One freeze in the training rows must not hide the next. A tag that often rests, at a limit say, may.
    second_longest = np.partition(runs, -2)[-2]
    return int(max(fewest_ticks, 5 * min(runs.max(), 3 * second_longest)))
