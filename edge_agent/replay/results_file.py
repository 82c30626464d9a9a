"""Traces as a table and as CSV."""

from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from typing import BinaryIO

import numpy as np
import polars as pl

from edge_agent.core.reasons import suspect_name
from edge_agent.core.result import FIELDS, NO_TIME, NO_WORD, Field, Kind, spelt
from edge_agent.durations import SECOND_NS
from edge_agent.kernels import Ints
from edge_agent.phrases import as_text
from edge_agent.replay.traces import Trace, reason_of


def write_stretch(file: BinaryIO, traces: Sequence[Trace], *, has_time: bool, first: bool) -> None:
    results = results_frame(traces, has_time=has_time, shown=as_text)
    # Polars could write the file itself, but would not say why a write failed.
    results.write_csv(text := BytesIO(), include_header=first, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")
    file.write(text.getbuffer())


def results_frame(traces: Sequence[Trace], *, has_time: bool, shown: Callable[[str], str] = str) -> pl.DataFrame:
    """A column for each result field. Times are UTC with no zone, or else seconds. Text goes through `shown`."""
    times = pl.col([field.name for field in FIELDS if field.kind is Kind.TIME])
    if has_time:
        times = times.cast(pl.Datetime("ns"))
    elif all(trace.settings.model.period_ns % SECOND_NS == 0 for trace in traces):
        times //= SECOND_NS
    else:
        times = (times / SECOND_NS).round(9)
    results = pl.concat(
        pl.DataFrame({field.name: _column(trace, field, shown) for field in FIELDS}) for trace in traces
    )
    if len(traces) > 1:
        results = results.sort("time", maintain_order=True)
    return results.with_columns(times)


def _column(trace: Trace, field: Field, shown: Callable[[str], str]) -> pl.Series:
    settings, rows = trace.settings, trace.rows
    match field.name:
        case "time":
            return pl.Series(trace.time_ns)
        case "sensor" | "model":
            text = settings.name if field.name == "sensor" else settings.model.id
            return _words(np.zeros(len(rows), np.int64), lambda _: text, shown)
        case "reason":
            return _words(trace.reason_codes, lambda code: reason_of(settings, code) or None, shown)
        case "suspect":
            return _words(rows["suspect"], partial(suspect_name, settings, settings.tags_of(settings.model)), shown)
    values = np.ascontiguousarray(rows[field.attribute])
    if field.words:
        return _words(values, lambda code: None if code == NO_WORD else spelt(field.words[code]), shown)
    return pl.Series(values).replace(NO_TIME, None) if field.kind is Kind.TIME else pl.Series(values, nan_to_null=True)


def _words(codes: Ints, word: Callable[[int], str | None], shown: Callable[[str], str]) -> pl.Series:
    """Word each code once, however many rows have it."""
    lowest = int(codes.min(initial=0))
    places = codes - lowest
    words = [word(place + lowest) if count else None for place, count in enumerate(np.bincount(places).tolist())]
    return pl.Series([text and shown(str(text)) for text in words], dtype=pl.String).gather(places)
