"""Several files as one history."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.heap import return_memory_after
from edge_agent.historian.notes import listed, quoted
from edge_agent.historian.sampling.record import Record
from edge_agent.historian.sampling.samples import Ordering, Samples, joined
from edge_agent.historian.words import names_no_tag
from edge_agent.phrases import counted

_TICKS_BETWEEN_FILES = 10
_DATE_IN_NAME = re.compile(
    r"(?i)(?:^|[-_ .])(?:20\d\d[-_.]?(?:0[1-9]|1[0-2])(?:[-_.]?[0-3]\d(?:[-_T ]?\d{4,6})?)?"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?)(?![^-_ .])"
)


def merge(records: Sequence[Record], period_ns: int | None) -> tuple[list[Samples], list[str]]:
    """Each tag's samples, and notes. Takes the samples out of the records."""
    notes = []
    for record in records:
        if (record.has_dates, record.has_clock) != (records[0].has_dates, records[0].has_clock):
            raise InputError(
                f"{records[0].notes.source} and {record.notes.source} cannot be put on one time axis:"
                " only one of them has timestamps. Export both with a date and time on each row."
            )
    if not records[0].has_dates and _put_end_to_end(records, period_ns):
        notes.append("The files have no dates, so they are taken in the order given, with a gap between them.")
    notes += _name_after_files([record for record in records if record.is_nameless and record.has_clock])
    by_tag: dict[str, list[Samples]] = defaultdict(list)
    for record in records:
        while record.samples:
            samples = record.samples.pop(0)
            by_tag[samples.tag].append(samples)
    merged, orderings = [], {}
    for tag in list(by_tag):
        parts = by_tag.pop(tag)
        if len(units := dict.fromkeys(part.unit for part in parts if part.unit)) > 1:
            raise InputError(f"The files give {quoted(tag)} in different units, {listed(units)}. Export it in one.")
        if len(parts) == 1:
            merged.append(parts[0])
            continue
        times = [part.time_ns for part in parts]
        shared = tuple(map(id, times))
        if shared not in orderings:  # Keeping the arrays keeps their ids their own.
            orderings[shared] = (times, Ordering(np.concatenate(times)))
        ordering = orderings[shared][1]
        samples, overruled = ordering.apply(joined(parts, ordering.time_ns))
        if len(overruled) > max(2, 0.3 * len(samples.values)):
            raise InputError(
                f"The files give {quoted(tag)} different values at {len(overruled):,} of the same times."
                " If they are from different machines, give each machine's tags their own names."
            )
        if len(overruled):
            notes.append(f"The files disagree on {quoted(tag)} at {counted(len(overruled), 'time')}; the last is used.")
        merged.append(samples)
        return_memory_after(len(merged), len(samples.values))
    return merged, notes


def _name_after_files(records: Sequence[Record]) -> list[str]:
    """Files that each hold a "Value" are one tag's if they follow one another, and otherwise a tag each."""
    values = [one for record in records for one in record.samples if names_no_tag(one.tag)]
    if len(records) < 2:
        return []
    if not any(_are_rivals(one, other) for one, other in combinations(values, 2)):
        return ["The files name no tag and follow one another, so they are read as one. If not, rename their columns."]
    paths = [Path(record.notes.source) for record in records]
    in_folders = len({path.stem for path in paths}) == 1
    for record, path in zip(records, paths, strict=True):
        name = path.resolve().parent.name if in_folders else _DATE_IN_NAME.sub("", path.stem).strip("-_ .") or path.stem
        tags = {tag: name if names_no_tag(tag) else f"{name} {tag}" for tag in record.tags}
        record.tags = list(tags.values())
        record.samples = [replace(one, tag=tags[one.tag]) for one in record.samples]
    return ["The files name no tag, so each tag is named after its file."]


def _are_rivals(one: Samples, other: Samples) -> bool:
    """Whether they cover some of the same time, and not just by repeating each other there."""
    if one.tag != other.tag or one.time_ns[0] > other.time_ns[-1] or other.time_ns[0] > one.time_ns[-1]:
        return False
    _, here, there = np.intersect1d(one.time_ns, other.time_ns, assume_unique=True, return_indices=True)
    return not len(here) or not np.array_equal(one.values[here], other.values[there], equal_nan=True)


def _put_end_to_end(records: Sequence[Record], period_ns: int | None) -> bool:
    """Files that each count time from their own start follow one another, unless their times already do."""
    moved, end_ns, seen = False, None, set[str]()
    for record in (record for record in records if record.samples):
        tags = {samples.tag for samples in record.samples}
        if seen and not tags & seen and not record.has_clock:
            raise InputError(
                f"{record.notes.source} has no time column and no tag in common with the files before it."
                " Put the columns side by side in one file, or export them with timestamps."
            )
        times = {id(samples.time_ns): samples.time_ns for samples in record.samples}
        first_ns = min(int(time_ns[0]) for time_ns in times.values())
        if end_ns is not None and tags & seen and first_ns <= end_ns:
            steps = np.diff(record.samples[0].time_ns)
            step_ns = max(period_ns or 0, int(np.median(steps)) if len(steps) else SECOND_NS)
            shift_ns = ((end_ns - first_ns) // step_ns + 1 + _TICKS_BETWEEN_FILES) * step_ns
            shifted = {place: time_ns + shift_ns for place, time_ns in times.items()}
            record.samples = [replace(one, time_ns=shifted[id(one.time_ns)]) for one in record.samples]
            moved = True
        end_ns = max(end_ns or 0, *(int(samples.time_ns[-1]) for samples in record.samples))
        seen |= tags
    return moved
