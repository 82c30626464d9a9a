"""The options that every command which reads history shares."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.cli.options import option, with_options
from edge_agent.durations import parse_duration_ns
from edge_agent.historian.options import DateOrder, DecimalMark, ReadOptions

DataArgument = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="History files: CSV, TSV, xlsx or Parquet.")
]


def _read_options(
    period: Annotated[
        str | None, option("DURATION", "Time between ticks, such as 1s or 5min. Default: the data's own spacing.")
    ] = None,
    time_zone: Annotated[
        str | None,
        option("ZONE", "Zone of times that carry no offset, such as Europe/Berlin or +08:00. Default: UTC."),
    ] = None,
    time_column: Annotated[
        str | None, option("NAME", 'The column that holds the time, or "none" to read one row per period.')
    ] = None,
    date_order: Annotated[DateOrder | None, option(None, "How to read a date such as 01/02/2026.")] = None,
    decimal: Annotated[DecimalMark | None, option(None, "The decimal mark, for numbers such as 1,234.")] = None,
    missing: Annotated[
        list[str] | None, option("CODE", "A code that stands for no value, such as -9999. May be repeated.")
    ] = None,
    good_quality: Annotated[
        list[str] | None, option("CODE", "A code that means good in a quality column. May be repeated.")
    ] = None,
    hold: Annotated[
        str | None, option("DURATION", "How long a sample is believed. Default: judged from each tag's log.")
    ] = None,
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook to read.")] = None,
    encoding: Annotated[
        str | None, option("NAME", "Such as gbk, cp1251 or shift_jis. Default: UTF-8, UTF-16 or Windows-1252.")
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        period_ns=None if period is None else parse_duration_ns(period),
        time_zone=time_zone,
        time_column=time_column,
        date_order=date_order,
        decimal=decimal,
        missing=tuple(missing or ()),
        good_quality=tuple(good_quality or ()),
        hold_ns=None if hold is None else parse_duration_ns(hold),
        sheet=sheet,
        encoding=encoding,
    )


def reads_history(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--period`, `--time-zone` and the rest, passed to it as its parameter `reading: ReadOptions`."""
    return with_options(command, "reading", _read_options)
