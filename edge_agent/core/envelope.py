"""A trend as the mean, the least and the most of each step of time, so that the longest span shows one tick's event.

A cell holds these figures for one sensor. Cells are folded into larger ones, and the order does not matter.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.result import Drift, Health
from edge_agent.core.results import Results
from edge_agent.durations import MILLISECOND_NS
from edge_agent.kernels import Floats, Ints
from edge_agent.tags import Quality

LINES = ("value", "hard", "residual")
_STATES = {
    "uncertain": ("quality", Quality.UNCERTAIN.value),
    "alarmed": ("drift", Drift.ALARM.code),
    "maintained": ("health", Health.CHECK_FUNCTION.code),
}
_LEAST, _MOST = (*LINES, "low"), (*LINES, "high", "limit")
FOLDED_FIELDS = tuple(dict.fromkeys((*_LEAST, *_MOST, *(field for field, _ in _STATES.values()))))
# The recorder stores cells in this order. The first are sums: for how long there was a value or a state, and integrals.
FIGURES = (
    *(f"{name}_ms" for name in (*LINES, *_STATES)),
    *(f"{name}_sum" for name in LINES),
    *(f"{name}_least" for name in _LEAST),
    *(f"{name}_most" for name in _MOST),
)
_FIRST_LEAST, _FIRST_MOST = FIGURES.index("value_least"), FIGURES.index("value_most")


def cells_of(column: Callable[[str], NDArray[Any]], period_ns: int) -> Floats:
    """A cell for each result, along a new last axis. `column` gives a field as a `Row` holds it."""
    period_ms, fields = period_ns / MILLISECOND_NS, {name: column(name) for name in FOLDED_FIELDS}
    known = {name: ~np.isnan(fields[name]) for name in LINES}
    with np.errstate(over="ignore"):
        figures = [
            *(period_ms * known[name] for name in LINES),
            *(period_ms * (fields[field] == code) for field, code in _STATES.values()),
            *(period_ms * np.where(known[name], fields[name], 0) for name in LINES),
            *(fields[name] for name in (*_LEAST, *_MOST)),
        ]
    return np.stack(figures, axis=-1)


def fold(times_ns: Ints, cells: Floats, step_ns: int) -> tuple[Ints, Floats]:
    """One cell for each step that has any, with its earliest time. Steps count from 1970."""
    if not len(times_ns):
        return times_ns, cells
    order = np.argsort(times_ns, kind="stable")
    times_ns, cells = times_ns[order], cells[order]
    starts = np.flatnonzero(np.diff(times_ns // step_ns, prepend=-1))
    sums, least, most = np.split(cells, [_FIRST_LEAST, _FIRST_MOST], axis=-1)
    with np.errstate(over="ignore", invalid="ignore"):
        parts = np.add.reduceat(sums, starts), np.fmin.reduceat(least, starts), np.fmax.reduceat(most, starts)
    return times_ns[starts], np.concatenate(parts, axis=-1)


@dataclass(frozen=True, slots=True)
class Envelope:
    """Of one sensor. A step in which nothing was recorded has no cell."""

    step_ns: int
    times_ns: Ints
    cells: Floats
    last_ns: int = -1  # Of the newest result in it.
    sampled: bool = False  # Some steps show only a few of their results.

    @classmethod
    def empty(cls, step_ns: int) -> Self:
        return cls(step_ns, np.empty(0, np.int64), np.empty((0, len(FIGURES))))

    def plus(self, times_ns: Ints, cells: Floats) -> Self:
        both = np.concatenate([self.times_ns, times_ns]), np.concatenate([self.cells, cells])
        times_ns, cells = fold(*both, self.step_ns)
        return replace(self, times_ns=times_ns, cells=cells)

    def continued(self, sensor: str, ticks: Iterable[tuple[int, Results]], start_ns: int, end_ns: int) -> Self:
        """With the results that are newer than its own. Each tick comes with its period."""
        start_ns = max(start_ns, self.last_ns + 1)
        found = {
            results.time_ns: (period_ns, results.rows[place : place + 1])
            for period_ns, results in ticks
            if start_ns <= results.time_ns <= end_ns and (place := results.roster.places.get(sensor)) is not None
        }
        if not found:
            return self
        period_ns, row = found[max(found)]
        rows = np.frombuffer(b"".join(row.tobytes() for _, row in found.values()), row.dtype)
        longer = self.plus(np.array(list(found), np.int64), cells_of(rows.__getitem__, period_ns))
        return replace(longer, last_ns=max(found))

    def figure(self, name: str) -> Floats:
        return self.cells[:, FIGURES.index(name)]

    def mean(self, line: str) -> Floats:
        """NaN where the step had no such value."""
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = self.figure(f"{line}_sum") / self.figure(f"{line}_ms")
        return np.clip(mean, self.figure(f"{line}_least"), self.figure(f"{line}_most"))
