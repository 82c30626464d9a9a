"""Writing histories and looking at tables."""

import math
from datetime import datetime, timedelta

from edge_agent.durations import SECOND_NS, format_time

MINUTE_NS = 60 * SECOND_NS
START = datetime(2026, 3, 14, 8)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def cells(table, tag):
    return [None if math.isnan(value) else value for value in table.column(tag).tolist()]


def times(table):
    return [format_time(int(time_ns)).removesuffix("Z").removesuffix(".000") for time_ns in table.time_ns]


def wide(header, rows):
    """Rows are (seconds, cell, …), with None for an empty cell."""
    lines = [",".join([at(second), *("" if cell is None else str(cell) for cell in row)]) for second, *row in rows]
    return "\n".join([f"time,{header}", *lines]) + "\n"


def long(rows):
    """Rows are (seconds, tag, value)."""
    return wide("tag,value", rows)


def noted(table, text):
    return any(text in note for note in table.notes)
