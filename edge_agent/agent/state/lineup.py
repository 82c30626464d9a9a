"""Which model each sensor has in service.

The service cannot write to its config, so `retrain`, `promote` and `rollback` are kept in the state folder, with a
copy of each model that they may need. A choice holds until the config names another model: the latest decision wins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edge_agent.config.checks import Checks
from edge_agent.config.load import Setup
from edge_agent.core.model.model import Model
from edge_agent.core.settings import SensorSettings
from edge_agent.errors import InputError


class Choice(NamedTuple):
    """Model ids."""

    configured: str
    in_service: str
    previous: str | None = None  # What `rollback` returns to.
    retrained: str | None = None  # The candidate that `retrain` made, in place of the config's shadow.
    displaced: str | None = None  # That shadow.

    @property
    def needed(self) -> list[str]:
        return [model for model in (self.in_service, self.previous, self.retrained) if model is not None]


@dataclass(frozen=True, slots=True)
class Lineup:
    """A setup, and its sensors as they run after the operators' choices."""

    setup: Setup
    choices: Mapping[str, Choice]
    sensors: Sequence[SensorSettings]
    models: Mapping[str, Model]  # By id, those that the choices need and that are not lost.

    @property
    def shortest_period_ns(self) -> int:
        return min(sensor.model.period_ns for sensor in self.sensors)


def line_up(setup: Setup, before: Mapping[str, Choice], kept: Mapping[str, Model]) -> Lineup:
    """Raises InputError if a new model is of another quantity, or a chosen one is lost or does not fit this config."""
    models = _at_hand(setup, kept)
    placed = []
    for sensor in setup.sensors:
        if refusal := _other_quantity(setup, sensor, before.get(sensor.name), models):
            raise InputError(refusal)
        choice = _following(sensor, before.get(sensor.name))
        placed.append((choice, _chosen(setup, sensor, choice, models)))
    return _lineup(setup, placed, models)


def line_up_at_start(setup: Setup, saved: Mapping[str, Choice], kept: Mapping[str, Model]) -> tuple[Lineup, list[str]]:
    """With what was not done as asked, and why. Only a model of another quantity with no stand-in prevents a start."""
    models = _at_hand(setup, kept)
    placed, troubles = [], []
    for sensor in setup.sensors:
        if refusal := _other_quantity(setup, sensor, saved.get(sensor.name), models):
            choice = saved[sensor.name]
            try:
                placed.append((choice, replace(_chosen(setup, sensor, choice, models), shadow=None)))
            except InputError:
                raise InputError(refusal) from None
            troubles.append(f"{refusal} The model {choice.in_service} stays in service.")
            continue
        choice = _following(sensor, saved.get(sensor.name))
        if choice.retrained not in (None, choice.in_service, *models):
            troubles.append(f'The retrained model {choice.retrained} of "{sensor.name}" is lost or damaged. Retrain.')
            choice = choice._replace(retrained=None, displaced=None)
        try:
            placed.append((choice, _chosen(setup, sensor, choice, models)))
        except InputError as error:
            choice = _following(sensor, None)
            placed.append((choice, _chosen(setup, sensor, choice, models)))
            troubles.append(f"{error} The config's model {sensor.model.id} is in service instead.")
        else:
            if choice.previous is not None and choice.previous not in models:
                troubles.append(
                    f'"{sensor.name}" cannot be rolled back: the model {choice.previous} is lost or damaged.'
                )
    return _lineup(setup, placed, models), troubles


def promoted(lineup: Lineup, name: str) -> Lineup:
    choice = lineup.choices[name]
    candidate = _candidate(_configured(lineup, name), choice, lineup.models)
    if candidate is None:
        raise InputError(f'"{name}" has no candidate. Retrain it, or add "shadow: NEW.npz" to it and reload.')
    if candidate.id == choice.previous == choice.configured or choice.retrained == choice.in_service:
        raise InputError(f'"{name}" has been promoted to {choice.in_service} already. Rolling back undoes that.')
    if refusal := Checks(lineup.setup.config).change(name, lineup.models[choice.in_service], candidate):
        raise InputError(refusal)
    return _with(lineup, name, choice._replace(in_service=candidate.id, previous=choice.in_service))


def rolled_back(lineup: Lineup, name: str) -> Lineup:
    choice = lineup.choices[name]
    if choice.previous is None:
        raise InputError(f'"{name}" has no earlier model to return to. {choice.in_service} stays in service.')
    if (earlier := lineup.models.get(choice.previous)) and not earlier.measures_as(lineup.models[choice.in_service]):
        raise InputError(f'The earlier model of "{name}" has another unit. Name its file and its unit in the config.')
    return _with(lineup, name, choice._replace(in_service=choice.previous, previous=None))


def shadowed(lineup: Lineup, name: str, model: Model | None) -> Lineup:
    """With this retrained model as the candidate, or with none."""
    choice, displaced = lineup.choices[name], _configured(lineup, name).shadow
    if model is None:
        if choice.retrained in (None, choice.in_service):
            raise InputError(f'"{name}" has no retrained model in shadow.')
        return _with(lineup, name, choice._replace(retrained=None, displaced=None))
    if model.id == choice.in_service:
        raise InputError(f'"{name}" has the model {model.id} in service already.')
    choice = choice._replace(retrained=model.id, displaced=displaced.id if displaced else None)
    changed = _with(replace(lineup, models={**lineup.models, model.id: model}), name, choice)
    if not any(sensor.name == name and sensor.shadow == model for sensor in changed.sensors):
        raise InputError(f'The model {model.id} does not fit "{name}" as it runs. Reload, and retrain again.')
    return changed


def _with(lineup: Lineup, name: str, choice: Choice) -> Lineup:
    models = _at_hand(lineup.setup, lineup.models)
    placed = {sensor.name: (lineup.choices[sensor.name], sensor) for sensor in lineup.sensors}
    placed[name] = choice, _chosen(lineup.setup, _configured(lineup, name), choice, models)
    return _lineup(lineup.setup, list(placed.values()), models)


def _lineup(setup: Setup, placed: Sequence[tuple[Choice, SensorSettings]], models: Mapping[str, Model]) -> Lineup:
    needed = {model: models[model] for choice, _ in placed for model in choice.needed if model in models}
    return Lineup(setup, {sensor.name: choice for choice, sensor in placed}, [sensor for _, sensor in placed], needed)


def _at_hand(setup: Setup, kept: Mapping[str, Model]) -> dict[str, Model]:
    return {**kept, **{model.id: model for sensor in setup.sensors for model in (sensor.model, sensor.shadow) if model}}


def _configured(lineup: Lineup, name: str) -> SensorSettings:
    return next(sensor for sensor in lineup.setup.sensors if sensor.name == name)


def _following(sensor: SensorSettings, before: Choice | None) -> Choice:
    configured = sensor.model.id
    if before is None:
        return Choice(configured, configured)
    if before.configured == configured:
        newer_shadow = sensor.shadow is not None and sensor.shadow.id != before.displaced
        return before._replace(retrained=None, displaced=None) if newer_shadow else before
    return Choice(configured, configured, before.previous if before.in_service == configured else before.in_service)


def _other_quantity(
    setup: Setup, sensor: SensorSettings, before: Choice | None, models: Mapping[str, Model]
) -> str | None:
    if before is None or before.configured == sensor.model.id or before.in_service not in models:
        return None
    return Checks(setup.config).change(sensor.name, models[before.in_service], sensor.model)


def _chosen(setup: Setup, sensor: SensorSettings, choice: Choice, models: Mapping[str, Model]) -> SensorSettings:
    if (model := models.get(choice.in_service)) is None:
        misfit = "its copy in the state folder is lost or damaged."
    else:
        misfit = "" if model == sensor.model else _misfit(setup, sensor, model)
    if model is None or misfit:
        raise InputError(
            f'"{sensor.name}" cannot run the model {choice.in_service}, chosen with promote or rollback: {misfit}'
        )
    shadow = _candidate(sensor, choice, models)
    if shadow and (shadow.period_ns != model.period_ns or not shadow.measures_as(model)):
        shadow = None
    if shadow and shadow not in (sensor.model, sensor.shadow) and _misfit(setup, sensor, shadow):
        shadow = None
    return replace(sensor, model=model, shadow=shadow)


def _misfit(setup: Setup, sensor: SensorSettings, model: Model) -> str:
    """Why the sensor cannot run it, if so. A setting that only the config's model has a use for does no harm."""
    faults = Checks(setup.config).fit(replace(sensor, model=model, shadow=None))
    return next((text for place, text in faults if place[-1] in ("model", "hard_sensor") and len(place) == 3), "")


def _candidate(configured: SensorSettings, choice: Choice, models: Mapping[str, Model]) -> Model | None:
    """Once a retrained model is in service, the one that it replaced stays warm for a rollback."""
    retrained = [models.get(model or "") for model in (choice.retrained, choice.previous)] if choice.retrained else []
    offered = *retrained, configured.shadow, configured.model
    return next((model for model in offered if model and model.id != choice.in_service), None)
