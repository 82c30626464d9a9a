"""Column names in our own tables: safe in a spreadsheet, and read back as the same tag."""

import re

from edge_agent.historian.words import COUNTER_NAMES, is_time_name, key
from edge_agent.phrases import as_text

QUALITY_SUFFIX = ".quality"
EXCLUDE_SUFFIX = ".exclude"

_WITH_UNIT = re.compile(r"(.*\S)\s+\[([^\[\]]*)\]", re.DOTALL)


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def split_unit(heading: str) -> tuple[str, str]:
    """`flow [t/h]` is the tag `flow` in t/h, while `flow[3]` is a tag's whole name."""
    match = _WITH_UNIT.fullmatch(heading)
    return (match[1], match[2].strip()) if match else (heading, "")


def is_marked_as_tag(heading: str) -> bool:
    return heading.endswith(" []")


def heading_of(tag: str, unit: str = "") -> str:
    """A tag that the reader would take for something else gets brackets, empty if need be, which mark it as a tag."""
    unit = unit.replace("[", "(").replace("]", ")")
    is_bookkeeping = is_time_name(tag) or key(tag) in ("year", "jahr") or (key(tag) in COUNTER_NAMES and len(tag) > 1)
    mistakable = is_bookkeeping or tag.endswith((QUALITY_SUFFIX, EXCLUDE_SUFFIX)) or _WITH_UNIT.fullmatch(tag)
    return as_text(f"{tag} [{unit}]" if unit or mistakable else tag)
