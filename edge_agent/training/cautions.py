"""The kinds of a card's warnings, which decide what a sister unit's card repeats."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, Self


class Kind(StrEnum):
    HISTORY = "history"  # About the rows that it was trained on. Plain text is of this kind.
    STILL_INPUT = "still input"
    HIDDEN_DRIFT = "hidden drift"  # The estimate may follow the hard sensor.


class Caution(str):
    """A warning's text, with its kind."""

    kind: Kind

    def __new__(cls, text: str, kind: Kind = Kind.HISTORY) -> Self:
        caution = super().__new__(cls, text)
        caution.kind = kind
        return caution


def kind_of(warning: str) -> Kind:
    return warning.kind if isinstance(warning, Caution) else Kind.HISTORY


def for_card(warnings: Iterable[str]) -> dict[str, list[str]]:
    warnings = list(warnings)
    return {"warnings": list(map(str, warnings)), "warning_kinds": [kind_of(one).value for one in warnings]}


def hiding_drift(card: Mapping[str, Any]) -> list[str]:
    # The first release stored no kinds, so only its wording tells.
    told = [Kind.HIDDEN_DRIFT if "drift" in text else Kind.HISTORY for text in card["warnings"]]
    kinds = card.get("warning_kinds", told)
    return [text for text, kind in zip(card["warnings"], kinds, strict=True) if kind == Kind.HIDDEN_DRIFT]
