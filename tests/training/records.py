"""Small made-up records whose true model is known."""

import numpy as np
from scipy.signal import lfilter

from edge_agent.historian.table import table_of
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.train import train


def wander(rng, rows, ticks=8):
    """A signal of unit variance that forgets in about so many ticks."""
    keep = np.exp(-1 / ticks)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=rows))


def lagged(signal, delay=0, ticks=1e-9):
    keep = np.exp(-1 / ticks)
    return lfilter([1 - keep], [1, -keep], np.concatenate([np.zeros(delay), signal])[: len(signal)])


def mill(rows=1500, seed=0, noise=0.2):
    """flow = 60 + 1.5 · feed − 4 · dp, with no lag, beside a tag that has nothing to do with it."""
    rng = np.random.default_rng(seed)
    feed, dp, other = (wander(rng, rows) for _ in range(3))
    flow = 60 + 3 * feed - 2 * dp + noise * rng.normal(size=rows)
    return {"feed": 40 + 2 * feed, "dp": 4 + 0.5 * dp, "other": 20 + other, "flow": flow}


def table(columns):
    return table_of(list(columns), np.column_stack(list(columns.values())))


def fit(columns, method=Method.LINEAR, **options):
    return train(table(columns), TrainOptions("flow", method=method, **options)).model


def estimates(model, columns):
    inputs = np.column_stack([columns[tag] for tag in model.inputs])
    return model.ensemble.run(inputs, np.zeros(len(inputs), dtype=bool))[0]


def rmse(model, columns):
    return np.sqrt(np.mean((estimates(model, columns) - columns["flow"])[200:] ** 2))
