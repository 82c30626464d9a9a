"""`{unit}` in a template's text. It is looked up and never evaluated, and what it is replaced by is not read again."""

import re
from collections.abc import Callable, Mapping

Values = Mapping[str, str]

NAME = r"[^\W\d]\w*"
_BRACES = re.compile(rf"(\{{\{{|\}}\}}|\{{{NAME}\}}|[{{}}])")


def values_of(unit: str) -> dict[str, str]:
    """The placeholders that every unit has."""
    return {"unit": unit, "UNIT": unit.upper()}


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def parse(text: str) -> tuple[list[str], Callable[[Values], str]]:
    """The names of its placeholders, and what fills them. Raises ValueError."""
    literal, *rest = _BRACES.split(text)
    literals, names = [literal], []
    for brace, following in zip(rest[::2], rest[1::2], strict=True):
        if len(brace) == 1:
            raise ValueError(
                f'this "{brace}" is no part of a placeholder, which is a name in braces, such as {{unit}} or {{UNIT}}.'
                f' For the sign itself, write "{brace * 2}".'
            )
        if len(brace) == 2:
            literals[-1] += brace[0] + following
        else:
            names.append(brace[1:-1])
            literals.append(following)
    first, pairs = literals[0], list(zip(names, literals[1:], strict=True))
    return names, lambda values: first + "".join([values[name] + after for name, after in pairs])


def with_known_filled(text: str, values: Values) -> str:
    """For an option of a command, where any other brace is part of a tag's name."""
    return re.sub(rf"\{{({NAME})\}}", lambda match: values.get(match[1], match[0]), text)
