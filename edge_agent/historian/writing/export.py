"""The recorder's past as tables: the tags, for `train` and `replay`; the results; the alarm changes."""

import csv
import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.result import Result
from edge_agent.durations import format_duration, format_time
from edge_agent.errors import InputError
from edge_agent.historian.table import Table
from edge_agent.historian.writing.write import Row, table_writer
from edge_agent.phrases import as_text
from edge_agent.storage.formats import OtherVersionError
from edge_agent.storage.output_file import replacing
from edge_agent.storage.recorder import schema
from edge_agent.storage.recorder.chunks import FRAMES, RESULTS, Series
from edge_agent.storage.recorder.exclusions import Marks
from edge_agent.storage.recorder.reader import LATEST_NS, Reader
from edge_agent.storage.recorder.timeline import Timeline
from edge_agent.storage.sqlite_file import is_damage
from edge_agent.tags import Quality


@dataclass(frozen=True, slots=True)
class Selection:
    """Both ends are included. No sensors means all."""

    start_ns: int = 0
    end_ns: int = LATEST_NS
    sensors: Collection[str] = ()


@contextmanager
def recording(state_dir: Path) -> Iterator[Reader]:
    path = state_dir / schema.FILE_NAME
    try:
        path.open("rb").close()
        with closing(Reader(path)) as reader:
            if not reader.open():
                raise FileNotFoundError
            yield reader
    except FileNotFoundError:
        raise InputError(f"Nothing is recorded in {path}. Run the agent first, with the recorder on.") from None
    except (*schema.READ_ERRORS, PermissionError) as error:
        fix = " It is damaged." if is_damage(error) else " Run this with sudo, or as the service's user."
        fix = "" if isinstance(error, OtherVersionError) else fix
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.{fix}") from None


def export_tags(
    reader: Reader, out: Path, selection: Selection, more_tags: Collection[str] = (), *, marked: bool = True
) -> list[str]:
    """Returns what to tell the user. With sensors selected, the table has their models' tags and `more_tags`."""
    series = reader.series(FRAMES)
    periods_ns = {found.period_ns for found in series.values()}
    if selection.sensors:
        periods_ns = {found.period_ns for found in _result_series(reader, selection).values()}
    timelines = {}
    for period_ns in sorted(periods_ns):
        keys = [key for key in series if series[key].period_ns == period_ns]
        if (timeline := Timeline(reader, keys, period_ns, selection.start_ns, selection.end_ns)).series:
            timelines[period_ns] = timeline
    if not timelines:
        raise _nothing_there(reader)
    period_ns, timeline = next(iter(timelines.items()))

    units = reader.units(selection.sensors)
    tags = list(dict.fromkeys(tag for key in sorted(timeline.series) for tag in series[key].names))
    if selection.sensors:
        tags = [tag for tag in tags if tag in units or tag in more_tags]
    columns = {key: _columns(series[key].names, tags) for key in timeline.series}
    marks = Marks(reader.exclusions(*timeline.span_ns), set(tags if marked else ()))
    span = _Span()
    # A quality column also tells the reader that a row is one tick, so it invents none where one was missed.
    with table_writer(out, tags, units=units, with_quality=set(tags), with_exclude=marks.tags) as add:
        for time_ns, key, frames, row in timeline.walk():
            values, qualities = frames.readings(row)
            # A tag that was not yet, or no longer, in the config takes the bad value that is added at the end.
            values = np.append(values, np.nan)[columns[key]]
            qualities = np.append(qualities, Quality.BAD)[columns[key]]
            add(Row(time_ns, values.tolist(), qualities.tolist(), marks.at(time_ns)))
            span.add(time_ns)
        if not span.rows:
            raise _nothing_there(reader)

    notes = [f"Wrote {span} of {len(tags)} tags, every {format_duration(period_ns)}, to {out}."]
    notes += (f"Marked {rows:,} rows of {tag} for training to leave out." for tag, rows in marks.rows.items())
    if others := ", ".join(map(format_duration, list(timelines)[1:])):
        notes.append(f"Ticks were also recorded every {others}. For those, name a sensor of that period with --sensor.")
    return notes + _troubles(reader, [timeline])


def recorded_table(
    reader: Reader, selection: Selection, period_ns: int, tags: Collection[str]
) -> tuple[Table, list[str]]:
    """Those of the tags that were recorded, in memory and unmarked, with what to tell the user."""
    series = {key: found for key, found in reader.series(FRAMES).items() if found.period_ns == period_ns}
    timeline = Timeline(reader, series, period_ns, selection.start_ns, selection.end_ns)
    recorded = tuple(tag for tag in tags if any(tag in series[key].names for key in timeline.series))
    columns = {key: _columns(series[key].names, recorded) for key in timeline.series}
    parts = []
    for (key, frames), moments in groupby(timeline.walk(), attrgetter("series", "content")):
        rows, known = [moment.row for moment in moments], columns[key] >= 0
        values, qualities = (array[:, columns[key]] for array in frames.readings(rows))
        values[:, ~known], qualities[:, ~known] = np.nan, Quality.BAD
        parts.append((np.take(frames.times_ns, rows), values, qualities))
    if not parts:
        raise _nothing_there(reader)
    time_ns, values, qualities = map(np.concatenate, zip(*parts, strict=True))
    table = Table(recorded, {}, period_ns, time_ns, True, values, qualities, np.isfinite(values))
    return table, _troubles(reader, [timeline])


def export_results(reader: Reader, out: Path, selection: Selection) -> list[str]:
    """A row for each tick and sensor, with the columns of a replay."""
    series = _result_series(reader, selection)
    span_ns = selection.start_ns, selection.end_ns
    timelines = [Timeline(reader, [key], found.period_ns, *span_ns) for key, found in series.items()]
    results: Iterator[Result] = (
        moment.content.result(moment.row, column, sensor)
        for moment in heapq.merge(*(timeline.walk() for timeline in timelines), key=attrgetter("time_ns"))
        for column, sensor in enumerate(series[moment.series].names)
        if not selection.sensors or sensor in selection.sensors
    )
    span = _write_records(reader, out, ((result.time_ns, result.fields()) for result in results))
    return [f"Wrote {span} of results to {out}.", *_troubles(reader, timelines)]


def export_alarms(reader: Reader, out: Path, selection: Selection) -> list[str]:
    changes = (
        (alarm.time_ns, alarm.fields())
        for alarm in reversed(reader.alarm_log(None, LATEST_NS))
        if selection.start_ns <= alarm.time_ns <= selection.end_ns
        and (not selection.sensors or alarm.sensor in selection.sensors)
    )
    return [f"Wrote {_write_records(reader, out, changes, 'No alarm changed')} of alarm changes to {out}."]


@dataclass(slots=True)
class _Span:
    rows: int = 0
    first_ns: int = 0
    last_ns: int = 0

    def add(self, time_ns: int) -> None:
        self.first_ns = self.first_ns if self.rows else time_ns
        self.last_ns = time_ns
        self.rows += 1

    def __str__(self) -> str:
        return f"{self.rows:,} rows ({format_time(self.first_ns)} to {format_time(self.last_ns)})"


def _write_records(
    reader: Reader, out: Path, records: Iterable[tuple[int, Mapping[str, Any]]], if_none: str = "Nothing was recorded"
) -> _Span:
    span = _Span()
    with replacing(out) as file:
        writer = csv.writer(file, lineterminator="\n")
        for time_ns, fields in records:
            if not span.rows:
                writer.writerow(fields)
            writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in fields.values()])
            span.add(time_ns)
        if not span.rows:
            raise _nothing_there(reader, if_none)
    return span


def _result_series(reader: Reader, selection: Selection) -> dict[int, Series]:
    wanted = set(selection.sensors)
    return {key: found for key, found in reader.series(RESULTS).items() if not wanted or wanted & set(found.names)}


def _columns(recorded: Sequence[str], tags: Sequence[str]) -> NDArray[np.intp]:
    places = {tag: column for column, tag in enumerate(recorded)}
    return np.array([places.get(tag, -1) for tag in tags], np.intp)


def _nothing_there(reader: Reader, what: str = "Nothing was recorded") -> InputError:
    if (span := reader.span_ns()) is None:
        return InputError("The recorder holds no ticks yet. It writes every few seconds while the agent runs.")
    return InputError(
        f"{what} for that time and those sensors. The recorder holds {format_time(span[0])} to {format_time(span[1])}."
    )


def _troubles(reader: Reader, timelines: Iterable[Timeline]) -> list[str]:
    notes = []
    if any(timeline.overlaid_ticks for timeline in timelines):
        notes.append("The clock was set back. Where it passed the same time twice, only the later ticks are written.")
    if reader.damaged:
        notes.append(f"Left out {len(reader.damaged)} damaged parts of a few seconds each. Check the disk.")
    return notes
