"""The linear network, ŷ = w·x, and the matrix product that the other networks share."""

from dataclasses import dataclass

from edge_agent.kernels import Floats, kernel
from edge_agent.networks.arrays import pack, require
from edge_agent.networks.lanes import LANES, add_lanes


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
    width = len(total)
    if width < LANES:
        for j in range(len(x)):
            for i in range(width):
                total[i] += x[j] * matrix[j * width + i]
        return
    for first in range(0, width, LANES):
        start = min(first, width - LANES)  # The last eight may overlap those before.
        add_lanes(total, matrix, x, start, first - start)
