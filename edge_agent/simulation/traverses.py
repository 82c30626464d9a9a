"""Occasional true measurements, as a crew takes them."""

import numpy as np

_NOISE = 0.01  # One standard deviation, as a share of the value.


def traverses(rows: int, count: int, random: np.random.Generator) -> dict[int, float]:
    """Rows at random, each with the factor by which its traverse misses the true value."""
    chosen = np.sort(random.choice(rows, count, replace=False))
    return dict(zip(chosen.tolist(), random.normal(1, _NOISE, count).tolist(), strict=True))
