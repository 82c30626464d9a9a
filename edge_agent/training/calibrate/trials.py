"""Trials of the fitted networks: what a wrong input, a reconstructed input and a gap do to the estimate."""

import numpy as np

from edge_agent.core.model.mechanism import with_derived
from edge_agent.kernels import Flags, Floats
from edge_agent.networks.ensemble import Ensemble
from edge_agent.training.cores import side_by_side
from edge_agent.training.prepare.normal_inputs import Cloud
from edge_agent.training.smoothing import smoothed

_STRETCHES = 5
_STRETCH_ROWS = 1200
_GAPS_TICKS = (1, 2, 3, 5, 10, 20, 50)
# In drift limits: the most that a negligible input adds to the filtered residual, and that all of them do.
_LARGEST_SHIFT = 0.5
_LARGEST_JOINT_SHIFT = 1.5


class Trials:
    """They run on a few stretches spread over the record, so their cost does not grow with it."""

    def __init__(
        self,
        inputs: Floats,
        starts: Flags,
        ensemble: Ensemble,
        recipe: Floats,
        warm_up_ticks: int,
        ordinary: Flags | bool = True,
    ) -> None:
        self._ensemble, self._recipe, self._warm_up_ticks = ensemble, recipe, warm_up_ticks
        usable = np.flatnonzero(np.isfinite(inputs).all(axis=1) & ordinary)
        self._inputs, self._usable = inputs, usable
        self._stretches = [part[:_STRETCH_ROWS] for part in np.array_split(usable, _STRETCHES)]
        chosen = np.concatenate(self._stretches)
        self._rows = inputs[chosen]
        self._starts = starts[chosen] | (np.diff(chosen, prepend=-2) != 1)
        self._estimate = self._run(self._rows)

    def sensitivity(self, cloud: Cloud) -> Floats:
        """The estimate's mean answer to a lasting error in each input, per standard deviation."""
        nudges = np.diag(cloud.deviation / np.sqrt(np.diag(cloud.precision)))
        answers = [moves.mean() for moves in self._answers(nudges)]
        sensitivity: Floats = np.array(answers) * np.sqrt(np.diag(cloud.precision))
        return sensitivity

    def strength(self, cloud: Cloud) -> Floats:
        """The RMS answer to an error of a whole standard deviation, the worse way: a network's answer is curved."""
        nudges = np.diag(cloud.deviation)
        squares = [[np.mean(moves**2) for moves in self._answers(sign * nudges)] for sign in (1, -1)]
        return np.asarray(np.sqrt(np.max(squares, axis=0)))

    def negligible(self, low: Floats, high: Floats, drift_limit: float, noise: float, filter_ticks: int) -> Flags:
        """The inputs that may jump about in their range, and neither raise a drift alarm nor leave the interval."""
        ticks = np.arange(len(self._rows))
        shares = np.array([0.0, 0.5, 1.0, 0.5])[ticks // min(4 * filter_ticks, max(len(ticks) // 4, 1)) % 4]
        shifts = np.full(len(low), np.inf)
        for index, moves in enumerate(self._answers_to_each(low + shares[:, None] * (high - low))):
            moves = moves[np.isfinite(self._estimate)]
            # A move is NaN where it leaves a derived input undefined, and then no comparison holds.
            if len(moves) and np.quantile(np.abs(moves), 0.95) < noise / 2:
                shifts[index] = np.abs(smoothed(moves, filter_ticks)).max() / drift_limit
        shifts[shifts > _LARGEST_SHIFT] = np.inf
        # Many small effects make a large one. And an estimate that nothing moves is no reason to trust it.
        order = np.argsort(shifts)[:-1]
        return np.isin(np.arange(len(low)), order[np.cumsum(shifts[order]) < _LARGEST_JOINT_SHIFT])

    def ride_error(self, cloud: Cloud, noise: float, target_deviation: float) -> Floats:
        """What reconstructing each input adds to a half-interval of `noise`; -1 where the estimate is then of no use.

        Each stretch is reconstructed with the covariance of the rest of the record.
        """
        count = len(cloud.mean)
        if count < 2:
            return np.full(count, -1.0)
        folds = np.array_split(np.arange(len(self._usable)), _STRETCHES)
        stretches = np.split(self._rows, np.cumsum([len(part) for part in self._stretches])[:-1])
        implied = []
        for fold, rows in zip(folds, stretches, strict=True):
            others = Cloud.at(self._inputs, np.delete(self._usable, fold), cloud.deviation)
            implied.append(rows - others.errors(others.standardise(rows)) * cloud.deviation)
        stand_ins = np.concatenate(implied).clip(self._rows.min(axis=0), self._rows.max(axis=0))
        added = [np.quantile(np.abs(_finite(moves)), 0.95) for moves in self._answers_to_each(stand_ins)]
        half_width = np.hypot(noise, added)
        # It must stay near the model's own accuracy or far below the target's swing, and beat guessing the mean.
        works = (half_width <= max(1.5 * noise, 0.5 * target_deviation)) & (half_width < 2 * target_deviation)
        return np.where(works, np.maximum(half_width - noise, 0.1 * noise), -1.0)

    def longest_gap_ticks(self, tolerance: float) -> int:
        """The longest gap after which, bridged by a straight line, the estimate stays within the tolerance."""
        longest, after = 0, max(self._warm_up_ticks, 1)
        for gap in _GAPS_TICKS:
            firsts = np.arange(after, len(self._rows) - gap - after, gap + after)
            if gap > max(self._warm_up_ticks // 2, 1) or not len(firsts):
                break
            missing = firsts[:, None] + np.arange(gap)
            share = (np.arange(1, gap + 1) / (gap + 1))[:, None]
            rows = self._rows.copy()
            rows[missing] = (1 - share) * rows[firsts - 1, None] + share * rows[firsts + gap, None]
            change = np.nan_to_num(np.abs(self._run(rows) - self._estimate))
            if np.quantile(change[firsts[:, None] + gap + np.arange(after)].max(axis=1), 0.9) > tolerance:
                break
            longest = gap
        return longest

    def _answers(self, nudges: Floats) -> list[Floats]:
        """The estimate's moves when each row of `nudges` is added to the inputs."""
        return side_by_side(lambda nudge: _finite(self._run(self._rows + nudge) - self._estimate), nudges)

    def _answers_to_each(self, stand_ins: Floats) -> list[Floats]:
        """The estimate's moves when each input in turn is replaced by its column of these."""
        replaced = np.eye(stand_ins.shape[1], dtype=bool)
        return side_by_side(lambda one: self._run(np.where(one, stand_ins, self._rows)) - self._estimate, replaced)

    def _run(self, rows: Floats) -> Floats:
        return self._ensemble.run(with_derived(self._recipe, rows), self._starts)[0]


def _finite(values: Floats) -> Floats:
    """A derived input can be undefined on a changed row."""
    finite: Floats = values[np.isfinite(values)]
    return finite if len(finite) else np.zeros(1)
