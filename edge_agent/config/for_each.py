"""`for_each`: a template, written out once for each unit before the schema sees it.

What is made keeps the template's lines and knows its unit, so every later message can give both.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from edge_agent.config.document import Block, Document, Problem
from edge_agent.config.placeholders import NAME, Values, parse, values_of
from edge_agent.config.schema import NAMED_ENTRIES, TEMPLATE_KEYS
from edge_agent.errors import did_you_mean
from edge_agent.phrases import some

MOST_UNITS = 50_000
MOST_VALUES_MADE = 1_000_000
MOST_TEXT_MADE = 64 * 2**20
_RANGE = re.compile(r"([0-9]{1,9}) *\.\. *([0-9]{1,9})")
_EXAMPLE = '"- unit: [a, b]", with "tags" and "sensors" below "unit"'

_Keys = tuple[str, ...]  # The way to a collection of named entries, such as ("publish", "write_back").
_Fill = Callable[[Values], Any]


class _Refused(Exception):
    """It carries the Problem."""


def expand(document: Document) -> Document:
    """The same config as if it had been written out. Raises InputError for a template that cannot be."""
    if "for_each" not in document.root.lines:
        return document
    expansion = _Expansion(document.root)
    problems: list[Problem] = []
    written = document.root.get("for_each") or []
    templates = []
    for block in written if isinstance(written, list) else [written]:
        try:
            templates.append(expansion.read(block, document.root.lines["for_each"]))
        except _Refused as refused:
            problems += refused.args
    for template in templates if not problems else ():
        try:
            problems += expansion.add(template)
        except _Refused as refused:
            problems += refused.args
    if problems:
        raise document.refusal([*document.problems, *problems])
    cautions = tuple(caution for template in templates for caution in template.cautions(expansion.root))
    return replace(document, root=expansion.root, cautions=cautions)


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

    def made(self) -> Iterator[tuple[_Keys, Block, str]]:
        """Each collection for each unit."""
        fills = {keys: _filler(entries, 0, self.units) for keys, entries in self.entries.items()}
        for unit, values in self.units.items():
            made = {keys: fill(values) for keys, fill in fills.items()}
            for keys, entries in made.items():
                for entry in entries.values():
                    if isinstance(entry, Block):
                        entry.unit = unit
                        if keys == ("sensors",) and "plant_unit" not in entry:
                            entry["plant_unit"] = unit
            for keys, exceptions in self.exceptions.get(unit, {}).items():
                changes, entries = _filler(exceptions, 0, {unit: values})(values), made.get(keys, Block())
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
            if not any(parse(text)[0] for text, _ in _texts(tag, 0)) and not (excepted and len(self.units) == 2):
                yield Problem(
                    tags.lines[name],
                    f'"{name}" reads one signal for every unit. Put {{unit}} in its address, or if they share it,'
                    ' move it to "tags" outside for_each.',
                )
        for name, sensor in sensors.items():
            for text, line in _texts(sensor, sensors.lines[name]):
                if (unit := getattr(_block_at(root, "tags").get(text), "unit", None)) in self.units:
                    fix = "Unless that is meant, put {unit} in its name."
                    yield Problem(line, f'every unit reads "{text}", a tag of unit {unit}. {fix}')


class _Expansion:
    def __init__(self, written: Block) -> None:
        self.root = _copy(written)
        self.root.pop("for_each", None)
        self._own: dict[_Keys, Block] = {}
        self._units = self._values = self._text = 0

    def read(self, block: Any, line: int) -> _Template:
        """A template that is too large is refused by its size, before anything is made of it."""
        if not isinstance(block, Block):
            raise _refused(line, f"write each block as {_EXAMPLE}.")
        template = _Template(block)
        longest = max(len(value) for values in template.units.values() for value in values.values())
        parts = [(len(template.units), template.entries), *((1, one) for one in template.exceptions.values())]
        for times, collections in parts:
            for entries in collections.values():
                values, signs, braces = _size(entries)
                self._values += times * values
                self._text += times * (signs + braces * longest)
        self._units += len(template.units)
        if self._units > MOST_UNITS or self._values > MOST_VALUES_MADE or self._text > MOST_TEXT_MADE:
            raise _too_large(block.lines["unit"])
        return template

    def add(self, template: _Template) -> Iterator[Problem]:
        for keys, entries, unit in template.made():
            own = self._collection(keys, entries)
            for name, line in entries.lines.items():
                if name in own.lines:
                    yield Problem(line, f"{'.'.join(keys)}.{name}: {_about_repeat(own, name, line, keys[-1])}", unit)
                    continue
                own.lines[name] = line
                if name in entries:
                    own[name] = entries[name]

    def _collection(self, keys: _Keys, template: Block) -> Block:
        """The config's own, copied since an alias may share it."""
        if keys not in self._own:
            inside = self.root
            for key in keys:
                inside[key] = _copy(_block_at(inside, key))
                inside.lines.setdefault(key, min(template.lines.values(), default=1))
                inside = inside[key]
            self._own[keys] = inside
        return self._own[keys]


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


def _filler(written: Any, line: int, units: Mapping[str, Values]) -> _Fill:
    """Text is parsed once for all the units."""
    if isinstance(written, str):
        return _text_filler(written, line, units)
    if isinstance(written, list):
        items = [_filler(item, line, units) for item in written]
        return lambda values: [item(values) for item in items]
    if not isinstance(written, Block):
        return lambda values: written
    keys = [(_text_filler(key, line, units), line) for key, line in written.lines.items()]
    inner = [(key, _filler(value, written.lines[key], units)) for key, value in written.items()]
    keys_vary = any("{" in key or "}" in key for key in written.lines)

    def fill(values: Values) -> Block:
        block = Block()
        if not keys_vary:
            block.lines = written.lines
            block.update([(key, value(values)) for key, value in inner])
            return block
        names = {}
        for (key, line), template in zip(keys, written.lines, strict=True):
            names[template] = name = key(values)
            if name in block.lines:
                text = f'line {block.lines[name]} gives the name "{name}" too. Rename one of them.'
                raise _refused(line, text, values["unit"])
            block.lines[name] = line
        block.update([(names[key], value(values)) for key, value in inner])
        return block

    return fill


def _text_filler(text: str, line: int, units: Mapping[str, Values]) -> _Fill:
    try:
        names, fill = parse(text)
    except ValueError as error:
        raise _refused(line, str(error)) from None
    for name in set(names).difference(values_of("")):
        if lacking := [unit for unit, values in units.items() if name not in values]:
            if len(lacking) < len(units):
                raise _refused(line, f'{{{name}}} has no value for {some(lacking)}. Give each one under "unit".')
            known = {f"{{{known}}}" for values in units.values() for known in values}
            fix = did_you_mean(f"{{{name}}}", sorted(known))
            raise _refused(line, f"there is no placeholder {{{name}}}. {fix} For the text itself, double its braces.")
    if names:
        return lambda values: sys.intern(fill(values))  # A tag's name is then held once, however often it is used.
    constant = fill({})
    return lambda values: constant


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


def _texts(written: Any, line: int) -> Iterator[tuple[str, int]]:
    """The values within, without the keys."""
    if isinstance(written, str):
        yield written, line
    elif isinstance(written, Block):
        for key, value in written.items():
            yield from _texts(value, written.lines[key])


def _size(written: Any) -> tuple[int, int, int]:
    """Its keys and values, its characters and its opening braces."""
    if isinstance(written, Block | list):
        inner = [*written.lines, *written.values()] if isinstance(written, Block) else written
        values, signs, braces = map(sum, zip((1, 0, 0), *map(_size, inner), strict=True))
        return values, signs, braces
    return 1, len(written or ""), (written or "").count("{")


def _too_large(line: int) -> _Refused:
    return _refused(
        line,
        f"all templates together make at most {MOST_UNITS:,} units, {MOST_VALUES_MADE:,} keys and values and"
        f" {MOST_TEXT_MADE >> 20} MB of text. Split the plant among agents.",
    )


def _refused(line: int, text: str, unit: str | None = None) -> _Refused:
    return _Refused(Problem(line, f"for_each: {text}", unit))
