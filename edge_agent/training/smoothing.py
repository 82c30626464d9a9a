"""The first-order filter, which SciPy has only in a package that takes longer to import than a small fit takes."""

import numpy as np

from edge_agent.kernels import Floats, long_kernel


def smoothed(values: Floats, ticks: float, start: Floats | float = 0.0) -> Floats:
    """Along the first axis, from the level `start`: each row moves the level by 1/`ticks` of the way to it."""
    levels = np.array(values, np.float64, order="C")
    levels[:1] += (ticks - 1) * start
    _smooth(levels.reshape(-1), levels[:1].size, 1 / ticks)
    return levels


@long_kernel
def _smooth(levels: Floats, width: int, weight: float) -> None:
    for place in range(len(levels)):
        levels[place] = weight * levels[place] + ((1 - weight) * levels[place - width] if place >= width else 0.0)
