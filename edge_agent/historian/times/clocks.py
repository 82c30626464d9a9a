"""The time of each row, from timestamps in text or from numbers that count time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge_agent.durations import DAY_NS, SECOND_NS
from edge_agent.historian.files.sheet import Block
from edge_agent.historian.notes import Notes
from edge_agent.historian.options import DateOrder
from edge_agent.historian.times.clock_times import CLOCK_TIME, clock_times
from edge_agent.historian.times.dates import CLOCK_MARK, Calendar
from edge_agent.historian.times.zone_names import Zone
from edge_agent.historian.times.zones import Placed, to_utc
from edge_agent.historian.words import DITTO_MARKS, TIME_UNITS_NS

_SAS_DATE = r"^(\d\d?[A-Za-z]{3}\d{2,4}):"
_TYPED_TIMES = (
    (r"(?i)(\d) ?(?:h|uhr)$", "$1"),
    (r"(?i)^(\d\d?)( ?[ap]m)?$", "$1:00$2"),
    (r"(?i)^(\d\d?)[-.,h ]?(\d\d)( ?[ap]m)?$", "$1:$2$3"),
    (r"^(\d\d?)[-.]?(\d\d)[-.]?(\d\d)(\D|$)", "$1:$2:$3$4"),
)
_SPREADSHEET_DAYS_TO_1970 = 25_569
_UNIX_SECONDS = (3e8, 7e9)  # 1979 to 2191.


class Style(Enum):
    """How a column tells the time. The value is for the user."""

    TEXT = "dates and times"
    PARTS = "year, month, day and so on"
    UNIX = "Unix time"
    SERIAL = "a spreadsheet's day numbers"
    ELAPSED = "time since the start"


class Stamps(NamedTuple):
    """Times as far as each row alone can tell them."""

    date: NDArray[np.int32]  # A place in the file's `Calendar`, 0 for a number, or -1 if unreadable.
    time_ns: NDArray[np.int64]  # Since the date's midnight, or all of the time for a number.

    def rows(self, keep: NDArray[np.bool_] | NDArray[np.intp]) -> "Stamps":
        return Stamps(self.date[keep], self.time_ns[keep])


@dataclass(frozen=True, slots=True)
class Clock:
    style: Style
    columns: tuple[int, ...]  # For text: one, or the date and then the time of day.
    unit_ns: int = SECOND_NS
    milliseconds: int | None = None  # A further column.
    is_utc: bool = False  # Its heading says so.
    is_of_day: bool = False  # 18.01.00 is a time, and no date.

    def read(self, block: Block, calendar: Calendar) -> Stamps:
        first = block.cells.to_series(self.columns[0])
        is_stored = first.dtype == pl.Datetime and len(self.columns) == 1
        cells = [] if is_stored else [block.column(index) for index in self.columns]
        if is_stored:
            stamps = _read_stored(first, calendar)
        elif self.style is Style.TEXT:
            no_dates = [cells[0].clear(len(cells[0]))] if self.is_of_day else []
            stamps = _read_text(_joined([*no_dates, *cells]), block.lines, calendar)
        elif self.style is Style.PARTS:
            parts = [pl.lit(part.str.strip_suffix(".0")).str.zfill(2) for part in cells] + [pl.lit("00")] * 3
            stamps = _read_text(
                pl.select(pl.format("{}-{}-{} {}:{}:{}", *parts[:6])).to_series(), block.lines, calendar
            )
        else:
            stamps = self._read_number(cells)
        if self.milliseconds is not None:
            extra = block.column(self.milliseconds).cast(pl.Int64, strict=False).fill_null(0).clip(0, 999)
            stamps.time_ns[:] += np.where(stamps.time_ns % SECOND_NS == 0, extra.to_numpy() * 1_000_000, 0)
        return stamps

    def _read_number(self, cells: Sequence[pl.Series]) -> Stamps:
        texts = [column.str.replace(",", ".", literal=True) for column in cells]
        numbers = np.sum([text.cast(pl.Float64, strict=False).to_numpy() for text in texts], axis=0)
        if self.style is Style.SERIAL:
            numbers -= _SPREADSHEET_DAYS_TO_1970
        readable = np.abs(numbers) < 7e18 / self.unit_ns
        numbers[~readable] = 0
        whole = np.floor(numbers)
        fraction_ns = (numbers - whole) * self.unit_ns
        rounded_ns = np.rint(fraction_ns / 1000) * 1000  # Below a microsecond, a float's digits are noise.
        if self.unit_ns > SECOND_NS:
            # Days or hours cut to a few decimals miss the second they mean, and a late sample misses its tick.
            decimals = texts[-1].str.extract(r"\.(\d+)$").str.len_bytes().cast(pl.Int64).fill_null(0).to_numpy()
            slack_ns = self.unit_ns * 0.1**decimals + 1e6
            rounded_ns = np.rint(fraction_ns / 1e6) * 1e6
            for step_ns in (SECOND_NS, 60 * SECOND_NS):
                nearest_ns = np.rint(fraction_ns / step_ns) * step_ns
                near = np.abs(nearest_ns - fraction_ns) <= np.minimum(slack_ns / 2 + 1e6, max(0.5e9, step_ns / 12))
                rounded_ns = np.where(near, nearest_ns, rounded_ns)
        time_ns = whole.astype(np.int64) * self.unit_ns + rounded_ns.astype(np.int64)
        if self.unit_ns == 1:  # More digits than a float has.
            time_ns = texts[0].cast(pl.Int64, strict=False).fill_null(pl.Series(time_ns)).to_numpy(writable=True)
        return Stamps(np.where(readable, 0, -1).astype(np.int32), time_ns)


def number_clock(column: int, heading: str, cells: Sequence[str]) -> Clock:
    """What a time column of numbers counts, judged by its heading and its size."""
    numbers = pl.Series(cells).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).drop_nulls()
    middle = float(np.median(numbers.to_numpy())) if len(numbers) else 0.0
    compact = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?"
    if 2 * sum(bool(re.fullmatch(compact, cell)) for cell in cells) > len(cells):
        return Clock(Style.TEXT, (column,))
    words = re.findall(r"[^\W\d_]+", heading.lower().replace("µ", "μ"))
    unit_ns = next((TIME_UNITS_NS[word] for word in words if word in TIME_UNITS_NS), None)
    for size_ns in (SECOND_NS, 1_000_000, 1000, 1):
        if _UNIX_SECONDS[0] < middle * size_ns / SECOND_NS < _UNIX_SECONDS[1] and unit_ns in (None, size_ns):
            return Clock(Style.UNIX, (column,), size_ns)
    by_the_day = any(word.startswith("dat") for word in words) or (numbers.round(2) != numbers).any()
    if 29_000 < middle < 80_000 and unit_ns in (None, DAY_NS) and by_the_day:
        steps = np.abs(np.diff(numbers.to_numpy()))
        if "dat" in heading.lower() or not len(steps) or np.median(steps) < 0.4:
            return Clock(Style.SERIAL, (column,), DAY_NS)
    return Clock(Style.ELAPSED, (column,), unit_ns or SECOND_NS)


def _joined(cells: Sequence[pl.Series]) -> pl.Series:
    if len(cells) == 1:
        return cells[0]
    # A spreadsheet's date comes with a midnight of its own. People leave a date out, or put a ditto mark.
    dates = cells[0].str.replace(rf"[T ]0?0:00(?::00(?:\.0+)?)?$| 12:00(?::00)? AM$|^[{DITTO_MARKS}]+$", "")
    days = dates.str.extract(r"^([3-7][0-9]{4})(?:\.0)?$").cast(pl.Int32) - _SPREADSHEET_DAYS_TO_1970
    dates, times = days.cast(pl.Date).cast(pl.String).fill_null(dates), cells[1]
    if not times.str.contains(r"^\d+:\d\d:").all():
        for pattern, replacement in _TYPED_TIMES:
            times = times.str.replace(pattern, replacement)
        # Such as 6.5, which may be 06:30 or 06:50, and the span 06:00-14:00, which would pass for an offset.
        unclear = ~times.str.contains(r"\d:\d\d") | times.str.contains(r"^\d+:\d\d ?[-–] ?\d")
        times = times.set(unclear.fill_null(False), "0 0 0 0")
    return dates.fill_null("") + " " + times.fill_null("")


def _read_stored(times: pl.Series, calendar: Calendar) -> Stamps:
    """Times that were stored as times all count from one midnight. Their years are limited as in text."""
    epoch = calendar.number_of(f"1970-01-01 {CLOCK_MARK}{'Z' if getattr(times.dtype, 'time_zone', None) else ''}", 0)
    readable = times.dt.year().is_between(1950, 2199).fill_null(False)
    time_ns = times.set(~readable, None).dt.epoch("ns").fill_null(0).to_numpy(writable=True)
    return Stamps(np.where(readable, epoch, -1).astype(np.int32), time_ns)


def _read_text(cells: pl.Series, lines: NDArray[np.int32], calendar: Calendar) -> Stamps:
    """The clock time is taken from every row. What is left has few distinct values, each parsed once."""
    if not cells.str.contains(":", literal=True).all():
        with_colons = (
            cells.str.replace(r"^(\d{8})[T _]?(\d\d)(\d\d)(\d\d)?", "$1 $2:$3:${4}")
            .str.replace(r"([T _]\d\d?)[-.h](\d\d)(?:[-.](\d\d))?($|[.,]\d+$|Z| [AP]M|\+)", "$1:$2:${3}${4}")
            .str.replace(r":(\D|$)", "$1")
        )
        cells = cells.zip_with(cells.str.contains(":", literal=True).fill_null(True), with_colons)
    if cells.str.contains(_SAS_DATE).any():
        cells = cells.str.replace(_SAS_DATE, "$1 ")
    hours, minutes, seconds, firsts = clock_times(cells)
    rest = pl.DataFrame(
        {"rest": cells[firsts].str.replace(CLOCK_TIME, CLOCK_MARK).fill_null(""), "line": lines[firsts]}
    )
    distinct = rest.unique("rest", keep="first", maintain_order=True)
    numbers = [calendar.number_of(text, line) if len(text) < 80 else -1 for text, line in distinct.iter_rows()]
    places = rest["rest"].replace_strict(distinct["rest"], range(len(numbers)), return_dtype=pl.Int64).to_numpy()
    places = places.astype(np.intp).repeat(np.diff(firsts, append=len(cells)))

    date, dates = np.array(numbers, np.int32)[places], [calendar.dates[one] if one >= 0 else None for one in numbers]
    afternoon = np.array([-1 if not dated or dated.afternoon is None else dated.afternoon for dated in dates])[places]
    most_hours = np.array([24 if dated and dated.days else 999 for dated in dates])[places]
    date[(hours > most_hours) | (minutes > 59) | (seconds >= 61)] = -1
    hours = np.where((afternoon >= 0) & (hours <= 12), hours % 12 + 12 * afternoon, hours)
    return Stamps(date, (hours * 60 + minutes) * 60 * SECOND_NS + np.rint(seconds * SECOND_NS).astype(np.int64))


class Timeline:
    """Turns the stamps of one file into UTC, once the order of its dates is known."""

    def __init__(self, calendar: Calendar, order: DateOrder, zone: Zone, notes: Notes) -> None:
        self._zone, self._notes = zone, notes
        self._dated = np.array([bool(dated.days) for dated in calendar.dates], bool)
        self._local = np.array([dated.offset_s is None for dated in calendar.dates], bool)
        self._midnight_ns = np.array(
            [dated.days.get(order, 0) * DAY_NS - (dated.offset_s or 0) * SECOND_NS for dated in calendar.dates],
            np.int64,
        )

    def has_dates(self, clock: Clock) -> bool:
        return clock.style in (Style.UNIX, Style.SERIAL) or (
            clock.style is not Style.ELAPSED and bool(self._dated.any())
        )

    def is_local(self, clock: Clock) -> bool:
        local = clock.style is Style.SERIAL or (clock.style is not Style.UNIX and bool(self._local.any()))
        return local and self.has_dates(clock) and not clock.is_utc

    def place(self, clock: Clock, stamps: Stamps, lines: NDArray[np.int32]) -> Placed:
        time_ns, local = stamps.time_ns, np.ones(len(lines), bool)
        if clock.style in (Style.TEXT, Style.PARTS):
            if not self._dated.any():
                return Placed(_past_midnight(time_ns), ~local)
            if not (dated := self._dated[stamps.date]).all():
                raise self._notes.error(
                    "this row has a time but no date, and no row above it has one. Give it one.", lines[dated.argmin()]
                )
            time_ns, local = time_ns + self._midnight_ns[stamps.date], self._local[stamps.date]
        doubtful = np.zeros(len(lines), bool)
        if self.is_local(clock) and local.any():
            rows = np.flatnonzero(local)[:: -1 if is_newest_first(time_ns) else 1]
            time_ns[rows], doubtful[rows] = to_utc(time_ns[rows], lines[rows], self._zone, self._notes)
        return Placed(time_ns, doubtful)


def is_newest_first(time_ns: NDArray[np.int64]) -> bool:
    steps = np.diff(time_ns)
    return bool((steps < 0).sum() > 2 * (steps > 0).sum())


def _past_midnight(time_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    """Clock times with no date, counted from the midnight before the first."""
    steps = np.diff(time_ns, prepend=time_ns[:1])
    if is_newest_first(time_ns):
        days = -np.cumsum(steps > DAY_NS // 2, dtype=np.int64)
    else:
        days = np.cumsum(steps < -DAY_NS // 2) if time_ns.max(initial=0) < DAY_NS else np.zeros_like(steps)
    return np.asarray(time_ns + (days - days.min(initial=0)) * DAY_NS)
