"""Traces as a table and as CSV."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import BinaryIO

import numpy as np
import polars as pl
from polars.lazyframe.in_process import InProcessQuery

from edge_agent.core.reasons import suspect_name
from edge_agent.core.records import joined
from edge_agent.core.result import FIELDS, NO_TIME, NO_WORD, Field, Kind, Row, spelt
from edge_agent.core.results import ROW_FIELDS
from edge_agent.durations import SECOND_NS
from edge_agent.kernels import Ints
from edge_agent.phrases import as_text
from edge_agent.replay.traces import Trace, reason_of
from edge_agent.storage.atomic import start_syncing

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.3fZ"


def write_stretches(file: BinaryIO, stretches: Iterable[Sequence[Trace]], *, has_time: bool) -> None:
    """Polars writes each on threads of its own while the engine makes the next."""
    writing = None
    for number, traces in enumerate(stretches):
        results = results_frame(traces, has_time=has_time, shown=as_text)
        sink = results.sink_csv(file, include_header=not number, datetime_format=_TIME_FORMAT, lazy=True)
        _finish(writing)
        writing = sink.collect(background=True)
        start_syncing(file)
    _finish(writing)


def _finish(writing: InProcessQuery | None) -> None:
    try:
        if writing is not None:
            writing.fetch_blocking()
    except (OSError, pl.exceptions.PolarsError) as error:
        if found := re.search(r"os error (\d+)", str(error)):  # Polars gives the cause only as text.
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from None
        raise


def results_frame(traces: Sequence[Trace], *, has_time: bool, shown: Callable[[str], str] = str) -> pl.LazyFrame:
    """A column for each result field. Times are UTC with no zone, or else seconds. Text goes through `shown`."""
    times = pl.col([field.name for field in FIELDS if field.kind is Kind.TIME])
    if has_time:
        times = times.cast(pl.Datetime("ns"))
    elif all(trace.settings.model.period_ns % SECOND_NS == 0 for trace in traces):
        times //= SECOND_NS
    else:
        times = (times / SECOND_NS).round(9)
    rows, time_ns = traces[0].rows, traces[0].time_ns
    # Each sensor's rows follow the last one's, so that a thousand short traces cost no more than a long one.
    if len(traces) > 1:
        rows, time_ns = joined(Row, [one.rows for one in traces]), np.concatenate([one.time_ns for one in traces])
    columns = {"time": time_ns} | {field.name: np.ascontiguousarray(rows[field.attribute]) for field in ROW_FIELDS}
    words: dict[str, list[str | None]] = {}
    for name in ("sensor", "model", "reason", "suspect"):
        words[name], columns[name] = _texts(traces, name)
    results = pl.LazyFrame(columns).select(_column(field, words.get(field.name), shown) for field in FIELDS)
    if len(traces) > 1:
        results = results.sort("time", maintain_order=True)
    return results.with_columns(times)


def _column(field: Field, words: Sequence[str | None] | None, shown: Callable[[str], str]) -> pl.Expr:
    """From what the tick wrote. A text is a place in `words`."""
    values = pl.col(field.name)
    if field.words:
        words, values = [None, *map(spelt, field.words)], values - NO_WORD
    if words is not None:
        return pl.lit(pl.Series(field.name, [text and shown(str(text)) for text in words], pl.String)).gather(values)
    return pl.when(values != NO_TIME if field.kind is Kind.TIME else values.is_not_nan()).then(values)


def _texts(traces: Sequence[Trace], name: str) -> tuple[list[str | None], Ints]:
    """Each trace words each of its codes once, however many rows have it."""
    words: list[str | None] = []
    places = []
    for trace in traces:
        codes, word = _coded(trace, name)
        lowest = int(codes.min(initial=0))
        places.append(codes + (len(words) - lowest))
        words += [
            word(code + lowest) if count else None for code, count in enumerate(np.bincount(codes - lowest).tolist())
        ]
    return words, np.concatenate(places)


def _coded(trace: Trace, name: str) -> tuple[Ints, Callable[[int], str | None]]:
    settings = trace.settings
    if name == "reason":
        return trace.reason_codes, lambda code: reason_of(settings, code) or None
    if name == "suspect":
        return trace.rows["suspect"], partial(suspect_name, settings, settings.tags_of(settings.model))
    return np.zeros(len(trace.rows), np.int64), lambda _: settings.name if name == "sensor" else settings.model.id
