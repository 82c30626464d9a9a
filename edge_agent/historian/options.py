"""What a caller may say about files that cannot say it themselves."""

from dataclasses import dataclass
from enum import StrEnum


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"
    YEAR_FIRST = "ymd"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """None means: work it out from the file, and stop where the file is ambiguous."""

    period_ns: int | None = None
    tags: tuple[str, ...] | None = None  # Read only these. One that the files lack is left out of the table.
    time_zone: str | None = None  # Of times that carry no offset; UTC when None.
    time_column: str | None = None  # "none" reads one row per period.
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    missing: tuple[str, ...] = ()  # Codes that stand for no value, such as -9999.
    good_quality: tuple[str, ...] = ()  # The codes of a quality column that mean good.
    hold_ns: int | None = None  # How long a sample is believed.
    sheet: str | None = None
    encoding: str | None = None
