"""Writing our own wide tables, row by row, with the standard library alone."""

import csv
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from edge_agent.durations import SECOND_NS, to_datetime
from edge_agent.historian.names import EXCLUDE_SUFFIX, QUALITY_SUFFIX, heading_of
from edge_agent.phrases import as_text
from edge_agent.storage.output_file import replacing
from edge_agent.tags import Quality

_QUALITY_LABELS = tuple(quality.label for quality in Quality)


class Row(NamedTuple):
    time_ns: int
    values: Sequence[float | None]  # One per tag. NaN or None is an empty cell.
    qualities: Sequence[int] = ()  # One `Quality` per tag; needed only where some tag has a quality column.
    excluded: Mapping[str, str] | None = None  # Tag to "alarm" or "maintenance", for the tags marked in this row.


@contextmanager
def table_writer(
    path: Path,
    tags: Sequence[str],
    *,
    units: Mapping[str, str] | None = None,
    with_quality: Collection[str] = (),
    with_exclude: Collection[str] = (),
    has_time: bool = True,
) -> Iterator[Callable[[Row], None]]:
    """Give a function that adds one row. The tags in `with_quality` and `with_exclude` get those extra columns."""
    judged = [index for index, tag in enumerate(tags) if tag in with_quality]
    marked = [tag for tag in tags if tag in with_exclude]
    format_tick = _format_instant if has_time else _format_seconds
    with replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(
            [
                "time",
                *(heading_of(tag, (units or {}).get(tag) or "") for tag in tags),
                *(as_text(tags[index] + QUALITY_SUFFIX) for index in judged),
                *(as_text(tag + EXCLUDE_SUFFIX) for tag in marked),
            ]
        )

        def add(row: Row) -> None:
            cells = [format_tick(row.time_ns), *map(_format_number, row.values)]
            cells += [_QUALITY_LABELS[row.qualities[index]] for index in judged]
            cells += [as_text((row.excluded or {}).get(tag) or "") for tag in marked]
            writer.writerow(cells)

        yield add


def _format_number(value: float | None) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(value)).removesuffix(".0") if value is not None and math.isfinite(value) else ""


def _format_instant(time_ns: int) -> str:
    return to_datetime(int(time_ns)).isoformat(timespec="seconds")[:19] + _fraction(time_ns) + "Z"


def _format_seconds(time_ns: int) -> str:
    return f"{time_ns // SECOND_NS}{_fraction(time_ns)}"


def _fraction(time_ns: int) -> str:
    digits = f"{time_ns % SECOND_NS:09d}".removesuffix("000").removesuffix("000").removesuffix("000")
    return f".{digits}" if digits else ""
