"""Durations and instants as people type and read them. Inside the program both are integer nanoseconds."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache

from edge_agent.errors import InputError

MILLISECOND_NS = 1_000_000
SECOND_NS = 1000 * MILLISECOND_NS
MINUTE_NS = 60 * SECOND_NS
HOUR_NS = 60 * MINUTE_NS
DAY_NS = 24 * HOUR_NS
LONGEST_NS = 3650 * DAY_NS

_UNIT_NS = {"d": DAY_NS, "h": HOUR_NS, "min": MINUTE_NS, "s": SECOND_NS, "ms": MILLISECOND_NS}
_SPELLINGS = {"m": "min", "minute": "min", "sec": "s", "second": "s", "hr": "h", "hour": "h", "day": "d"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_duration_ns(text: str) -> int:
    """Read `500ms`, `10 s`, `1.5min`, `8h` or `2 days`."""
    if match := re.fullmatch(r"\s*([0-9]{1,12}(?:\.[0-9]{1,9})?)\s*([a-z]+)\s*", text.lower()):
        unit = match[2] if match[2] in _UNIT_NS else match[2].removesuffix("s")
        duration_ns = int(Decimal(match[1]) * _UNIT_NS.get(_SPELLINGS.get(unit, unit), 0))
        if 0 < duration_ns <= LONGEST_NS:
            return duration_ns
    raise InputError(
        f'"{text}" is not a duration. Write a number above zero and a unit, such as 500ms, 10s, 5min, 8h or 2d'
        " (ten years at most)."
    )


def format_duration(duration_ns: int) -> str:
    """The shortest exact form that `parse_duration_ns` reads back."""
    for unit, size_ns in _UNIT_NS.items():
        if duration_ns >= size_ns and duration_ns % size_ns == 0:
            return f"{duration_ns // size_ns}{unit}"
    return f"{Decimal(duration_ns) / SECOND_NS:f}s"


def to_datetime(time_ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_ns // 1000)


def to_ns(moment: datetime) -> int:
    """Nanoseconds since 1970 of a moment that has a time zone."""
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def is_date(text: str) -> bool:
    """Whether ISO text has no time of day."""
    return len(text) <= len("2026-03-14")


def parse_time_ns(text: str, zone: tzinfo, *, latest: bool = False) -> int:
    """The earliest or the latest instant that ISO text can mean. Raises ValueError.

    A date alone is that whole day, and a time in the hour that daylight saving repeats is both.
    """
    moment = datetime.fromisoformat(text)
    if latest and is_date(text):
        moment = datetime.combine(moment, datetime.max.time())
    readings = [to_ns(moment.replace(tzinfo=moment.tzinfo or zone, fold=fold)) for fold in (0, 1)]
    return max(readings) if latest else min(readings)


@lru_cache(maxsize=64)  # Every result of a tick has the same time.
def format_time(time_ns: int) -> str:
    """ISO 8601 UTC to the millisecond, as in `2026-03-14T08:00:00.000Z`."""
    return to_datetime(time_ns).isoformat(timespec="milliseconds").replace("+00:00", "Z")
