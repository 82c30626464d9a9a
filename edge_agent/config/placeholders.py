"""`{unit}` in a template's text. It is looked up and never evaluated, and what it is replaced by is not read again."""

import re
from collections.abc import Mapping

Values = Mapping[str, str]

NAME = r"[^\W\d]\w*"
_BRACES = re.compile(rf"(\{{\{{|\}}\}}|\{{{NAME}\}}|[{{}}])")


def values_of(unit: str) -> dict[str, str]:
    """The placeholders that every unit has."""
    return {"unit": unit, "UNIT": unit.upper()}


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def names_in(text: str) -> list[str]:
    """Those of its placeholders. Raises ValueError for any other brace, so text that passes is safe to `format_map`."""
    braces = _BRACES.findall(text)
    if lone := next((brace for brace in braces if len(brace) == 1), None):
        raise ValueError(
            f'this "{lone}" is no part of a placeholder, which is a name in braces, such as {{unit}} or {{UNIT}}.'
            f' For the sign itself, write "{lone * 2}".'
        )
    return [brace[1:-1] for brace in braces if len(brace) > 2]


def per_unit(text: str | None) -> bool:
    """Whether an option of a command holds the unit."""
    return text is not None and with_known_filled(text, values_of("")) != text


def with_known_filled(text: str, values: Values) -> str:
    """For an option of a command, where any other brace is part of a tag's name."""
    return re.sub(rf"\{{({NAME})\}}", lambda match: values.get(match[1], match[0]), text)
