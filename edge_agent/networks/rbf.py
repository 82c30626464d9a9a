"""The Gaussian RBF network with one spread per centre: ŷ = Σₙ wₙ exp(−‖s∘x − cₙ‖² / 2σₙ²)."""

from dataclasses import dataclass

import numpy as np

from edge_agent.kernels import Floats, allocating_kernel, kernel
from edge_agent.networks.activation import decay
from edge_agent.networks.arrays import pack, require
from edge_agent.networks.linear import add_product

_BLOCK_ROWS = 128


@dataclass(frozen=True, eq=False)
class Rbf:
    scales: Floats  # [features] s, which sets how much each feature counts in a distance
    centres: Floats  # [centres, features], in scaled units
    spreads: Floats  # [centres]
    weights: Floats  # [centres]

    def __post_init__(self) -> None:
        count = self.weights.size
        require("RBF scales", self.scales, self.features)
        require("RBF centres", self.centres, count, self.features)
        require("RBF spreads", self.spreads, count, low=1e-12)
        require("RBF weights", self.weights, count)

    @property
    def features(self) -> int:
        return self.scales.size

    @property
    def state_size(self) -> int:
        return self.weights.size

    def packed(self) -> Floats:
        """The number of centres, then w, 1/2σ², s, and the centres feature by feature."""
        return pack(self.weights.size, self.weights, 0.5 / self.spreads**2, self.scales, self.centres.T)


@kernel
def rbf_forward(packed: Floats, x: Floats, distances: Floats) -> float:
    """One row. `distances` is scratch, one per centre."""
    count = len(distances)
    weights, sharpness, scales = packed[1:], packed[1 + count :], packed[1 + 2 * count :]
    centres = scales[len(x) :]
    for n in range(count):
        distances[n] = 0.0
    for j in range(len(x)):
        scaled, column = scales[j] * x[j], centres[j * count :]
        for n in range(count):
            distances[n] += (scaled - column[n]) ** 2
    total = 0.0
    for n in range(count):
        total += weights[n] * decay(sharpness[n] * distances[n])
    return total


@allocating_kernel
def rbf_batch(packed: Floats, rows: Floats, estimates: Floats) -> None:
    """Many rows [T, features] into `estimates` [T]. Rows are innermost, so every vector lane is full.

    With z = s∘x, the distance ‖z‖² + ‖c‖² − 2c·z is one matrix product for each centre.
    """
    count, features = int(packed[0]), rows.shape[1]
    weights, sharpness, scales = packed[1:], packed[1 + count :], packed[1 + 2 * count :]
    centres = scales[features : features * (count + 1)].reshape((features, count))
    pulls, offsets = (-2 * centres).T.copy(), (centres * centres).sum(axis=0)
    block, norms, distances = np.empty(features * _BLOCK_ROWS), np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS)
    for first in range(0, len(rows), _BLOCK_ROWS):
        totals = estimates[first : first + _BLOCK_ROWS]
        size = len(totals)
        for t in range(size):
            totals[t] = norms[t] = 0.0
            for j in range(features):
                block[j * size + t] = z = scales[j] * rows[first + t, j]
                norms[t] += z * z
        for n in range(count):
            weight, sharp, offset = weights[n], sharpness[n], offsets[n]
            for t in range(size):
                distances[t] = norms[t] + offset
            add_product(distances[:size], block, pulls[n])
            for t in range(size):
                totals[t] += weight * decay(sharp * abs(distances[t]))
