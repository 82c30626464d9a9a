"""The features a network reads: each is one signal, delayed and then filtered.

f(t) = a f(t−1) + (1−a) s(t − delay)
"""

from dataclasses import dataclass

import numpy as np

from edge_agent.kernels import Floats, Ints, kernel
from edge_agent.networks.arrays import pack, require

LONGEST_DELAY_TICKS = 4096


@dataclass(frozen=True, eq=False)
class Taps:
    signals: Ints  # The inputs in order, then the embedding's coordinates.
    delays: Ints  # In ticks.
    retention: Floats  # a; 0 leaves the signal unfiltered.

    def __post_init__(self) -> None:
        require("tap signals", self.signals, len(self), low=0)
        require("tap delays", self.delays, len(self), low=0, high=LONGEST_DELAY_TICKS)
        require("tap retention", self.retention, len(self), low=0, high=1)
        if self.signals.dtype != np.int64 or self.delays.dtype != np.int64:
            raise ValueError("tap signals and delays must be whole numbers")

    def __len__(self) -> int:
        return self.signals.size

    @classmethod
    def current(cls, signals: Ints) -> "Taps":
        return cls(signals, np.zeros_like(signals), np.zeros(len(signals)))

    def packed(self, signal_count: int) -> Floats:
        return pack(self.delays * signal_count + self.signals, self.retention)


@kernel
def read_taps(packed: Floats, history: Floats, newest: int, features: Floats, fresh: bool) -> None:
    """`history` is a ring of rows of signals. The row at `newest` is this tick's, and older ones follow it."""
    retention = packed[len(features) :]
    for k in range(len(features)):
        place = newest + int(packed[k])
        value = history[np.uint64(place if place < len(history) else place - len(history))]
        features[k] = value if fresh else value + retention[k] * (features[k] - value)
