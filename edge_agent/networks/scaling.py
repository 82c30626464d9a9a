"""From engineering units to signals: standardised, clipped, and with one-tick spikes held back."""

from dataclasses import dataclass

import numpy as np

from edge_agent.kernels import Floats, kernel
from edge_agent.networks.arrays import LARGEST_WEIGHT, pack, require

LARGEST_READING = 1e100
NO_SPIKE_LIMIT = LARGEST_WEIGHT


@dataclass(frozen=True, eq=False)
class Scaling:
    """One entry per input. The clip and the spike limit are in standard deviations."""

    means: Floats
    deviations: Floats
    lows: Floats
    highs: Floats
    spike_limits: Floats

    def __post_init__(self) -> None:
        count = self.means.size
        require("input means", self.means, count, low=-LARGEST_READING, high=LARGEST_READING)
        require("input deviations", self.deviations, count, low=1 / LARGEST_READING, high=LARGEST_READING)
        require("lower clips", self.lows, count, low=-1e6, high=1e6)
        require("upper clips", self.highs, count, low=-1e6, high=1e6)
        require("spike limits", self.spike_limits, count, low=1e-6)

    @property
    def state_size(self) -> int:
        """Per input: the last value read and the last passed on. They differ while a spike is held."""
        return 2 * self.means.size

    def packed(self) -> Floats:
        return pack(np.column_stack([self.means, 1 / self.deviations, self.lows, self.highs, self.spike_limits]))


@kernel
def scale(packed: Floats, inputs: Floats, state: Floats, signals: Floats, fresh: bool) -> None:
    """A value that jumps past its limit is held for one tick, never two running, so a real step is one tick late.

    When many inputs move at once it is the plant that moved, and nothing is held: holding only some of them would
    make up a combination that cannot occur.
    """
    count, largest = len(state) // 2, 0.0
    for j in range(count):
        value = (inputs[j] - packed[5 * j]) * packed[5 * j + 1]
        value = value if value > packed[5 * j + 2] else packed[5 * j + 2]
        signals[j] = value = value if value < packed[5 * j + 3] else packed[5 * j + 3]
        largest = max(largest, abs(value - state[2 * j + 1]) / packed[5 * j + 4])
    guarding = not fresh and largest > 1
    if guarding:
        # As a share of each input's limit. Beside a great jump, an everyday move is no sign of anything.
        notable, moved = min(max(largest / 6, 1 / 3), 1.0), 0
        for j in range(count):
            moved += abs(signals[j] - state[2 * j + 1]) > notable * packed[5 * j + 4]
        guarding = moved < 2 or 3 * moved <= count
    for j in range(count):
        value, read, passed = signals[j], state[2 * j], state[2 * j + 1]
        spike = guarding and read == passed and abs(value - passed) > packed[5 * j + 4]
        state[2 * j] = value
        state[2 * j + 1] = signals[j] = passed if spike else value
