"""Reading historian exports into one table: cells, then samples, then ticks."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_agent.durations import SECOND_NS, format_duration
from edge_agent.errors import InputError, did_you_mean
from edge_agent.historian.files.formats import open_sheet
from edge_agent.historian.files.frames import open_frame
from edge_agent.historian.files.sheet import Block
from edge_agent.historian.layouts.logs import FileLogs
from edge_agent.historian.notes import listed, quoted
from edge_agent.historian.options import DateOrder, ReadOptions
from edge_agent.historian.sampling.excerpt import Around
from edge_agent.historian.sampling.holding import Holding, is_sparse, own_spacing_ns, without_unchanged_cells
from edge_agent.historian.sampling.merge import merge
from edge_agent.historian.sampling.record import Record, settle_file
from edge_agent.historian.sampling.resample import resample
from edge_agent.historian.table import Logging, Table
from edge_agent.historian.times.zone_names import find_zone
from edge_agent.phrases import counted


def read_history(
    sources: Sequence[object],
    options: ReadOptions,
    around: Around | None = None,
    count_rows: Callable[[int], None] = lambda rows: None,
) -> Table:
    """Each source is a `Path`, or a pandas or Polars frame. With `around`, too large a history gives an excerpt."""
    records = _read_records(sources, options, count_rows)
    samples, merge_notes = merge(records, options.period_ns)
    dropped = {name: why for record in records for name, why in record.notes.dropped_columns.items()}
    notes = [
        f"{record.notes.source}: {sentence}" if len(records) > 1 else sentence
        for record in records
        for sentence in record.notes.sentences()
    ] + merge_notes
    samples = without_unchanged_cells(samples)
    # In a long log the tags that were not asked for still show when the logger was running.
    times = list({id(one.time_ns): one.time_ns for one in samples}.values())
    if options.tags is None:
        for one in samples:
            if np.isnan(one.values).all():
                dropped[one.tag] = "has no good value"
                notes.append(f"Dropped {quoted(one.tag)}: it has no good value.")
        samples = [one for one in samples if not np.isnan(one.values).all()]
    else:
        samples = [one for one in samples if one.tag in options.tags]
    in_files = list(dict.fromkeys(tag for record in records for tag in record.tags))
    if not samples:
        raise _nothing_to_read(records, in_files, dropped, options)

    rhythms = {
        id(one.time_ns if one.in_full_rows else one): one.time_ns[~one.empty]
        if not one.in_full_rows and is_sparse(one, options.hold_ns)
        else one.time_ns
        for one in samples
    }
    period_ns = options.period_ns or own_spacing_ns(list(rhythms.values()))
    if options.period_ns:
        _refuse_short_period(period_ns, times)
    holding = Holding(times, period_ns, options.hold_ns)
    held = [holding.hold(samples.pop(0)) for _ in range(len(samples))]
    table = resample(held, period_ns, records[0].has_dates, around)
    return replace(
        table,
        notes=(*notes, *_holding_notes(table, options)),
        other_tags=tuple(tag for tag in in_files if tag not in table.logging and tag not in dropped),
        dropped={name: why for name, why in dropped.items() if name not in table.logging},
        sources=tuple(record.description for record in records),
        row_times=records[0].row_times,
    )


def _read_records(sources: Sequence[object], options: ReadOptions, count_rows: Callable[[int], None]) -> list[Record]:
    zone = find_zone(options.time_zone)
    files: list[FileLogs] = []
    distinct = {source.resolve() if isinstance(source, Path) else id(source): source for source in sources}
    for number, source in enumerate(distinct.values(), 1):
        try:
            if isinstance(source, Path):
                sheet = open_sheet(source, options)
            else:
                sheet = open_frame(source, f"Frame {number}" if len(distinct) > 1 else "The frame")
            sheet = replace(sheet, blocks=_read_ahead(sheet.blocks, sum(file.row_count for file in files), count_rows))
            files.append(FileLogs(sheet, options, files[-1].value_count if files else 0))
        except OSError as error:
            raise InputError(f"Cannot read {source}: {error.strerror}. Check its name and permissions.") from None
    if not files:
        raise InputError("Name at least one file of history.")
    # The file of 1 March cannot tell its day from its month, but the file of 13 March beside it can.
    orders = set(DateOrder).intersection(*(file.calendar.possible for file in files))
    return [settle_file(file, orders, zone, options) for file in files]


def _read_ahead(blocks: Iterator[Block], rows: int, count_rows: Callable[[int], None]) -> Iterator[Block]:
    """The next block is cut into cells while the caller parses this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = reader.submit(next, blocks, None)
            count_rows(rows := rows + len(block.lines))
            yield block


def _refuse_short_period(period_ns: int, times: Sequence[NDArray[np.int64]]) -> None:
    """Hundreds of ticks of each sample add nothing to it, and fill the memory."""
    count, spacing_ns = max(map(len, times)), own_spacing_ns(times)
    repeats = spacing_ns // period_ns
    if count > 1 and repeats >= 100 and (period_ns < SECOND_NS or count * repeats > 1_000_000):
        raise InputError(
            f"The data has a sample every {format_duration(spacing_ns)}, so a period of {format_duration(period_ns)}"
            f" would repeat each one {repeats:,} times. Choose a longer --period, such as"
            f" {format_duration(spacing_ns)}, or export the data more finely."
        )


def _nothing_to_read(
    records: Sequence[Record], in_files: Sequence[str], dropped: dict[str, str], options: ReadOptions
) -> InputError:
    source = records[0].notes.source if len(records) == 1 else "The data"
    if options.tags and options.tags[0] not in dropped:
        return InputError(f"{source} has no tag {quoted(options.tags[0])}. {did_you_mean(options.tags[0], in_files)}")
    reasons = "; ".join(f"{quoted(name)} {why}" for name, why in list(dropped.items())[:5])
    return InputError(f"{source} has no column of numbers: {reasons}. Export the tags' values, one row per time.")


def _holding_notes(table: Table, options: ReadOptions) -> Iterator[str]:
    if len(gaps := np.flatnonzero(table.starts)[1:]) and table.has_time:
        longest_ns = int((table.time_ns[gaps] - table.time_ns[gaps - 1]).max()) - table.period_ns
        yield f"Nothing was logged in {counted(len(gaps), 'gap')}, the longest of {format_duration(longest_ns)}."
    if options.hold_ns is not None:
        return
    if changing := [tag for tag, logging in table.logging.items() if logging is Logging.ON_CHANGE]:
        yield f"Logged on change, so each value holds until the next: {listed(changing)}. --hold sets a limit."
    if sparse := [tag for tag, logging in table.logging.items() if logging is Logging.SPARSE]:
        yield f"Sampled only now and then, like lab values: {listed(sparse)}. --hold sets how long a value lasts."
