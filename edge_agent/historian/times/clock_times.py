"""Finding the time of day in timestamps of text."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

CLOCK_TIME = r"(?:(?-u:\b)|[T_])[0-9]{1,3}:[0-9]{2}(?::[0-9]{2}(?:[.,:][0-9]+)?)?"


class ClockTimes(NamedTuple):
    """Zero where a cell has none."""

    hours: NDArray[np.int64]
    minutes: NDArray[np.int64]
    seconds: NDArray[np.float64]
    firsts: NDArray[np.intp]  # The rows whose other text, such as the date, may differ from the row before's.


def clock_times(cells: pl.Series) -> ClockTimes:
    letters = _in_one_form(cells)
    if letters is not None:
        before, clock = cells.head(1).str.extract_groups(f"(?s)^(.*?)({CLOCK_TIME})").item().values()
        if clock:
            return _by_place(letters, len(before.encode()), clock)
    fields = cells.str.extract(CLOCK_TIME, 0).str.strip_chars_start("T_").str.splitn(":", 3).struct.unnest()
    hours, minutes = (fields.to_series(index).cast(pl.Int64).fill_null(0).to_numpy() for index in (0, 1))
    seconds = fields.to_series(2).str.replace("[,:]", ".").cast(pl.Float64).fill_null(0).to_numpy()
    return ClockTimes(hours, minutes, seconds, np.arange(len(cells)))


def _in_one_form(cells: pl.Series) -> NDArray[np.uint8] | None:
    """The bytes, [places, cells], if the cells differ only in digits. A pattern then fits each as it does the first."""
    if cells.has_nulls() or cells.str.len_bytes().n_unique() != 1 or not cells[0]:
        return None
    letters = np.frombuffer(cells.str.join().cast(pl.Binary).item(), np.uint8).reshape(len(cells), -1).T.copy()
    lowest, highest = letters.min(axis=1), letters.max(axis=1)
    return letters if ((lowest == highest) | ((lowest >= ord("0")) & (highest <= ord("9")))).all() else None


def _by_place(letters: NDArray[np.uint8], start: int, clock: str) -> ClockTimes:
    """`clock` is the first cell's, and begins at the byte `start`."""
    numbers = [np.zeros(letters.shape[1], np.int64) for _ in range(4)]
    scale = 1
    for field, digits in enumerate(re.finditer("[0-9]+", clock)):
        for place in letters[start + digits.start() : start + digits.end()][:15]:
            numbers[field] = 10 * numbers[field] + (place - ord("0"))
            scale *= 10 if field == 3 else 1
    hours, minutes, seconds, fraction = numbers
    rest = np.delete(letters, slice(start, start + len(clock)), axis=0)
    differs = np.append(True, (rest[:, 1:] != rest[:, :-1]).any(axis=0))
    return ClockTimes(hours, minutes, seconds + fraction / scale, np.flatnonzero(differs))
