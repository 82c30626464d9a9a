"""CSV, TSV and their kin, read a few megabytes at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import chardet
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge_agent.errors import InputError
from edge_agent.historian.files.sheet import Block, Sheet, tidy
from edge_agent.historian.limits import HEAD_ROWS, LONGEST_LINE, MOST_COLUMNS
from edge_agent.historian.words import is_number, is_time

BLOCK_CHARACTERS = 8_000_000
_PADDING = b'"\t\v\f\r'

# More code pages cannot be told apart by a header's few letters: "°C" passes for Japanese, and for GBK beyond GB 2312.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030")
_SEPARATORS = {";": "semicolons", "\t": "tabs", ",": "commas", "|": "bars", " ": "spaces"}
_QUOTE, _LINE_END = ord('"'), ord("\n")


def open_delimited(path: Path, encoding: str | None) -> Sheet:
    encoding = encoding or _encoding_of(path)
    texts = _texts(path, encoding)
    first = next(texts, "")
    if not first.strip():
        raise InputError(f"{path} is empty. Export the data again.")
    separator = max(_SEPARATORS, key=lambda candidate: _fitness(first, candidate))
    return Sheet(
        str(path),
        f"text in {encoding}, separated by {_SEPARATORS[separator]}",
        _blocks(path, first, texts, separator),
        point_is_usual=separator != ";",
    )


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        while (sample := file.read(1 << 16) + file.readline(LONGEST_LINE)) and sample.isascii():
            pass
    if b"\0" not in sample:  # Rows of numbers would drown the few letters that tell.
        sample = b"".join(line for line in sample.splitlines(keepends=True) if not line.isascii())
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _texts(path: Path, encoding: str) -> Iterator[str]:
    """Whole lines, with every kind of line end turned into one."""
    try:
        with path.open(encoding=encoding) as file:
            while text := file.read(BLOCK_CHARACTERS):
                text = (text + _rest_of_row(path, file, text)).replace("\ufeff", "")
                if "\0" in (text := text.rstrip("\0\x1a")):  # A power cut leaves zeros at the end of a log.
                    raise InputError(
                        f"{path} holds zero bytes, so it is damaged or is not text. Export it again as CSV;"
                        " for UTF-16 with no byte-order mark, use --encoding utf-16-le."
                    )
                yield text
    except LookupError:
        raise InputError(f'--encoding: "{encoding}" is unknown. Try utf-8, cp1251, gbk or shift_jis.') from None
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {encoding}, nor a workbook or Parquet file."
            " Save it as CSV in UTF-8, or name its encoding, as in --encoding gbk."
        ) from None


def _rest_of_row(path: Path, file: TextIO, text: str) -> str:
    rest, quotes = "", text.count('"') if '"' in text else 0
    for _ in range(100):  # A quoted cell may hold line ends.
        line = file.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters, so it is not a table.")
        rest, quotes = rest + line, quotes + line.count('"')
        if quotes % 2 == 0:
            break
    return rest


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _fitness(text: str, separator: str) -> tuple[bool, float]:
    """The right separator gives a header as wide as the rows, and cells that are numbers and times."""
    try:
        rows = [row for row in islice(_split(text, separator), HEAD_ROWS) if any(map(str.strip, row))]
    except csv.Error:
        return False, 0.0
    rows = [[cell.strip() for cell in row if cell.strip()][:200] for row in rows[:60] + rows[60::20]]
    values = [sum(is_number(cell) or is_time(cell) for cell in row) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, values, strict=True) if count)
    width = max(widths, key=lambda size: widths[size] * size, default=1)
    has_header = any(len(row) > max(1, count, width / 2) for row, count in zip(rows, values, strict=True))
    share = sum(values) / max(1, sum(map(len, rows)))
    # Titles, names and times hold spaces in any file, so spaces must do much better than the others.
    return (has_header and width > 1 and share > 0.6, share - 0.3) if separator == " " else (has_header, share)


def _blocks(path: Path, text: str, texts: Iterator[str], separator: str) -> Iterator[Block]:
    first_line, columns = 1, 0
    mark = "\t" if separator == " " else separator
    while text:
        data = text.encode(errors="replace")
        if separator == " " or not _is_well_quoted(data, mark):
            data = _requoted(path, text, separator, mark, first_line)
        data += b"" if data.endswith(b"\n") else b"\n"
        lines, offsets, widths = _measure(data, mark)
        _refuse_open_quote(path, data, lines, first_line, mark)
        columns = columns or int(widths[:HEAD_ROWS].max()) + 1  # One spare, to see rows that are too long.
        if columns > MOST_COLUMNS:
            raise InputError(f"{path} has more than {MOST_COLUMNS:,} columns, which is the limit. Export fewer tags.")
        is_tidy = _is_tidy(data, mark)
        for rows, part in _parts(data, offsets, columns):
            cells = pl.read_csv(
                mark.encode() * (columns - 1) + b"\n" + part,
                has_header=False,
                separator=mark,
                schema={str(index): pl.String for index in range(columns)},
                truncate_ragged_lines=True,
            )[1:]
            cut_short = rows.stop == len(widths) and not text.endswith("\n")
            yield Block(cells if is_tidy else tidy(cells), lines[:-1][rows] + first_line, widths[rows], cut_short)
        first_line += int(lines[-1])
        text = next(texts, "")


def _parts(data: bytes, offsets: NDArray[np.int64], columns: int) -> Iterator[tuple[slice, bytes]]:
    """Short rows under a wide header become full rows of cells, so a block is bounded in cells as well as bytes."""
    count = len(offsets) - 1
    step = max(1, BLOCK_CHARACTERS // columns)
    for row in range(0, count, step):
        end = min(count, row + step)
        yield slice(row, end), data[offsets[row] : offsets[end]]


def _is_tidy(data: bytes, separator: str) -> bool:
    """Whether no cell can have outer spaces or be an empty text. The space within a timestamp does no harm."""
    if not data.isascii() or any(letter in data for letter in _PADDING.replace(separator.encode(), b"")):
        return False
    letters = np.frombuffer(data, np.uint8)  # They end with a line end, which so comes before the first too.
    spaces = np.flatnonzero(letters == ord(" ")) if b" " in data else np.empty(0, np.intp)
    return not np.isin(letters[np.append(spaces - 1, spaces + 1)], (ord(separator), _LINE_END)).any()


def _is_well_quoted(data: bytes, separator: str) -> bool:
    if b'"' not in data:
        return True
    letters = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(letters == _QUOTE)
    outside = np.concatenate([letters[quotes[::2] - 1], letters[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, (ord(separator), _LINE_END, _QUOTE)).all())


def _requoted(path: Path, text: str, separator: str, mark: str, first_line: int) -> bytes:
    """People type inch marks in names and spaces before quotes, which a strict parser refuses."""
    if separator == " ":
        text = re.sub(r"(?m) +$", "", text)
    rewritten = io.StringIO()
    try:
        csv.writer(rewritten, delimiter=mark, lineterminator="\n").writerows(_split(text, separator))
    except csv.Error:
        line = first_line + rewritten.getvalue().count("\n")
        raise _open_quote(path, line) from None
    return rewritten.getvalue().encode(errors="replace")


def _measure(data: bytes, separator: str) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int32]]:
    """The lines and the bytes before each row and before the end, and each row's count of cells."""
    letters = np.frombuffer(data, np.uint8)
    quotes, line_ends, marks = (
        np.flatnonzero(letters == code) if code in data else np.empty(0, np.intp)
        for code in (_QUOTE, _LINE_END, ord(separator))
    )
    last_lines = np.flatnonzero(np.searchsorted(quotes, line_ends) % 2 == 0)
    if len(quotes):
        marks = marks[np.searchsorted(quotes, marks) % 2 == 0]
    row_ends = line_ends[last_lines]
    widths = np.diff(np.searchsorted(marks, row_ends), prepend=0) + 1
    widths[np.diff(row_ends, prepend=-1) == 1] = 0
    return np.append(0, last_lines + 1).astype(np.int32), np.append(0, row_ends + 1), widths.astype(np.int32)


def _refuse_open_quote(path: Path, data: bytes, lines: NDArray[np.int32], first_line: int, separator: str) -> None:
    """A quote left open swallows the rows after it, which must not pass for a cell of several lines."""
    spanning = np.flatnonzero(np.diff(lines) > 1)
    texts = data.decode().split("\n") if len(spanning) else []
    for row in spanning:
        for cell in next(_split("\n".join(texts[lines[row] : lines[row + 1]]), separator)):
            for swallowed in cell.split("\n")[1:]:
                parts = [part.strip() for part in swallowed.split(separator)]
                if len(parts) > 1 and 2 * sum(is_number(part) or is_time(part) for part in parts) > len(parts):
                    raise _open_quote(path, first_line + int(lines[row]))


def _open_quote(path: Path, line: int) -> InputError:
    return InputError(f'{path}:{line}: a quotation mark (") is opened and never closed. Remove it or close it.')
