"""What the reader dropped or assumed, for the user to see."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from edge_agent.errors import InputError
from edge_agent.phrases import counted, printable, some

_SHOWN = 5
_MOST_ALIKE = 20


def quoted(text: str) -> str:
    """Users' text, cut short and with nothing in it that a terminal would act on."""
    return f'"{printable(text[:60])}{"…" if len(text) > 60 else ""}"'


def listed(texts: Iterable[str]) -> str:
    return some([quoted(text) for text in texts], _SHOWN)


class Notes:
    """The notes on one file. Rows dropped for one reason make one note, however many blocks they were in."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.dropped_columns: dict[str, str] = {}
        self._remarks: dict[str, None] = {}
        self._alike: dict[str, dict[str, str]] = {}
        self._row_counts: Counter[str] = Counter()
        self._first_lines: dict[str, list[int]] = {}

    def add(self, sentence: str) -> None:
        self._remarks[sentence] = None

    def add_for_tag(self, tag: str, kind: str, predicate: str) -> None:
        """Where many tags have this `kind` of cells, they share one note, so that the other notes are still seen."""
        self._alike.setdefault(kind, {})[tag] = f"{quoted(tag)} {predicate}."

    def drop_rows(self, lines: Sequence[int] | NDArray[np.int32], reason: str) -> None:
        if len(lines):
            self._row_counts[reason] += len(lines)
            first = [*self._first_lines.get(reason, ()), *map(int, np.unique(lines)[:_SHOWN])]
            self._first_lines[reason] = sorted(set(first))[:_SHOWN]

    def drop_column(self, name: str, reason: str) -> None:
        """The reason follows "it": "holds no number"."""
        self.dropped_columns[name] = reason

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.source}{'' if line is None else f':{line}'}: {message}")

    def sentences(self) -> list[str]:
        rows = [
            f"Dropped {counted(count, 'row')} ({'line' if count == 1 else 'lines'}"
            f" {', '.join(map(str, self._first_lines[reason]))}{', …' if count > _SHOWN else ''}): {reason}."
            for reason, count in self._row_counts.items()
        ]
        columns = [f"Dropped {quoted(name)}: it {reason}." for name, reason in self.dropped_columns.items()]
        cells: list[str] = []
        for kind, each in self._alike.items():
            cells += each.values() if len(each) <= _MOST_ALIKE else [f"{len(each):,} tags have {kind}: {listed(each)}."]
        return [*rows, *columns, *cells, *self._remarks]
