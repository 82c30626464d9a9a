"""Where the residual jumps and stays, and whose jump it is."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from edge_agent.kernels import Floats
from edge_agent.training.sensor_error.yardstick import spread

# The rows compared on either side, as shares of the record: the short for many teeth, the long for a noisy sensor.
_WINDOW_SHARES = (1 / 400, 1 / 80)
_FEWEST_WINDOW_ROWS = (5, 12)  # In a short record, and in any other.
_STANDS_OUT_SD = 4.5
_MOST_JUMPS = 100
LARGE_JUMP = 0.03  # Of the target's scale. Real plants show smaller ones for reasons of their own, such as a wash.
# In squared standard deviations, by which an input must explain a jump better than the target does.
_BLAME_MARGIN = 9.0


class Jump(NamedTuple):
    row: int  # The first after it.
    size: float
    window: int  # The rows on either side that showed it.


def find_jumps(residuals: Floats, smallest: float) -> list[Jump]:
    """In order. These are candidates: a record with heavy tails has many, which the fitted curve must bear out."""
    found: list[Jump] = []
    fewest = int(np.clip(len(residuals) // 40, *_FEWEST_WINDOW_ROWS))
    for window in sorted({max(int(share * len(residuals)), fewest) for share in _WINDOW_SHARES}):
        if len(residuals) < 10 * window:
            break
        levels = median_filter(residuals, window)[window // 2 :][: len(residuals) - window + 1]
        changes = levels[window:] - levels[:-window]
        sizes = np.abs(changes - np.median(changes))
        for peak in _peaks(sizes, max(_STANDS_OUT_SD * spread(changes), smallest), window):
            middle = levels[peak] + changes[peak] / 2
            sides = np.sign(changes[peak]) * (residuals[peak : peak + 2 * window] - middle)
            reach = abs(changes[peak])
            row = int(peak + 1 + np.argmin(np.cumsum(sides.clip(-reach, reach))[:-1]))
            if all(abs(row - other.row) >= window for other in found):
                found.append(Jump(row, float(changes[peak]), window))
    return sorted(found[:_MOST_JUMPS])


def _peaks(sizes: Floats, lowest: float, apart: int) -> list[int]:
    """The highest first, and none near a higher one. A flat top counts at its middle."""
    firsts = np.flatnonzero(np.diff(sizes, prepend=np.nan))
    levels, middles = sizes[firsts], (firsts[1:-1] + firsts[2:] - 1) // 2
    tops = middles[(levels[1:-1] > np.maximum(levels[:-2], levels[2:])) & (levels[1:-1] >= lowest)]
    peaks: list[int] = []
    while len(tops) and len(peaks) < _MOST_JUMPS:
        peaks.append(int(tops[sizes[tops].argmax()]))
        tops = tops[np.abs(tops - peaks[-1]) >= apart]
    return peaks


def is_an_inputs(jump: Jump, signals: Floats, readings: Floats, others: list[Jump]) -> bool:
    """Whether one of the inputs, `signals` [n, k], jumped and not the target.

    A recalibrated input moves the residual just as a cleaned target does. With d the shift of all tags across the
    jump, and P the inverse covariance of such shifts elsewhere, the tag that moved alone has the largest (Pd)ⱼ²/Pⱼⱼ.
    """
    window = jump.window
    tags = np.column_stack([signals, (readings - readings.mean()) / readings.std()])
    means = uniform_filter1d(tags, window, axis=0)
    places = np.arange(window, len(tags) - window, window // 2)
    places = places[np.abs(places[:, None] - [other.row for other in others]).min(axis=1) >= window]
    if len(places) < 2 * tags.shape[1]:
        return False
    usual = means[places + window // 2] - means[places - (window + 1) // 2]
    precision = np.linalg.inv(usual.T @ usual / len(usual) + 1e-5 * np.eye(tags.shape[1]))
    shift = tags[jump.row : jump.row + window].mean(axis=0) - tags[max(jump.row - window, 0) : jump.row].mean(axis=0)
    pulls, own = precision @ shift, np.diag(precision)
    scores = pulls**2 / own
    if scores.max() <= scores[-1] + _BLAME_MARGIN:
        return False
    # An input may make an odd move just as the target is cleaned. Then putting it right leaves a large jump.
    j = scores.argmax()
    left = (pulls[-1] - precision[-1, j] * pulls[j] / own[j]) ** 2 / (own[-1] - precision[-1, j] ** 2 / own[j])
    return bool(abs(jump.size) < LARGE_JUMP or min(left, scores[-1]) < max(_BLAME_MARGIN, scores[-1] / 4))
