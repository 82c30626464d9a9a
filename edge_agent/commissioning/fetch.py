"""`fetch`: a server's history as a table, with each tick holding the last sample at or before it, as live."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_agent.commissioning.matching import Matcher, is_node_id, variables_under
from edge_agent.durations import MILLISECOND_NS, SECOND_NS, format_duration, format_time
from edge_agent.errors import InputError
from edge_agent.historian.writing.write import Row, table_writer
from edge_agent.phrases import printable
from edge_agent.plugins.opcua.access import Access
from edge_agent.plugins.opcua.catalogue import Variable, read_present, variables_at
from edge_agent.plugins.opcua.history import Sample, read_pages
from edge_agent.plugins.opcua.session import Session
from edge_agent.tags import Quality

MOST_TAGS = 500
WINDOW_TICKS = 20_000
_TIMEOUT_S = 60.0
_USUAL_PERIODS_S = (0.05, 0.1, 0.2, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 86_400)


@dataclass(frozen=True, slots=True)
class Request:
    tags: Sequence[str]
    under: str | None
    start: Callable[[int], int]  # From the end of the span, in nanoseconds.
    end: Callable[[int], int]  # From the server's present time.
    period_ns: int | None
    hold_ns: int | None


@dataclass(slots=True)
class _Column:
    name: str
    variable: Variable
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    last: Sample | None = None
    samples: int = 0


async def fetch(access: Access, request: Request, out: Path, progress: Callable[[float], None]) -> list[str]:
    """Returns what to tell the user. Memory does not grow with the span."""
    async with access.visit(_TIMEOUT_S) as session:
        columns = await _columns(session, access, request)
        now_ns = await session.clock_ns() or time.time_ns()
        end_ns = min(request.end(now_ns), now_ns)
        start_ns = max(request.start(end_ns), 0)
        span = f"from {format_time(start_ns)} to {format_time(end_ns)}"
        if start_ns >= end_ns:
            raise InputError(f"There is no time {span}. --from must be before --to and the server's present time.")
        first_ns, spacing_ns = await _survey(session, columns, start_ns, end_ns)
        if first_ns is None:
            raise InputError(f"{session.url} has no samples of these tags {span}. Choose another --from and --to.")
        period_ns = request.period_ns or _usual_period_ns(spacing_ns)
        # History has only changes, so one quiet tag is steady. When all are quiet, nothing was being logged.
        silence_ns = request.hold_ns or max(10 * period_ns, 10 * spacing_ns, 60 * SECOND_NS)

        names, units = [column.name for column in columns], {column.name: column.unit for column in columns}
        ticks = range(-(-max(first_ns, start_ns) // period_ns) * period_ns, end_ns + 1, period_ns)
        written = []
        rows = 0
        with table_writer(out, names, units=units, with_quality=names) as add:
            for done in range(0, len(ticks), WINDOW_TICKS):
                window = ticks[done : done + WINDOW_TICKS]
                times = np.arange(window.start, window.stop, window.step)
                from_ns = window.start - period_ns if done else min(start_ns, window.start - MILLISECOND_NS)
                held = [await _hold(session, column, from_ns, times) for column in columns]
                values, qualities, sampled_ns = (np.column_stack(arrays) for arrays in zip(*held, strict=True))
                age_ns = times[:, None] - sampled_ns
                if request.hold_ns:
                    values[age_ns > request.hold_ns], qualities[age_ns > request.hold_ns] = math.nan, Quality.BAD
                kept = np.flatnonzero(age_ns.min(axis=1) <= silence_ns).tolist()
                for row in kept:
                    add(Row(window[row], values[row].tolist(), qualities[row].tolist()))
                written += [window[row] for row in kept[:1] + kept[-1:]]
                rows += len(kept)
                progress((done + len(window)) / len(ticks))
            if not rows:
                raise InputError(f"{session.url} has too few samples {span} for one row. Choose another --from.")

    report = [
        f"Wrote {out}: {len(names)} tags, {rows:,} rows of {format_duration(period_ns)},"
        f" {format_time(written[0])} to {format_time(written[-1])}."
    ]
    report += [printable(f"  {one.name}: {one.samples:,} samples of {one.variable.address}") for one in columns]
    if missing := (written[-1] - written[0]) // period_ns + 1 - rows:
        report.append(
            f"{missing:,} rows are left out, where no tag had a sample for {format_duration(silence_ns)}."
            " If the values held there, give a longer --hold."
        )
    return report


async def _columns(session: Session, access: Access, request: Request) -> list[_Column]:
    wanted = list(dict.fromkeys(request.tags or (() if request.under else access.tags)))
    nodes = {tag: access.tags[tag].node if tag in access.tags else tag for tag in wanted}
    direct = await variables_at(session, [node for node in nodes.values() if is_node_id(node)])
    variables = []
    if not wanted or any(node not in direct for node in nodes.values()):
        variables = await variables_under(session, request.under)
    matcher = Matcher(variables, by_node_id=direct)
    columns, unmatched = [], []
    for tag, node in nodes.items():
        found = matcher.candidates(node)
        if len(found) != 1:
            unmatched.append(printable(f'"{tag}" {matcher.why_not(node)}.'))
        elif tag in access.tags:
            columns.append(_Column(tag, found[0], access.tags[tag].scale, access.tags[tag].offset))
        else:
            columns.append(_Column(found[0].identifier or tag if node in direct else tag, found[0]))
    if unmatched:
        raise InputError("\n".join([*unmatched, "Name each as `edge-agent browse` shows it, or give --under FOLDER."]))
    columns = columns or [_Column(variable.name, variable) for variable in variables]

    kept = []
    for column, now in zip(columns, await read_present(session, [one.variable for one in columns]), strict=True):
        column.unit = now.unit if (column.scale, column.offset) == (1, 0) else ""
        if wanted or now.has_history:
            kept.append(column)
    if not kept:
        raise InputError(f"{session.url} marks no tag here as having history. Name the tags, or use an export.")
    if len(kept) > MOST_TAGS:
        raise InputError(
            f"That is {len(kept):,} tags, and a table takes {MOST_TAGS}. Name them, or give --under FOLDER."
        )
    names = [column.name for column in kept]
    for column in kept:
        if names.count(column.name) > 1:
            column.name = column.variable.address
    return kept


async def _survey(session: Session, columns: Sequence[_Column], start_ns: int, end_ns: int) -> tuple[int | None, int]:
    """When the first sample is, and the usual spacing of the tag that is logged most often."""
    firsts, spacings = [], []
    for column in columns:
        async for page in read_pages(session, column.variable, start_ns, end_ns, most_pages=1):
            firsts.append(page[0].time_ns)
            steps = np.diff([sample.time_ns for sample in page])
            if steps.any():
                spacings.append(int(np.median(steps[steps > 0])))
    return min(firsts, default=None), min(spacings, default=SECOND_NS)


def _usual_period_ns(spacing_ns: int) -> int:
    nearest_s = min(_USUAL_PERIODS_S, key=lambda period_s: abs(math.log(period_s * SECOND_NS / spacing_ns)))
    return round(nearest_s * SECOND_NS)


async def _hold(
    session: Session, column: _Column, from_ns: int, times: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int8], NDArray[np.int64]]:
    """At each tick: the value, its quality, and when it was sampled."""
    last = column.last or Sample(-(2**62), math.nan, Quality.BAD)
    values = np.full(len(times), last.value)
    qualities = np.full(len(times), last.quality, np.int8)
    sampled_ns = np.full(len(times), last.time_ns)
    async for page in read_pages(session, column.variable, from_ns, int(times[-1])):
        if news := [sample for sample in page if sample.time_ns > last.time_ns]:
            page_ns, page_values, page_qualities = map(np.array, zip(*news, strict=True))
            first = np.searchsorted(times, page_ns[0])
            latest = np.searchsorted(page_ns, times[first:], side="right") - 1
            values[first:], qualities[first:] = page_values[latest], page_qualities[latest]
            sampled_ns[first:] = page_ns[latest]
            column.last = last = news[-1]
            column.samples += len(news)
    return values * column.scale + column.offset, qualities, sampled_ns
