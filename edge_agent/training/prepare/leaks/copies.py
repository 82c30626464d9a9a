"""Tags that are the reading itself: rescaled, delayed or filtered."""

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.training.prepare.leaks.evidence import (
    COPY_LAGS,
    JUDGED_ROWS,
    remainders,
)
from edge_agent.training.prepare.record import thinned
from edge_agent.training.prepare.stepwise import centred, correlations


def is_copy(column: Floats, reading: Floats, measured: Ints) -> bool:
    """Whether the reading, now or in its past, sets the tag down to its noise.

    A separate instrument has noise of its own, however closely it follows the target. A rescaled, delayed or
    filtered copy has none: its every move follows from its last value and the reading's recent ones.
    """
    rows = thinned(measured, JUDGED_ROWS)
    pair = np.column_stack([column[rows], reading[rows]])
    pair = pair[np.isfinite(pair).all(axis=1)]
    # The logarithms show a power, such as the pressure drop from which a flow is worked out.
    for form in (pair, np.log(pair[(pair > 0).all(axis=1)])):
        if len(form) >= max(10, len(pair) / 2) and correlations(*centred(form).T) ** 2 > 1 - 1e-6:
            return True
    rows = rows[rows >= COPY_LAGS]
    known = np.column_stack([column[rows], column[rows - 1], reading[rows[:, None] - np.arange(COPY_LAGS)]])
    known = centred(known[np.isfinite(known).all(axis=1)])
    if len(known) < 5 * COPY_LAGS:
        return False
    # A trip moves every tag at once, and would outweigh all the other rows.
    sizes = np.abs(known[:, 0] - known[:, 1])
    if largest := np.quantile(sizes, 0.99):
        known /= np.maximum(sizes / largest, 1)[:, None]
    moves = known[:, 0] - known[:, 1]
    with_past, alone = (remainders(causes, moves, moves)[0].var() for causes in (known[:, 1:], known[:, 1:2]))
    return bool(with_past < 0.002 * alone)
