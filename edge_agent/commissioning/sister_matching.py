"""Each sister's tags on a peer. A unit gets only what carries its name, or what no unit has for itself."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from edge_agent.commissioning.fleets import Fleet
from edge_agent.commissioning.matching import Matcher, Named, plain
from edge_agent.commissioning.needs import tag_name
from edge_agent.commissioning.unit_marks import Place, UnitMarks
from edge_agent.commissioning.unit_names import (
    contradicts,
    designations,
    is_designator,
    joined,
    runs,
    units_in,
    word_spans,
    words,
)
from edge_agent.config.placeholders import per_unit, values_of, with_known_filled
from edge_agent.phrases import some

_Named = TypeVar("_Named", bound=Named)
_VERSION_LABELS = ("v", "ver", "version", "rev", "model")  # Models that differ in this are of one unit.
_MOST_EXPLAINED = 20  # Each is a search of the whole server.


@dataclass(frozen=True, slots=True)
class Sisters:
    """A fleet, and the names of its tags in the config."""

    fleet: Fleet
    tags: dict[str, dict[str, str]]  # By unit, and then by the models' name.
    shared: set[str] = field(default_factory=set)
    spellings: dict[str, str] = field(default_factory=dict)  # The peer's, by unit.
    remarks: list[str] = field(default_factory=list)


def _designations_before(variable: Named, name: str) -> set[tuple[str, str]]:
    """Those that the peer puts in front of the name that was looked for."""
    starts = (start for start, _ in word_spans(variable.name) if plain(variable.name[start:]).startswith(plain(name)))
    return designations(variable.name[: max(starts, default=0)])


def _has_unit(variable: Named, place: Place | None) -> bool:
    names = (variable.name, variable.identifier)
    return not place or any(run == joined(words(place.text)) for name in names for _, _, run in runs(name))


class SisterMatcher(Generic[_Named]):
    """`given` is as for `match_tags`."""

    def __init__(self, fleet: Fleet, matcher: Matcher[_Named], under: str | None, given: Mapping[str, str]) -> None:
        self.sisters = Sisters(fleet, {unit: {} for unit in fleet.models})
        self.found: dict[str, _Named] = {}
        self.missed: dict[str, str] = {}
        self._fleet, self._matcher, self._given = fleet, matcher, given
        self._needed = {unit: fleet.names(unit) for unit in fleet.models}
        self._targets = {target for unit in fleet.models for target in fleet.targets(unit)}
        self._place_of = UnitMarks(fleet, (one.name for one in matcher.variables), under).place_of
        self._places = {one: self._place_of(one.name, one.identifier) for one in matcher.variables}
        owned: dict[str, list[_Named]] = defaultdict(list)
        self._spelt: dict[str, str] = {}  # By unit, such as MillA.
        site = designations(fleet.before)  # Unit1.MillA.DP is of no use to unit2_mill_a.
        for variable, place in self._places.items():
            if place and place.unit and not (site and contradicts(site, designations(variable.name))):
                owned[place.unit].append(variable)
                self._spelt.setdefault(place.unit, place.text)
        # What all the units are part of, such as the boiler in Unit1.MillA.
        sites = [
            {pair for one in own if (place := self._places[one]) for pair in designations(place.before)}
            for own in owned.values()
        ]
        self._site = set.intersection(*sites) if sites else set()
        self._own = {unit: Matcher(owned[unit], "is not among this unit's tags") for unit in fleet.models}
        self._chosen: set[str] = set()  # By the user, whose word is taken.

    def match(self) -> bool:
        """False if the peer shows no sign of these units, and has no choice of tags for their models either."""
        names = dict.fromkeys(name for needed in self._needed.values() for name in needed)
        places = {name: self._place_of(name) for name in names}
        for name, place in places.items():
            if place is None:
                self._match_common_name(name)
        self._match_own_names({name: place for name, place in places.items() if place})
        self._refuse_strays([name for name, place in places.items() if place is None])
        self._refuse_doubles()
        self.sisters.remarks.extend(
            f"A model of {self._fleet.title(unit)} estimates {target}, which is another unit's. Train it again with"
            " {unit} in --target, rename its file, or give each of its tags as in --tag 'MillA.DP=Mill{UNIT}.DP'."
            for unit in self._fleet.models
            for target in self._fleet.targets(unit)
            if (place := places[target]) and place.unit not in (unit, "")
        )
        if len(self._spelt) > 1:
            self.sisters.spellings.update(zip(self._spelt, units_in([*self._spelt.values()]), strict=True))
        if any(places.values()) or not self.sisters.shared.issuperset((*self._chosen, *self.found)):
            return True
        if any(map(self._shows_units, names)):
            self.sisters.remarks.append(
                f"No tag's name shows which of {some([*map(self._fleet.title, self._fleet.models)])} it belongs to."
                " Name each model's file as the server names its unit, or give --under as in 'Pulveriser{unit}'."
            )
            return True
        return False

    def _match_common_name(self, name: str) -> None:
        """One that every unit's history may have, such as coal_feed."""
        is_given, text = name in self._given, self._given.get(name, name)
        everywhere = [] if per_unit(text) else self._matcher.candidates(text)
        only = everywhere[0] if len(everywhere) == 1 else None
        place = self._place_of(only.name, only.identifier) if only else None
        is_shared = only and not place and name not in self._targets and (is_given or not self._in_a_unit(only, name))
        tags = {unit: self._fleet.own_tag(unit, name) for unit in self._fleet.models}
        own = {}
        for unit, tag in tags.items():
            if chosen := self._chosen_for(unit, tag, name):
                own[unit] = self._matcher.candidates(chosen), chosen, self._matcher
                self._chosen.add(tag)
            elif is_given and only and place and place.unit == unit:
                own[unit] = [only], text, self._matcher
            elif not (is_shared and is_given):
                # A name that was given for one unit's tag says nothing of the others'.
                wanted = name if place else text
                own[unit] = self._own_candidates(unit, wanted), wanted, self._own[unit]
        if only and is_shared and (is_given or not any(candidates for candidates, _, _ in own.values())):
            self.found[tag_name(name)] = only
            self.sisters.shared.add(tag_name(name))
            self._chosen.update([tag_name(name)] if is_given else [])
            own = {unit: one for unit, one in own.items() if tags[unit] in self._chosen}
        for unit, tag in tags.items():
            self.sisters.tags[unit][name] = tag if unit in own else tag_name(name)
        for unit, (candidates, wanted, matcher) in own.items():
            if len(candidates) == 1:
                self.found[tags[unit]] = candidates[0]
            elif name in self._needed[unit]:
                elsewhere = f"; elsewhere: {some([one.name for one in everywhere], 3)}" if everywhere else ""
                self.missed[tags[unit]] = self._why_not(matcher, wanted, candidates) + ("" if candidates else elsewhere)

    def _match_own_names(self, places: Mapping[str, Place]) -> None:
        """Those that carry a unit's name already, such as MillA.CoalFeed."""
        spelt = {place.unit: place.text for place in places.values()}
        forms = dict.fromkeys((place.before, place.after) for place in places.values() if place.unit)
        for unit, needed in self._needed.items():
            # With what only its sisters' models use, one template fits all.
            alike = [before + spelt[unit] + after for before, after in forms] if unit in spelt else []
            # A model may read a neighbour's tag. One that estimates the neighbour's is a copy, or was trained amiss.
            copied = {places[target].unit for target in self._fleet.targets(unit) if target in places} - {unit, ""}
            for name in dict.fromkeys([*(name for name in needed if name in places), *alike]):
                place = self._place_of(name)
                is_copied = place and place.unit in copied
                tag = self._fleet.own_tag(unit, name) if is_copied or per_unit(self._given.get(name)) else name
                if chosen := self._chosen_for(unit, tag, name):
                    candidates = self._matcher.candidates(chosen)
                    self._chosen.add(tag)
                else:
                    candidates = [
                        one for one in self._matcher.candidates(name) if not is_copied and _has_unit(one, place)
                    ]
                if len(candidates) == 1:
                    self.found[tag] = candidates[0]
                elif name in needed:
                    self.missed[tag] = self._why_not(self._matcher, chosen or name, candidates)
                self.sisters.tags[unit][name] = tag

    def _refuse_strays(self, names: Sequence[str]) -> None:
        """Where the sisters have MillA.DP, MillC.SealAir.DP is something else, unless most of MillC's lie there."""
        detours: dict[str, dict[str, str]] = defaultdict(dict)  # By unit, and then by tag.
        for name in names:
            tags = {unit: self._fleet.own_tag(unit, name) for unit in self._fleet.models}
            ends = {
                unit: plain(place.after)
                for unit, tag in tags.items()
                if tag in self.found and (place := self._places.get(self.found[tag]))
            }
            shortest = min(filter(None, ends.values()), key=len, default="")
            for unit, end in ends.items():
                is_longer = end.endswith(shortest) and end != plain(name)
                detours[unit][tags[unit]] = end.removesuffix(shortest) if is_longer else ""
        for unit, own in detours.items():
            counts, needed = Counter(own.values()), {self.sisters.tags[unit][name] for name in self._needed[unit]}
            for tag, detour in own.items():
                if detour and counts[detour] <= len(own) / 2 and tag not in self._chosen:
                    stray = self.found.pop(tag)
                    if tag in needed:
                        self.missed[tag] = f"is not where its sisters' are; elsewhere: {stray.name}"

    def _refuse_doubles(self) -> None:
        """Two columns of a history are two signals, and so are two units' tags. One of the guesses is wrong."""
        uses = Counter(variable.address for variable in self.found.values())
        needed = {tags[name] for unit, tags in self.sisters.tags.items() for name in self._needed[unit]}
        uses_needed = Counter(variable.address for tag, variable in self.found.items() if tag in needed)
        for tag, variable in list(self.found.items()):
            if tag not in needed and uses[variable.address] > 1:
                del self.found[tag]
            elif tag not in self._chosen and uses_needed[variable.address] > 1:
                self.missed[tag] = f"fits {self.found.pop(tag).name}, and so does another tag"

    def _chosen_for(self, unit: str, tag: str, name: str) -> str | None:
        values = values_of(unit)
        for key, text in sorted(self._given.items(), key=lambda pair: per_unit(pair[0]) or per_unit(pair[1])):
            if with_known_filled(key, values) == tag or (key == name and per_unit(text)):
                return with_known_filled(text, values)
        return None

    def _own_candidates(self, unit: str, name: str) -> list[_Named]:
        """`mill_dp` may be MillA.MillDP, MILL_A_MILL_DP, MILL_DP_MILL_A, or without the label said twice, MillA.DP."""
        spelt, spans = self._spelt.get(unit, ""), word_spans(name)
        forms = [name, f"{spelt}_{name}", f"{name}_{spelt}"]
        if len(spans) > 1 and words(name)[0] == self._fleet.label:
            forms.append(f"{spelt}_{name[spans[1][0] :]}")
        return next(filter(None, map(self._own[unit].candidates, forms)), [])

    def _in_a_unit(self, variable: _Named, name: str) -> bool:
        """Whether it may be of a unit that has no model here, or whose name is spelt in another way."""
        homes = {one.path[:-1] for target in self._targets for one in self._matcher.candidates(target)}
        within = (variable.path[:depth] in homes for depth in range(1, len(variable.path)))
        is_elsewhere = not _designations_before(variable, name) <= self._site
        return is_elsewhere or self._names_a_unit(variable) or (len(homes) > 1 and any(within))

    def _names_a_unit(self, variable: _Named) -> bool:
        """As `MillG.DP` does, among mills."""
        return any(word == self._fleet.label for word, _ in designations(variable.name))

    def _shows_units(self, name: str) -> bool:
        """Whether what the peer has by this name cannot serve all the models, as PulvA.DP cannot mill_a and mill_b."""
        fleet, offer = self._fleet, self._matcher.candidates(text := self._given.get(name, name))
        are_units = fleet.label not in _VERSION_LABELS and all(
            len(unit) < 3 and is_designator(unit) for unit in fleet.models
        )
        return len(offer) > 1 or any(
            self._names_a_unit(one) or (are_units and _designations_before(one, text)) for one in offer
        )

    def _why_not(self, matcher: Matcher[_Named], text: str, candidates: Sequence[_Named]) -> str:
        if candidates:
            return f"could be {some([one.name for one in candidates])}"
        if matcher.candidates(text) or len(self.missed) >= _MOST_EXPLAINED:
            return "is not among this unit's tags"
        return matcher.why_not(text)
