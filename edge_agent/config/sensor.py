"""A soft sensor's block of the config."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, field_validator, model_validator

from edge_agent.core.settings import OTHER_INPUTS, Tolerance
from edge_agent.numbers import parse_number
from edge_agent.sections import ConfigPath, DurationNs, Section


def parse_tolerance(written: Any) -> Tolerance:
    match = re.fullmatch(r"\s*([0-9.,][0-9.,eE+-]*)\s*(%?)\s*", str(written))
    amount = parse_number(match[1]) if match else 0.0
    if not match or amount <= 0 or (match[2] and amount >= 100):
        raise ValueError(
            f'"{written}" is not a tolerance. Write a share of the estimate, such as 3%,'
            " or a bare number above zero in the hard sensor's unit, such as 1.5."
        )
    return Tolerance(amount / 100, relative=True) if match[2] else Tolerance(amount, relative=False)


def _none_for(*words: str) -> BeforeValidator:
    return BeforeValidator(lambda written: None if str(written).lower() in words else written)


_Number = Annotated[float, BeforeValidator(lambda written: parse_number(str(written)))]
_Tolerance = Annotated[
    Tolerance, PlainValidator(parse_tolerance), WithJsonSchema({"type": ["string", "number"], "examples": ["3%", 1.5]})
]


class Running(Section):
    """While this does not hold the plant is stopped, and nothing is judged."""

    tag: str
    """The tag that tells, such as a motor current."""
    above: _Number | None = None
    """Running while the tag is above this."""
    below: _Number | None = None
    """Running while the tag is below this."""

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError('say when the plant runs with "above", "below" or both. For an on/off tag: above: 0.5.')
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError(f"no value is above {self.above:g} and below {self.below:g}. Swap the two.")
        return self


class DriftAlarm(Section):
    """What is left out takes the value that training chose."""

    tolerance: _Tolerance | None = None
    """How far the hard sensor may be from the estimate: a share (3%), or a number in its own unit."""
    on_delay_ns: DurationNs | None = Field(None, alias="on_delay")
    """How long the residual must stay beyond its limit before the alarm is raised."""


class Reference(Section):
    """Lab or manual samples that arrive on a tag."""

    tag: str
    """Each new value of this tag is one sample, and so is a repeated value with a new time."""
    delay_ns: Annotated[DurationNs | None, _none_for("0", "0s")] = Field(None, alias="delay")
    """How long before it arrives a sample was taken."""


class Sensor(Section):
    model: ConfigPath
    """The file that `edge-agent train` wrote."""
    plant_unit: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """The mill or line that `check`, `status` and the dashboard list it under. In `for_each`, the unit by default."""
    target: str | None = None
    """The model's target. Needed to change it."""
    unit: str | None = None
    """The model's unit. Needed to change it."""
    inputs: dict[str, str] = Field(default_factory=dict)
    """From a model's input to its tag, where that has another name. `"*": "mill_a_*"` maps all the others."""
    hard_sensor: str | None = None
    """The tag of the instrument to watch for drift."""
    running_when: Running | None = None
    drift: DriftAlarm | None = None
    frozen_after_ns: dict[str, Annotated[DurationNs | None, _none_for("never")]] = Field({}, alias="frozen_after")
    """By tag: how long it may hold one value before it counts as frozen, or `never`. Training sets the default."""
    ride_through: bool = False
    """With one input failed, reconstruct it and go on as `uncertain`, where validation showed that this works."""
    reference: Reference | None = None
    trusted_ns: Annotated[DurationNs | None, _none_for("never")] = Field(None, alias="trust_after_calibration")
    """For how long after `calibrate --done` the hard sensor is learnt from, or `never`. The period sets the default."""
    shadow: ConfigPath | None = None
    """A candidate model that runs beside the current one and is never published."""

    @field_validator("inputs")
    @classmethod
    def _one_star(cls, inputs: dict[str, str]) -> dict[str, str]:
        if inputs.get(OTHER_INPUTS, "*").count("*") != 1:
            raise ValueError('the tag of "*" needs one * where the input\'s name goes, as in "*": "mill_a_*".')
        return inputs

    def input_on(self, tag: str) -> str:
        """The name of the input that would read this tag."""
        before, _, after = self.inputs.get(OTHER_INPUTS, "*").partition("*")
        named = (name for name, own in self.inputs.items() if own == tag)
        return next(named, tag.removeprefix(before).removesuffix(after))
