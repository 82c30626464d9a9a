"""The linear network, ŷ = w·x, and the matrix product that the other networks share."""

from dataclasses import dataclass

import numpy as np

from edge_agent.kernels import Floats, kernel
from edge_agent.networks.arrays import pack, require


@dataclass(frozen=True, eq=False)
class Linear:
    weights: Floats  # [features]

    def __post_init__(self) -> None:
        require("linear weights", self.weights, self.features)

    @property
    def features(self) -> int:
        return self.weights.size

    @property
    def state_size(self) -> int:
        return 0

    def packed(self) -> Floats:
        return pack(self.weights)


@kernel
def linear_forward(packed: Floats, x: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += packed[j] * x[j]
    return total


@kernel
def add_product(total: Floats, matrix: Floats, x: Floats) -> None:
    """total += x·M, for M flat with one row per element of x."""
    width = np.uint64(len(total))
    for j in range(len(x)):
        row, factor = np.uint64(j) * width, x[j]
        for i in range(width):
            total[i] += matrix[row + np.uint64(i)] * factor
