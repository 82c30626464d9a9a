"""Settling what was gathered from one file into each tag's samples."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from edge_agent.durations import DAY_NS, MINUTE_NS, SECOND_NS, format_duration
from edge_agent.heap import return_memory_after
from edge_agent.historian.layouts.logs import FileLogs, Log, Track
from edge_agent.historian.layouts.numbers import Form, marks_in, settle
from edge_agent.historian.layouts.qualities import worst_qualities
from edge_agent.historian.names import QUALITY_SUFFIX, is_marked_as_tag
from edge_agent.historian.notes import Notes, listed, quoted
from edge_agent.historian.options import DateOrder, DecimalMark, ReadOptions
from edge_agent.historian.sampling.samples import EMPTY, Ordering, Samples
from edge_agent.historian.times.clocks import Stamps, Style, Timeline, is_newest_first
from edge_agent.historian.times.zone_names import Zone
from edge_agent.historian.words import COUNTER_NAMES, key
from edge_agent.phrases import counted
from edge_agent.tags import Quality

_Item = TypeVar("_Item", bound=np.generic)
_USUAL_MISSING_CODES = (-999, -999.25, -999.9, -9999, -9999.9, -99999, -32768, 99999)


@dataclass(slots=True)
class Record:
    """One file's samples."""

    samples: list[Samples]
    has_dates: bool
    has_clock: bool
    tags: list[str]  # Asked for or not.
    notes: Notes
    description: str
    row_times: list[tuple[NDArray[np.int32], NDArray[np.int64]]]
    is_nameless: bool  # Its values are headed "Value" or the like.


def _gathered(blocks: list[NDArray[_Item]]) -> NDArray[_Item]:
    """Empties the list, so that no value is kept twice."""
    whole = np.concatenate(blocks)
    blocks.clear()
    return whole


def settle_file(file: FileLogs, orders: set[DateOrder], zone: Zone, options: ReadOptions) -> Record:
    notes, clock = file.notes, file.groups[0].clock
    order = file.calendar.order(orders)
    timeline = Timeline(file.calendar, order, zone, notes)
    if not (logs := file.logs):
        raise notes.error("there are no rows of data under the header.")
    samples = [settled for log in logs for settled in _settle_log(file, log, timeline, options)]
    description = _describe(file, timeline, options)
    has_dates = clock is not None and timeline.has_dates(clock)
    samples, has_clock = _without_twins(samples, file), clock is not None
    return Record(samples, has_dates, has_clock, file.tags, notes, description, file.row_times, file.is_nameless)


def _settle_log(file: FileLogs, log: Log, timeline: Timeline, options: ReadOptions) -> list[Samples]:
    notes, lines = file.notes, _gathered(log.lines)
    if log.clock is None:
        count = len(lines) if options.every_row else _rows_before_footer(log, lines, notes)
        lines = lines[:count]
        time_ns, doubtful = np.arange(count, dtype=np.int64) * (options.period_ns or SECOND_NS), np.zeros(count, bool)
    else:
        stamps = Stamps(*(np.concatenate(parts) for parts in zip(*log.stamps, strict=True)))
        log.stamps.clear()
        time_ns, doubtful = timeline.place(log.clock, stamps, lines)
    if options.every_row:
        file.row_times.append((lines, time_ns))
    ordering = Ordering(time_ns, is_newest_first(time_ns))
    settled, overruled = [], np.zeros(len(time_ns), bool)
    for done, track in enumerate(log.tracks, 1):
        samples = _settle_track(file, log, track, time_ns, lines, options)
        return_memory_after(done, len(time_ns))
        samples.values[doubtful], samples.qualities[doubtful] = np.nan, Quality.BAD
        samples, lost = ordering.apply(samples)
        overruled[lost] = True
        may_count = (
            log.is_wide and options.tags is None and not is_marked_as_tag(file.header.names[track.origin.column])
        )
        if may_count and _is_counter(samples, track.origin.column):
            notes.drop_column(track.tag, "counts the rows")
        else:
            settled.append(samples)
    if log.clock is not None and overruled.sum() > max(2, 0.3 * len(time_ns)):
        _refuse_shared_times(file, time_ns, ordering, int(lines[overruled.argmax()]), options)
    notes.drop_rows(lines[overruled], "a later row has the same time and another value")
    if log.fullest > 0.6 * len(time_ns) or not log.is_wide:
        notes.drop_rows(lines[ordering.repeats[~overruled[ordering.repeats] & ~doubtful[ordering.repeats]]], "repeated")
    return settled


def _rows_before_footer(log: Log, lines: NDArray[np.int32], notes: Notes) -> int:
    count = int(np.searchsorted(lines, log.last_line, side="right"))
    if not count:
        raise notes.error("there are no whole rows of numbers under the header.")
    notes.drop_rows(lines[count:], "empty or a footer, after the last row of data")
    if count > 5 and len(log.tracks) > 1 and all(_ends_in_total(track, count) for track in log.tracks):
        notes.drop_rows(lines[count - 1 : count], "the total of each column")
        count -= 1
    return count


def _ends_in_total(track: Track, count: int) -> bool:
    values = np.concatenate(track.numbers.values)[:count]
    with np.errstate(all="ignore"):
        return bool(values[-1] != 0 and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-4, atol=0))


def _settle_track(
    file: FileLogs, log: Log, track: Track, time_ns: NDArray[np.int64], lines: NDArray[np.int32], options: ReadOptions
) -> Samples:
    count, notes, name = len(time_ns), file.notes, quoted(track.tag)
    values, forms = _gathered(track.numbers.values)[:count], _gathered(track.numbers.forms)[:count]
    books = [file.code_books[index] for index in track.origin.qualities]
    codes = [np.concatenate(blocks)[:count] for blocks in zip(*track.codes, strict=True)]
    track.codes.clear()
    judged = list(zip(books, codes, strict=True)) if file.is_wanted(track.tag) else []
    qualities = worst_qualities(judged, values)
    empty = (forms == Form.EMPTY) & log.is_wide
    if judged:
        empty &= qualities != Quality.BAD
    unit = track.unit
    if file.is_wanted(track.tag):
        settle(track.tag, values, forms, lines, _file_marks(file), file.sheet, options, notes)
        if len(units := list(track.numbers.units)) > 1 and np.isfinite(values).mean() > 0.5:
            raise notes.error(f"{name} is given in several units, {listed(units)}. Export it in one.")
        unit = units[0] if units else unit
        _note_cells(track, values, forms, lines, notes)
    qualities[np.isnan(values)] = Quality.BAD
    values[qualities == Quality.BAD] = np.nan
    qualities[empty] = EMPTY
    is_full = log.fullest > 0.6 * count
    headings = [file.header.names[index] for index in track.origin.qualities]
    is_ours = any(heading.endswith(QUALITY_SUFFIX) for heading in headings) or track.origin.exclude is not None
    return Samples(
        track.tag,
        unit,
        time_ns,
        values,
        qualities,
        _gathered(track.excluded)[:count] if track.excluded else None,
        in_full_rows=log.is_wide and (is_full or log.clock is None),
        every_tick=is_ours or (log.clock is None and not is_full),
    )


def _file_marks(file: FileLogs) -> set[DecimalMark]:
    counts = file.form_counts.copy()
    if file.sheet.typed:
        counts[Form.POINT] = 0
    return marks_in(counts)


def _note_cells(track: Track, values: NDArray[Any], forms: NDArray[Any], lines: NDArray[Any], notes: Notes) -> None:
    name, texts = quoted(track.tag), np.flatnonzero(forms == Form.TEXT)
    such_as = f" ({listed(list(track.numbers.states)[:3])})" if track.numbers.states else ""
    if len(texts) and np.isnan(values).all():
        notes.drop_column(track.tag, f"holds text{such_as} and no number")
    elif len(texts):
        said = f"is bad in {counted(len(texts), 'cell')} with no number{such_as}, from line {lines[texts[0]]}"
        notes.add_for_tag(track.tag, "bad cells with no number", said)
    if blank := int((forms == Form.EMPTY).sum()):
        said = f"has {counted(blank, 'empty cell')}, from line {lines[(forms == Form.EMPTY).argmax()]}"
        notes.add_for_tag(track.tag, "empty cells", said)
    if coded := int((forms == Form.MISSING).sum()):
        said = f"is bad in {counted(coded, 'cell')} with a missing-value code"
        notes.add_for_tag(track.tag, "bad cells with a missing-value code", said)
    for extreme in {np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)}:
        if extreme in _USUAL_MISSING_CODES or abs(extreme) > 1e30:
            code = repr(float(extreme)).removesuffix(".0")
            notes.add(f"{name} holds {code}. If that stands for no value, add --missing={code}.")


def _is_counter(samples: Samples, column: int) -> bool:
    values = samples.values[np.isfinite(samples.values)]
    named = key(samples.tag) in COUNTER_NAMES and not samples.unit
    if len(values) < (3 if named else 20) or not (named or column == 0) or (values % 1).any():
        return False
    steps = np.diff(values)
    if len(key(samples.tag)) > 1 and named:
        return bool(max((steps > 0).mean(), (steps < 0).mean()) > 0.9) or len(np.unique(values)) == len(values)
    return bool((np.abs(steps) == 1).mean() > 0.98 and abs(steps.mean()) > 0.9 and (named or values.min() in (0, 1)))


def _refuse_shared_times(
    file: FileLogs, time_ns: NDArray[np.int64], ordering: Ordering, line: int, options: ReadOptions
) -> None:
    """Keeping one row of each time would be a silent loss, unless they are one tag's and the period asks no more."""
    steps, spacings = np.diff(time_ns), np.diff(ordering.time_ns)
    spacing_ns = int(np.median(spacings)) if len(spacings) else 0
    unused = [name for name, why in file.notes.dropped_columns.items() if "counts" not in why]
    if (steps < 0).any() and (steps > 0).any() and not unused:
        cause = (
            "The times start again, so the file may hold several tags or machines. Add a column that says which,"
            " or name the one that does with --tag-column."
        )
    elif spacing_ns and not (spacings % DAY_NS).any():
        cause = "They have a date but no time of day. Add a column headed Time, with times such as 14:30."
    elif unused:
        cause = (
            f"If {listed(unused)} tells whose each row is, name every column that does with --tag-column."
            " Otherwise export the file again with exact times."
        )
    elif options.period_ns and options.period_ns >= spacing_ns > 0 and spacing_ns <= MINUTE_NS:
        return
    elif file.tag_columns:
        cause = "They have one tag name too. Export the column that tells them apart, or times that are more exact."
    else:
        cause = (
            "A spreadsheet may have cut the seconds off the times: export it again, or read one row per period with"
            " --time-column none. If the file mixes several machines, add a column that names each."
        )
    raise file.notes.error(
        f"{len(ordering.repeats):,} rows share their time with another and hold different values. {cause}", line
    )


def _without_twins(samples: list[Samples], file: FileLogs) -> list[Samples]:
    by_tag: dict[str, Samples] = {}
    for one in samples:
        first = by_tag.setdefault(one.tag, one)
        if first is one or one.tag in file.notes.dropped_columns:
            continue
        if not np.array_equal(first.values, one.values, equal_nan=True):
            raise file.notes.error(
                f"two columns are named {quoted(one.tag)} and hold different values. Rename one.", file.header_line
            )
        file.notes.add(f"{quoted(one.tag)} is there twice with the same values, and is read once.")
    return [one for tag, one in by_tag.items() if tag not in file.notes.dropped_columns]


def _describe(file: FileLogs, timeline: Timeline, options: ReadOptions) -> str:
    group, names = file.groups[0], file.header.names
    shape = "a column per tag"
    if file.tag_columns:
        shape = f"a row per sample, with the tag in {listed(names[index] for index in file.tag_columns)}"
    elif len(file.groups) > 1:
        shape = "a pair of time and value columns per tag"
    parts = [file.sheet.format, f"{counted(file.row_count, 'row')}, {shape}"]
    if not file.sheet.names:
        parts.append(f"names on line {file.header_line}" + (f", units on {file.units_line}" if file.units_line else ""))
    if file.code_books:
        parts.append(f"quality in {listed(dict.fromkeys(names[index] for index in file.code_books))}")
    if _file_marks(file) == {DecimalMark.COMMA}:
        parts.append("decimal commas")
    if (clock := group.clock) is None:
        parts.append("no time column, so one row per period")
    else:
        meaning = clock.style.value if timeline.has_dates(clock) else "times with no date"
        if clock.style is Style.ELAPSED:
            meaning = f"{clock.style.value} in units of {format_duration(clock.unit_ns)}"
        if timeline.is_local(clock):
            meaning += f" in {options.time_zone}" if options.time_zone else ", taken as UTC (see --time-zone)"
        parts.append(f"{listed(names[index] for index in clock.columns)} read as {meaning}")
    return f"{file.sheet.name}: {'; '.join(parts)}."
