"""How much may be read. Past these, a clear refusal is better than running out of memory."""

from edge_agent.errors import InputError

MOST_VALUES = 100_000_000  # Rows × tags, both as read and after resampling.
MOST_COLUMNS = 40_000
MOST_TAGS = 20_000
LONGEST_LINE = 4_000_000  # Characters.
MOST_WORKBOOK_BYTES = 1_000_000_000  # Unpacked.
MOST_SHEET_CELLS = 30_000_000  # A sheet is loaded whole.
HEAD_ROWS = 1000  # The header must be among these.


def check_values(count: int, what: str, fix: str) -> None:
    if count > MOST_VALUES:
        raise InputError(f"{what} more than {MOST_VALUES:,} values, which is the limit. {fix}")
