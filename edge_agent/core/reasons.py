"""A row's reason and suspect, in words."""

from collections.abc import Mapping

import numpy as np

from edge_agent.core.model.expression import Calculated
from edge_agent.core.result import PROCESS, UNKNOWN
from edge_agent.core.settings import SensorSettings
from edge_agent.core.tick.codes import Suspect, Why

_MOST_TAGS_NAMED = 4

# For each `Why`, whether its reason quotes the frame's.
FROM_TROUBLES = np.isin(list(Why), [Why.BAD_INPUT, Why.UNCERTAIN_INPUT, Why.BAD_RUNNING, Why.UNCERTAIN_RUNNING])

# They hold no live number, so a reason changes only when its cause does.
_REASONS = {
    Why.DISPUTED: "the estimate and {hard} disagree, and a wrong input cannot be ruled out",
    Why.REFUTED: "the latest reference samples are all far from the estimate",
    Why.NO_SKILL: "the model is no better than the mean of {target}: train it on more history or other tags",
    Why.NEGATIVE: "the estimate is negative, which {target} never was in training",
    Why.IMPOSSIBLE: "the estimate is beyond the physical limits of {target}, and is held at the limit",
    Why.UNPROVEN: "the new model is far from the old one, and no sensor bears it out: roll back, or enter a reference",
    Why.UNFAMILIAR: "{tag} does not fit the other inputs: this combination was never seen in training",
    Why.WARMING_UP: "warming up",
    Why.STARTING_UP: "warming up after a stop",
    Why.OUTSIDE: "{tag} is outside the training range {low:.5g} to {high:.5g}",
    Why.UPSET: "process upset: the inputs no longer fit together as they did in training",
    Why.INPUTS_DISAGREE: "the inputs contradict each other, and it cannot be told which is wrong",
    Why.CONVICTED: "{tag} disagrees with the other tags and is held to read wrong",
    Why.UNCERTAIN_INPUT: "{tag} {trouble}",
    Why.FROZEN: "{tag} is frozen: it has stopped changing",
    Why.RAILED: "{tag} is at a rail: it is stuck beyond its range of {low:.5g} to {high:.5g}",
    Why.RECONSTRUCTED: "{tag} has failed or reads wrong, and is reconstructed from the other inputs",
}


def suspect_name(settings: SensorSettings, tags: tuple[str, ...], suspect: int) -> str | None:
    if suspect >= 0:
        return tags[suspect]
    if suspect == Suspect.HARD_SENSOR:
        return settings.hard_sensor
    if suspect == Suspect.PROCESS:
        return PROCESS
    return None if suspect == Suspect.NONE else UNKNOWN


def reason(settings: SensorSettings, tags: tuple[str, ...], why: Why, index: int, troubles: Mapping[str, str]) -> str:
    """Why an estimate is not good. `troubles` are the frame's reasons, where there are any."""
    if why is Why.BAD_INPUT:
        return _bad_inputs(tags[index], tags, troubles)
    if why is Why.UNDEFINED:
        return settings.model.derived[index].undefined_reason
    if why is Why.CALCULATED_OUTSIDE:
        calc = settings.model.derived[index]
        assert isinstance(calc, Calculated)
        return _REASONS[Why.OUTSIDE].format(tag=calc.name, low=calc.low, high=calc.high)
    if why is Why.SPIKE:
        name = (*tags, *(derived.name for derived in settings.model.derived))[index]
        return f"{name} has jumped, and is held for one tick in case it is a spike"
    if why in (Why.STOPPED, Why.BAD_RUNNING, Why.UNCERTAIN_RUNNING):
        assert settings.running_when is not None
        tag = settings.running_when.tag
        if why is Why.STOPPED:
            return f"stopped, going by {tag}"
        return f"{tag} {troubles.get(tag, 'has no value' if why is Why.BAD_RUNNING else 'is uncertain')}"
    calibration = settings.model.calibration
    return _REASONS[why].format(
        tag=tags[index],
        hard=settings.hard_sensor,
        target=settings.model.target,
        low=calibration.low[index],
        high=calibration.high[index],
        trouble=troubles.get(tags[index], "is uncertain"),
    )


def _bad_inputs(first: str, tags: tuple[str, ...], troubles: Mapping[str, str]) -> str:
    text = f"{first} {troubles.get(first, 'has no value')}"
    if others := [tag for tag in tags if tag != first and tag in troubles]:
        more = len(others) - _MOST_TAGS_NAMED
        text += f"; also not good: {', '.join(others[:_MOST_TAGS_NAMED])}{f' and {more} more' if more > 0 else ''}"
    return text
