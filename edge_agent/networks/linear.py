"""The linear network, ŷ = w·x, and the matrix product that the other networks share."""

from dataclasses import dataclass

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
    """total += x·M, for M flat with one row per element of x. Four rows at a time save three stores in four."""
    width, fours = len(total), len(x) // 4 * 4
    for j in range(0, fours, 4):
        a, b, c, d = x[j], x[j + 1], x[j + 2], x[j + 3]
        first = matrix[j * width :]
        second, third, fourth = first[width:], first[2 * width :], first[3 * width :]
        for i in range(width):
            total[i] += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]
    for j in range(fours, len(x)):
        row, factor = matrix[j * width :], x[j]
        for i in range(width):
            total[i] += factor * row[i]
