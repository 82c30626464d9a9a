"""`for_each`: a template, written out once for each unit before the schema sees it.

What is made keeps the template's lines and knows its unit, so every later message can give both.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from edge_agent.config.document import Block, Document, Problem
from edge_agent.config.placeholders import NAME, Values, names_in, values_of
from edge_agent.config.schema import NAMED_ENTRIES, TEMPLATE_KEYS
from edge_agent.errors import did_you_mean
from edge_agent.phrases import some

MOST_UNITS = 50_000
MOST_VALUES_MADE = 1_000_000
MOST_TEXT_MADE = 64 * 2**20
_RANGE = re.compile(r"([0-9]{1,9}) *\.\. *([0-9]{1,9})")
_EXAMPLE = '"- unit: [a, b]", with "tags" and "sensors" below "unit"'

_Keys = tuple[str, ...]  # The way to a collection of named entries, such as ("publish", "write_back").


class _Refused(Exception):
    """It carries the Problem."""


@contextmanager
def _noted_in(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except _Refused as refused:
        problems += refused.args


def expand(document: Document) -> Document:
    """The same config as if it had been written out. Raises InputError for a template that cannot be."""
    if "for_each" not in document.root.lines:
        return document
    written, line = document.root.get("for_each") or [], document.root.lines["for_each"]
    root, problems, cautions = _copy(document.root), list[Problem](), list[Problem]()
    root.pop("for_each", None)
    templates = _templates(written if isinstance(written, list) else [written], line, problems)
    own: dict[_Keys, Block] = {}
    for template in templates if not problems else ():
        with _noted_in(problems):
            for keys, entries, unit in template.made():
                if keys not in own:
                    own[keys] = _own(root, keys, min(entries.lines.values(), default=line))
                problems += _add(own[keys], keys, entries, unit)
    for template in templates if not problems else ():
        with _noted_in(problems):
            cautions += template.cautions(root)
    if problems:
        raise document.refusal([*document.problems, *problems])
    return replace(document, root=root, cautions=tuple(cautions))


class _Template:
    def __init__(self, block: Block) -> None:
        self.units = _units(block)
        self.entries = dict(_collections(block, TEMPLATE_KEYS))
        if not self.entries:
            raise _refused(block.lines["unit"], f"this block makes nothing. Write it as {_EXAMPLE}.")
        self.exceptions: dict[str, dict[_Keys, Block]] = {}
        exceptions = _block_at(block, "except")
        for unit in exceptions:
            if unit not in self.units:
                fix = did_you_mean(unit, self.units)
                raise _refused(exceptions.lines[unit], f'"{unit}" is not one of this block\'s units. {fix}')
            self.exceptions[unit] = dict(_collections(_block_at(exceptions, unit), ()))

    def parts(self) -> Iterator[tuple[Any, int, Mapping[str, Values]]]:
        """Every key and value, with its line and the units that it is filled in for."""
        exceptions = (({unit: self.units[unit]}, own) for unit, own in self.exceptions.items())
        for units, collections in ((self.units, self.entries), *exceptions):
            for entries in collections.values():
                yield from ((part, line, units) for part, line in _within(entries, 0, with_keys=True))

    def made(self) -> Iterator[tuple[_Keys, Block, str]]:
        """Each collection for each unit."""
        for text, line, units in self.parts():
            if isinstance(text, str):
                _check_placeholders(text, line, units)
        for unit, values in self.units.items():
            made = {keys: _filled(entries, values) for keys, entries in self.entries.items()}
            for keys, entries in made.items():
                for entry in entries.values():
                    if isinstance(entry, Block):
                        entry.unit = unit
                        if keys == ("sensors",):
                            entry.setdefault("plant_unit", unit)
            for keys, exceptions in self.exceptions.get(unit, {}).items():
                changes, entries = _filled(exceptions, values), made.get(keys, Block())
                for name in changes:
                    if name not in entries:
                        fix = f'{did_you_mean(name, entries)} Add any other under "{keys[-1]}", outside for_each.'
                        raise _refused(changes.lines[name], f'the template makes no "{name}". {fix}', unit)
                made[keys] = _changed(entries, changes)
            yield from ((keys, entries, unit) for keys, entries in made.items())

    def cautions(self, root: Block) -> Iterator[Problem]:
        """Where a line that was copied from one unit's config may have kept that unit's name."""
        if len(self.units) < 2:
            return
        tags, sensors = (self.entries.get((key,), Block()) for key in ("tags", "sensors"))
        excepted = any(("tags",) in exceptions for exceptions in self.exceptions.values())
        for name, tag in tags.items():
            varies = any(isinstance(text, str) and names_in(text) for text, _ in _within(tag, 0))
            if not varies and not (excepted and len(self.units) == 2):
                yield Problem(
                    tags.lines[name],
                    f'"{name}" reads one signal for every unit. Put {{unit}} in its address, or if they share it,'
                    ' move it to "tags" outside for_each.',
                )
        all_tags = _block_at(root, "tags")
        for text, line in _within(sensors, 0):
            if isinstance(text, str) and (unit := getattr(all_tags.get(text), "unit", None)) in self.units:
                fix = "Unless that is meant, put {unit} in its name."
                yield Problem(line, f'every unit reads "{text}", a tag of unit {unit}. {fix}')


def _templates(blocks: list[Any], line: int, problems: list[Problem]) -> list[_Template]:
    """Those that are too large are refused by their size, before anything is made of them."""
    templates, unit_count, value_count, text_size = [], 0, 0, 0
    for block in blocks:
        with _noted_in(problems):
            if not isinstance(block, Block):
                raise _refused(line, f"write each block as {_EXAMPLE}.")
            template = _Template(block)
            unit_count += len(template.units)
            longest = max(len(value) for values in template.units.values() for value in values.values())
            for part, _, units in template.parts():
                value_count += len(units)
                text_size += len(units) * (len(part) + part.count("{") * longest) if isinstance(part, str) else 0
            if unit_count > MOST_UNITS or value_count > MOST_VALUES_MADE or text_size > MOST_TEXT_MADE:
                raise _too_large(block.lines["unit"])
            templates.append(template)
    return templates


def _own(inside: Block, keys: _Keys, line: int) -> Block:
    """The config's own collection, copied since an alias may share it."""
    for key in keys:
        inside[key] = _copy(_block_at(inside, key))
        inside.lines.setdefault(key, line)
        inside = inside[key]
    return inside


def _add(own: Block, keys: _Keys, entries: Block, unit: str) -> Iterator[Problem]:
    for name, line in entries.lines.items():
        if name in own.lines:
            yield Problem(line, f"{'.'.join(keys)}.{name}: {_about_repeat(own, name, line, keys[-1])}", unit)
            continue
        own.lines[name] = line
        if name in entries:
            own[name] = entries[name]


def _about_repeat(own: Block, name: str, line: int, key: str) -> str:
    unit = getattr(own.get(name), "unit", None)
    if unit is None:
        return f'line {own.lines[name]} has this name too. Rename one, or change one unit\'s settings under "except".'
    if own.lines[name] == line:
        return f'unit {unit} has this name too. Put {{unit}} in it, or move it to "{key}" outside for_each.'
    return f"line {own.lines[name]} gives this name to unit {unit} too. Rename one of them."


def _units(block: Block) -> dict[str, Values]:
    """Each unit's placeholders."""
    if "unit" not in block.lines:
        _refuse_unknown(block, TEMPLATE_KEYS)
    written, line = block.get("unit"), block.lines.get("unit", min(block.lines.values(), default=1))
    if isinstance(written, str) and _RANGE.fullmatch(written):
        written = [written]
    if not written or not isinstance(written, list | Block):
        raise _refused(line, 'list the units, as in "unit: [a, b, c]" or "unit: 1..6".')
    units: dict[str, Values] = {}
    for item in written:
        own: Values = {}
        if isinstance(written, Block):
            line, own = written.lines[item], _own_values(_block_at(written, item))
        for unit in _names(item, line):
            if unit in units:
                raise _refused(line, f'the unit "{unit}" is listed twice. Remove one.')
            units[unit] = {**values_of(unit), **own}
        if len(units) > MOST_UNITS or len(units) * len(own) > MOST_VALUES_MADE:
            raise _too_large(line)
    return units


def _names(item: Any, line: int) -> list[str]:
    if not isinstance(item, str) or not 0 < len(item.strip()) <= len(item) <= 64 or not item.isprintable():
        raise _refused(
            line,
            "a unit is a name of 1 to 64 characters. For units with values of their own, write"
            ' "unit: {a: {plc: 11}, b: {plc: 12}}".',
        )
    if not (match := _RANGE.fullmatch(item)):
        if ".." in item:
            raise _refused(line, f'"{item}" is not a range of numbers, such as 1..6 or 01..12. List the units.')
        return [item]
    numbers = range(int(match[1]), int(match[2]) + 1)
    if not numbers:
        raise _refused(line, f'the range "{item}" is empty. Write the lower number first.')
    if len(numbers) > MOST_UNITS:
        raise _too_large(line)
    return [str(number).zfill(len(match[1])) for number in numbers]


def _own_values(block: Block) -> Values:
    for name, value in block.items():
        if name in values_of("") or not re.fullmatch(NAME, name):
            raise _refused(block.lines[name], f'"{name}" cannot name a unit\'s value. Choose a word, such as "plc".')
        if not isinstance(value, str):
            raise _refused(block.lines[name], f'"{name}" takes one piece of text or one number.')
    return block


def _collections(block: Block, own_keys: _Keys, above: _Keys = ()) -> Iterator[tuple[_Keys, Block]]:
    known = _keys_below(above)
    _refuse_unknown(block, own_keys, above)
    for key in block:
        if (keys := (*above, key)) in NAMED_ENTRIES:
            yield keys, _block_at(block, key)
        elif key in known:
            yield from _collections(_block_at(block, key), (), keys)


def _keys_below(above: _Keys) -> list[str]:
    return list(dict.fromkeys(keys[len(above)] for keys in NAMED_ENTRIES if keys[: len(above)] == above))


def _refuse_unknown(block: Block, own_keys: _Keys, above: _Keys = ()) -> None:
    known = [*own_keys, *_keys_below(above)]
    for key, line in block.lines.items():
        if key not in known:
            inside = [keys[0] for keys in NAMED_ENTRIES if keys[1:] == (key,)]
            fix = f'It belongs under "{inside[0]}".' if inside else did_you_mean(key, known)
            raise _refused(line, f'a template cannot have "{".".join((*above, key))}". {fix}')


def _block_at(block: Block, key: str) -> Block:
    if (inner := block.get(key)) is not None and not isinstance(inner, Block):
        raise _refused(block.lines[key], f'"{key}" takes a block of "key: value" settings, with no "-" before them.')
    return Block() if inner is None else inner


def _check_placeholders(text: str, line: int, units: Mapping[str, Values]) -> None:
    try:
        names = names_in(text)
    except ValueError as error:
        raise _refused(line, str(error)) from None
    for name in set(names).difference(values_of("")):
        if lacking := [unit for unit, values in units.items() if name not in values]:
            if len(lacking) < len(units):
                raise _refused(line, f'{{{name}}} has no value for {some(lacking)}. Give each one under "unit".')
            known = {f"{{{known}}}" for values in units.values() for known in values}
            fix = did_you_mean(f"{{{name}}}", sorted(known))
            raise _refused(line, f"there is no placeholder {{{name}}}. {fix} For the text itself, double its braces.")


def _filled(written: Any, values: Values) -> Any:
    if isinstance(written, str):
        return sys.intern(written.format_map(values))  # A tag's name is then held once, however often it is used.
    if isinstance(written, list):
        return [_filled(item, values) for item in written]
    if not isinstance(written, Block):
        return written
    block = Block()
    for key, line in written.lines.items():
        if (name := _filled(key, values)) in block.lines:
            text = f'line {block.lines[name]} gives the name "{name}" too. Rename one of them.'
            raise _refused(line, text, values["unit"])
        block.lines[name] = line
        if key in written:
            block[name] = _filled(written[key], values)
    if block.lines == written.lines:
        block.lines = written.lines  # Held once for all the units.
    return block


def _changed(usual: Block, changes: Block) -> Block:
    """Blocks are merged, `null` removes, and anything else replaces."""
    block = _copy(usual)
    for key, change in changes.items():
        if change is None:
            block.pop(key, None)
            block.lines.pop(key, None)
        elif isinstance(change, Block) and isinstance(usual.get(key), Block):
            block[key] = _changed(usual[key], change)
        else:
            block[key], block.lines[key] = change, changes.lines[key]
    return block


def _copy(block: Block) -> Block:
    copy = Block()
    copy.update(block)
    copy.lines, copy.unit = dict(block.lines), block.unit
    return copy


def _within(written: Any, line: int, *, with_keys: bool = False) -> Iterator[tuple[Any, int]]:
    """It and all that it holds, each with its line."""
    yield written, line
    if isinstance(written, Block):
        yield from written.lines.items() if with_keys else ()
        for key, value in written.items():
            yield from _within(value, written.lines[key], with_keys=with_keys)
    elif isinstance(written, list):
        for item in written:
            yield from _within(item, line, with_keys=with_keys)


def _too_large(line: int) -> _Refused:
    return _refused(
        line,
        f"all templates together make at most {MOST_UNITS:,} units, {MOST_VALUES_MADE:,} keys and values and"
        f" {MOST_TEXT_MADE >> 20} MB of text. Split the plant among agents.",
    )


def _refused(line: int, text: str, unit: str | None = None) -> _Refused:
    return _Refused(Problem(line, f"for_each: {text}", unit))
