"""What passes from a sensor's old estimator to its new one, when its model or its tags have changed."""

import math
from typing import cast

from edge_agent.core.records import Records, new_records
from edge_agent.core.result import NO_WORD, BestSource
from edge_agent.core.saved import Saved
from edge_agent.core.settings import SensorSettings
from edge_agent.core.tick.state import State
from edge_agent.core.tick.trial import RECHECK_FILTERS, TrialState

# Of an input's state, what is about its readings and so holds for any model.
_READINGS = ("last", "unchanged_ticks", "spell")


def quantity_of(settings: SensorSettings) -> list[str | None]:
    return [settings.model.target, settings.model.units.get(settings.model.target) or None]


def hand_over(saved: Saved, settings: SensorSettings, states: Records, inputs: Records, warm: bool) -> None:
    """Follows `Estimator.take_drift`. A `warm` estimator has been given a past of its own, as a shadow has."""
    olds = saved.states
    old, new = cast(State, olds[0]), cast(State, states[0])
    same_model, same_hard = saved.model == settings.model.id, saved.hard_sensor == settings.hard_sensor
    if not (warm and same_model):
        for cause in ("input", "process", "no_estimate"):
            states["conditions"][cause]["on"] |= olds["conditions"][cause]["on"]
    if not warm:
        states["guard"], states["trial"] = olds["guard"], olds["trial"]
        _take_readings(saved, settings.tags_of(settings.model), inputs)
        if old.conditions.input.on or old.conditions.process.on or old.diagnosis.verdict != new.diagnosis.verdict:
            new.trial.recheck_left = RECHECK_FILTERS * settings.model.calibration.filter_ticks
    if not same_hard:
        states["guard"] = new_records(State)["guard"]
        new.guard.start_up_left, new.trial.compared_ticks, new.trial.old_error = old.guard.start_up_left, 0, 0.0

    states["best"] = olds["best"]
    if not (same_hard if old.best.source == BestSource.HARD.code else same_model):
        new.best.source = NO_WORD  # Its source is another signal now, which it fades to like any other.
    if not same_model:
        recheck_left = new.trial.recheck_left
        states["trial"] = new_records(TrialState)
        new.trial.on, new.trial.recheck_left = True, recheck_left
        if _is_comparable(saved, settings):
            new.trial.last_good, new.trial.old_error = old.trial.last_good, old.drift.residual if same_hard else 0.0
        else:
            new.best.value = math.nan


def _is_comparable(saved: Saved, settings: SensorSettings) -> bool:
    """Whether the old model's numbers are of the same quantity. One hard sensor may go by two names."""
    target, unit = quantity_of(settings)
    old_target, old_unit = saved.quantity or (target, unit)
    one_sensor = settings.hard_sensor is not None and saved.hard_sensor == settings.hard_sensor
    return (target == old_target or one_sensor) and (unit == old_unit or None in (unit, old_unit))


def _take_readings(saved: Saved, tags: tuple[str, ...], inputs: Records) -> None:
    """So that a tag that was frozen stays so."""
    kept = [place for place, tag in enumerate(tags) if tag in saved.tags]
    old_places = [saved.tags.index(tags[place]) for place in kept]
    for name in _READINGS:
        inputs[name][kept] = saved.inputs[name][old_places]
