"""Pydantic's findings in the user's words: the place, the cause and the likely fix."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from edge_agent.config.document import Block, Document, Place, Problem
from edge_agent.config.schema import Config, connection_kind, tag_kind
from edge_agent.errors import did_you_mean
from edge_agent.sections import Section

# Each suggestion is a search, and one slip copied to every tag needs no more than a screenful.
MOST_SUGGESTIONS = 40

_EXPECTED = {
    "float": "a number without a unit, such as 12.5",
    "finite": "a number without a unit, such as 12.5",
    "int": "a whole number",
    "bool": "true or false",
    "string": "one piece of text",
    "path": "the path of a file",
    "dict": 'a block of "key: value" settings',
    "model": 'a block of "key: value" settings',
    "list": "a list, such as [a, b]",
    "tuple": "a list, such as [a, b]",
}


def problem_at(document: Document, place: Place, text: str) -> Problem:
    return document.problem(place, f"{'.'.join(map(str, place))}: {text}" if place else text)


def explain(error: ValidationError, document: Document) -> Iterator[Problem]:
    slips: set[object] = set()  # A template's is one, whatever the number of its units.
    for finding in error.errors(include_url=False):
        place = tuple(key for key in finding["loc"] if key != "[key]")
        where = document.problem(place, "")
        slips.add(place if where.unit is None else (where.line, place[-1]))
        if len(slips) > MOST_SUGGESTIONS or finding["type"] not in ("missing", "extra_forbidden"):
            yield problem_at(document, place, _cause(finding))
            continue
        block, key = _written_at(document, place[:-1]), str(place[-1])
        known = _keys(_section_at(document, place[:-1]))
        if finding["type"] == "extra_forbidden":
            fix = _belongs_elsewhere(document, place) or did_you_mean(key, known)
            yield where._replace(text=problem_at(document, place[:-1], f'unknown setting "{key}". {fix}').text)
        elif not isinstance(block, Block) or not _is_misspelt(key, block, known):
            yield problem_at(document, place[:-1], f'"{key}" is missing. Add it. {known.get(key, "")}'.strip())


def _cause(finding: ErrorDetails) -> str:
    kind, context, written = finding["type"], finding.get("ctx", {}), finding.get("input")
    if kind == "value_error":
        return str(context["error"])
    if kind == "literal_error":
        return f"write {context['expected']}.".replace("'", "")
    if (expected := _EXPECTED.get(kind.partition("_")[0])) and kind.endswith(("_type", "_parsing", "_number")):
        if isinstance(written, dict) and kind == "string_type":
            return f'write {expected}. If it holds ": " or braces, put it in quotes.'
        if isinstance(written, list) and kind in ("dict_type", "model_type"):
            return f'write {expected}, with no "-" before them.'
        if isinstance(written, str) and "," in written and kind == "float_parsing":
            return f"write {expected}, with a point for decimals and no other separator."
        return f"write {expected}."
    return f"{finding['msg'][0].lower()}{finding['msg'][1:]}.".replace("input should", "it must")


def _is_misspelt(key: str, block: Block, known: dict[str, str]) -> bool:
    """Then the slip has a message of its own."""
    strangers = [written.lower().partition(":")[0] for written in block.lines if written not in known]
    return key in block.lines or any(get_close_matches(stranger, known, n=1) == [key] for stranger in strangers[:20])


def _belongs_elsewhere(document: Document, place: Place) -> str | None:
    key = str(place[-1])
    for depth in range(len(place) - 1):
        if key in _keys(_section_at(document, place[:depth])):
            return "It is indented too far."
    section = _section_at(document, place[:-1])
    for name, field in section.model_fields.items() if section else ():
        if key in _keys(_section_in(field.annotation)):
            return f'It belongs under "{field.alias or name}".'
    return None


def _written_at(document: Document, place: Place) -> Any:
    inside: Any = document.root
    for key in place:
        inside = inside.get(key) if isinstance(inside, dict) else None
    return inside


def _section_at(document: Document, place: Place) -> type[Section] | None:
    section: type[Section] | None = Config
    keys = iter(place)
    if len(place) >= 2 and place[0] in ("connections", "tags"):
        section = (tag_kind if place[0] == "tags" else connection_kind)(_written_at(document, place[:2]))
        keys = iter(place[2:])
    for key in keys:
        fields = section.model_fields if section else {}
        annotation = next((field.annotation for name, field in fields.items() if key == (field.alias or name)), None)
        # After the key of a collection comes the name of one of its entries.
        if get_origin(annotation) in (dict, list, tuple) and next(keys, None) is None:
            return None
        section = _section_in(annotation)
    return section


def _section_in(annotation: Any) -> type[Section] | None:
    if arguments := get_args(annotation):
        return next(filter(None, map(_section_in, arguments)), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, Section) else None


def _keys(section: type[Section] | None) -> dict[str, str]:
    """Each key as it is written, and its help."""
    fields = section.model_fields if section else {}
    return {field.alias or name: field.description or "" for name, field in fields.items()}
