"""Which of a fleet's units a name belongs to, by the words that mark each unit in its models and on the peer."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from edge_agent.commissioning.fleets import Fleet
from edge_agent.commissioning.matching import plain
from edge_agent.commissioning.unit_names import KKS, joined, runs, word_spans, words
from edge_agent.config.placeholders import per_unit, values_of, with_known_filled

_START = "^"  # As a label: the unit's name comes first.


class Place(NamedTuple):
    """Where a name has a unit's. The unit is empty if it has those of several, or is a KKS code of none."""

    unit: str
    before: str
    text: str
    after: str


class UnitMarks:
    def __init__(self, fleet: Fleet, peers_names: Iterable[str], under: str | None) -> None:
        self._marks = _marks_like(under, fleet) if under and per_unit(under) else _marks(fleet, peers_names)
        self._kks = _kks_marks(fleet)

    def place_of(self, *names: str) -> Place | None:
        places = []
        for name in names:
            if self._kks and (code := KKS.search(name)):
                unit, (start, end) = self._kks.get((code["system"], code["number"]), ""), code.span("number")
                return Place(unit, name[:start], name[start:end], name[end:])
            first = min(word_spans(name), default=(0, 0))[0]
            longest = {
                start: (end, self._marks[mark])
                for start, end, run in runs(name)
                for mark in ((run, _START + run) if start == first else (run,))
                if mark in self._marks
            }
            places += [Place(unit, name[:at], name[at:end], name[end:]) for at, (end, unit) in longest.items()]
        if len({place.unit for place in places}) > 1:
            return places[0]._replace(unit="")
        return places[0] if places else None


def _marks_like(pattern: str, fleet: Fleet) -> dict[str, str]:
    made = [joined(words(with_known_filled(pattern, values_of(unit)))) for unit in fleet.models]
    counts = Counter(made)
    return {mark: unit for mark, unit in zip(made, fleet.models, strict=True) if counts[mark] == 1}


def _marks(fleet: Fleet, peers_names: Iterable[str]) -> dict[str, str]:
    """The run of words that marks each unit, such as `milla`, with that unit."""
    bare = _marks_like("{unit}", fleet)
    # Alone, `a` or `1` is found in many a name that has nothing to do with this unit.
    is_telling = fleet.label or all(len(unit) > 2 for unit in fleet.models)
    usual = _marks_like(f"{fleet.label} {{unit}}", fleet) if is_telling else {}
    if len(targets := {fleet.targets(unit)[0] for unit in fleet.models}) == 1:
        common = plain(*targets)
        targets = {name for name in peers_names if common in plain(name)}
    found = [(name, start, run) for name in targets for start, _, run in runs(name)]
    # `Unit1.MillA` is not mill 1, so a peer that uses the files' own word must use it for these units.
    if any(run in usual or run == fleet.label for _, _, run in found):
        return usual
    labels: dict[str, set[str]] = defaultdict(set)
    for name, start, run in found:
        if run in bare:
            labels[joined(words(name[:start])[-1:]) or _START].add(run)
    fitting = [label for label, own in labels.items() if len(own) == len(bare)]
    return {fitting[0] + run: unit for run, unit in bare.items()} if len(fitting) == 1 else usual


def _kks_marks(fleet: Fleet) -> dict[tuple[str, str], str]:
    """By system and number. A unit has its target's number, in each system that several units have for themselves."""
    numbers = {unit: code["number"] for unit in fleet.models if (code := KKS.search(fleet.targets(unit)[0]))}
    if fleet.models.keys() >= set(numbers.values()):  # The files carry them, so a misnamed model is found out.
        numbers = {unit: unit for unit in numbers}
    marks: dict[tuple[str, str], str] = {}
    for unit, number in numbers.items():
        for code in filter(None, map(KKS.search, fleet.names(unit))):
            if code["number"] == number:
                marks.setdefault((code["system"], number), unit)
    owners = Counter(system for system, _ in marks)
    return {mark: unit for mark, unit in marks.items() if owners[mark[0]] > 1}
