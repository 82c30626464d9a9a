"""Typing slips and one-reading glitches: single values far beyond all that the tag reaches and keeps."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import median_filter

from edge_agent.kernels import Flags, Floats, Ints

# Two wrong readings in a row leave the median of so many untouched.
_LASTING_READINGS = 5
_FEWEST_READINGS = 100
# A typo lies this far beyond the lasting range: in widths of that range, and in the tag's own large wiggles.
_WIDTHS = 0.5
_WIGGLES = 4.0
# More than this share of such values are the tag's nature.
_MOST_SHARE = 0.03
# Among many tags, some leap together by chance.
_TAGS_PER_CHANCE_LEAP = 50
# Times the least that makes a typo.
_BEYOND_ANY_PLANT = 10.0


def find_typos(columns: Sequence[Floats]) -> list[Ints]:
    """The ticks of each column's typos; NaN is a bad value. Where several tags leap at once, the plant moved."""
    leaping, found = np.zeros(len(columns[0]), np.int64), []
    for column in columns:
        excess = _excess(column)
        leaping += excess > 0
        found.append((np.flatnonzero(excess > 1), excess[excess > 1]))
    together = 1 + len(columns) // _TAGS_PER_CHANCE_LEAP
    return [ticks[(leaping[ticks] <= together) | (excess > _BEYOND_ANY_PLANT)] for ticks, excess in found]


def is_leap(column: Floats) -> Flags:
    """Whether the plant made it or a slip, one such reading does not show what is normal."""
    return _excess(column) > 1


def mend(column: Floats, typos: Flags) -> None:
    """Hold the last sound reading, as the spike guard does live. A gap would cost the rows after it as well."""
    last_sound = np.maximum.accumulate(np.where(typos, 0, np.arange(len(column))))
    column[typos] = np.where(typos[last_sound], np.nan, column[last_sound])[typos]


def _excess(column: Floats) -> Floats:
    """How far each value lies beyond the lasting range, where 1 makes a typo; 0 where it is no leap at all."""
    present, excess = np.isfinite(column), np.zeros(len(column))
    values = column[present]
    if len(values) < _FEWEST_READINGS:
        return excess
    lasting = median_filter(values, _LASTING_READINGS, mode="mirror")
    low, high = lasting.min(), lasting.max()
    outside = np.flatnonzero((values < low) | (values > high))
    if high > low and len(outside):
        wiggles = np.abs(values - lasting, out=lasting)
        wiggle = _WIGGLES * np.quantile(wiggles, 1 - _MOST_SHARE)
        leaps = outside[wiggles[outside] > wiggle]
        beyond = np.maximum(values[leaps] - high, low - values[leaps])
        excess[np.flatnonzero(present)[leaps]] = beyond / max(_WIDTHS * (high - low), wiggle)
    return excess
