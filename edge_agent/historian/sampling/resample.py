"""Samples onto ticks by the live sampler's rule: the last sample at or before the tick, never a later one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge_agent.durations import format_duration
from edge_agent.errors import InputError
from edge_agent.heap import return_memory_after
from edge_agent.historian.limits import check_values, most_values
from edge_agent.historian.sampling.excerpt import Around, excerpt_ticks
from edge_agent.historian.sampling.holding import Held
from edge_agent.historian.table import Logging, Table
from edge_agent.tags import Quality

# An excerpt is read to choose a few tags, which must then fit whole.
_FEWEST_CHOSEN = 10
_EXCERPT_SHARE = 0.5  # Of the limit.


def resample(tags: list[Held], period_ns: int, has_time: bool, around: Around | None = None) -> Table:
    """Empties `tags` as it goes, so that no value is kept twice. With `around`, too many values give an excerpt."""
    subject = next((held.samples for held in tags if around and held.samples.tag == around.tag), None)
    time_ns = _ticks(tags, period_ns, min(len(tags), _FEWEST_CHOSEN) if around else len(tags))
    is_excerpt = len(time_ns) * len(tags) > most_values()
    if around and is_excerpt:
        most = int(_EXCERPT_SHARE * most_values() / len(tags))
        time_ns = excerpt_ticks(time_ns, subject, around.delay_ns, most) if subject else time_ns[:most]
    shape = (len(time_ns), len(tags))
    # Column-major while filling, which touches each tag's memory only when its turn comes.
    values, qualities, sampled = (np.empty(shape, kind, order="F") for kind in (np.float64, np.int8, np.bool_))
    names, units, logging, excluded = [], {}, {}, {}
    located: NDArray[np.int64] | None = None
    for column in range(shape[1]):
        held = tags.pop(0)
        samples = held.samples
        if held.until_ns is not located:
            located = held.until_ns
            rows = np.searchsorted(samples.time_ns, time_ns, side="right") - 1
            believed = (rows >= 0) & (time_ns < held.until_ns[rows])
            fresh = believed & (time_ns - samples.time_ns[rows] < period_ns)
            # As a rule each tick has the next sample, and a slice is much quicker than a list of rows.
            taken = slice(rows[0], rows[-1] + 1) if rows[0] >= 0 and (np.diff(rows) == 1).all() else rows
            lapsed = ~believed
        values[:, column], qualities[:, column] = samples.values[taken], samples.qualities[taken]
        values[lapsed, column] = np.nan
        qualities[np.isnan(values[:, column]), column] = Quality.BAD
        sampled[:, column] = fresh & (qualities[:, column] != Quality.BAD.value)
        names.append(samples.tag)
        logging[samples.tag] = held.logging
        if samples.unit:
            units[samples.tag] = samples.unit
        if samples.excluded is not None:
            excluded[samples.tag] = believed & samples.excluded[rows]
        return_memory_after(column + 1, len(samples.values))
    return Table(
        tuple(names),
        units,
        period_ns,
        time_ns,
        has_time,
        values,
        qualities,
        sampled,
        excluded,
        logging=logging,
        is_excerpt=is_excerpt,
    )


def _ticks(tags: Sequence[Held], period_ns: int, whole: int) -> NDArray[np.int64]:
    """The ticks at which some tag has a sample to show. A lab value alone does not fill a gap in the rest.

    There must be room for `whole` of the tags at all of them.
    """
    leading = [held for held in tags if held.logging is not Logging.SPARSE] or tags
    spans = [_spans(held, period_ns) for held in {id(held.until_ns): held for held in leading}.values()]
    firsts, ends = (np.concatenate(edges) for edges in zip(*spans, strict=True))
    order = np.argsort(firsts, kind="stable")
    firsts, ends = firsts[order], np.maximum.accumulate(ends[order])
    firsts[1:] = np.maximum(firsts[1:], ends[:-1])
    lengths = np.maximum(ends - firsts, 0)
    count, period = int(lengths.sum()), format_duration(period_ns)
    if not count:
        raise InputError(f"No tick of a {period} period falls within the data. Choose a shorter --period.")
    check_values(
        count * whole,
        f"At a period of {period}, {count:,} ticks of {len(tags):,} tags make",
        "Choose a longer --period, fewer tags or less time.",
    )
    ticks: NDArray[np.int64] = np.arange(count) + np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)
    return ticks * period_ns


def _spans(held: Held, period_ns: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first tick of each unbroken run of samples, and the one after its last, as tick numbers."""
    time_ns, until_ns = held.samples.time_ns, held.until_ns
    breaks = np.flatnonzero(until_ns[:-1] < time_ns[1:])
    return -(-time_ns[np.append(0, breaks + 1)] // period_ns), -(-until_ns[np.append(breaks, -1)] // period_ns)
