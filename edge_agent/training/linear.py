"""The linear model: ridge on the set of lags or filters that validates best."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Member, Term
from edge_agent.networks.linear import Linear
from edge_agent.networks.taps import Taps
from edge_agent.training.learner import Learner
from edge_agent.training.record import Record
from edge_agent.training.ridge import PENALTIES, block_moments, moments_over, solve, validation_errors

# Each as its delays and its filters' time constants, in ticks.
FEATURE_SETS: dict[str, tuple[Sequence[int], Sequence[float]]] = {
    "current values": ([0], [0]),
    "lags to 9 ticks": ([0, 1, 2, 3, 5, 7, 9], [0]),
    "filters to 30 ticks": ([0], [0, 3, 10, 30]),
    "lags to 30 ticks": ([0, 2, 4, 6, 9, 12, 15, 19, 24, 30], [0]),
}
MOST_FEATURES = 1000


def retention_of(time_constants: Floats) -> Floats:
    return np.exp(-1 / np.maximum(time_constants, 1e-9))


def tap_grid(signals: Ints, delays: Sequence[int], time_constants: Sequence[float]) -> Taps:
    """Every signal through every filter at every delay."""
    signal, ticks, delay = (grid.ravel() for grid in np.meshgrid(signals, time_constants, delays, indexing="ij"))
    return Taps(signal, delay, retention_of(ticks))


def ridge_learner(record: Record, sets: Sequence[str] = tuple(FEATURE_SETS)) -> Learner:
    choices = []
    for name in sets:
        taps = tap_grid(np.arange(record.signal_count), *FEATURE_SETS[name])
        if len(taps) <= MOST_FEATURES:
            blocks = block_moments(record, record.sample(), partial(record.features, taps), record.target)
            errors = validation_errors(record, blocks, PENALTIES)
            choices.append((errors.min(), name, taps, PENALTIES[errors.argmin()]))
    _, name, taps, penalty = min(choices, key=lambda choice: choice[0])

    def fit(rows: Ints) -> tuple[Member, ...]:
        weights, bias = solve(moments_over(rows, partial(record.features, taps), record.target), penalty)
        return (Member((Term(taps, Linear(weights)),), bias),)

    return Learner("linear", f"{name}, penalty {penalty:g}", fit)
