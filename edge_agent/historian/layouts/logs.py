"""One pass over a file that turns its cells into compact arrays, with the open questions still open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edge_agent.historian.files.sheet import Block, Sheet
from edge_agent.historian.layouts.header import Header, find_header
from edge_agent.historian.layouts.layout import NULLS, Field, Group, find_layout
from edge_agent.historian.layouts.numbers import Form, Numbers, count_forms, parse_numbers
from edge_agent.historian.layouts.qualities import CodeBook, quality_heading
from edge_agent.historian.layouts.rows import SUMMARY, damaged_rows, filled_cells, is_summary, without_repeated_headers
from edge_agent.historian.layouts.tag_columns import Naming
from edge_agent.historian.limits import HEAD_ROWS, MOST_TAGS, check_values
from edge_agent.historian.names import from_text
from edge_agent.historian.notes import Notes, quoted
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.times.carried import CarriedDate
from edge_agent.historian.times.clocks import Clock, Stamps, Style
from edge_agent.historian.times.dates import Calendar
from edge_agent.historian.words import is_number, names_no_tag, split_words

_HMI_MARKER = r"^\$RT_\w+\$$"


@dataclass(slots=True)
class Track:
    """The cells of one tag."""

    tag: str
    origin: Field
    unit: str
    numbers: Numbers = field(default_factory=Numbers)
    codes: list[list[NDArray[np.int16]]] = field(default_factory=list)  # For each block, each quality column's.
    excluded: list[NDArray[np.bool_]] = field(default_factory=list)


@dataclass(slots=True)
class Log:
    """Tracks that share their rows: all of a wide table's, or a single one in a long log."""

    clock: Clock | None
    tracks: list[Track]
    is_wide: bool
    stamps: list[Stamps] = field(default_factory=list)
    lines: list[NDArray[np.int32]] = field(default_factory=list)
    fullest: int = 0  # Cells in its fullest column, asked for or not.
    last_line: int = 0  # With no clock, what follows this is a footer.


class FileLogs:
    """Everything gathered from one file."""

    def __init__(self, sheet: Sheet, options: ReadOptions, values_before: int = 0) -> None:
        self.sheet, self.notes = sheet, Notes(sheet.name)
        self.calendar = Calendar(options.date_order, self.notes)
        self.form_counts = np.zeros(len(Form), np.int64)
        self.value_count = values_before
        self.row_count = 0
        self.row_times: list[tuple[NDArray[np.int32], NDArray[np.int64]]] = []
        self.tag_columns: list[int] = []
        self._options = options
        self._timeless, self._first_timeless = 0, (0, "")
        blocks = self._find_table()
        fields = [item for group in self.groups for item in group.fields]
        # With "Value" for a heading, the tag's name may be the file's.
        self.is_nameless = len(self.groups) == 1 and len(fields) < 7 and any(names_no_tag(item.tag) for item in fields)
        self.code_books = self._code_books({index for item in fields for index in item.qualities})
        self._wide_logs = {n: self._wide_log(group) for n, group in enumerate(self.groups) if not group.naming}
        self._long_logs: dict[tuple[Naming, tuple[str, ...], Field], Log] = {}
        self._carried = [CarriedDate(self.calendar, self.notes) for _ in self.groups]
        for block in blocks:
            self._add(block if sheet.names else without_repeated_headers(block, self.header, self.notes))
        if self._timeless > max(3, self.row_count / 10) or (self._timeless and not self.row_count):
            line, text = self._first_timeless
            if not text.strip():
                raise self.notes.error(f"this row has no time, nor have {self._timeless - 1:,} more. Fill it in.", line)
            raise self.notes.error(
                f"{quoted(text)} cannot be read as a time, nor can {self._timeless - 1:,} more. Write times as in"
                " 2026-03-14 08:00:00, name another column with --time-column, or use --time-column none.",
                line,
            )
        self._name_long_logs()
        for index, log in self._wide_logs.items():
            for item in self.groups[index].fields if not log.lines else ():
                self.notes.drop_column(item.tag, "has no samples")
        for book in dict.fromkeys(self.code_books.values()):
            book.settle(options.good_quality)

    @property
    def logs(self) -> list[Log]:
        return [log for log in (*self._wide_logs.values(), *self._long_logs.values()) if log.lines]

    @property
    def tags(self) -> list[str]:
        wide = [item.tag for group in self.groups if not group.naming for item in group.fields]
        return wide + [log.tracks[0].tag for log in self._long_logs.values()]

    def is_wanted(self, tag: str) -> bool:
        return self._options.tags is None or tag in self._options.tags or self.is_nameless

    def _code_books(self, columns: set[int]) -> dict[int, CodeBook]:
        """The columns of different tags share a book if they are headed alike. One tag's several do not."""
        is_long = any(group.naming for group in self.groups)
        books: dict[str, CodeBook] = {}
        by_column = {}
        for index in sorted(columns):
            heading = self.header.names[index]
            named = quality_heading(heading, or_first=True)
            kind = heading if is_long or self.is_nameless or not named else named.word
            if kind not in books:
                books[kind] = CodeBook(heading or f"column {index + 1}", self.notes)
            by_column[index] = books[kind]
        return by_column

    def _name_long_logs(self) -> None:
        for naming in dict.fromkeys(naming for naming, _, _ in self._long_logs):
            logs = [(cells, log) for (its, cells, _), log in self._long_logs.items() if its == naming]
            kept = dict(enumerate(naming.columns))
            count = len({cells for cells, _ in logs})
            for place, column in reversed(list(kept.items())):
                without = {tuple(cells[other] for other in kept if other != place) for cells, _ in logs}
                if column in naming.optional and len(without) == count:
                    self.notes.drop_column(self.header.names[kept.pop(place)], "is not needed to tell the tags apart")
            for cells, log in logs:
                parts = [*(from_text(cells[place]) for place in kept), log.tracks[0].origin.tag]
                log.tracks[0].tag = " ".join(filter(None, parts))
            self.tag_columns += kept.values()
        spellings: dict[str, str] = {}
        for tag in (log.tracks[0].tag for log in self._long_logs.values()):
            if (first := spellings.setdefault(" ".join(split_words(tag.lower())), tag)) != tag:
                self.notes.add(f"{quoted(first)} and {quoted(tag)} are read as two tags. If one, spell it one way.")

    def _find_table(self) -> Iterator[Block]:
        head: list[Block] = []
        rows = [list(self.sheet.names)] if self.sheet.names else []
        for block in self.sheet.blocks:
            head.append(block)
            texts = block.cells.head(HEAD_ROWS - len(rows)).cast(pl.String).fill_null("")
            rows += map(list, texts.iter_rows())
            if len(rows) == HEAD_ROWS or len(rows) * block.cells.width > 2_000_000:
                break
        lines, widths = np.concatenate([block.lines for block in head]), np.concatenate([b.widths for b in head])
        if names := self.sheet.names:
            self.header = Header(0, 1, names, ("",) * len(names))
            lines, widths = np.append(0, lines), np.append(len(names), widths)
        else:
            self.header = find_header(rows, self.notes)
        self.header_line = int(lines[self.header.row])
        self.units_line = None if self.header.units_row is None else int(lines[self.header.units_row])
        above = set(range(self.header.first_data_row)) - {self.header.row, self.header.units_row}
        self.notes.drop_rows([lines[row] for row in above if any(rows[row])], "a title or description")
        data = rows[self.header.first_data_row :]
        self._needed = max((index + 1 for index, name in enumerate(self.header.names) if name), default=1)
        self._width = max(int(widths[self.header.row]), self._needed)
        self._starts_with_text = 2 * sum(bool(row[0]) and not is_number(row[0]) for row in data) > len(data)
        blank = [""] * (len(self.header.names) - self._width)
        self.groups = find_layout(self.header, [row[: self._width] + blank for row in data], self._options, self.notes)
        last_above = lines[self.header.first_data_row - 1]
        return (block.rows(block.lines > last_above) for block in chain(head, self.sheet.blocks))

    def _wide_log(self, group: Group) -> Log:
        tracks = [Track(item.tag, item, item.unit) for item in group.fields if self.is_wanted(item.tag)]
        return Log(group.clock, tracks, is_wide=len(self.groups) == 1)

    def _add(self, block: Block) -> None:
        if not len(block.lines):
            return
        for index, group in enumerate(self.groups):
            if group.clock is None:
                rows, stamps = self._untimed_rows(block, self._wide_logs[index]), None
            else:
                rows, stamps = self._timed_rows(block, group, group.clock, self._carried[index])
            if not len(rows.lines):
                continue
            self.row_count += len(rows.lines)
            if group.naming and stamps is not None:
                for item in group.fields:
                    self._add_long(rows, stamps, group, group.naming, item)
            else:
                self._add_wide(rows, stamps, group, self._wide_logs[index])
            what, is_wide = f"{self.sheet.name} brings the data to", len(self.groups) == 1 and not group.naming
            check_values(self.value_count, what, "Export fewer tags or less time.", is_wide=is_wide)

    def _untimed_rows(self, block: Block, log: Log) -> Block:
        """Each row is a tick, so a damaged row is emptied: taking it out would shift the time of all that follow."""
        remark = is_summary(block) & (not self._starts_with_text)
        self.notes.drop_rows(block.lines[remark], SUMMARY)
        is_blank_line = (block.widths <= 1) & (filled_cells(block) == 0) & (self._needed > 1)
        block = block.rows(~remark & ~is_blank_line)
        filled = filled_cells(block)
        damaged = damaged_rows(block, self._needed, self._width, filled > 0, self.notes)
        for row in np.flatnonzero((filled > 0) & ~damaged)[::-1]:
            cells = block.cells.slice(row, 1).cast(pl.String).row(0)
            if filled[row] > max(1, self._needed / 2) or any(is_number(cell or "") for cell in cells):
                log.last_line = int(block.lines[row])
                break
        return block._replace(cells=block.cells.select(pl.when(pl.Series(~damaged)).then(pl.all()).name.keep()))

    def _timed_rows(self, block: Block, group: Group, clock: Clock, carried: CarriedDate) -> tuple[Block, Stamps]:
        filled = filled_cells(block)
        present = filled > 0
        names = [index for index in group.naming.columns if index not in group.naming.optional] if group.naming else []
        if names:
            tags = block.column(names[0])
            marker = tags.str.contains(_HMI_MARKER).fill_null(False).to_numpy()
            self.notes.drop_rows(block.lines[marker], "a marker of the HMI, such as $RT_OFF$")
            present &= ~marker
        has_time = block.cells.to_series(clock.columns[-1]).is_not_null().to_numpy()
        if len(self.groups) > 1:  # Each tag's pair of columns ends where its samples do.
            present &= has_time
        block = block.rows(present)
        stamps = clock.read(block, self.calendar)
        if clock.style is Style.TEXT and present.any():
            is_alone = (filled[present] == 1) & (stamps.time_ns == 0)
            is_heading = carried.fill(stamps, block.lines, ~has_time[present] | is_alone)
            stamps.date[~has_time[present]] = -1
            if (is_heading := is_heading & is_alone).any():
                block, stamps = block.rows(~is_heading), stamps.rows(~is_heading)
        timed = stamps.date >= 0
        if not timed.all():
            self._drop_timeless(block.rows(~timed), group, clock)
        keep = timed & ~damaged_rows(block, self._needed, self._width, timed, self.notes)
        for index in names:
            nameless = keep & block.column(index).is_null().to_numpy()
            if nameless.sum() > max(3, keep.sum() / 10):
                raise self.notes.error(
                    f"this row and others name no tag in {quoted(self.header.names[index])}. Fill it in on every row.",
                    block.lines[nameless][0],
                )
            self.notes.drop_rows(block.lines[nameless], "no tag name")
            keep &= ~nameless
        return block.rows(keep), stamps.rows(keep)

    def _drop_timeless(self, block: Block, group: Group, clock: Clock) -> None:
        remark = is_summary(block)
        self.notes.drop_rows(block.lines[remark], SUMMARY)
        self.notes.drop_rows(block.lines[~remark], "no readable time")
        has_number = np.isfinite(parse_numbers(block.column(group.fields[-1].column)).values)
        lost = np.flatnonzero(has_number & ~remark)
        if len(lost) and not self._timeless:
            text = " ".join(block.column(index)[int(lost[0])] or "" for index in clock.columns)
            self._first_timeless = (int(block.lines[lost[0]]), text)
        self._timeless += len(lost)

    def _add_wide(self, block: Block, stamps: Stamps | None, group: Group, log: Log) -> None:
        log.lines.append(block.lines)
        if stamps is not None:
            log.stamps.append(stamps)
        count = len(block.lines)
        log.fullest += count - min(block.cells.to_series(item.column).null_count() for item in group.fields)
        for stored in (True, False):
            self._add_tracks(block, [track for track in log.tracks if block.has_numbers(track.origin.column) is stored])

    def _add_tracks(self, block: Block, tracks: Sequence[Track]) -> None:
        """Columns of one kind are parsed in one go, since there may be thousands."""
        if not tracks:
            return
        count = len(block.lines)
        parsed = parse_numbers(
            pl.concat([block.values(track.origin.column) for track in tracks]), self._options.missing
        )
        self._count(parsed.forms)
        for index, track in enumerate(tracks):
            cells = slice(index * count, (index + 1) * count)
            # Copies, so that each track's memory is freed when that track is done with.
            track.numbers.values.append(parsed.values[cells].copy())
            track.numbers.forms.append(parsed.forms[cells].copy())
            track.codes.append(self._codes(block, track.origin, parsed.values[cells]))
            if track.origin.exclude is not None:
                marks = block.column(track.origin.exclude).str.to_lowercase()
                track.excluded.append((~marks.is_in(["0", "false", "no"])).fill_null(False).to_numpy())
        _add_words(tracks, parsed.words.with_columns(pl.col("cell") // count))

    def _codes(self, block: Block, item: Field, values: NDArray[np.float64]) -> list[NDArray[np.int16]]:
        return [self.code_books[index].numbers_of(block.column(index), values) for index in item.qualities]

    def _add_long(self, block: Block, stamps: Stamps, group: Group, naming: Naming, item: Field) -> None:
        cells = block.values(item.column)
        if item.alternatives:
            choices = (pl.lit(block.column(index)).replace(NULLS, None) for index in (item.column, *item.alternatives))
            cells = pl.select(pl.coalesce(choices)).to_series()
        parsed = parse_numbers(cells, self._options.missing)
        self._count(parsed.forms)
        codes = self._codes(block, item, parsed.values)
        units = block.column(group.unit_column) if group.unit_column is not None else pl.lit(None, pl.String)
        labels = pl.DataFrame({str(index): block.column(index).fill_null("") for index in naming.columns})
        by_tag = labels.with_columns(unit=units).with_row_index("row").group_by(labels.columns, maintain_order=True)
        found = by_tag.agg("row", pl.col("unit").drop_nulls().unique().head(2))
        tracks: list[Track] = []
        owners = np.zeros(len(block.lines), np.int64)
        for name, places, tag_units in zip(found[labels.columns].iter_rows(), found["row"], found["unit"], strict=True):
            rows = places.to_numpy()
            if (log := self._long_logs.get((naming, name, item))) is None:
                if len(self._long_logs) == MOST_TAGS:
                    raise self.notes.error(f"there are more than {MOST_TAGS:,} tags, the limit. Export fewer.")
                log = Log(group.clock, [Track("", item, item.unit)], is_wide=False)  # Named when all are known.
                self._long_logs[naming, name, item] = log
            log.lines.append(block.lines[rows])
            log.stamps.append(stamps.rows(rows))
            (track,) = log.tracks
            track.numbers.values.append(parsed.values[rows])
            track.numbers.forms.append(parsed.forms[rows])
            track.codes.append([column[rows] for column in codes])
            for unit in tag_units:
                track.numbers.add_word(unit, is_unit=True)
            owners[rows] = len(tracks)
            tracks.append(track)
        _add_words(tracks, parsed.words.with_columns(cell=owners[parsed.words["cell"].to_numpy()]))

    def _count(self, forms: NDArray[np.int8]) -> None:
        self.form_counts += count_forms(forms)
        self.value_count += len(forms)


def _add_words(tracks: Sequence[Track], words: pl.DataFrame) -> None:
    """The column `cell` has been turned into a place in `tracks`."""
    first = words.unique(maintain_order=True).group_by("cell", "is_unit", maintain_order=True).head(6)
    for owner, is_unit, word in first.select("cell", "is_unit", "word").iter_rows():
        tracks[owner].numbers.add_word(word, is_unit)
