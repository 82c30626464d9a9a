"""The few rows that are grossly wrong, told from a process's real extremes by the gap between them and the rest.

Real peaks come in every size, so they thin out gradually. Dropouts, test signals and typing slips stand apart.
"""

import numpy as np

from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.training.prepare.record import thinned

_MOST_SHARE = 0.03
_GAP = 2.5  # The smallest outlier is this many times the largest ordinary size.
_JUDGED_ROWS = 20_000
_SHORTEST_RUN_TICKS = 3
_STATE_TICKS = 30
_STATE_RECURRENCES = 3


def outlying_inputs(inputs: Floats) -> Flags:
    """Rows of [T, m] whose combination of inputs stands apart. Shorter runs are the spike guard's to handle."""
    rows = np.flatnonzero(~np.isnan(inputs[:, 0]))
    outlying = np.zeros(len(inputs), dtype=bool)
    if len(rows) < max(200, 10 * inputs.shape[1]):
        return outlying
    core = sample = inputs[thinned(rows, _JUDGED_ROWS)]
    scales = sample.std(axis=0).clip(1e-100)
    for _ in range(3):
        # Outliers stretch the covariance toward themselves and so hide; it is refitted on the nearest rows.
        centre = core.mean(axis=0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((core - centre) / scales, rowvar=False)))
        # The floor keeps a tag that rests at one value from making an outlier of its every move.
        whitening = axes / np.sqrt(variances.clip(0) + 1e-3) / scales[:, None]
        sizes = np.linalg.norm((sample - centre) @ whitening, axis=1)
        core = sample[sizes <= np.quantile(sizes, 1 - _MOST_SHARE)]
    parts = np.array_split(rows, 1 + len(rows) // _JUDGED_ROWS)
    sizes = np.concatenate([np.linalg.norm((inputs[part] - centre) @ whitening, axis=1) for part in parts])
    outlying[rows] = foreign(inputs, rows, _apart(sizes))
    runs = np.cumsum(np.diff(outlying, prepend=False))
    return np.asarray(outlying & (np.bincount(runs)[runs] >= _SHORTEST_RUN_TICKS))


def foreign(inputs: Floats, rows: Ints, apart: Flags) -> Flags:
    """Of the rows that stand apart, those that are not the plant's own.

    A switch that is seldom on is the plant's own, and so is a state that lasts and comes back again and again.
    """
    apart = apart.copy()
    for column in (column[rows] for column in inputs.T) if apart.any() else ():
        if len(np.unique(column)) == 2:
            apart &= column == np.median(column)
    episodes = np.flatnonzero(np.diff(apart, prepend=False, append=False)).reshape(-1, 2)
    lasting = episodes[episodes[:, 1] - episodes[:, 0] >= _STATE_TICKS]
    for first, end in lasting if len(lasting) >= _STATE_RECURRENCES else ():
        apart[first:end] = False
    return apart


def outlying_samples(inputs: Floats, target: Floats) -> Flags:
    """Samples of the target that lie outside the range of all the others, and that the inputs do not explain."""
    rows = np.flatnonzero(np.isfinite(target))
    values = target[rows]
    low, high = np.quantile(values, [_MOST_SHARE, 1 - _MOST_SHARE])
    fitted = thinned(rows[(values >= low) & (values <= high)], _JUDGED_ROWS)
    centre, scales = inputs[fitted].mean(axis=0), inputs[fitted].std(axis=0).clip(1e-100)
    level = target[fitted].mean()
    gains = np.linalg.lstsq((inputs[fitted] - centre) / scales, target[fitted] - level, rcond=1e-3)[0] / scales
    residuals = values - level - ((inputs @ gains)[rows] - centre @ gains)
    apart = _apart(np.abs(residuals - np.median(residuals)))
    low, high = values[~apart].min(), values[~apart].max()
    outlying = np.zeros(len(target), dtype=bool)
    outlying[rows] = apart & (np.maximum(low - values, values - high) > 0.25 * (high - low)) & (high > low)
    return outlying


def _apart(sizes: Floats) -> Flags:
    """The sizes above the lowest wide gap among the largest few."""
    largest = np.sort(sizes)[-int(_MOST_SHARE * len(sizes)) - 2 :]
    gaps = np.flatnonzero(largest[1:] > _GAP * largest[:-1])
    return sizes > (largest[gaps[0]] if len(gaps) else np.inf)
