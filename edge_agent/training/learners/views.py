"""What an Elman network is shown while it learns: taps and perhaps the guide, mixed into features of chosen sizes.

Weight decay makes a small feature dear to use, so the sizes say what to try first. The mixing is linear, and is folded
into the network's input weights afterwards.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.taps import Taps
from edge_agent.training.learners.dead_times import Responses, retention_of
from edge_agent.training.learners.guide import Guidance, Guide
from edge_agent.training.prepare.record import Record, Singles, chunks

_MOVE_TICKS = 10.0
# In standard deviations of the signal. Smaller moves are not magnified in full, since they may be mostly noise.
_SMALLEST_MOVE = 0.05


class Sizes(NamedTuple):
    """The standard deviation of each kind of feature."""

    levels: float  # Each signal as it is, and again through its dead time and filter.
    moves: float  # Each signal less its recent mean.
    guide: float = 0.0
    # A response is shown only if it reaches further back than this.
    slower_than_ticks: float = 0.0


class View(NamedTuple):
    taps: Taps
    mixing: Floats  # [taps and then the guide, feature]
    guide: Guide | None = None

    def features(self, record: Record, ticks: Ints, guidance: Guidance | None) -> Singles:
        """[tick, feature] for rising ticks."""
        features = np.empty((len(ticks), self.mixing.shape[1]), dtype=np.float32)
        for places in chunks(np.arange(len(ticks))):
            read = record.features(self.taps, ticks[places])
            read = np.column_stack([read, guidance.outputs[ticks[places]]]) if guidance else read
            features[places] = read @ self.mixing
        return features


def current_view(record: Record) -> View:
    return View(Taps.current(np.arange(record.signal_count)), np.eye(record.signal_count))


def dynamic_view(record: Record, responses: Responses, guide: Guide, sizes: Sizes) -> View:
    inputs = np.arange(record.signal_count)
    slow = np.flatnonzero(responses.delays + responses.time_constants > sizes.slower_than_ticks)
    taps = Taps(
        np.concatenate([inputs, slow, inputs]),
        np.concatenate([0 * inputs, responses.delays[slow], 0 * inputs]),
        retention_of(np.concatenate([0 * inputs, responses.time_constants[slow], np.full(len(inputs), _MOVE_TICKS)])),
    )
    each = np.eye(len(taps))
    moves = each[:, inputs] - each[:, -len(inputs) :]
    moves *= sizes.moves / (record.features(taps, record.sample()) @ moves).std(axis=0).clip(_SMALLEST_MOVE)
    mixing = np.hstack([sizes.levels * each[:, : -len(inputs)], moves])
    return View(taps, block_diag(mixing, sizes.guide), guide) if sizes.guide else View(taps, mixing)
