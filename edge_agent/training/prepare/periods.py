"""Which ticks the engineer's `--running-when`, `--exclude` and `--calibrated` options mean."""

import re
from datetime import tzinfo

import numpy as np

from edge_agent.core.model.model import Model
from edge_agent.core.settings import RunningWhen
from edge_agent.durations import SECOND_NS, format_time, parse_time_ns
from edge_agent.errors import InputError
from edge_agent.historian.table import Table
from edge_agent.historian.times.zone_names import find_tzinfo
from edge_agent.kernels import Flags, Floats

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_COMPARISONS = {
    ">": np.greater,
    "above": np.greater,
    ">=": np.greater_equal,
    "<": np.less,
    "below": np.less,
    "<=": np.less_equal,
}


def read_condition(text: str) -> tuple[str, str, float]:
    """The tag, comparison and limit of `mill_current > 10` or `mill_current above 10`."""
    if match := re.fullmatch(rf"(.+?)(>=?|<=?|\s(?:above|below)\s)\s*({_NUMBER})", text.strip(), re.IGNORECASE):
        return match[1].strip(), match[2].strip().lower(), float(match[3])
    raise InputError(
        f'--running-when {text}: write a tag, "above" or "below", and a number, all in quotes:'
        ' --running-when "mill_current above 10".'
    )


def trained_conditions(model: Model) -> list[tuple[str, str, float]]:
    return [read_condition(text) for text in model.card.get("data", {}).get("running_when", ())]


def trained_running_when(model: Model) -> RunningWhen | None:
    """What the model's training asked of the first tag that it named, since a sensor takes only one."""
    if not (conditions := trained_conditions(model)):
        return None
    first, above, below = conditions[0][0], list[float](), list[float]()
    for _, comparison, limit in (one for one in conditions if one[0] == first):
        # A sensor's limits are strict, and under "motor >= 1" an on/off tag sits right on its limit.
        margin = 1e-6 * max(abs(limit), 1) if comparison.endswith("=") else 0
        if comparison in ("above", ">", ">="):
            above.append(limit - margin)
        else:
            below.append(limit + margin)
    return RunningWhen(first, max(above, default=None), min(below, default=None))


def running_ticks(table: Table, condition: str) -> Flags:
    """A tick at which the condition's tag is bad is not known to be running."""
    tag, comparison, limit = read_condition(condition)
    values = table.column(tag)
    running: Flags = _COMPARISONS[comparison](values, limit)
    if not running.any():
        seen = values[np.isfinite(values)]
        span = f"runs from {seen.min():g} to {seen.max():g}" if len(seen) else "has no good value"
        raise InputError(f'--running-when {condition} never holds: "{tag}" {span}. Check the limit and its unit.')
    return running


def on_grid_ns(table: Table, duration_ns: int) -> int:
    """The nearest whole number of periods."""
    return round(duration_ns / table.period_ns) * table.period_ns


def tick_name(table: Table, tick: int, later_ns: int = 0) -> str:
    """As `--exclude` takes it."""
    time_ns = int(table.time_ns[tick]) + later_ns
    return format_time(time_ns) if table.has_time else f"{time_ns / SECOND_NS:.12g}"


def logged_name(table: Table, tick: int, delay_ns: int) -> str:
    """`--exclude` and `--calibrated` go by the time at which a sample of the target was logged."""
    return tick_name(table, tick, on_grid_ns(table, delay_ns))


def moved_back(samples: Floats, table: Table, delay_ns: int) -> Floats:
    """Each sample at the tick in which it was taken, if the table has that tick."""
    logged = np.flatnonzero(np.isfinite(samples))
    taken_ns = table.time_ns[logged] - on_grid_ns(table, delay_ns)
    ticks = np.searchsorted(table.time_ns, taken_ns)
    found = table.time_ns[ticks] == taken_ns
    moved = np.full_like(samples, np.nan)
    moved[ticks[found]] = samples[logged[found]]
    return moved


def moment_ns(option: str, text: str, has_time: bool, time_zone: str | None) -> tuple[int, int]:
    """The earliest and the latest instant that the text can mean."""
    zone = find_tzinfo(time_zone)
    try:
        first, last = (_instant_ns(text.strip(), has_time, zone, is_end=is_end) for is_end in (False, True))
        return int(np.int64(first)), int(np.int64(last))
    except (ValueError, OverflowError) as error:
        form, example = _time_form(has_time)
        raise InputError(f'{option} {text}: write one time {form}, such as "{example.partition("..")[0]}".') from error


def _time_form(has_time: bool) -> tuple[str, str]:
    if has_time:
        return "in ISO order", "2026-03-14 08:00..2026-03-15 16:30"
    return "in seconds from 0, as the data has no time column", "1200..1800"


def ticks_within(table: Table, period: str, time_zone: str | None) -> Flags:
    """START..END with both ends included. An end that is left out is the record's; a date alone is that whole day."""
    zone = find_tzinfo(time_zone)
    first, dots, last = (part.strip() for part in period.partition(".."))
    if not dots:
        last = first
    try:
        first_ns = _instant_ns(first, table.has_time, zone, is_end=False) if first else None
        last_ns = _instant_ns(last, table.has_time, zone, is_end=True) if last else None
    except (ValueError, OverflowError) as error:
        form, example = _time_form(table.has_time)
        raise InputError(f'--exclude {period}: write START..END {form}, such as "{example}".') from error
    if first_ns is not None and last_ns is not None and first_ns > last_ns:
        raise InputError(f"--exclude {period} ends before it starts. Write the earlier time first.")
    within = np.ones(len(table), dtype=bool)
    if first_ns is not None:
        within &= table.time_ns >= first_ns
    if last_ns is not None:
        within &= table.time_ns <= last_ns
    if not within.any() and not table.is_excerpt:
        ends = tick_name(table, 0), tick_name(table, -1)
        raise InputError(
            f"--exclude {period} holds no row: the data runs from {' to '.join(ends)}. Correct it or leave it out."
        )
    return within


def _instant_ns(text: str, has_time: bool, zone: tzinfo, *, is_end: bool) -> int:
    return parse_time_ns(text, zone, latest=is_end) if has_time else round(float(text) * SECOND_NS)
