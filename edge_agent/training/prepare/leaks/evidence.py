"""What a sample of the history shows of how each tag moves with the hard sensor's reading."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.training.prepare.stepwise import Stepwise, centred, correlations

JUDGED_ROWS = 4096
COPY_LAGS = 32
SUSPECT = 0.12  # The correlation of jitter at which a tag is looked at.

_FEWEST_STEPS = 200
_LAGS = 4  # A calculation may run some ticks behind its operands.
_SHORTLIST = 20
# Mean products of moves over one tick, against those over four: 1 for noise, and at most 1/4 for a wandering process.
_NOISE_LIKE = 0.5


class Tie(NamedTuple):
    """How a tag hangs on the hard sensor's reading."""

    reason: str  # Follows the tag's name; empty for a mere suspect.
    slope: float  # The tag's change for one unit of error in the reading.
    leaks: bool


class Evidence:
    """A few thousand of the target's samples, in runs. The last column is the reading."""

    def __init__(self, inputs: Floats, reading: Floats, ticks: Ints) -> None:
        self.count = inputs.shape[1]
        self.raw = np.column_stack([inputs[ticks], reading[ticks]])
        self.means = np.nansum(self.raw, axis=0) / np.isfinite(self.raw).sum(axis=0).clip(1)
        reach = _LAGS + 4
        unbroken = reach + np.flatnonzero(ticks[reach:] - ticks[:-reach] == reach)
        self.dense = len(unbroken) >= _FEWEST_STEPS
        self.lags = range(_LAGS if self.dense else 1)
        rows = unbroken if self.dense else np.arange(4, len(ticks))
        # A stop or a typo would outweigh all the other rows.
        moves = np.abs(np.diff(self.raw[:, -1], prepend=self.raw[0, -1]))
        wild = np.convolve(moves > np.quantile(moves, 0.995), np.ones(reach))[rows] > 0
        self.rows = rows if wild.mean() > 0.5 else rows[~wild]

    @cached_property
    def logs(self) -> Floats:
        return np.asarray(np.log(np.where(self.raw > 0, self.raw, np.nan)))

    def levels(self, columns: int | list[int] | slice, lag: int = 0, *, logs: bool = False) -> Floats:
        return (self.logs if logs else self.raw)[:, columns][self.rows - lag]

    def moves(self, columns: int | list[int] | slice, ticks: int, lag: int = 0) -> Floats:
        return centred(self.levels(columns, lag) - self.levels(columns, lag + ticks))

    def jitter(self, columns: int | list[int] | slice, lag: int = 0, *, logs: bool = False) -> Floats:
        """Second differences, which leave little of anything slow."""
        now, last, before = (self.levels(columns, lag + back, logs=logs) for back in range(3))
        return centred(now - 2 * last + before)

    @cached_property
    def jitters(self) -> Floats:
        """Of every tag, with the wild rows cut back: a ratio is huge while its divisor is near zero."""
        now, last, before = (self.levels(slice(-1), back) for back in range(3))
        jitters = np.nan_to_num(now - 2 * last + before)
        usual, rare = np.quantile(np.abs(jitters), [0.7, 0.99], axis=0)
        limits = np.where(usual > 1e-6 * rare, np.minimum(20 * usual, 2 * rare), 2 * rare)
        return centred(jitters.clip(-limits, limits))

    @cached_property
    def sharing(self) -> Floats:
        """[lag, tag]: the correlation of each tag's jitter with the reading's earlier one."""
        return np.array([correlations(self.jitters, self.jitter(-1, lag)) for lag in self.lags])

    @cached_property
    def shortlist(self) -> list[int]:
        """The tags that move most with the reading, alone or beside others."""
        if self.count <= 2 * _SHORTLIST:
            return list(range(self.count))
        found = set(np.argsort(-np.abs(self.sharing).max(axis=0))[:_SHORTLIST].tolist())
        for lag in self.lags[:2]:
            fit = Stepwise(self.jitters, self.jitter(-1, lag))
            for _ in range(_SHORTLIST // 2):
                best = np.argsort(-fit.shares())[:2]
                found.update(best.tolist())
                fit.take(self.jitters[:, best[0]])
        return sorted(found)

    def likely_copies(self) -> list[int]:
        """A quick sieve before the exact test."""
        moves = centred(np.diff(self.raw, axis=0))
        echoes = [correlations(moves[:, :-1], np.roll(moves[:, -1], lag)) for lag in range(COPY_LAGS)]
        strengths = np.abs(echoes).max(axis=0)
        return [int(j) for j in np.argsort(-strengths)[: 5 * _SHORTLIST] if strengths[j] > 0.1]

    def level_slope(self, j: int) -> float:
        tag, reading = centred(self.levels([j, -1])).T
        return float(np.sign(tag @ reading) * np.sqrt(tag @ tag / (reading @ reading + 1e-300)))

    def rounding(self, j: int, *, logs: bool) -> float:
        """The standard deviation of the error that the tag's least step makes."""
        steps = np.diff(np.unique(self.raw[np.isfinite(self.raw[:, j]), j]))
        least = steps.min(initial=np.inf) if len(steps) else 0.0
        regular = least and np.mean(steps < 1.5 * least) > 0.05
        return float(least / np.sqrt(12) / (abs(self.means[j]) if logs else 1)) if regular else 0.0

    def per_unit(self, j: int, slope: float, *, logs: bool) -> float:
        return float(slope * np.nanmedian(self.raw[:, j]) / np.median(self.raw[:, -1]) if logs else slope)

    def reads_alike(self, j: int) -> bool:
        """Whether the tag could be another instrument on the same quantity."""
        tag, reading = centred(self.levels([j, -1])).T
        near = abs(self.means[j] - self.means[-1]) < 0.1 * abs(self.means[-1]) + 0.5 * reading.std()
        return bool(near and correlations(tag, reading) > 0.3 and 0.5 < self.level_slope(j) < 1.5)

    def is_setpoint(self, j: int) -> bool:
        """Integral action leaves no offset, and a setpoint has no noise: it rests, or it leads."""
        if abs(self.means[j] - self.means[-1]) > 0.05 * self.levels(-1).std() or not self.reads_alike(j):
            return False
        rests = [np.mean(self.levels(k) == self.levels(k, 1)) for k in (j, -1)]
        misses = [np.mean(centred(self.levels(-1) - self.levels(j, lag)) ** 2) for lag in (0, 1, 2)]
        smooth = self.jitter(j).std() < 0.5 * self.jitter(-1).std()
        return bool(rests[0] > 0.7 > rests[1] + 0.4 or (smooth and misses[2] < misses[1] < 0.995 * misses[0]))

    def opposes(self, j: int) -> bool:
        """Whether the tag answers the reading's surprises against the way in which the two move slowly."""
        fit = Stepwise(self.raw[self.rows, :0], centred(self.levels(-1)))
        fit.take(np.column_stack([centred(self.levels(-1, back)) for back in range(1, 5)]))
        answers = np.array([correlations(np.roll(self.moves(j, 1), -lag), fit.residual) for lag in self.lags])
        lag = int(np.argmax(np.abs(answers) > 0.6 * np.abs(answers).max()))
        slow = np.array([part.mean(axis=0) for part in np.array_split(centred(self.levels([j, -1])), 40)])
        plain = abs(answers[lag]) > max(SUSPECT, 5 / np.sqrt(len(self.rows)))
        noisy = lag > 0 or self.is_noise(-1, 0)
        return bool(plain and noisy and np.sign(answers[lag]) * correlations(slow[:, 0], slow[:, 1]) < -0.3)

    def is_noise(self, j: int, lag: int) -> bool:
        """Whether what the tag shares with the reading is gone again within a few ticks."""
        quick, slower = (self.moves(j, ticks) @ self.moves(-1, ticks, lag) for ticks in (1, 4))
        return bool(quick * np.sign(slower) > _NOISE_LIKE * abs(slower) or abs(quick) > abs(slower))

    def lasting_variance(self, j: int) -> float:
        return float(np.mean(centred(self.levels(j)) * centred(self.levels(j, 6))))


def slope_of(effect: Floats, cause: Floats) -> float:
    return float(effect @ cause / (cause @ cause + 1e-300))


def one_for_one(slopes: Floats | Sequence[float], tolerance: float) -> Flags:
    return np.asarray(np.abs(np.abs(slopes) - 1) < tolerance)


def remainders(others: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    gram, pair = others.T @ others, np.column_stack([a, b])
    left = pair - others @ np.linalg.solve(gram + np.diag(1e-10 * np.diag(gram) + 1e-300), others.T @ pair)
    return left[:, 0], left[:, 1]
