"""What a row of the benchmark reports."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Figure(NamedTuple):
    work: str
    ours: str
    beside: str
    measured: str
    target: str
    met: bool


class Mismatch(Exception):
    """The two sides did not do the same work, so their times say nothing."""


def require_same(what: str, ours: ArrayLike, theirs: ArrayLike, tolerance: float) -> None:
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    if not len(ours) or ours.shape != theirs.shape:
        raise Mismatch(f"{what}: {len(ours)} numbers beside {len(theirs)}")
    if not (worst := np.abs(ours - theirs).max()) <= tolerance:
        raise Mismatch(f"{what}: the numbers differ by {worst:.3g}, and {tolerance:.3g} is allowed")
