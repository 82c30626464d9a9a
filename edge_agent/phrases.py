"""Names and counts in messages."""

import re
from collections.abc import Mapping, Sequence
from typing import Any


def printable(text: str) -> str:
    """A tag's name or a server's words, with nothing in it that a terminal would act on."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula, or would lose an apostrophe from."""
    return f"'{cell}" if cell.startswith("'") or cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def natural_order(name: str) -> tuple[tuple[str | int, ...], str]:
    """A sort key that puts `mill2` before `mill10`, whatever their case."""
    parts = re.split("([0-9]{1,18})", name.casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts)), name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    """As in `a, b and 7 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def one_of(names: Sequence[str]) -> str:
    """As in `a, b or c`."""
    return " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def comparison(shadow: Mapping[str, Any]) -> str:
    """A shadow's score, as `ShadowScore.fields` gives it, against the model in service."""
    if not shadow["ticks"]:
        return "no tick yet"
    good, in_service_good = (f"{shadow[key] / shadow['ticks']:.0%}" for key in ("good_ticks", "in_service_good_ticks"))
    errors = [
        f"RMSE {shadow[rmse]:.3g} against {shadow[f'in_service_{rmse}']:.3g} over {counted(shadow[count], noun)}"
        for rmse, count, noun in (("sample_rmse", "samples", "reference sample"), ("rmse", "compared_ticks", "tick"))
        if shadow.get(count)
    ]
    said = ", ".join(errors) or "no error to compare (that needs reference samples or a trusted hard sensor)"
    return f"{said}, and {good} good ticks against {in_service_good}"
