"""A quick model of the target, to hold its readings against.

It is fitted to the moves within short blocks of rows. A slow error hardly shows there, so the fit cannot explain one
away by an input that happens to be slow too.
"""

from dataclasses import dataclass, replace

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.training.learners.ridge import moments_of, solve_path, squared_errors
from edge_agent.training.smoothing import smoothed

_BLOCKS = 40
_FEWEST_BLOCK_ROWS = 20
_MOST_INPUTS = 16
_CHOOSING_ROWS = 4000
_FILTER_TICKS = (4, 16, 64)
_PENALTIES = np.logspace(-6, 1, 8)
# Residuals within so many ticks are alike, and count as one sample; but no record counts as fewer than the second.
_TICKS_PER_SAMPLE, _FEWEST_SAMPLES = 50, 40
_FARTHEST_SD = 6.0


@dataclass(frozen=True, eq=False)
class Yardstick:
    """At n rows."""

    signals: Floats  # [n, k]: the inputs that it reads, standardised.
    features: Floats  # [n, m]
    moves: Floats  # [n, m], of the features.
    samples: float  # How many independent ones the rows are worth.
    inverse: Floats  # [m, m], of the moves' penalised covariance.

    @classmethod
    def of(cls, inputs: Floats, rows: Ints, readings: Floats) -> "Yardstick":
        """`inputs` [T, any] may have NaN. `readings` are the target's at those rows."""
        columns = _most_telling(inputs, rows, readings)
        seen = np.empty((len(rows), 1 + len(_FILTER_TICKS), len(columns)))
        for place, signal in enumerate(_standardised(inputs[:, j], rows) for j in columns):
            seen[:, :, place] = np.column_stack([signal[rows], *(smoothed(signal, t)[rows] for t in _FILTER_TICKS)])
        current, linear = seen[:, 0], seen.reshape(len(rows), -1)
        moves = moves_of(linear)
        index = linear @ solve_path(moments_of(moves, moves_of(readings)), np.array([1e-3]))[1:, 0]
        index = ((index - index.mean()) / (index.std() or 1.0)).clip(-3, 3)[:, None]
        bent = current.clip(-3, 3)
        curves = 0.2 * np.hstack([bent**2, bent * index, index**2, index**3 / 3])
        features, moves = np.hstack([linear, curves]), np.hstack([moves, moves_of(curves)])

        samples = max(float(np.minimum(np.diff(rows) / _TICKS_PER_SAMPLE, 1).sum()), _FEWEST_SAMPLES)
        features -= features.mean(axis=0)
        return cls(current, features, moves, samples, _penalised_inverse(moves, readings, samples))

    def tuned_to(self, values: Floats) -> "Yardstick":
        return replace(self, inverse=_penalised_inverse(self.moves, values, self.samples))

    def estimates(self, values: Floats) -> Floats:
        """Of these values of the target [n], of which a few may be wild."""
        moves = moves_of(values)
        for _ in range(3):
            weights = self.inverse @ (moves @ self.moves) / len(moves)
            fitted = self.moves @ weights
            reach = 4 * spread(moves - fitted)
            moves = fitted + (moves - fitted).clip(-reach, reach)
        return np.asarray(values.mean() + self.features @ weights)


def spread(values: Floats) -> float:
    """Their standard deviation, from the bulk alone."""
    return float(np.quantile(np.abs(values - np.median(values)), 0.68))


def _penalised_inverse(moves: Floats, values: Floats, samples: float) -> Floats:
    """The penalty is the one with which every other block best predicts the rest, or if greater, the prior's.

    Blocks cannot show that a slow input's weight is wild. The prior is that the features share the target's variance.
    """
    even, target = block_numbers(len(values)) % 2 == 0, moves_of(values)
    halves = [moments_of(moves[half], target[half]) for half in (even, ~even)]
    errors = sum(squared_errors(a, solve_path(b, _PENALTIES)) for a, b in (halves, halves[::-1]))
    covariance = (halves[0] + halves[1])[1:-1, 1:-1] / len(values)
    prior = len(covariance) * np.min(errors) / len(values) / values.var() / samples
    return np.linalg.inv(covariance + max(_PENALTIES[np.argmin(errors)], prior) * np.eye(len(covariance)))


def _standardised(column: Floats, rows: Ints) -> Floats:
    """A bad value is the last good one."""
    good = np.isfinite(column)
    held = column[np.maximum.accumulate(np.where(good, np.arange(len(column)), good.argmax()))]
    # A typo must not set the scale. A switch that is seldom on has no other.
    bulk = held[rows].clip(*np.quantile(held[rows], [0.005, 0.995]))
    signal = (held - bulk.mean()) / (bulk.std() or held[rows].std() or 1.0)
    return np.asarray(np.nan_to_num(signal).clip(-_FARTHEST_SD, _FARTHEST_SD))


def block_numbers(count: int) -> Ints:
    return np.arange(count) * int(np.clip(count // _FEWEST_BLOCK_ROWS, 2, _BLOCKS)) // count


def moves_of(values: Floats) -> Floats:
    """Less the mean of each block."""
    parts = np.split(values, 1 + np.flatnonzero(np.diff(block_numbers(len(values)))))
    return np.concatenate([part - part.mean(axis=0) for part in parts])


def _most_telling(inputs: Floats, rows: Ints, readings: Floats) -> Ints:
    """One by one, the input that explains most of the moves that are left."""
    if inputs.shape[1] <= _MOST_INPUTS:
        return np.arange(inputs.shape[1])
    some = slice(None, None, -(-len(rows) // _CHOOSING_ROWS))
    moves = moves_of(np.column_stack([_standardised(column, rows[some])[rows[some]] for column in inputs.T]))
    left, chosen = moves_of(readings[some]), []
    for _ in range(_MOST_INPUTS):
        sizes = np.einsum("ij,ij->j", moves, moves) + 1e-6 * len(moves)
        chosen.append(best := int(np.argmax((left @ moves) ** 2 / sizes)))
        moves -= np.outer(moves[:, best], moves[:, best] @ moves / sizes[best])
    return np.unique(chosen)
