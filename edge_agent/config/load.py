"""From a config file to settings, or to one error that lists everything wrong with it.

Loading opens no connection and reads no secret.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edge_agent.config.checks import Checks
from edge_agent.config.document import Document, Problem, read_document
from edge_agent.config.explanations import explain, problem_at
from edge_agent.config.for_each import expand
from edge_agent.config.schema import Config, as_name
from edge_agent.config.sensor import Sensor
from edge_agent.config.sisters import TemplateSensors
from edge_agent.core.model.model import Model
from edge_agent.core.settings import ReferenceTag, RunningWhen, SensorSettings
from edge_agent.errors import InputError

_NAMED_ENTRIES = ("connections", "tags", "sensors")


@dataclass(frozen=True, slots=True)
class Setup:
    config: Config
    sensors: tuple[SensorSettings, ...]
    cautions: tuple[str, ...] = ()  # What is allowed but likely a slip, for `check`.


def load_config(path: Path) -> Config:
    """The config alone. Its models are not opened."""
    document = expand(read_document(path))
    config, _, problems = _validate(document, live=True)
    if problems:
        raise document.refusal(problems)
    return config


def load_setup(path: Path, load_model: Callable[[Path], Model], *, live: bool = True) -> Setup:
    """The config with its models, each file read once. Unless `live`, connections and tags may be left out."""
    document = expand(read_document(path))
    config, checks, problems = _validate(document, live=live)
    models: dict[str, Model | None] = {}
    real_path = cache(os.path.realpath)

    def model_at(file: Path, *place: str) -> Model | None:
        if (key := real_path(str(file))) not in models:
            try:
                models[key] = load_model(file)
            except InputError as error:
                models[key] = None
                problems.append(problem_at(document, place, str(error)))
        return models[key]

    sensors = []
    for name, sensor in config.sensors.items():
        model = model_at(sensor.model, "sensors", name, "model")
        shadow = model_at(sensor.shadow, "sensors", name, "shadow") if sensor.shadow else None
        if model and (shadow or not sensor.shadow):
            sensors.append(_settings(name, sensor, model, shadow))
    sisters = TemplateSensors(document.root, sensors)
    for settings in sensors:
        faults = *checks.fit(settings, sisters.inputs(settings)), *checks.quantity(settings), *sisters.faults(settings)
        problems += (problem_at(document, place, text) for place, text in faults)
    if problems:
        raise document.refusal(problems)
    return Setup(config, tuple(sensors), tuple(f"{path}:{one.line}: {one.text}" for one in document.cautions))


def _validate(document: Document, *, live: bool) -> tuple[Config, Checks, list[Problem]]:
    """What is sound of the config, so that it can be checked further, and the problems so far."""
    problems = list(document.problems)
    written: dict[str, Any] = {"name": as_name(document.path.stem), **document.root}
    context = {"folder": document.path.parent}
    declared = {key: getattr(written.get(key), "lines", {}) for key in _NAMED_ENTRIES}
    try:
        config = Config.model_validate(written, context=context)
    except ValidationError as error:
        problems += explain(error, document)
        if not isinstance(written.get("sensors"), dict):
            raise document.refusal(problems) from None
        sound = {key: dict(value) if isinstance(value, dict) else value for key, value in written.items()}
        for top, *inside in (finding["loc"] for finding in error.errors(include_url=False)):
            if inside and str(top) in sound:
                sound[str(top)].pop(inside[0], None)
            else:
                sound.pop(str(top), None)
        config = Config.model_validate(sound, context=context)
        # With "tags" misspelt, every use of a tag would be reported too.
        live = live and all(declared.values())
    checks = Checks(config, declared, live=live)
    problems += (problem_at(document, place, text) for place, text in checks.references())
    return config, checks, problems


def _settings(name: str, sensor: Sensor, model: Model, shadow: Model | None) -> SensorSettings:
    running, drift, reference = sensor.running_when, sensor.drift, sensor.reference
    return SensorSettings(
        name=name,
        model=model,
        input_tags=sensor.inputs,
        hard_sensor=sensor.hard_sensor,
        running_when=RunningWhen(running.tag, running.above, running.below) if running else None,
        tolerance=drift.tolerance if drift else None,
        on_delay_ns=drift.on_delay_ns if drift else None,
        frozen_after_ns=sensor.frozen_after_ns,
        ride_through=sensor.ride_through,
        reference=ReferenceTag(reference.tag, reference.delay_ns or 0) if reference else None,
        shadow=shadow,
        trusted_ns=(sensor.trusted_ns or 0) if "trusted_ns" in sensor.model_fields_set else None,
    )
