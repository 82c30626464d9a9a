"""What every array of a network must satisfy. Kernels check no index, so nothing reaches them unchecked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# With every weight below this and every signal clipped, no sum of products can overflow.
LARGEST_WEIGHT = 1e12


def require(
    name: str, array: NDArray[Any], *shape: int, low: float = -LARGEST_WEIGHT, high: float = LARGEST_WEIGHT
) -> None:
    """Raise ValueError unless the array has this shape and lies within these bounds."""
    if array.shape != shape or array.dtype not in (np.float64, np.int64):
        raise ValueError(f"{name} is {array.dtype}{list(array.shape)}, not 64-bit numbers of shape {list(shape)}")
    if not ((array >= low) & (array <= high)).all():
        raise ValueError(f"{name} has a value outside {low:g} to {high:g}")


def pack(*parts: Any) -> NDArray[np.float64]:
    """Numbers and arrays end to end, as the one flat array that a kernel reads."""
    return np.concatenate([np.asarray(part, dtype=np.float64).ravel() for part in parts])
