"""Cells into numbers. What a cell alone cannot settle, such as `1,234`, is marked and settled by its column."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge_agent.historian.files.sheet import Sheet
from edge_agent.historian.notes import Notes, quoted
from edge_agent.historian.options import DecimalMark, ReadOptions
from edge_agent.historian.words import SWITCH_STATES, UNIT_PATTERN


class Form(IntEnum):
    """How a cell was written."""

    PLAIN = 0
    EMPTY = 1
    TEXT = 2  # A state such as "Bad Input", NaN or infinity.
    MISSING = 3  # One of the user's missing-value codes.
    SWITCH = 4  # On or off, read as 1 or 0.
    POINT = 5  # 4.51
    COMMA = 6  # 4,51
    GROUPED_POINT = 7  # 1,234.5 and 1,234,567
    GROUPED_COMMA = 8  # 1.234,5 and 1.234.567
    POINT_OR_GROUP = 9  # 1.234, read for now as a little over one
    COMMA_OR_GROUP = 10  # 1,234, the same


_SPELLINGS = (  # The first that fits.
    (Form.PLAIN, r"\d+"),
    (Form.POINT_OR_GROUP, r"[1-9]\d{0,2}\.\d{3}"),
    (Form.COMMA_OR_GROUP, r"[1-9]\d{0,2},\d{3}"),
    (Form.POINT, r"\d*\.?\d*(?:[eE][-+]?\d+)?"),
    (Form.COMMA, r"\d*,\d*(?:[eE][-+]?\d+)?"),
    (Form.GROUPED_POINT, r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?"),
    (Form.GROUPED_COMMA, r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"),
)
_FORMS_OF = {
    DecimalMark.POINT: [Form.POINT, Form.GROUPED_POINT],
    DecimalMark.COMMA: [Form.COMMA, Form.GROUPED_COMMA],
}
_GROUP_SPACE = "[ '’]"
_MOST_WORDS = 6


@dataclass(frozen=True, slots=True)
class Parsed:
    values: NDArray[np.float64]
    forms: NDArray[np.int8]
    words: pl.DataFrame  # `cell`, `word` and `is_unit`, for the text states and for units typed after a number.


@dataclass(slots=True)
class Numbers:
    """One tag's cells, gathered block by block."""

    values: list[NDArray[np.float64]] = field(default_factory=list)
    forms: list[NDArray[np.int8]] = field(default_factory=list)
    states: dict[str, None] = field(default_factory=dict)
    units: dict[str, None] = field(default_factory=dict)

    def add_word(self, word: str, is_unit: bool) -> None:
        words = self.units if is_unit else self.states
        if len(words) < _MOST_WORDS:
            words[word] = None


def parse_numbers(cells: pl.Series, missing: Sequence[str] = ()) -> Parsed:
    values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    forms = np.full(len(cells), Form.PLAIN, np.int8)
    if cells.dtype == pl.String:
        from_point = (cells.str.len_bytes() - cells.str.find(".", literal=True)).fill_null(0).to_numpy()
        forms = (from_point > 0) * np.int8(Form.POINT)
        three = np.flatnonzero(from_point == len(".000"))
        grouped = cells.filter(from_point == len(".000")).str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").to_numpy()
        forms[three[grouped]] = Form.POINT_OR_GROUP
    if cells.has_nulls():
        forms[cells.is_null().to_numpy()] = Form.EMPTY
    others = np.flatnonzero(~np.isfinite(values) & (forms != Form.EMPTY.value))
    words = pl.DataFrame(schema={"cell": pl.Int64, "word": pl.String, "is_unit": pl.Boolean})
    if len(others):
        spelled = _parse_spelled(cells.gather(others).cast(pl.String))
        values[others], forms[others] = spelled["value"].to_numpy(), spelled["form"].to_numpy()
        words = spelled.select(cell=pl.Series(others), word="word", is_unit=pl.col("form") != int(Form.TEXT))
    if missing:
        as_written = cells.cast(pl.String).is_in(list(missing)).fill_null(False).to_numpy()
        coded = np.isin(values, _numbers_among(missing)) | as_written
        values[coded], forms[coded] = np.nan, Form.MISSING
    return Parsed(values, forms, words.drop_nulls())


def _numbers_among(missing: Sequence[str]) -> NDArray[np.float64]:
    return _parse_spelled(pl.Series(missing, dtype=pl.String))["value"].drop_nulls().to_numpy()


def _parse_spelled(cells: pl.Series) -> pl.DataFrame:
    """Everything but a programmer's float: decimal commas, thousands, other minus signs, units and states."""
    cell, digits, form, value = pl.col("cell"), pl.col("digits"), pl.col("form"), pl.col("value")
    frame = pl.DataFrame({"cell": cells}).with_columns(digits=cell, unit=pl.lit(None, pl.String))
    if not cells.str.contains(r"^[-+]?[0-9.,]+$").all():
        with_unit = rf"^(.*\d)\s?({UNIT_PATTERN})$"
        frame = frame.with_columns(
            digits=cell.str.normalize("NFKC")
            .str.strip_prefix("=")
            .str.strip_chars("'\"")
            .str.replace(r"^([-+(]?)[$€£¥] ?", "$1")
        ).with_columns(
            unit=digits.str.extract(with_unit, 2),
            digits=digits.str.replace(with_unit, "$1")
            .str.replace_all("[−–]", "-")
            .str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-$1$2"),
        )
        spaced = digits.str.contains(rf"^[-+]?\d{{1,3}}(?:{_GROUP_SPACE}\d{{3}})+(?:[.,]\d*)?$")
        frame = frame.with_columns(
            digits=pl.when(spaced).then(digits.str.replace_all(_GROUP_SPACE, "")).otherwise(digits)
        )
    forms = [pl.when(digits.str.contains(f"^[-+]?{pattern}$")).then(int(kind)) for kind, pattern in _SPELLINGS]
    frame = frame.with_columns(form=pl.coalesce(forms)).with_columns(
        value=pl.when(form == int(Form.GROUPED_POINT))
        .then(digits.str.replace_all(",", "", literal=True))
        .when(form == int(Form.GROUPED_COMMA))
        .then(digits.str.replace_all(".", "", literal=True))
        .when(form.is_not_null())
        .then(digits)
        .str.replace(",", ".", literal=True)
        .cast(pl.Float64, strict=False),
        switch=digits.str.to_lowercase().replace_strict(SWITCH_STATES, default=None, return_dtype=pl.Float64),
    )
    is_number, is_switch = value.is_finite().fill_null(False), pl.col("switch").is_not_null()
    return frame.select(
        value=pl.when(is_number).then(value).otherwise("switch"),
        form=pl.when(is_number).then(form).when(is_switch).then(int(Form.SWITCH)).otherwise(int(Form.TEXT)),
        word=pl.when(is_number).then("unit").when(~is_switch).then(cell.str.slice(0, 80)),
    )


def count_forms(forms: NDArray[np.int8]) -> NDArray[np.int64]:
    """`np.bincount` takes ten times as long."""
    return np.array([np.count_nonzero(forms == form) for form in range(len(Form))])


def marks_in(counts: NDArray[np.int64]) -> set[DecimalMark]:
    """The decimal marks proved by cells with these counts of each `Form`."""
    return {mark for mark, forms in _FORMS_OF.items() if counts[forms].any()}


def settle(
    name: str,
    values: NDArray[np.float64],
    forms: NDArray[np.int8],
    lines: NDArray[np.int32],
    file_marks: set[DecimalMark],
    sheet: Sheet,
    options: ReadOptions,
    notes: Notes,
) -> None:
    """Give the open cells of one column their meaning, in place."""
    counts = count_forms(forms)
    if counts[Form.SWITCH]:
        if np.isin(values[np.isfinite(values)], (0, 1)).all():
            notes.add(f"{quoted(name)} is a switch: on, true and the like are read as 1, and their opposites as 0.")
        else:  # "Off" among measurements is a state, not a measurement of zero.
            values[forms == Form.SWITCH], forms[forms == Form.SWITCH] = np.nan, Form.TEXT
    if sheet.typed:
        counts[[Form.POINT, Form.POINT_OR_GROUP]] = 0
    marks = {options.decimal} if options.decimal else marks_in(counts) or file_marks
    if options.decimal:
        contrary = [form for mark, kinds in _FORMS_OF.items() if mark not in marks for form in kinds if counts[form]]
        wrong = np.isin(forms, contrary)
        if 2 * wrong.sum() > np.isfinite(values).sum():
            raise notes.error(
                f"{quoted(name)} is not written with a decimal {options.decimal}. Change or leave out --decimal.",
                lines[wrong.argmax()],
            )
        values[wrong], forms[wrong] = np.nan, Form.TEXT
    elif len(marks) > 1 and counts[[Form.GROUPED_POINT, Form.GROUPED_COMMA]].any() and len(marks_in(counts)) > 1:
        raise notes.error(
            f"{quoted(name)} mixes decimal points with decimal commas or thousands marks, as happens when a"
            " spreadsheet opens a file from another country. Export it again, or choose with --decimal.",
            lines[np.isin(forms, (Form.GROUPED_POINT, Form.GROUPED_COMMA)).argmax()],
        )
    for form, mark, sign in (
        (Form.POINT_OR_GROUP, DecimalMark.POINT, "."),
        (Form.COMMA_OR_GROUP, DecimalMark.COMMA, ","),
    ):
        if not counts[form] or marks == {mark}:
            continue
        unsure = forms == form
        if len(marks) == 1:
            values[unsure] = np.rint(values[unsure] * 1000)
            if options.missing:
                coded = np.isin(values, _numbers_among(options.missing))
                values[coded], forms[coded] = np.nan, Form.MISSING
            notes.add(f'The "{sign}" in numbers such as 1{sign}234 is read as a thousands mark.')
        elif marks or mark is DecimalMark.COMMA or not sheet.point_is_usual:
            example = f"{values[unsure.argmax()]:.3f}".replace(".", sign)
            raise notes.error(
                f'"{example}" in {quoted(name)} may have a decimal {mark} or a thousands mark.'
                " Say which is the decimal mark with --decimal point or --decimal comma.",
                lines[unsure.argmax()],
            )
