"""A fleet's part of the config that `init` writes, and of its report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from edge_agent.commissioning.config_lines import flow, scalar
from edge_agent.commissioning.needs import tag_settings
from edge_agent.commissioning.sister_matching import Sisters
from edge_agent.commissioning.template import Entries, fold, with_escaped_keys
from edge_agent.config.placeholders import Values, values_of
from edge_agent.config.schema import as_name
from edge_agent.core.model.model import Model
from edge_agent.core.settings import OTHER_INPUTS
from edge_agent.phrases import some

_SPELT = "spelt"  # The placeholder for a unit's name as the peer spells it.


def fleet_lines(
    sisters: Sisters, tags: Entries, named: Counter[str], beside: Callable[[Path], str]
) -> tuple[list[str], Entries, Entries]:
    """Its block of `for_each`, and the tags and sensors that go outside it.

    `tags` are all that were matched, and `named` counts the units that read each. What several read is no one unit's.
    """
    fleet, values = sisters.fleet, _values(sisters)
    own_tags = {
        unit: {tag: tags[tag] for tag in own.values() if tag in tags and named[tag] == 1}
        for unit, own in sisters.tags.items()
    }
    shared = {tag: tags[tag] for own in sisters.tags.values() for tag in own.values() if tag in tags and named[tag] > 1}
    inputs: dict[str, set[str]] = defaultdict(set)  # Of all the models that differ only in their unit.
    for unit, models in fleet.models.items():
        for path, model in models.items():
            inputs[_kind(sisters, unit, path)].update(model.inputs)
    sensors = {
        unit: {
            as_name(path.stem): {"model": beside(path)}
            | _sensor(sisters, unit, model, inputs[_kind(sisters, unit, path)], tags)
            for path, model in models.items()
        }
        for unit, models in fleet.models.items()
    }
    parts = {"tags": fold(own_tags, values), "sensors": fold(sensors, values)}
    lines = [f"  - unit: {_units(values)}"]
    for key, part in parts.items():
        lines += [f"    {key}:"] if part.template else []
        for name, settings in part.template.items():
            if key == "tags":
                lines.append(f"      {scalar(name)}: {flow(with_escaped_keys(settings))}")
            else:
                lines.append(f"      {scalar(name)}:")
                lines += (f"        {key}: {flow(with_escaped_keys(setting))}" for key, setting in settings.items())
    if excepted := [unit for unit in values if any(unit in part.exceptions for part in parts.values())]:
        lines.append("    except:")
    for unit in excepted:
        lines.append(f"      {scalar(unit)}:")
        for key, part in parts.items():
            changes = part.exceptions.get(unit, {})
            lines += [f"        {key}:"] if changes else []
            lines += (f"          {scalar(name)}: {flow(with_escaped_keys(one))}" for name, one in changes.items())
    has_template = any(part.template for part in parts.values())
    return lines if has_template else [], shared | parts["tags"].loose, parts["sensors"].loose


def fleet_report(sisters: Sisters, found: Mapping[str, str], missed: Mapping[str, str]) -> Iterator[str]:
    """A line for each unit, by which a wrong unit would be seen. `found` says what each tag reads."""
    fleet, readers = sisters.fleet, defaultdict[str, list[str]](list)
    width = max(len(fleet.title(unit)) for unit in fleet.models)
    for unit in fleet.models:
        tags = list(dict.fromkeys(sisters.tags[unit][name] for name in (*fleet.targets(unit), *fleet.names(unit))))
        for tag in sisters.shared.intersection(tags):
            readers[tag].append(fleet.title(unit))
        own = [tag for tag in tags if tag in found]
        example = next((f", such as {found[tag]}" for tag in own if tag not in sisters.shared), "")
        yield f"  {fleet.title(unit):{width}}  {len(own)} of {len(tags)} tags{example}"
        yield from (f"    {tag}  NOT MATCHED: it {missed[tag]}" for tag in tags if tag in missed)
    for tag in sorted(readers.keys() & found.keys()):
        who = "All units" if len(readers[tag]) == len(fleet.models) else f"The models of {some(readers[tag])}"
        yield f"  {who} read {tag} from {found[tag]}"
    yield from sisters.remarks


def _values(sisters: Sisters) -> dict[str, Values]:
    values = {unit: values_of(unit) for unit in sisters.fleet.models}
    if all(spelling in values[unit].values() for unit, spelling in sisters.spellings.items()):
        return dict(values)
    return {unit: own | {_SPELT: sisters.spellings.get(unit, unit)} for unit, own in values.items()}


def _units(values: Mapping[str, Values]) -> str:
    if any(_SPELT in own for own in values.values()):
        return flow({unit: {_SPELT: own[_SPELT]} for unit, own in values.items()})
    return f"[{', '.join(unit if unit.isdecimal() else scalar(unit) for unit in values)}]"


def _kind(sisters: Sisters, unit: str, path: Path) -> str:
    return as_name(path.stem).removeprefix(sisters.fleet.title(unit))


def _sensor(sisters: Sisters, unit: str, model: Model, inputs: set[str], found: Entries) -> dict[str, Any]:
    fleet, tags = sisters.fleet, sisters.tags[unit]
    mapped = {name: tag for name, tag in tags.items() if name in inputs}
    if any(tag == name and tag not in sisters.shared for name, tag in tags.items()):
        mapped = {name: tag for name, tag in mapped.items() if tag != name}
    else:
        mapped = {name: tag for name, tag in mapped.items() if tag != fleet.own_tag(unit, name)}
        mapped = {OTHER_INPUTS: fleet.own_tag(unit, "*")} | mapped
    settings: dict[str, Any] = {"plant_unit": fleet.title(unit)} | ({"inputs": mapped} if mapped else {})
    wanted = tag_settings(model, tags.__getitem__)
    return settings | {key: setting for key, (name, setting) in wanted.items() if tags[name] in found}
