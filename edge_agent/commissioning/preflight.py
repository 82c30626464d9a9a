"""`check`: all that can be learnt about a config before it runs. It may run beside the agent."""

import asyncio
import math
import os
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import cache

import numpy as np

from edge_agent.agent.state.choices import CHOICES, CHOICES_FILE, read_choices, read_copies
from edge_agent.agent.state.lineup import line_up
from edge_agent.commissioning.listening import listen
from edge_agent.commissioning.ranges import TrainedRange, compare
from edge_agent.config.load import Setup
from edge_agent.config.schema import Config, Publish
from edge_agent.core.model.mechanism import pack, with_derived
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import SECOND_NS, format_duration
from edge_agent.errors import InputError
from edge_agent.findings import Finding, Verdict
from edge_agent.kernels import Floats
from edge_agent.numbers import format_amount
from edge_agent.phrases import one_of, some
from edge_agent.plugins import plugin_of, registered
from edge_agent.ports import Source
from edge_agent.sections import Tag
from edge_agent.storage.checkpoint import DamagedCheckpoint, load_checkpoint
from edge_agent.tags import Quality, Reading

_LEAST_FREE_BYTES = 500_000_000


async def preflight(setup: Setup, wait_ns: int) -> AsyncIterator[Finding]:
    config = setup.config
    for finding in (*_host(config), *_models(setup)):
        yield finding

    plugins = {name: plugin_of(connection) for name, connection in config.connections.items()}
    visited = await asyncio.gather(*(plugin.check_connection(config, name) for name, plugin in plugins.items()))
    visits = dict(zip(plugins, visited, strict=True))
    units = {tag: unit for visit in visited for tag, unit in visit.units.items()}
    for finding in (finding for visit in visited for finding in visit.findings):
        yield finding

    sources: dict[str, Source] = {}
    period_ns = min(sensor.model.period_ns for sensor in setup.sensors)
    for name in (name for name in visits if visits[name].reached):
        try:
            sources[name] = plugins[name].source(config, name, period_ns, "check")
        except InputError as error:
            yield Finding(Verdict.FAIL, f"connection {name}", str(error))
    heard = await listen(sources, config.tags, wait_ns / SECOND_NS, max(one.model.period_ns for one in setup.sensors))
    for name in sources:
        subject = f"connection {name}"
        if name not in heard.up:
            why = heard.troubles.get(name) or "no answer"
            yield Finding(Verdict.FAIL, subject, f"not up after {format_duration(wait_ns)}: {why}")
        elif when_up := visits[name].when_up:
            yield Finding(Verdict.OK, subject, when_up)

    live = {name: tag for name, tag in config.tags.items() if tag.connection in heard.up}
    readings = {name: heard.readings[name] for name in live if name in heard.readings}
    values = {name: reading.value for name, reading in readings.items() if reading.quality is not Quality.BAD}
    ranges = _trained_ranges(setup, values)
    for name, tag in live.items():
        for verdict, text in _tag(tag, readings.get(name), units.get(name, ""), ranges.get(name, {}), wait_ns):
            yield Finding(verdict, f"tag {name}", text)
    recipe_of = cache(lambda model: pack(model.derived, model.inputs))
    for sensor in setup.sensors:
        verdict, text = _sensor(sensor, recipe_of(sensor.model), values)
        yield Finding(verdict, f"sensor {sensor.name}", text)


def _host(config: Config) -> Iterator[Finding]:
    yield _state_folder(config)
    for plugin in registered():
        yield from plugin.check_host(config)
    if config.publish == Publish():
        keys = [key for key in Publish.model_fields if any(key in plugin.suggested for plugin in registered())]
        yield Finding(Verdict.WARN, "publish", f"the estimates go nowhere. Add {one_of(keys)}.")


def _models(setup: Setup) -> Iterator[Finding]:
    """Whether they may follow those that the agent last ran."""
    try:
        saved, _ = read_choices(load_checkpoint(setup.config.state_dir / CHOICES_FILE, CHOICES) or {})
    except (DamagedCheckpoint, ValueError, OSError):
        return  # The agent reports that, and a folder that this user cannot read is reported already.
    try:
        line_up(setup, saved, read_copies(setup.config.state_dir, saved))
    except InputError as error:
        yield Finding(Verdict.FAIL, "models", str(error))


def _state_folder(config: Config) -> Finding:
    folder = config.state_dir.absolute()
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        fix = "Run this with sudo or as the service's user, or set state_dir to another folder."
        return Finding(Verdict.FAIL, "state_dir", f"this user cannot write to {folder}. {fix}")
    free_bytes = shutil.disk_usage(existing).free
    if free_bytes < _LEAST_FREE_BYTES:
        return Finding(Verdict.WARN, "state_dir", f"{folder} has only {free_bytes // 10**6} MB free. Make room.")
    return Finding(Verdict.OK, "state_dir", f"{folder}, {free_bytes / 1e9:,.1f} GB free.")


def _is_stopped(sensor: SensorSettings, values: Mapping[str, float]) -> bool:
    if not (rule := sensor.running_when) or rule.tag not in values:
        return False
    low, high = -math.inf if rule.above is None else rule.above, math.inf if rule.below is None else rule.below
    return not low < values[rule.tag] < high


def _trained_ranges(setup: Setup, values: Mapping[str, float]) -> dict[str, dict[TrainedRange, bool]]:
    """For each tag, the ranges of the models that read it, and whether their plant is stopped."""
    ranges: dict[str, dict[TrainedRange, bool]] = {}
    range_of = cache(TrainedRange.of)
    for sensor in setup.sensors:
        stopped = _is_stopped(sensor, values)
        for model in filter(None, (sensor.model, sensor.shadow)):
            measured = (sensor.hard_sensor, sensor.reference and sensor.reference.tag)
            uses = [
                *zip(sensor.tags_of(model), model.inputs, strict=True),
                *((tag, model.target) for tag in measured if tag),
            ]
            for tag, name in uses:
                ranges.setdefault(tag, {})[range_of(model, name)] = stopped
    return ranges


def _tag(
    tag: Tag, reading: Reading | None, unit: str, ranges: Mapping[TrainedRange, bool], wait_ns: int
) -> Iterator[tuple[Verdict, str]]:
    if reading is None:
        yield Verdict.FAIL, f"nothing came in {format_duration(wait_ns)}. {tag.FIX}"
    elif reading.quality is Quality.BAD:
        yield Verdict.FAIL, f"it {str(reading.reason).rstrip('.')}. {tag.FIX}"
    else:
        if reading.quality is Quality.UNCERTAIN:
            yield Verdict.WARN, f"it {reading.reason or 'is uncertain'}, so estimates will be uncertain. {tag.FIX}"
        for trained, stopped in ranges.items():
            yield compare(reading.value, tag.scaling, unit, trained, stopped=stopped)
        if not ranges:
            yield Verdict.OK, f"{format_amount(reading.value)}; no model reads it."


def _sensor(sensor: SensorSettings, recipe: Floats, values: Mapping[str, float]) -> tuple[Verdict, str]:
    model, tags = sensor.model, sensor.tags_of(sensor.model)
    about = f"model {model.id}, every {format_duration(model.period_ns)}"
    if missing := [tag for tag in tags if tag not in values]:
        return Verdict.FAIL, f"{about}. It has no estimate without {some(missing)}. Mend what failed above."
    if _is_stopped(sensor, values):
        return Verdict.WARN, f"{about}. By its running_when the plant is stopped. If it is not, correct that limit."
    inputs = with_derived(recipe, np.array([[values[tag] for tag in tags]]))
    for derived, value in zip(model.derived, inputs[0, len(tags) :], strict=True):
        if math.isnan(value):
            return Verdict.FAIL, f"{about}. It has no estimate: {derived.undefined_reason}. Check those tags."
    estimate, unit = float(model.ensemble.run(inputs, np.array([True]))[0][0]), model.units.get(model.target)
    text = f"{about}. With these inputs held it estimates {format_amount(estimate, unit)}"
    if sensor.hard_sensor is None or sensor.hard_sensor not in values:
        return Verdict.OK, f"{text}." + ("" if sensor.hard_sensor else " No hard sensor is watched for drift.")
    hard = values[sensor.hard_sensor]
    text += f", and the hard sensor reads {format_amount(hard, unit)}."
    # One reading is noisier than the filtered residual that the limit is meant for, and the plant may be moving.
    if abs(hard - estimate) > 4 * model.calibration.drift_limit:
        return Verdict.WARN, f"{text} If the plant is steady, check that all its tags belong to the same machine."
    return Verdict.OK, text
