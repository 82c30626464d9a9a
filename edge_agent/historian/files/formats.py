"""Opening a file by what it holds, whatever its name ends in."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from edge_agent.errors import InputError, did_you_mean
from edge_agent.historian.files.delimited import open_delimited
from edge_agent.historian.files.sheet import Block, Sheet, tidy
from edge_agent.historian.limits import MOST_COLUMNS, MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES
from edge_agent.historian.notes import listed, quoted
from edge_agent.historian.options import ReadOptions

_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 1_000_000, 1000
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def open_sheet(path: Path, options: ReadOptions) -> Sheet:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the data to a file and name that.")
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PAR1":
        return _open_parquet(path)
    if signature in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        return _open_workbook(path, options.sheet)
    if signature.startswith((b"\x1f\x8b", b"7z\xbc\xaf", b"\xfd7zX", b"Rar!")):
        raise InputError(f"{path} is compressed. Unpack it first.")
    return open_delimited(path, options.encoding)


def _block_rows(columns: int) -> int:
    """A block costs time for each of its columns, so a wide table in short blocks would take quadratic time."""
    return max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // columns)


def _block(cells: pl.DataFrame, first_line: int) -> Block:
    lines = np.arange(first_line, first_line + cells.height, dtype=np.int32)
    return Block(tidy(cells), lines, np.full(cells.height, cells.width, np.int32))


def _open_parquet(path: Path) -> Sheet:
    def blocks(sheet: Sheet) -> Iterator[Block]:
        try:
            yield from sheet.blocks
        except _POLARS_ERRORS as error:
            raise _damaged(path, "Parquet file", error) from None

    try:
        sheet = typed_sheet(pl.scan_parquet(path.resolve(), glob=False), str(path), "Parquet")
    except _POLARS_ERRORS as error:
        raise _damaged(path, "Parquet file", error) from None
    return replace(sheet, blocks=blocks(sheet))


def typed_sheet(frame: pl.LazyFrame, name: str, form: str, names: Sequence[str] = ()) -> Sheet:
    """`names` stand in for the frame's own, which cannot repeat."""
    schema = frame.collect_schema()
    if not 0 < len(schema) <= MOST_COLUMNS:
        raise InputError(f"{name} has {len(schema):,} columns; from 1 to {MOST_COLUMNS:,} can be read.")
    kinds, step = schema.dtypes(), _block_rows(len(schema))
    cells = [_as_cells(pl.nth(index), kind).alias(str(index)) for index, kind in enumerate(kinds)]
    headings = (f"{n} (s)" if kind == pl.Duration else n for n, kind in zip(names or schema, kinds, strict=True))
    starts = range(0, frame.select(pl.len()).collect().item() or 1, step)
    blocks = (_block(frame.slice(start, step).select(cells).collect(), start + 1) for start in starts)
    return Sheet(name, form, blocks, typed=True, names=tuple(heading.strip() for heading in headings))


def _as_cells(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """What is not kept as it is goes through its shortest exact text, so that it reads as it would from a CSV file."""
    if kind.is_integer() or kind in (pl.Float64, pl.Datetime):
        return column
    if kind.is_nested() or kind in (pl.Binary, pl.Object):
        return pl.when(column.is_not_null()).then(pl.lit(kind.base_type().__name__))
    if kind == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if kind == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    return column.cast(pl.String)


def _open_workbook(path: Path, asked: str | None) -> Sheet:
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        workbook = fastexcel.read_excel(path.read_bytes())
        if asked is not None and asked not in workbook.sheet_names:
            raise InputError(f"{path} has no sheet {quoted(asked)}. {did_you_mean(asked, workbook.sheet_names)}")
        name = asked or _sheet_with_data(path, workbook)
        texts, numbers = (
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()
            for kind in ("string", "float")
        )
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise _damaged(path, "workbook", error) from None
    if texts.is_empty():
        raise InputError(f"{path}: the sheet {quoted(name)} is empty. Choose another with --sheet.")
    step = _block_rows(texts.width)
    blocks = (
        _block(_exact_cells(texts.slice(start, step), numbers.slice(start, step)), start + 1)
        for start in range(0, texts.height, step)
    )
    return Sheet(str(path), f"the sheet {quoted(name)} of a workbook", blocks, typed=True)


def _exact_cells(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """The library rounds a number to nine decimals when it makes text of it, and gives a time of day a date."""
    return pl.DataFrame(
        number.cast(pl.String)
        .str.strip_suffix(".0")
        .zip_with(
            (text.cast(pl.Float64, strict=False) != number).fill_null(False),
            text.str.strip_prefix("1899-12-31 "),
        )
        for text, number in zip(texts, numbers, strict=True)
    )


def _sheet_with_data(path: Path, workbook: fastexcel.ExcelReader) -> str:
    """A cover sheet or a summary beside the data is passed over; two sheets of data are the user's choice."""
    if len(workbook.sheet_names) == 1:
        return workbook.sheet_names[0]
    rows = {}
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(name, header_row=None, dtypes="float")
        if sheet.visible == "visible" and sheet.width:
            rows[name] = sheet.to_polars().select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    most = max(rows.values(), default=0)
    large = [name for name, count in rows.items() if count == most or count > 100 or count > most / 2]
    if len(large) > 1:
        raise InputError(f"{path} has data on several sheets: {listed(large)}. Choose one with --sheet.")
    return (large or workbook.sheet_names)[0]


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if not any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist()):
            raise InputError(f"{path} is a ZIP archive, not a workbook. Unpack it first.")
        if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
            raise InputError(f"{path} unpacks to over {MOST_WORKBOOK_BYTES:,} bytes, the limit. Save it as CSV.")
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,8})"', member.read(4096))
            if corner:
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                if columns * int(corner[2]) > MOST_SHEET_CELLS:
                    raise InputError(
                        f"{path} has a sheet that reaches cell {(corner[1] + corner[2]).decode()}, past the limit of"
                        f" {MOST_SHEET_CELLS:,} cells. Delete what lies outside the table, or save it as CSV."
                    )


def _damaged(path: Path, kind: str, error: BaseException) -> InputError:
    cause = str(error).partition("\n")[0][:200]
    return InputError(f"{path} cannot be read as a {kind} ({cause}). Export it again with no password, or as CSV.")
