"""Which ticks stand for a history that has too many tags to hold whole."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.historian.sampling.samples import Samples

# Enough to show the longest dead time several times over, and the target's noise from tick to tick.
_RUN_TICKS = 2000
_SHORTEST_RUN_TICKS = 50


class Around(NamedTuple):
    """An excerpt shows what led up to this tag's samples."""

    tag: str
    delay_ns: int  # From taking a sample to logging it.


def excerpt_ticks(time_ns: NDArray[np.int64], samples: Samples, delay_ns: int, most: int) -> NDArray[np.int64]:
    """At most so many of the ticks, in runs that are spread evenly over the samples.

    A lab's samples are few, so each of them gets a short run. A value that is only repeated is no new sample.
    """
    known = np.flatnonzero(np.isfinite(samples.values))
    logged_ns = samples.time_ns[known[np.diff(samples.values[known], prepend=np.nan) != 0]]
    run = most // max(len(logged_ns), 1)
    run = min(run if run >= _SHORTEST_RUN_TICKS else _RUN_TICKS, most)
    count = min(most // run, len(logged_ns))
    logged_ns = logged_ns[np.arange(1, count + 1) * len(logged_ns) // max(count, 1) - 1]
    logged, taken = (np.searchsorted(time_ns, times_ns) for times_ns in (logged_ns, logged_ns - delay_ns))
    ticks = np.append(taken[:, None] - np.arange(run - 1), logged) if count else np.arange(most)
    return np.unique(time_ns.take(ticks, mode="clip"))
