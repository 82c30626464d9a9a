"""`init`: which of a server's or a broker's signals each model reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from edge_agent.commissioning.broker import Broker, state_of
from edge_agent.commissioning.fleets import Fleet, find_fleets
from edge_agent.commissioning.matching import Matcher, Named, is_node_id, variables_under
from edge_agent.commissioning.needs import names_of
from edge_agent.commissioning.sister_matching import SisterMatcher, Sisters
from edge_agent.commissioning.unit_names import contradicts, designations
from edge_agent.config.placeholders import per_unit, values_of, with_known_filled
from edge_agent.core.model.model import Model
from edge_agent.durations import format_duration
from edge_agent.errors import InputError, did_you_mean
from edge_agent.numbers import format_amount
from edge_agent.plugins.opcua.access import Access
from edge_agent.plugins.opcua.catalogue import read_present, variables_at
from edge_agent.tags import Quality


@dataclass(frozen=True, slots=True)
class Match:
    name: str
    settings: Mapping[str, Any]
    number: float  # NaN where it is bad.
    unit: str
    state: str  # Its value, or what is wrong with it.


@dataclass(frozen=True, slots=True, repr=False)  # `asyncio.run` takes the repr of its result, which is of every model.
class Matches:
    found: Mapping[str, Match]
    missed: Mapping[str, str]  # Why, worded to follow the tag's name.
    alone: Mapping[Path, Model]
    sisters: Sequence[Sisters]
    fleets: Sequence[Fleet]  # By the files' names. Those that the peer shows no sign of are not among `sisters`.


_Named = TypeVar("_Named", bound=Named)


async def match_tags(
    access: Access | Broker, models: Mapping[Path, Model], under: str | None, given: Mapping[str, str]
) -> Matches:
    """`given` has the server's name, or the node id, of the tags whose own name does not lead to them."""
    fleets = find_fleets(models)
    texts = _given_texts(models, fleets, under, given)
    # With a placeholder it tells the units apart, and what they share may lie outside their folders.
    folder = under if not per_unit(under) else "".join(str(under).partition("{")[0].rpartition("/")[:2]) or None
    if isinstance(access, Broker):
        measured = [signal for signal in await access.signals(folder) if not signal.is_result]
        absent = f"was not heard in {format_duration(access.wait_ns)}"
        signals, missed, alone, sisters = _choose_all(Matcher(measured, absent), models, fleets, under, given)
        found = {
            name: Match(one.name, one.settings, one.reading.value, one.unit, state_of(one))
            for name, one in signals.items()
        }
        return Matches(found, missed, alone, sisters, fleets)
    async with access.visit() as session:
        listed = await variables_under(session, folder)
        direct = await variables_at(session, [text for text in texts if is_node_id(text)])
        matcher = Matcher(listed, by_node_id=direct)
        variables, missed, alone, sisters = _choose_all(matcher, models, fleets, under, given)
        present = await read_present(session, list(variables.values()))
    found = {}
    for (name, variable), now in zip(variables.items(), present, strict=True):
        bad = now.quality is Quality.BAD
        number, state = (math.nan, now.status) if bad else (now.number, format_amount(now.number, now.unit))
        found[name] = Match(variable.name, {"node": variable.address}, number, now.unit, state)
    return Matches(found, missed, alone, sisters, fleets)


def _given_texts(
    models: Mapping[Path, Model], fleets: Sequence[Fleet], under: str | None, given: Mapping[str, str]
) -> list[str]:
    """All that may be looked up as it is. Refuses an option that has nothing to apply to."""
    if not fleets and any(map(per_unit, (under, *given, *given.values()))):
        raise InputError("{unit} needs two or more models of one target, named as in mill_a.npz and mill_b.npz.")
    names = [name for model in models.values() for name in names_of(model)]
    units = [(fleet, unit) for fleet in fleets for unit in fleet.models]
    known = dict.fromkeys([*names, *(fleet.own_tag(unit, name) for fleet, unit in units for name in fleet.names(unit))])

    def filled(text: str) -> list[str]:
        return [with_known_filled(text, values_of(unit)) for _, unit in units] if per_unit(text) else [text]

    if unused := [name for name in given if known.keys().isdisjoint(filled(name))]:
        raise InputError(f'--tag: no model uses "{unused[0]}". {did_you_mean(unused[0], known)}')
    return list(dict.fromkeys([*names, *(one for text in given.values() for one in filled(text))]))


def _choose_all(
    matcher: Matcher[_Named],
    models: Mapping[Path, Model],
    fleets: Sequence[Fleet],
    under: str | None,
    given: Mapping[str, str],
) -> tuple[dict[str, _Named], dict[str, str], dict[Path, Model], list[Sisters]]:
    tried = (SisterMatcher(fleet, matcher, under, given) for fleet in fleets)
    matched = [one for one in tried if one.match() or per_unit(under)]
    in_fleets = {path for one in matched for own in one.sisters.fleet.models.values() for path in own}
    alone = {path: model for path, model in models.items() if path not in in_fleets}
    found, missed = _choose(matcher, alone, under, given)
    for one in matched:
        found, missed = found | one.found, missed | one.missed
    missed = {name: why for name, why in missed.items() if name not in found}
    return found, missed, alone, [one.sisters for one in matched]


def _choose(
    matcher: Matcher[_Named], models: Mapping[Path, Model], under: str | None, given: Mapping[str, str]
) -> tuple[dict[str, _Named], dict[str, str]]:
    """For the models that have no sisters."""
    wanted = {name: given.get(name, name) for model in models.values() for name in names_of(model)}
    found, missed = {}, {}
    for name, text in wanted.items():
        if len(candidates := matcher.candidates(text)) == 1:
            found[name] = candidates[0]
        else:
            missed[name] = matcher.why_not(text)
    for path, model in models.items():
        own = {name: found[name] for name in names_of(model) if name in found}
        addresses = [variable.address for variable in own.values()]
        for name, variable in own.items():
            if name in given:
                continue
            if addresses.count(variable.address) > 1:  # Two columns of a history are two signals.
                missed[name] = f"fits {found.pop(name).name}, and so does another tag"
            elif _of_another_unit(variable, name, path, model, under):
                missed[name] = f"fits only {found.pop(name).name}, and {path.name} is named after another unit"
    return found, missed


def _of_another_unit(variable: Named, name: str, path: Path, model: Model, under: str | None) -> bool:
    """As MillA.DP is for mill_b.npz, unless `under` names mill A, or the model reads that tag as a neighbour's."""
    own = designations(path.stem)
    meant = designations(under or "") | (set() if contradicts(own, designations(model.target)) else designations(name))
    return contradicts(own, (designations(variable.name) | designations(variable.identifier)) - (meant - own))
