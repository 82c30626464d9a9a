"""The state of every tag at a tick."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)  # A frozen one takes half as long to make as a sensor takes to step.
class Frame:
    """Every tag at one tick of one period, never changed. A value is NaN exactly where its quality is bad."""

    time_ns: int  # UTC. It labels the results and may step.
    steady_ns: int  # Starts as UTC and never steps, not even between runs; gaps and timers use it.
    period_ns: int  # The sensors of this period are due.
    tags: tuple[str, ...]
    values: NDArray[np.float64]
    qualities: NDArray[np.int8]  # Of `Quality`.
    reasons: Mapping[str, str]  # For tags that are not good, worded to follow the tag's name.
    sampled_ns: int = 0  # On the monotonic clock of a live run. Its results age from then.
    # The source's time of each reference tag's value, where it has one.
    stamps_ns: Mapping[str, int] = field(default_factory=dict)
