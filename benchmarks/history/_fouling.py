"""A drifted history to inject into any record: a sawtooth between cleanings, and occasional true measurements."""

from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.simulation.traverses import traverses


class Sawtooth(NamedTuple):
    errors: Floats  # The gain error at each row.
    cleanings: Ints  # The first row after each.


def sawtooth(rows: int, teeth: int, random: np.random.Generator, depths: tuple[float, float] = (0.05, 0.1)) -> Sawtooth:
    """Teeth of uneven length, each sinking evenly from nothing to a depth of its own."""
    cleanings = ((np.arange(1, teeth) + random.uniform(-0.3, 0.3, teeth - 1)) * rows / teeth).astype(np.int64)
    lengths = np.diff(cleanings, prepend=0, append=rows)
    return Sawtooth(np.concatenate([np.linspace(0, -random.uniform(*depths), length) for length in lengths]), cleanings)


def traverse_column(truth: Floats, count: int, random: np.random.Generator) -> Floats:
    """NaN between the traverses."""
    column = np.full(len(truth), np.nan)
    for row, factor in traverses(len(truth), count, random).items():
        column[row] = truth[row] * factor
    return column
