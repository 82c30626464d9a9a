"""What each column is for: the time, a tag's values, its quality, or the name of the tag in a long log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from edge_agent.durations import DAY_NS
from edge_agent.errors import did_you_mean
from edge_agent.historian import words
from edge_agent.historian.clocks import Clock, Style, number_clock
from edge_agent.historian.header import Header, Rows
from edge_agent.historian.names import EXCLUDE_SUFFIX, QUALITY_SUFFIX, from_text, is_marked_as_tag, split_unit
from edge_agent.historian.notes import Notes, listed, quoted
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.qualities import are_codes, could_be_codes
from edge_agent.historian.words import is_number, is_time, is_time_name, key

_QUALITY_OF = re.compile(rf"(?i)(.+?)[-_ .:/(]*(?:{'|'.join(words.QUALITY_NAMES)})\)?")


@dataclass(frozen=True, slots=True)
class Field:
    """A column of values."""

    tag: str
    column: int
    unit: str = ""
    quality: int | None = None
    exclude: int | None = None


@dataclass(frozen=True, slots=True)
class Group:
    """Fields that share their times."""

    clock: Clock | None
    fields: tuple[Field, ...]
    tag_column: int | None = None  # In a long log, which has one field.
    unit_column: int | None = None


class _Columns:
    """The headings and first cells of the columns, and which of them still lack a purpose."""

    def __init__(self, header: Header, rows: Rows) -> None:
        self.headings = [from_text(_unquoted(name)) for name in header.names]
        self.headings[0] = self.headings[0].removeprefix("# ")  # As NumPy writes a header.
        self.keys = ["[]" if is_marked_as_tag(heading) else key(heading) for heading in self.headings]
        self.units = header.units
        self.cells = [[row[index] for row in rows if row[index]] for index in range(len(header.names))]
        self.free = {index: None for index, cells in enumerate(self.cells) if cells or self.headings[index]}

    def take(self, *indices: int | None) -> None:
        for index in indices:
            self.free.pop(-1 if index is None else index, None)

    def named(self, names: Sequence[str] | frozenset[str]) -> int | None:
        return next((index for index in self.free if self.keys[index] in names), None)

    def mostly(self, index: int, test: "re.Pattern[str] | None" = None) -> bool:
        cells = self._some(index)
        return 2 * sum(bool(test.search(cell)) if test else is_number(cell) for cell in cells) > len(cells)

    def holds_times(self, index: int) -> bool:
        return 2 * sum(map(is_time, cells := self._some(index))) > len(cells)

    def _some(self, index: int) -> list[str]:
        """Few enough to look at in each of ten thousand columns."""
        return self.cells[index][:: max(1, len(self.cells[index]) // 20)]

    def title(self, index: int) -> str:
        return self.headings[index] or f"column {index + 1}"


def find_layout(header: Header, rows: Rows, options: ReadOptions, notes: Notes) -> list[Group]:
    """`rows` are the first rows of data."""
    columns = _Columns(header, rows)
    clocks = _clocks(columns, options, notes)
    if pairs := _pairs(columns, clocks):
        return pairs
    clock = clocks[0] if clocks else None
    for other in clocks[1:]:
        for index in other.columns:
            notes.drop_column(columns.title(index), "is a second time column; --time-column chooses between them")
    if long := _long(columns, clock, notes):
        return [long]
    return [Group(clock, _wide(columns, notes))]


def _unquoted(name: str) -> str:
    name = name[1:-1] if len(name) > 2 and name[0] == name[-1] == "'" and from_text(name) == name else name
    return " ".join(name.splitlines())


def _clocks(columns: _Columns, options: ReadOptions, notes: Notes) -> list[Clock]:
    """Every column or pair of columns that tells the time, the best first."""
    texts = [index for index in columns.free if columns.holds_times(index)]
    numbers = [index for index in columns.free if index not in texts and _counts_time(columns, index)]
    asked = None
    if options.time_column is not None and options.time_column not in columns.headings:
        if options.time_column.lower() != "none":
            hint = did_you_mean(options.time_column, filter(None, columns.headings))
            raise notes.error(f"--time-column: there is no column {quoted(options.time_column)}. {hint}")
        for index in texts + numbers:
            notes.drop_column(columns.title(index), "is a time column, and --time-column is none")
        columns.take(*texts, *numbers)
        return []
    if options.time_column is not None:
        asked = columns.headings.index(options.time_column)
        if asked not in texts + numbers:
            (numbers if columns.mostly(asked) else texts).append(asked)
    compact = [index for index in numbers if number_clock(index, "", columns.cells[index]).style is Style.TEXT]
    clocks = _text_clocks(columns, texts + compact) + _number_clocks(columns, [i for i in numbers if i not in compact])
    if parts := _calendar_parts(columns):
        clocks.append(parts)
    if not clocks:
        # A time column in a form that is not understood must not turn the file into one row per period.
        clocks = [
            Clock(Style.TEXT, (index,))
            for index in columns.free
            if is_time_name(columns.headings[index]) and columns.mostly(index, re.compile(r"\d"))
            if not columns.mostly(index) and not is_marked_as_tag(columns.headings[index])
        ]
    for clock in clocks:
        columns.take(*clock.columns)
    clocks = [replace(clock, is_utc=columns.keys[clock.columns[-1]].endswith(("utc", "gmt"))) for clock in clocks]
    clocks.sort(key=lambda clock: (asked not in clock.columns, _is_coarse(columns, clock), not clock.is_utc))
    if clocks and (extra := columns.named(words.MILLISECOND_NAMES)) == max(clocks[0].columns) + 1:
        clocks[0] = replace(clocks[0], milliseconds=extra)
        columns.take(extra)
    return clocks


def _is_coarse(columns: _Columns, clock: Clock) -> bool:
    """A column that gives only the day loses to one that gives the time."""
    return clock.style is Style.TEXT and not columns.mostly(clock.columns[-1], re.compile(r":|\d{12}|\d[T _]\d"))


def _counts_time(columns: _Columns, index: int) -> bool:
    heading = columns.headings[index]
    name, unit = split_unit(heading)
    if (index and not is_time_name(name)) or not columns.mostly(index) or is_marked_as_tag(heading):
        return False
    if (unit := unit or columns.units[index]) and words.is_unit(unit) and unit.lower() not in words.TIME_UNITS_NS:
        return False
    steps = _steps(columns.cells[index])
    one_way = max(sum(step >= 0 for step in steps), sum(step <= 0 for step in steps)) >= 0.9 * len(steps)
    if is_time_name(name) and columns.keys[index] not in ("ts", "ora", "tid"):
        return index == 0 or one_way or columns.keys[index] in ("time", "timestamp", "datetime")
    # "t" may be a temperature and "seconds" anything, but not while rising evenly in the first column.
    short = re.fullmatch(rf"(?:ts?)?(?:{'|'.join(words.TIME_UNITS_NS)})?", columns.keys[index]) and columns.keys[index]
    even = bool(steps) and sum(abs(step - steps[0]) < 0.05 * abs(steps[0]) for step in steps) >= 0.8 * len(steps)
    is_stamp = number_clock(index, heading, columns.cells[index]).style is not Style.ELAPSED
    return index == 0 and (bool(short) or (not heading and is_stamp)) and (even or (is_stamp and one_way))


def _steps(cells: Sequence[str]) -> list[float]:
    numbers = [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"-?[0-9]+(?:[.,][0-9]*)?", cell)]
    return [later - earlier for earlier, later in pairwise(numbers)]


def _text_clocks(columns: _Columns, indices: list[int]) -> list[Clock]:
    of_day = [index for index in indices if columns.mostly(index, re.compile(r"^'?\d+:\d\d[^/]{0,20}$"))]
    clocks = []
    for index in [index for index in indices if index not in of_day]:
        has_clock = any(re.search(r"[1-9]\d?:\d\d|:\d?[1-9]", cell) for cell in columns.cells[index])
        partner = next((other for other in (index + 1, index - 1, *of_day) if other in of_day and not has_clock), None)
        if partner is not None:
            of_day.remove(partner)
        clocks.append(Clock(Style.TEXT, (index,) if partner is None else (index, partner)))
    return clocks + [Clock(Style.TEXT, (index,)) for index in of_day]


def _number_clocks(columns: _Columns, indices: list[int]) -> list[Clock]:
    clocks = [
        number_clock(index, f"{columns.headings[index]} {columns.units[index]}", columns.cells[index])
        for index in indices
    ]
    if len(clocks) == 2 and clocks[0].style is Style.SERIAL and columns.mostly(indices[1], re.compile(r"^0([.,]|$)")):
        return [Clock(Style.SERIAL, tuple(indices), DAY_NS)]
    return sorted(clocks, key=lambda clock: clock.style is Style.ELAPSED)


def _calendar_parts(columns: _Columns) -> Clock | None:
    found: list[int] = []
    for names in words.CALENDAR_PARTS:
        if (index := columns.named(names)) is None:
            break
        found.append(index)
    return Clock(Style.PARTS, tuple(found)) if len(found) >= 3 else None


def _pairs(columns: _Columns, clocks: Sequence[Clock]) -> list[Group]:
    """Trend exports give each tag a time column of its own: time, value, time, value."""
    ordered = sorted(clocks, key=lambda clock: clock.columns)
    edges = [clock.columns[0] for clock in ordered] + [len(columns.headings)]
    spans = [[index for index in columns.free if start < index < end] for start, end in pairwise(edges)]
    if len(clocks) < 2 or any(index < edges[0] and columns.headings[index] for index in columns.free):
        return []
    if not all(
        len(span) == 1 or (len(span) == 2 and _QUALITY_OF.fullmatch(f"_{columns.headings[span[1]]}")) for span in spans
    ):
        return []
    if (last := columns.cells[spans[-1][0]]) and not any(map(is_number, last)):
        return []
    groups = []
    for clock, span in zip(ordered, spans, strict=True):
        field = replace(_field(columns, span[0]), quality=span[1] if len(span) > 1 else None)
        tag = re.sub(r"(?i)[ ._]Value ?Y?$", "", field.tag)
        is_generic = key(tag) in words.VALUE_NAMES
        groups.append(Group(clock, (replace(field, tag=columns.title(clock.columns[0]) if is_generic else tag),)))
    return groups


def _long(columns: _Columns, clock: Clock | None, notes: Notes) -> Group | None:
    value, tag = columns.named(words.VALUE_NAMES), None
    quality = next((index for name in words.QUALITY_NAMES if (index := columns.named([name])) is not None), None)
    unit = columns.named(words.UNIT_NAMES)
    others = [index for index in columns.free if index not in (value, quality, unit) and columns.cells[index]]
    texts = [index for index in others if not columns.mostly(index)]
    named = [index for index in others if columns.keys[index] in words.TAG_NAMES]
    repeats = clock is not None and len(set(times := columns.cells[clock.columns[-1]])) < 0.7 * len(times)
    if value is None and len(numeric := list(set(others) - set(texts))) == 1:
        if len(texts) == 1 and (named or (repeats and len(set(columns.cells[texts[0]])) > 1)):
            value, tag = numeric[0], texts[0]
    elif value is not None:
        by_number = [index for index in named if columns.keys[index].startswith(("tag", "point", "item", "sensorid"))]
        by_number = [index for index in by_number if len(set(columns.cells[index])) < len(columns.cells[index])]
        ranked = [index for index in named if index in texts] + by_number + (texts if repeats else [])
        # A point's name says more than its table's or its field's.
        tag = max(ranked, key=lambda index: (index in named, len(set(columns.cells[index]))), default=None)
    if tag is None or value is None:
        return None
    if clock is None:
        raise notes.error(
            f"each row names its tag in {quoted(columns.title(tag))}, but no column gives the time."
            " Export it with timestamps, or name the column with --time-column."
        )
    columns.take(tag, value, quality, unit)
    for index in columns.free:
        notes.drop_column(columns.title(index), "is not the time, tag, value, quality or unit of a long log")
    return Group(clock, (Field(columns.title(value), value, quality=quality),), tag, unit)


def _field(columns: _Columns, index: int) -> Field:
    tag, unit = split_unit(columns.headings[index])
    if not unit and (match := re.fullmatch(rf"(.*\S)\s+\(({words.UNIT_PATTERN})\)", columns.headings[index])):
        unit = match[2]  # The name stays whole, since "Pump (A)" may not be in amperes.
        unit = unit if len(unit) > 1 or unit == "%" else ""
    return Field(tag, index, unit or columns.units[index])


def _wide(columns: _Columns, notes: Notes) -> tuple[Field, ...]:
    for index in [index for index in columns.free if not columns.headings[index]]:
        notes.drop_column(columns.title(index), "has no name")
        columns.take(index)
    fields = {index: _field(columns, index) for index in columns.free}
    by_name = {re.sub(r"(?i)[-_ .:/]value$", "", field.tag): index for index, field in fields.items()}
    by_name |= {field.tag: index for index, field in fields.items()}
    bare = []
    for index in list(fields):
        heading, cells = columns.headings[index], columns.cells[index]
        if heading.endswith(EXCLUDE_SUFFIX) and (owner := by_name.get(heading.removesuffix(EXCLUDE_SUFFIX))) in fields:
            fields[owner] = replace(fields[owner], exclude=fields.pop(index).column)
        elif (match := _QUALITY_OF.fullmatch(heading)) and (owner := by_name.get(match[1])) in fields:
            says_quality = heading.endswith(QUALITY_SUFFIX) or re.search(r"(?i)quality|valid|statuscode", heading)
            if are_codes(cells) or (says_quality and could_be_codes(cells)):
                fields[owner] = replace(fields[owner], quality=fields.pop(index).column)
        elif re.sub(r"\d+$", "", columns.keys[index]) in words.QUALITY_NAMES and (
            are_codes(cells) or (columns.keys[index] in ("validity", "valid", "isgood") and could_be_codes(cells))
        ):
            bare.append(fields.pop(index).column)
    for index in bare:  # One quality column speaks for the row; several, each for the column before it.
        for owner in [index - 1] if len(bare) > 1 else list(fields):
            if owner in fields and fields[owner].quality is None:
                fields[owner] = replace(fields[owner], quality=index)
    if not fields:
        raise notes.error(f"there is no column of values beside {listed(filter(None, columns.headings))}.")
    return tuple(fields.values())
