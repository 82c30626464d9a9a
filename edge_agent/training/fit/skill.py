"""Whether estimates beat the target's mean by more than chance would."""

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.training.learners.dead_times import autocorrelation, whitened
from edge_agent.training.prepare.record import Record

# Chance alone takes this much off the mean's error: a fixed share, or a few samples' worth.
_LUCKY_SHARE = 0.01
_LUCKY_SAMPLES = 4
# Below this share of the mean's error no further evidence is asked for.
_PLAINLY_BETTER = 0.4
_STANDARD_ERRORS = 3.0
_FAR_AHEAD = 0.7
_JUDGED_ROWS = 200_000
# The validation rows' own mean is known only afterwards, so a model may trail it by this much: an R² of -0.1.
_HINDSIGHT = 1.05


def beats_the_mean(record: Record, estimates: Floats, means: Floats) -> bool:
    """`estimates` and `means` [T] are both from folds that left their tick out.

    Two signals that wander slowly agree by chance for long stretches, so a modest gain counts only if the estimate
    also follows the target, in its level or in its moves, more closely than their few independent samples would.
    """
    ratio = min(_error_ratio(estimates, means, record.target, rows) for rows in (record.rows, record.rolling_rows))
    if ratio > 1 - max(_LUCKY_SHARE, _LUCKY_SAMPLES / len(record.rows)):
        return False
    rows = record.sample(_JUDGED_ROWS, run=_JUDGED_ROWS // 10)
    follows = record.follows(rows)
    levels = np.column_stack([record.target[rows], estimates[rows]])
    levels -= levels.mean(axis=0)
    moves = whitened(levels, follows, autocorrelation(levels[:, 0], follows))
    return ratio < _PLAINLY_BETTER or max(_agreement(levels), _agreement(moves)) > _STANDARD_ERRORS


def follows_the_target(record: Record, estimates: Floats, means: Floats) -> bool:
    """False where R² on the validation rows is clearly below 0, so that one constant would have done better there.

    A plant that held steady there leaves little to explain, so a model far ahead of the earlier mean is excused.
    """
    rows = record.rolling_rows
    hindsight = np.full(len(means), record.target[rows].mean())
    explains = _error_ratio(estimates, hindsight, record.target, rows) < _HINDSIGHT
    return explains or _error_ratio(estimates, means, record.target, rows) < _FAR_AHEAD


def _error_ratio(estimates: Floats, guesses: Floats, target: Floats, rows: Ints) -> float:
    error, guessed = (np.linalg.norm(values[rows] - target[rows]) for values in (estimates, guesses))
    return float(error / guessed) if guessed else np.inf


def _agreement(pair: Floats) -> float:
    """The two columns' correlation in standard errors, by Bartlett's formula.

    It is summed over all lags, since noise hides a long memory at lag one.
    """
    sizes = np.linalg.norm(pair, axis=0)
    if not sizes.all():
        return 0.0
    a, b = (pair / sizes).T
    size = 1 << (2 * len(pair)).bit_length()
    own = [np.fft.irfft(np.abs(np.fft.rfft(column, size)) ** 2)[: len(pair) // 4] for column in (a, b)]
    return float(a @ b * np.sqrt(len(pair) / max(2 * float(own[0] @ own[1]) - 1, 1)))
