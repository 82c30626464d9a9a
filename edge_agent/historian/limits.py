"""How much may be read. Past these, a clear refusal is better than running out of memory."""

from edge_agent.errors import InputError

MOST_VALUES = 100_000_000  # Rows × tags, both as read and after resampling.
_WIDE_TIMES = 3  # Tags that share a column of times take far less room as they are read.
MOST_COLUMNS = 40_000
MOST_TAGS = 20_000
LONGEST_LINE = 4_000_000  # Characters.
MOST_WORKBOOK_BYTES = 1_000_000_000  # Unpacked.
MOST_SHEET_CELLS = 30_000_000  # A sheet is loaded whole.
HEAD_ROWS = 1000  # The header must be among these.


def most_values(*, is_wide: bool = False) -> int:
    return MOST_VALUES * (_WIDE_TIMES if is_wide else 1)


def check_values(count: int, what: str, fix: str, *, is_wide: bool = False) -> None:
    if count > (most := most_values(is_wide=is_wide)):
        raise InputError(f"{what} more than {most:,} values, which is the limit. {fix}")
