"""History on a regular grid of ticks, as the live sampler would have seen it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError, did_you_mean
from edge_agent.tags import Quality


class Logging(StrEnum):
    """How a tag was logged, which decides how long its samples hold."""

    PERIODIC = "periodic"
    ON_CHANGE = "on change"
    SPARSE = "sparse"  # Far less often than the other tags, as a lab value is.


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """T ticks of n tags."""

    tags: tuple[str, ...]
    units: Mapping[str, str]  # Only the tags whose unit the file gives.
    period_ns: int
    time_ns: NDArray[np.int64]  # [T], rising, on the period's grid. It jumps over gaps in which no tag has a value.
    has_time: bool  # Else `time_ns` counts from 0.
    values: NDArray[np.float64]  # [T, n], NaN exactly where bad.
    qualities: NDArray[np.int8]  # [T, n] of `Quality`.
    sampled: NDArray[np.bool_]  # [T, n]: a real sample with a value fell in this tick, not a held one.
    excluded: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)  # Ticks not to learn this tag from.
    notes: tuple[str, ...] = ()  # Each row or column dropped and each assumption made, as sentences.
    other_tags: tuple[str, ...] = ()  # In the files, but not asked for.
    dropped: Mapping[str, str] = field(default_factory=dict)  # Columns that are no tags, with why: "holds no number".
    sources: tuple[str, ...] = ()  # What each file was understood to be, as sentences.
    logging: Mapping[str, Logging] = field(default_factory=dict)
    row_times: Sequence[tuple[NDArray[np.int32], NDArray[np.int64]]] = ()  # Row numbers from 1, and their times.
    is_excerpt: bool = False  # Only runs of the history's ticks, as all would be too many values.

    def __len__(self) -> int:
        return len(self.time_ns)

    def index(self, tag: str) -> int:
        """The tag's column, or an error that says why there is none."""
        if tag in self.tags:
            return self.tags.index(tag)
        if tag in self.dropped:
            raise InputError(f'The column "{tag}" cannot be used as a tag: it {self.dropped[tag]}.')
        raise InputError(f'The data has no tag "{tag}". {did_you_mean(tag, self.tags + self.other_tags)}')

    def column(self, tag: str) -> NDArray[np.float64]:
        return self.values[:, self.index(tag)]

    def columns(self, tags: Sequence[str]) -> NDArray[np.float64]:
        """A row-major copy, [T, len(tags)]."""
        return np.ascontiguousarray(self.values[:, [self.index(tag) for tag in tags]])

    @property
    def starts(self) -> NDArray[np.bool_]:
        """True at the first tick and at each tick after a gap."""
        return np.asarray(np.diff(self.time_ns, prepend=self.time_ns[:1]) != self.period_ns)


def table_of(
    tags: Sequence[str], values: NDArray[np.float64], period_ns: int = SECOND_NS, units: Mapping[str, str] | None = None
) -> Table:
    """A table from rows [T, tags] that are one period apart, with NaN where bad."""
    good = np.isfinite(values)
    qualities = np.where(good, Quality.GOOD, Quality.BAD).astype(np.int8)
    time_ns = np.arange(len(values)) * period_ns
    return Table(tuple(tags), units or {}, period_ns, time_ns, False, np.where(good, values, np.nan), qualities, good)
