"""`init`: a config from models and a server or a broker, with their tags matched by name."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from edge_agent.commissioning.broker import Broker, state_of
from edge_agent.commissioning.config_lines import flow, scalar, tag_line
from edge_agent.commissioning.fleet_lines import fleet_lines, fleet_report
from edge_agent.commissioning.fleets import Fleet, find_fleets, names_of, tag_name
from edge_agent.commissioning.matching import Matcher, Named, is_node_id, variables_under
from edge_agent.commissioning.ranges import UNSCALED, TrainedRange, scaling_settings, stated_scaling
from edge_agent.commissioning.sister_matching import SisterMatcher, Sisters, own_tag, per_unit
from edge_agent.config.placeholders import values_of, with_known_filled
from edge_agent.config.schema import as_name
from edge_agent.core.model.model import Model
from edge_agent.durations import format_duration
from edge_agent.errors import InputError, did_you_mean
from edge_agent.numbers import format_amount
from edge_agent.phrases import printable, some
from edge_agent.plugins.opcua.access import Access
from edge_agent.plugins.opcua.catalogue import read_present, variables_at
from edge_agent.tags import Quality
from edge_agent.training.prepare.periods import trained_running_when


@dataclass(frozen=True, slots=True)
class Draft:
    text: str
    report: list[str]
    complete: bool  # Every input has its tag.


@dataclass(frozen=True, slots=True)
class Match:
    name: str
    settings: Mapping[str, Any]
    number: float  # NaN where it is bad.
    unit: str
    state: str  # Its value, or what is wrong with it.


@dataclass(frozen=True, slots=True)
class Matches:
    found: Mapping[str, Match]
    missed: Mapping[str, str]  # Why, worded to follow the tag's name.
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
        signals, missed, sisters = _choose_all(measured, absent, {}, models, fleets, under, given)
        found = {
            name: Match(one.name, one.settings, one.reading.value, one.unit, state_of(one))
            for name, one in signals.items()
        }
        return Matches(found, missed, sisters, fleets)
    async with access.visit() as session:
        listed = await variables_under(session, folder)
        direct = await variables_at(session, [text for text in texts if is_node_id(text)])
        variables, missed, sisters = _choose_all(listed, "is not on the server", direct, models, fleets, under, given)
        present = await read_present(session, list(variables.values()))
    found = {}
    for (name, variable), now in zip(variables.items(), present, strict=True):
        bad = now.quality is Quality.BAD
        number, state = (math.nan, now.status) if bad else (now.number, format_amount(now.number, now.unit))
        found[name] = Match(variable.name, {"node": variable.address}, number, now.unit, state)
    return Matches(found, missed, sisters, fleets)


def _given_texts(
    models: Mapping[Path, Model], fleets: Sequence[Fleet], under: str | None, given: Mapping[str, str]
) -> list[str]:
    """All that may be looked up as it is. Refuses an option that has nothing to apply to."""
    if not fleets and any(map(per_unit, (under, *given, *given.values()))):
        raise InputError("{unit} needs two or more models of one target, named as in mill_a.npz and mill_b.npz.")
    names = [name for model in models.values() for name in names_of(model)]
    known, units = dict.fromkeys(names), [unit for fleet in fleets for unit in fleet.models]
    for fleet in fleets:
        for unit, own in fleet.models.items():
            known |= dict.fromkeys(own_tag(fleet, unit, name) for one in own.values() for name in names_of(one))

    def filled(text: str) -> list[str]:
        return [with_known_filled(text, values_of(unit)) for unit in units] if per_unit(text) else [text]

    if unused := [name for name in given if known.keys().isdisjoint(filled(name))]:
        raise InputError(f'--tag: no model uses "{unused[0]}". {did_you_mean(unused[0], known)}')
    return list(dict.fromkeys([*names, *(one for text in given.values() for one in filled(text))]))


def _choose_all(
    variables: Sequence[_Named],
    absent: str,
    direct: Mapping[str, _Named],
    models: Mapping[Path, Model],
    fleets: Sequence[Fleet],
    under: str | None,
    given: Mapping[str, str],
) -> tuple[dict[str, _Named], dict[str, str], list[Sisters]]:
    matcher = Matcher(variables, absent)
    tried = (SisterMatcher(fleet, variables, matcher, direct, under, given) for fleet in fleets)
    matched = [one for one in tried if one.match() or per_unit(under)]
    sisters = [one.sisters for one in matched]
    found, missed = _choose(matcher, direct, list(_alone(models, sisters).values()), given)
    for one in matched:
        found, missed = found | one.found, missed | one.missed
    return found, {name: why for name, why in missed.items() if name not in found}, sisters


def _alone(models: Mapping[Path, Model], sisters: Sequence[Sisters]) -> dict[Path, Model]:
    in_fleets = {path for one in sisters for own in one.fleet.models.values() for path in own}
    return {path: model for path, model in models.items() if path not in in_fleets}


def _choose(
    matcher: Matcher[_Named],
    direct: Mapping[str, _Named],
    models: Sequence[Model],
    given: Mapping[str, str],
) -> tuple[dict[str, _Named], dict[str, str]]:
    wanted = {name: given.get(name, name) for model in models for name in names_of(model)}
    found, missed = {}, {}
    for name, text in wanted.items():
        candidates = [direct[text]] if text in direct else matcher.candidates(text)
        if len(candidates) == 1:
            found[name] = candidates[0]
        else:
            missed[name] = matcher.why_not(text)
    # Two columns of a history are two signals, so one of the guesses is wrong.
    for model in models:
        addresses = [found[name].address for name in names_of(model) if name in found]
        for name in names_of(model):
            if name in found and name not in given and addresses.count(found[name].address) > 1:
                missed[name] = f"fits {found.pop(name).name}, and so does another tag"
    return found, missed


def draft_config(
    out: Path, models: Mapping[Path, Model], access: Access | Broker, matches: Matches, listen: str, dashboard: str
) -> Draft:
    alone = _alone(models, matches.sisters)
    on_broker = isinstance(access, Broker)
    state_dir = access.state_dir if isinstance(access, Broker) else access.certificates.state_dir
    trained = _trained_ranges(alone, matches.sisters)
    settings, conversions, readings = {}, {}, {}
    for name, now in matches.found.items():
        usable = name in trained and not math.isnan(now.number)
        scaling = (stated_scaling(now.number, now.unit, trained[name]) if usable else None) or UNSCALED
        settings[name] = {"from": access.name, **now.settings, **scaling_settings(scaling)}
        conversions[name] = converted = f"{now.unit} to {trained[name].unit}" if scaling != UNSCALED else ""
        readings[name] = f"{now.name} = {now.state}{converted and f', converted from {converted}'}"

    own = dict.fromkeys(name for model in alone.values() for name in names_of(model))
    width = max(map(len, own), default=0)
    report = [f"  {name:{width}}  {readings[name]}" for name in own if name in readings]
    report += (f"  {name:{width}}  NOT MATCHED: it {matches.missed[name]}" for name in own if name in matches.missed)
    written = {tag_name(name): name for name in own if name in settings}
    sensors = [line for path, model in alone.items() for line in _sensor(out, path, model, matches)]
    templates = []
    named = Counter([*own, *(tag for one in matches.sisters for unit in one.tags.values() for tag in unit.values())])
    for sisters in matches.sisters:
        block, loose_tags, loose_sensors = fleet_lines(sisters, settings, named, partial(_relative, out))
        templates += block
        written |= {name: name for name in loose_tags}
        sensors += (f"  {scalar(name)}: {flow(sensor)}" for name, sensor in loose_sensors.items())
        report += fleet_report(sisters, readings, matches.missed)
    if converted_names := [name for name, how in conversions.items() if how and name not in own]:
        report.append(f"  Converted to the unit of the history: {some(converted_names)}.")
    tags = [
        f"  {scalar(tag)}: {flow(settings[name])}" + (conversions[name] and f"  # {printable(conversions[name])}")
        for tag, name in written.items()
    ]
    blank = {"topic": "…"} if on_broker else {"node": "nsu=…;s=…"}
    for name, why in matches.missed.items():
        tags.append(f"  # {tag_line(tag_name(name), access.name, blank).strip()}  # {printable(why)}")
    report += dict.fromkeys(remark for model in models.values() for remark in _lab_remarks(model))
    report += (
        f"CHECK: {some([*map(fleet.title, fleet.models)])} all read the same tags, since the server shows no units of"
        " those names. If they are different units, give --under as in 'Mill{unit}'."
        for fleet in matches.fleets
        if all(one.fleet is not fleet for one in matches.sisters)
    )

    lines = [
        "# Paths are relative to this file. After an edit, run `edge-agent check` on it.",
        f"name: {scalar(as_name(out.stem))}",
        f"state_dir: {_beside(out, state_dir)}",
        "",
        "connections:",
        *_connection(out, access),
        "",
        *(["tags:", *tags, ""] if tags else []),
        *(["sensors:", *sensors, ""] if sensors else []),
        *(["for_each:", *templates, ""] if templates else []),
        "publish:",
        f"  opcua_server: {{listen: {scalar(listen)}}}  # For other machines, listen on this PC's own address.",
        f"  dashboard: {{listen: {scalar(dashboard)}}}  # Read-only until `edge-agent user add`.",
        f"  {'' if on_broker else '# '}mqtt: {{to: broker, prefix: softsensors}}",
    ]
    inputs = [name for model in alone.values() for name in model.inputs]
    inputs += (tag for sisters in matches.sisters for tag, model, name in _uses(sisters) if name in model.inputs)
    complete = all(name in matches.found for name in inputs)
    return Draft("\n".join(lines) + "\n", [printable(line) for line in report], complete)


def _uses(sisters: Sisters) -> Iterator[tuple[str, Model, str]]:
    """Each tag that a model reads, and its name for it."""
    for unit, models in sisters.fleet.models.items():
        for model in models.values():
            yield from ((sisters.tags[unit][name], model, name) for name in (*model.inputs, model.target))


def _trained_ranges(alone: Mapping[Path, Model], fleets: Sequence[Sisters]) -> dict[str, TrainedRange]:
    ranges = {name: TrainedRange.of(one, name) for one in alone.values() for name in (*one.inputs, one.target)}
    for sisters in fleets:
        uses = [(tag, name, TrainedRange.of(model, name)) for tag, model, name in _uses(sisters)]
        # A tag that only a sister's model reads is converted as hers is.
        by_name = {name: trained for _, name, trained in uses}
        ranges |= {tag: by_name[name] for own in sisters.tags.values() for name, tag in own.items() if name in by_name}
        ranges |= {tag: trained for tag, _, trained in uses}
    return ranges


def _lab_remarks(model: Model) -> Iterator[str]:
    if not model.calibration.sparse_target:
        return
    yield (
        f"{model.target} was sampled only now and then, so it is taken for a lab value: a reference that corrects the"
        " estimate. If it is an analyser that can drift, make it the hard_sensor instead."
    )


def _beside(config: Path, path: Path) -> str:
    return scalar(_relative(config, path))


def _relative(config: Path, path: Path) -> str:
    """Relative if it is in the config's folder or below it, so that the folder can be moved as a whole."""
    full, folder = Path(os.path.realpath(path.parent), path.name), config.parent.resolve()
    return str(full.relative_to(folder) if full.is_relative_to(folder) else full)


def _connection(out: Path, access: Access | Broker) -> list[str]:
    connection = access.connection
    settings = {"url": scalar(connection.url), "security": connection.security}
    if isinstance(access, Broker):
        files = {key: getattr(connection, key) for key in ("ca", "certificate", "key")}
        settings |= {key: _beside(out, path) for key, path in files.items() if path}
    else:
        settings["policy"] = access.connection.policy
    if connection.username and (secret := connection.password):
        place = f"file: {_beside(out, secret.file)}" if secret.file else f"env: {scalar(str(secret.env))}"
        settings |= {"username": scalar(connection.username), "password": f"{{{place}}}"}
    return [
        f"  {access.name}:",
        *(f"    {key}: {value}" for key, value in settings.items() if value),
        *([] if isinstance(access, Broker) else ['  # broker: {url: "mqtt://127.0.0.1:1883"}']),
    ]


def _sensor(out: Path, path: Path, model: Model, matches: Matches) -> list[str]:
    def when(name: str) -> str:
        return "    " if name in matches.found else "    # "

    renamed = ", ".join(f"{name}: {tag_name(name)}" for name in model.inputs if tag_name(name) != name)
    lines = [
        f"  {scalar(as_name(path.stem))}:",
        f"    model: {_beside(out, path)}  # An estimate every {format_duration(model.period_ns)}.",
        *([f"    inputs: {{{renamed}}}"] if renamed else []),
        f"{when(model.target)}{_target_line(model)}",
    ]
    if running := trained_running_when(model):
        limit = f"below: {running.below:.10g}" if running.above is None else f"above: {running.above:.10g}"
        lines.append(f"{when(running.tag)}running_when: {{tag: {scalar(tag_name(running.tag))}, {limit}}}")
    else:
        lines.append(
            "    # running_when: {tag: motor_current, above: 10}  # While the plant is stopped, nothing is judged."
        )
    if model.calibration.sparse_target:
        # An analyser that reports seldom looks like a lab, but it can drift, and the estimate would follow it.
        hard = f"hard_sensor: {scalar(tag_name(model.target))}"
        return [*lines, f"    # {hard}  # In place of reference, if this is an instrument to watch for drift."]
    return [*lines, "    # drift: {tolerance: 3%}  # Left out, the limit that training found."]


def _target_line(model: Model) -> str:
    """Lab values are the truth that corrects the estimate, and no tag can be that and the suspect too."""
    tag, delay_ns = scalar(tag_name(model.target)), model.calibration.target_delay_ns
    if not model.calibration.sparse_target:
        return f"hard_sensor: {tag}"
    delay = format_duration(delay_ns) if delay_ns else "0s"
    return f"reference: {{tag: {tag}, delay: {delay}}}  # The delay is from taking a sample to its arrival."
