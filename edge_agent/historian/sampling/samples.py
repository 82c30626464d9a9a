"""One tag's samples in time order, one to an instant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

EMPTY = -1  # In place of a quality, for a blank cell in a wide table: bad, or just no sample.


@dataclass(frozen=True, slots=True)
class Samples:
    tag: str
    unit: str
    time_ns: NDArray[np.int64]  # The tags of a wide table share one array.
    values: NDArray[np.float64]  # NaN exactly where bad.
    qualities: NDArray[np.int8]  # Of `Quality`, or `EMPTY`.
    excluded: NDArray[np.bool_] | None = None
    in_full_rows: bool = False  # From a wide table in which some tag has a value on most rows.
    every_tick: bool = False  # As in a recording: a missing row is a missing tick, and an empty cell is bad.

    @property
    def empty(self) -> NDArray[np.bool_]:
        return np.asarray(self.qualities == EMPTY)

    def rows(self, rows: NDArray[np.intp] | NDArray[np.bool_], time_ns: NDArray[np.int64] | None = None) -> "Samples":
        return replace(
            self,
            time_ns=self.time_ns[rows] if time_ns is None else time_ns,
            values=self.values[rows],
            qualities=self.qualities[rows],
            excluded=None if self.excluded is None else self.excluded[rows],
        )


class Ordering:
    """Sorts the tags that share a column of times. Of rows with one time, the last that says anything wins."""

    def __init__(self, time_ns: NDArray[np.int64], newest_first: bool = False) -> None:
        self.time_ns = time_ns
        self.repeats = np.empty(0, np.intp)  # Rows that have the time of a later one.
        self._order = None
        if (np.diff(time_ns) <= 0).any():
            order = np.argsort(time_ns[:: -1 if newest_first else 1], kind="stable")
            self._order = len(time_ns) - 1 - order if newest_first else order
            self._sorted_ns = time_ns[self._order]
            self._ends = np.flatnonzero(np.append(np.diff(self._sorted_ns) > 0, True))
            self.time_ns = self._sorted_ns[self._ends]
            self.repeats = np.delete(self._order, self._ends)

    def apply(self, samples: Samples) -> tuple[Samples, NDArray[np.intp]]:
        """The samples in order, and the rows that lost to a different value."""
        if self._order is None:
            return replace(samples, time_ns=self.time_ns), self.repeats
        said = np.flatnonzero(~samples.empty[self._order])
        values, time_ns = samples.values[self._order[said]], self._sorted_ns[said]
        differs = (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
        overruled = self._order[said[:-1][differs & (np.diff(time_ns) == 0)]]
        chosen = self._ends
        if len(said):
            latest = said[np.maximum(np.searchsorted(said, self._ends, side="right") - 1, 0)]
            chosen = np.where(self._sorted_ns[latest] == self.time_ns, latest, self._ends)
        return samples.rows(self._order[chosen], self.time_ns), overruled


def joined(parts: Sequence[Samples], time_ns: NDArray[np.int64]) -> Samples:
    """One tag's samples from several files, end to end; `time_ns` is their times likewise."""
    marks = [np.zeros(len(part.values), bool) if part.excluded is None else part.excluded for part in parts]
    return Samples(
        parts[0].tag,
        next((part.unit for part in parts if part.unit), ""),
        time_ns,
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.qualities for part in parts]),
        np.concatenate(marks) if any(part.excluded is not None for part in parts) else None,
        all(part.in_full_rows for part in parts),
        all(part.every_tick for part in parts),
    )
