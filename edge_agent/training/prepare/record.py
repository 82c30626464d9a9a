"""The record as the networks see it: standardised signals, the rows to fit, and folds that split them by time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.kernels import Flags, Floats, Ints, allocating_kernel
from edge_agent.networks.ensemble import Ensemble, Member
from edge_agent.networks.scaling import NO_SPIKE_LIMIT, Scaling
from edge_agent.networks.taps import Taps

Singles = NDArray[np.float32]

# The last three blocks are the rolling validation: each is scored by a fit on all that came before it.
BLOCK_EDGES = (0.0, 0.18, 0.37, 0.55, 0.70, 0.85, 1.0)
FIRST_ROLLING_BLOCK = 3
SETTLING_TICKS = 50
SEARCH_ROWS = 16_000

# More rows than this change a fold's fit too little to pay for. The final fit takes them all.
_FOLD_ROWS = 50_000
_CHUNK_ROWS = 8192
_PIECE_TICKS, _LEAD_IN_TICKS = 20_000, 2000


class Fold(NamedTuple):
    block: int
    fitted_blocks: Ints
    ticks: slice  # The block's own, which the fold scores.

    @property
    def rolling(self) -> bool:
        return self.block >= FIRST_ROLLING_BLOCK


@dataclass(frozen=True, eq=False)
class Record:
    """T ticks. Nothing is carried from one segment into the next."""

    signals: Singles  # [T, m], NaN throughout where a row is bad.
    target: Floats  # [T], standardised; NaN where there is no sample.
    starts: Flags  # [T]: each segment's first tick.
    rows: Ints  # The ticks to fit and score.

    @classmethod
    def of(cls, signals: Singles, target: Floats, starts: Flags) -> "Record":
        """Rows early in a segment have no past to go on and are not fitted, unless most rows are such."""
        bad = np.isnan(signals[:, 0])
        record = cls(signals, target, starts | np.append(True, bad[:-1]), np.flatnonzero(np.isfinite(target) & ~bad))
        ages = record.rows - record.segment_firsts[record.rows]
        settling = min(SETTLING_TICKS, np.quantile(ages, 0.2, method="lower"))
        return replace(record, rows=record.rows[ages >= settling])

    @property
    def signal_count(self) -> int:
        return int(self.signals.shape[1])

    @cached_property
    def segment_firsts(self) -> Ints:
        return np.maximum.accumulate(np.where(self.starts, np.arange(len(self.starts)), 0))

    @cached_property
    def spacing(self) -> float:
        """The usual number of ticks from one sample of the target to the next."""
        return float(np.median(np.diff(self.rows)))

    @cached_property
    def edges(self) -> Ints:
        """The ticks that part the blocks, each of which has its share of the rows."""
        inner = self.rows[(np.array(BLOCK_EDGES[1:-1]) * len(self.rows)).astype(np.int64)]
        return np.concatenate([[0], inner, [len(self.target)]])

    @cached_property
    def folds(self) -> list[Fold]:
        """An early block has no past to be fitted on, so it is scored by a fit on all the other blocks."""
        blocks = np.arange(len(self.edges) - 1)
        return [
            Fold(b, blocks[:b] if b >= FIRST_ROLLING_BLOCK else np.delete(blocks, b), slice(*self.edges[b : b + 2]))
            for b in range(len(blocks))
        ]

    @property
    def rolling_rows(self) -> Ints:
        return self.rows[np.searchsorted(self.rows, self.edges[FIRST_ROLLING_BLOCK]) :]

    def blocks_of(self, rows: Ints) -> Ints:
        return np.searchsorted(self.edges, rows, side="right") - 1

    def fitted_in(self, fold: Fold) -> Ints:
        rows = self.sample(_FOLD_ROWS, run=256)
        return rows[np.isin(self.blocks_of(rows), fold.fitted_blocks)]

    def sample(self, limit: int = SEARCH_ROWS, run: int = 32) -> Ints:
        """At most `limit` rows, in runs spread over the record, so that a search's cost does not grow with it."""
        return in_runs(self.rows, limit, run)

    def excerpt(self, limit: int) -> tuple[Floats, Floats, Flags]:
        """Signals, target and starts of about `limit` ticks: rows spread over the record, each with its recent past."""
        if len(self.target) <= limit:
            return self.signals.astype(float), self.target, self.starts
        rows = self.sample(int(limit / min(self.spacing, SETTLING_TICKS)), run=256)
        ticks = np.unique((rows[:, None] - np.arange(SETTLING_TICKS)).clip(0))
        target = np.where(np.isin(ticks, rows), self.target[ticks], np.nan)
        return self.signals[ticks].astype(float), target, self.starts[ticks] | (np.diff(ticks, prepend=-2) > 1)

    def follows(self, rows: Ints) -> Ints:
        """The places in `rows` that come directly after the place before: in one segment, at the usual spacing."""
        near = np.diff(rows) <= 2 * self.spacing
        return 1 + np.flatnonzero(near & (np.diff(self.segment_firsts[rows]) == 0))

    def features(self, taps: Taps, rows: Ints) -> Floats:
        """[rows, taps] for rising rows: what `read_taps` gives live."""
        features = np.empty((len(taps), len(rows)))
        firsts, delays = self.segment_firsts[rows], taps.delays
        for signal, retention in dict.fromkeys(zip(taps.signals, taps.retention, strict=True)):
            shared = np.flatnonzero((taps.signals == signal) & (taps.retention == retention))
            _read_filtered(self.signals, signal, retention, delays[shared], rows, firsts, features, shared)
        return features.T

    def estimates(self, members: tuple[Member, ...], ticks: slice) -> tuple[Floats, Floats]:
        return estimates_of(members, self.signals, self.starts, ticks)


def estimates_of(members: tuple[Member, ...], signals: Singles, starts: Flags, ticks: slice) -> tuple[Floats, Floats]:
    """The members' mean and spread over these ticks, from the live kernels."""
    ones = np.ones(signals.shape[1])
    ensemble = Ensemble(Scaling(0 * ones, ones, -1e6 * ones, 1e6 * ones, NO_SPIKE_LIMIT * ones), members, 0.0, 1.0)
    begin = max(0, ticks.start - _LEAD_IN_TICKS)
    estimates, spreads = ensemble.run(signals[begin : ticks.stop].astype(float), starts[begin : ticks.stop])
    return estimates[ticks.start - begin :], spreads[ticks.start - begin :]


def recency_weights(count: int, recency: float) -> Floats:
    """For rows in time order. They sum to 1, and the last is e to this power times the first."""
    weights = np.exp(np.linspace(0, recency, count))
    return np.asarray(weights / weights.sum())


def thinned(rows: Ints, limit: int) -> Ints:
    """At most `limit` of the rows, evenly spread."""
    return rows if len(rows) <= limit else rows[np.arange(limit) * len(rows) // limit]


def in_runs(rows: Ints, limit: int, run: int) -> Ints:
    """At most `limit` of the rows, in runs that are evenly spread."""
    if len(rows) <= limit:
        return rows
    runs = limit // run
    return rows.take((np.arange(runs) * len(rows) // runs)[:, None] + np.arange(run)).ravel()


def chunks(rows: Ints) -> Iterator[Ints]:
    """The rows a few thousand at a time, so that memory does not grow with the record."""
    return (rows[first : first + _CHUNK_ROWS] for first in range(0, len(rows), _CHUNK_ROWS))


def pieces(ticks: slice) -> Iterator[slice]:
    """As `chunks`, but long enough to be worth the lead-in of a run."""
    return (
        slice(first, min(first + _PIECE_TICKS, ticks.stop)) for first in range(ticks.start, ticks.stop, _PIECE_TICKS)
    )


@allocating_kernel
def _read_filtered(
    signals: Singles, signal: int, retention: float, delays: Ints, rows: Ints, firsts: Ints, out: Floats, places: Ints
) -> None:
    """Fill `out[places]` with one filtered signal at each delay. Ticks too old to bear on a row are passed over."""
    longest = delays.max()
    reach = longest + (int(40 / (1 - retention)) if retention else 0)
    ring = np.empty(1 << int(np.log2(longest + 1) + 1))
    mask, done, level = len(ring) - 1, -1, 0.0
    for n, row in enumerate(rows):
        begin = max(firsts[n], row - reach)
        if begin > done:
            done, level = begin - 1, np.float64(signals[begin, signal])
        for tick in range(done + 1, row + 1):
            value = signals[tick, signal]
            ring[tick & mask] = level = value + retention * (level - value)
        done = row
        for k in range(len(delays)):
            out[places[k], n] = ring[max(row - delays[k], firsts[n]) & mask]
