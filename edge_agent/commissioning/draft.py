"""`init`: the config that it writes for the tags that were matched, and its report."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edge_agent.commissioning.binding import Matches
from edge_agent.commissioning.broker import Broker
from edge_agent.commissioning.config_lines import flow, scalar, tag_line
from edge_agent.commissioning.fleet_lines import fleet_lines, fleet_report
from edge_agent.commissioning.needs import names_of, tag_name, tag_settings
from edge_agent.commissioning.ranges import UNSCALED, TrainedRange, scaling_settings, stated_scaling
from edge_agent.commissioning.sister_matching import Sisters
from edge_agent.config.schema import as_name
from edge_agent.core.model.model import Model
from edge_agent.durations import format_duration
from edge_agent.phrases import printable, some
from edge_agent.plugins.opcua.access import Access
from edge_agent.training.prepare.periods import trained_conditions


@dataclass(frozen=True, slots=True)
class Draft:
    text: str
    report: list[str]
    complete: bool  # Every input has its tag.


def draft_config(
    out: Path, models: Mapping[Path, Model], access: Access | Broker, matches: Matches, listen: str, dashboard: str
) -> Draft:
    alone, on_broker = matches.alone, isinstance(access, Broker)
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
    report += (
        f"{target} was sampled only now and then, so it is taken for a lab value: a reference that corrects the"
        " estimate. If it is an analyser that can drift, make it the hard_sensor instead."
        for target in dict.fromkeys(model.target for model in models.values() if model.calibration.sparse_target)
    )
    report += dict.fromkeys(
        f"CHECK: training kept to {tag} {comparison} {limit:g}, but running_when takes only one tag. Unless that"
        " always holds while the plant runs, give it a tag that tells both."
        for conditions in map(trained_conditions, models.values())
        for tag, comparison, limit in conditions
        if tag != conditions[0][0]
    )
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
    renamed = {name: tag_name(name) for name in model.inputs if tag_name(name) != name}
    lines = [f"model: {_beside(out, path)}  # An estimate every {format_duration(model.period_ns)}."]
    lines += [f"inputs: {flow(renamed)}"] if renamed else []
    settings = tag_settings(model, tag_name)
    for key, (name, setting) in settings.items():
        hint = "  # The delay is from taking a sample to its arrival." if key == "reference" else ""
        lines.append(f"{'' if name in matches.found else '# '}{key}: {flow(setting)}{hint}")
    if "running_when" not in settings:
        lines.append(
            "# running_when: {tag: motor_current, above: 10}  # While the plant is stopped, nothing is judged."
        )
    if "reference" in settings:
        # An analyser that reports seldom looks like a lab, but it can drift, and the estimate would follow it.
        hard = f"hard_sensor: {scalar(tag_name(model.target))}"
        lines.append(f"# {hard}  # In place of reference, if this is an instrument to watch for drift.")
    else:
        lines.append("# drift: {tolerance: 3%}  # Left out, the limit that training found.")
    return [f"  {scalar(as_name(path.stem))}:", *(f"    {line}" for line in lines)]
