"""Options declared once, as fields of a dataclass. Each is then a command's `--time-zone` and Python's `time_zone=`.

A field's type says what is accepted. One whose name ends in `_ns` is a duration, and its keyword lacks that ending.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from datetime import timedelta
from enum import Enum, EnumType
from numbers import Integral
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

from edge_agent.durations import format_duration, parse_duration_ns
from edge_agent.errors import InputError, did_you_mean


@dataclass(frozen=True, slots=True)
class Option:
    """Makes a field an option: `seed: Annotated[int, Option("N", "The same seed, the same model.")] = 0`."""

    metavar: str | None
    help: str
    keyword: str | None = None  # Where it is not the field's name.
    limits: tuple[int, int] | None = None  # Of a whole number.
    parse: Callable[[Any], object] | None = None  # From the text as typed, or from all the texts of a repeated option.


class Declared(NamedTuple):
    field: str
    option: Option
    kind: Any  # As it is typed: str, list[str], int, float, bool, Path or an enum.
    default: Any


def declared(group: type) -> dict[str, Declared]:
    """The options of a dataclass, by keyword."""
    found = {}
    for field in fields(group):
        for option in getattr(field.type, "__metadata__", ()):
            kind = get_args(field.type)[0]
            kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
            if field.name.endswith("_ns") or option.parse or get_origin(kind):
                repeated = get_origin(kind) and (get_origin(kind) is not tuple or ... in get_args(kind))
                kind, default = (list[str] if repeated else str), None
            else:
                default = field.default
            found[option.keyword or field.name.removesuffix("_ns")] = Declared(field.name, option, kind, default)
    return found


def flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def from_keywords(keywords: Mapping[str, object], *groups: type) -> list[Any]:
    """One value of each dataclass. A keyword that is None is not given."""
    known = {keyword: (group, one) for group in groups for keyword, one in declared(group).items()}
    values: dict[type, dict[str, object]] = {group: {} for group in groups}
    for keyword, given in keywords.items():
        if keyword not in known:
            raise InputError(f'There is no option "{keyword}". {did_you_mean(keyword, known)}')
        if given is not None:
            group, one = known[keyword]
            value = _converted(flag(keyword), one, given)
            values[group][one.field] = one.option.parse(value) if one.option.parse else value
    for keyword, (group, one) in known.items():
        if one.default is MISSING and one.field not in values[group]:
            raise InputError(f"Give {flag(keyword)}. {one.option.help}")
    return [group(**values[group]) for group in groups]


def _converted(name: str, one: Declared, given: Any) -> object:
    if one.field.endswith("_ns"):
        return _duration_ns(name, given)
    if one.kind == list[str]:
        if isinstance(given, Mapping):
            return tuple(f"{_text(key)}={_text(value)}" for key, value in given.items())
        if isinstance(given, tuple) and len(given) == 2 and ".." in (one.option.metavar or ""):
            given = given if any(isinstance(end, tuple | list) or ".." in str(end) for end in given) else [given]
        items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        # A set's order differs from run to run, and the model's id would follow it.
        return tuple(map(_text, sorted(items, key=str) if isinstance(items, set | frozenset) else items))
    if one.kind is str:
        if isinstance(given, tuple | list | set | Mapping) and ".." not in (one.option.metavar or ""):
            raise InputError(f"{name} takes one value, not {given!r}.")
        return _text(given)
    if one.kind is Path:
        return path_of(name, given)
    if issubclass(one.kind, Enum):
        if str(given) not in (choices := [choice.value for choice in one.kind]):
            raise InputError(f"{name} cannot be {given!r}. Choose from: {', '.join(choices)}.")
    elif one.kind is bool:
        if given not in (True, False):
            raise InputError(f"{name} is True or False, not {given!r}.")
    elif one.kind is int:
        low, high = one.option.limits or (0, 2**63)
        if not isinstance(given, Integral) or isinstance(given, bool) or not low <= int(given) <= high:
            raise InputError(f"{name} is a whole number from {low:,} to {high:,}, not {given!r}.")
    return one.kind(given)


def _text(given: object) -> str:
    """As it would be typed. A pair is a range, with None for an open end."""
    if isinstance(given, tuple | list):
        return "..".join("" if end is None else str(end) for end in given)
    return str(given)


def _duration_ns(name: str, given: Any) -> int:
    if hasattr(given, "dtype") and given.dtype.kind == "m":
        given = given.astype("timedelta64[us]").item()
    if isinstance(given, timedelta):
        given = format_duration(given // timedelta(microseconds=1) * 1000)
    if not isinstance(given, str):
        raise InputError(f'{name} needs a unit: give text such as "10s" or "5min", or a timedelta, not {given!r}.')
    return parse_duration_ns(given)


def path_of(name: str, given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{name} is the path of a file, not {type(given).__name__}.")
    # Path's own method raises for a name such as Excel's ~$export.xlsx.
    return Path(os.path.expanduser(given))  # noqa: PTH111


def for_python(message: str, *groups: type) -> str:
    """The message with `time_column="none"` where it had `--time-column none`."""
    options = {keyword: one for group in groups for keyword, one in declared(group).items()}
    choices = [choice for one in options.values() if isinstance(one.kind, EnumType) for choice in map(str, one.kind)]
    flags = "|".join(map(flag, [*options, "out", "report"]))
    value = "|".join(["none", *choices, r'"[^"]*"', r"\+\d\d:\d\d", r"\d+[a-z]+", r"(?<==)\S*\d"])

    def keyword(match: re.Match[str]) -> str:
        name = match[1][2:].replace("-", "_")
        return f'{name}="{match[2].strip(chr(34))}"' if match[2] else f"`{name}`"

    return re.sub(rf'(?<![\w"-])({flags})(?![\w-])(?:[ =]({value})(?![\w-]))?', keyword, message)
