"""A YAML file as plain data that remembers its lines.

Every scalar stays the text that was typed, and the schema decides what is a number or a switch. So a tag named
`no`, `007` or `1e3` keeps its name. Aliases are shared, never copied, and are counted at their expanded size.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml.reader import ReaderError

from edge_agent.errors import InputError, why_unreadable
from edge_agent.phrases import some

LARGEST_FILE_BYTES = 8 * 2**20
MOST_VALUES = 500_000
DEEPEST_NESTING = 16
_MOST_PROBLEMS_SHOWN = 30
_MOST_SHOWN_OF_A_TEMPLATE_LINE = 3
_CONTROL = re.compile("[\x00-\x1f]")
_NOTHING = frozenset(("", "~", "null", "Null", "NULL"))
# Commenting out all that one of these holds leaves it blank. Any other blank is a value that was forgotten.
_MAY_BE_BLANK = frozenset(
    ("connections", "tags", "publish", "write_back", "inputs", "drift", "frozen_after", "for_each", "except")
)
# A password's key, unless "{place:" or an indented block follows it.
_TYPED_SECRET = re.compile(rb"(?:^|^[^#]*[{,])\s*(?:key_)?password\b(?!\s*:\s*(?:$|#\s|\{\s*\w+\s*:))")
_NO_SECRETS = "password: a secret is not written here. Say where it is: {file: …}, {env: …} or {credential: …}."

Place = Sequence[str | int]


class Problem(NamedTuple):
    line: int
    text: str  # The cause, then the likely fix.
    unit: str | None = None  # For which `for_each` filled that line in.


class Block(dict[str, Any]):
    """A mapping, and the line of each key. A key that was left blank has a line and no entry."""

    __slots__ = ("lines", "unit")

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}
        self.unit: str | None = None  # For which `for_each` made this tag, sensor or other entry.


@dataclass(frozen=True, slots=True)
class Document:
    path: Path
    root: Block
    problems: tuple[Problem, ...]  # Those that did not stop the reading, such as a repeated key.
    content: bytes = field(repr=False)
    cautions: tuple[Problem, ...] = ()  # What is allowed, but likely a slip.

    def refusal(self, problems: Iterable[Problem]) -> InputError:
        return _refusal(self.path, self.content, problems)

    def problem(self, place: Place, text: str) -> Problem:
        """On the line of the last key on the way to `place` that is in the file."""
        line, inside, unit = 1, self.root, None
        for key in map(str, place):
            if not isinstance(inside, Block) or key not in inside:
                break
            line, inside = inside.lines[key], inside[key]
            unit = getattr(inside, "unit", None) or unit
        return Problem(line, text, unit)


def _by_template_line(problems: Iterable[Problem]) -> Iterator[Problem]:
    """One slip in a template is one message, however many units it fails for."""
    by_line: dict[int, dict[str, list[Problem]]] = {}
    for problem in problems:
        if problem.unit is None:
            yield problem
        else:
            by_line.setdefault(problem.line, {}).setdefault(problem.text.partition(": ")[2], []).append(problem)
    for line, by_cause in by_line.items():
        causes = list(by_cause.values())
        for alike in causes[:_MOST_SHOWN_OF_A_TEMPLATE_LINE]:
            yield Problem(line, f"{alike[0].text} ({_units_of(alike)})")
        if others := [problem for alike in causes[_MOST_SHOWN_OF_A_TEMPLATE_LINE:] for problem in alike]:
            yield Problem(line, f"and {len(others):,} more on this line ({_units_of(others)})")


def _units_of(problems: Iterable[Problem]) -> str:
    units = list(dict.fromkeys(str(problem.unit) for problem in problems))
    return f"for unit{'s' * (len(units) > 1)} {some(units)}"


def _refusal(path: Path, content: bytes, problems: Iterable[Problem]) -> InputError:
    # A refused reload is logged and shown, and YAML may have taken part of a typed password for a key or an alias.
    typed = {number for number, text in enumerate(content.splitlines(), 1) if _TYPED_SECRET.match(text[:1000])}
    problems = _by_template_line(Problem(one.line, _NO_SECRETS) if one.line in typed else one for one in problems)
    lines = [f"{path}:{one.line}: {one.text}" for one in sorted(dict.fromkeys(problems), key=lambda one: one.line)]
    if len(lines) > _MOST_PROBLEMS_SHOWN:
        lines[_MOST_PROBLEMS_SHOWN:] = [f"{path}: and {len(lines) - _MOST_PROBLEMS_SHOWN:,} more problems."]
    return InputError("\n".join(lines))


def read_document(path: Path, *, until: str | None = None) -> Document:
    """With `until`, no more is read than it takes to find that key of the top level. It may be absent."""
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the config: {why_unreadable(error)}") from None
    if len(content) > LARGEST_FILE_BYTES:
        raise InputError(f"{path}: a config is at most {LARGEST_FILE_BYTES >> 20} MB. Split the plant among agents.")
    if until and b"\0" not in content and until.encode() not in content:  # UTF-16 has zeros.
        return Document(path, Block(), (), content)
    reader = _Reader(path, content, until)
    try:
        return Document(path, reader.root(), tuple(reader.problems), content)
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise _refusal(path, content, [Problem(line, "this is not UTF-8 text. Save the config as UTF-8.")]) from None
    except yaml.MarkedYAMLError as error:
        raise _refusal(path, content, [*reader.problems, _syntax_problem(error, content)]) from None


_Node = tuple[Any, int, int]  # A value, the count of values in it with aliases expanded, and its height.


class _Reader:
    def __init__(self, path: Path, content: bytes, until: str | None) -> None:
        self.problems: list[Problem] = []
        self._path = path
        self._content = content
        self._events: Iterator[Any] = iter(yaml.CBaseLoader(content).get_event, None)
        self._until = until
        self._anchors: dict[str, _Node] = {}
        self._count = 0

    def root(self) -> Block:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._node(event, 0)[0]) is not None:
                if found is not None:
                    raise self._stop(event, 'a second document starts here. Remove the "---" above it.')
                if not isinstance(value, Block):
                    if slip := _invisible_slip(self._content.splitlines()[: _line(event)]):
                        raise _refusal(self._path, self._content, [slip])
                    raise self._stop(event, 'this is not a config, which is made of "key: value" lines.')
                found = value
                if self._until:
                    break
        if found is None:
            raise InputError(f"{self._path}: the config is empty. `edge-agent init` writes one.")
        return found

    def _node(self, event: Any, depth: int) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            if (node := self._anchors.get(str(event.anchor))) is None:
                raise self._stop(event, f"no &{event.anchor} stands above *{event.anchor}. If it is text, quote it.")
            self._admit(event, node[1], depth + node[2])
            return node
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._stop(event, 'a value that starts with "!" is a YAML type. If it is text, quote it.')
        before = self._count
        self._admit(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            if event.style == '"' and _CONTROL.search(event.value):
                raise self._stop(event, f"this value holds a control character. {_BACKSLASH}")
            # The same keys and tags come in thousands of blocks, and the settings hold them for good.
            node = None if event.value in _NOTHING and event.implicit[0] else sys.intern(event.value), 1, 0
        else:
            is_block = isinstance(event, yaml.MappingStartEvent)
            value, height = self._block(depth, bool(event.flow_style)) if is_block else self._list(depth)
            node = value, self._count - before, height + 1
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _list(self, depth: int) -> tuple[list[Any], int]:
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._node(event, depth + 1))
        return [value for value, _, _ in items], max((height for _, _, height in items), default=0)

    def _block(self, depth: int, in_braces: bool) -> tuple[Block, int]:
        block, height = Block(), 0
        merged: list[Any] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            written = self._node(event, depth + 1)[0]
            key: Any = event.value if written is None and isinstance(event, yaml.ScalarEvent) else written
            if not isinstance(key, str):
                raise self._stop(event, 'a key must be text. If it starts with [ or {, quote it, as in "{unit}_dp".')
            value, _, inner_height = self._node(value_event := next(self._events), depth + 1)
            height = max(height, inner_height)
            line = _line(event)
            if key == "<<" and not getattr(event, "style", None):
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(other, Block) for other in merged):
                    raise self._stop(event, '"<<" takes a block of settings, as in "<<: *common".')
            elif key in block.lines:
                self.problems.append(
                    Problem(line, f'"{key}" is already set on line {block.lines[key]}. Remove or rename one of them.')
                )
            elif value is None and getattr(value_event, "value", None) == "":
                block.lines[key] = line
                if key not in _MAY_BE_BLANK:
                    self.problems.append(Problem(line, _about_blank(key, in_braces)))
            else:
                block[key], block.lines[key] = value, line
                if depth == 0 and key == self._until:
                    break
        for other in merged:
            for key, value in other.items():
                if key not in block.lines:
                    block[key], block.lines[key] = value, other.lines[key]
        return block, height

    def _admit(self, event: Any, size: int, depth: int) -> None:
        self._count += size
        if self._count > MOST_VALUES:
            raise self._stop(
                event, f"a config holds at most {MOST_VALUES:,} keys and values, counting each use of an alias."
            )
        if depth > DEEPEST_NESTING:
            raise self._stop(event, f"a config is nested at most {DEEPEST_NESTING} deep.")

    def _stop(self, event: Any, text: str) -> InputError:
        return _refusal(self._path, self._content, [*self.problems, Problem(_line(event), text)])


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _about_blank(key: str, in_braces: bool) -> str:
    if not in_braces:
        return f'"{key}" has no value. Fill it in, indent what belongs to it, or remove it.'
    if key.lower() == "unit":
        return f'"{key}" has no value. If it is the placeholder, {_PLACEHOLDER}'
    if ":" in key:
        return f'"{key.partition(":")[0]}:" needs a space after its colon.'
    if key[:1].isdigit():
        return f'a comma inside {{…}} ends a value, which leaves "{key}" on its own. Write decimals with a point.'
    return f'"{key}" has no value. If it belongs to the value before the comma, put that value in quotes.'


_QUOTE = 'Put a value in quotes if it holds ": ", " #", a comma or brackets, or starts with a sign such as % or @.'
_PLACEHOLDER = 'put the whole name or value in quotes, as in "mill_{unit}.npz".'
_BACKSLASH = "Inside double quotes a backslash is special. Use single quotes, or / in a path."
_LIKELY_FIXES = (
    ("escape|hexdecimal", _BACKSLASH),
    ("nesting", f"A config is nested at most {DEEPEST_NESTING} deep."),
    ("quoted scalar", "Close the quotes."),
    ("flow mapping", f"Close the {{ with }}, and put a comma between its settings. {_QUOTE}"),
    ("flow sequence", f"Close the [ with ]. {_QUOTE}"),
    ("simple key", 'Write "key: value", with a space after the colon.'),
    ("mapping values", f'Check the indentation, and that the line above reads "key: value". {_QUOTE}'),
    ("block", f"Settings of one block must start in the same column. {_QUOTE}"),
)


def _invisible_slip(lines: Sequence[bytes]) -> Problem | None:
    """What an editor or a paste leaves behind, and the parser has no words for."""
    for number, text in enumerate(lines, 1):
        if re.match(rb" *\t", text):
            return Problem(number, "this line is indented with a tab, which YAML forbids. Use spaces.")
        if re.match(rb" *\xc2\xa0|[^#]*?:\xc2\xa0", text):
            return Problem(number, "this line has a non-breaking space, as pasted from a document. Retype its spaces.")
        if text.startswith(b"```"):
            return Problem(number, "this is the edge of a Markdown code block. Remove the line.")
    return None


def _syntax_problem(error: yaml.MarkedYAMLError, content: bytes) -> Problem:
    """The parser notices a slip some way past it, so the line is the one where the unfinished thing began."""
    said = f"{error.problem} {error.context or ''}".strip()
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    lines = content.splitlines()
    if slip := _invisible_slip(lines[:line]):
        return slip
    unquoted = re.sub(rb"\"[^\"]*\"|'[^']*'| #.*", b"", b"".join(lines[line - 1 : line])[:1000])
    if b"for_each" in content and (bare := re.search(rb"\{\w+\}", unquoted)):
        return Problem(line, f"YAML takes the braces of {bare[0].decode()} for its own, so {_PLACEHOLDER}")
    if error.context_mark and re.search("flow|quoted|simple key", said):
        line = error.context_mark.line + 1
    fix = next((fix for pattern, fix in _LIKELY_FIXES if re.search(pattern, said)), _QUOTE)
    return Problem(min(line, len(lines)), f"this is not valid YAML ({error.problem}). {fix}")
