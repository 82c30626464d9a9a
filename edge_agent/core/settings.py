"""How one soft sensor is set up."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edge_agent.core.model.model import Model
from edge_agent.durations import format_duration
from edge_agent.errors import InputError

OTHER_INPUTS = "*"  # As a key of `input_tags`. Its tag has a * for the name of each input that is not listed.


@dataclass(frozen=True, slots=True)
class RunningWhen:
    tag: str
    above: float | None = None
    below: float | None = None


@dataclass(frozen=True, slots=True)
class Tolerance:
    """How far the hard sensor may be from the estimate: in its own unit, or as a share (0.03) of the estimate."""

    amount: float
    relative: bool


@dataclass(frozen=True, slots=True)
class ReferenceTag:
    """A tag whose every new value is a lab or manual sample, taken `delay_ns` before it arrives."""

    tag: str
    delay_ns: int = 0


@dataclass(frozen=True, slots=True)
class SensorSettings:
    """What is None takes the value that training chose."""

    name: str
    model: Model
    input_tags: Mapping[str, str] = field(default_factory=dict)  # Only for inputs whose tag has another name.
    hard_sensor: str | None = None
    running_when: RunningWhen | None = None
    tolerance: Tolerance | None = None
    on_delay_ns: int | None = None
    frozen_after_ns: Mapping[str, int | None] = field(default_factory=dict)  # By tag; None there means never.
    ride_through: bool = False
    reference: ReferenceTag | None = None
    shadow: Model | None = None
    trusted_ns: int | None = None  # For how long the hard sensor is learnt from after a calibration.
    calibrated_ns: tuple[int, ...] = ()  # For a replay: when it was calibrated.

    def tag_of(self, name: str) -> str:
        """The tag that a model knows by this name."""
        tags = self.input_tags
        return tags[name] if name in tags else tags.get(OTHER_INPUTS, "*").replace("*", name)

    def tags_of(self, model: Model) -> tuple[str, ...]:
        return tuple(map(self.tag_of, model.inputs)) if self.input_tags else model.inputs

    def all_tags(self) -> tuple[str, ...]:
        """Every tag that this sensor reads, each once."""
        inputs = (tag for model in (self.model, self.shadow) if model for tag in self.tags_of(model))
        others = (self.hard_sensor, *(part.tag for part in (self.running_when, self.reference) if part))
        return tuple(dict.fromkeys((*inputs, *(tag for tag in others if tag is not None))))

    def check(self) -> None:
        """Raises InputError for what no engine would run."""
        name, hard = self.name, self.hard_sensor
        for model in filter(None, (self.model, self.shadow)):
            if hard in self.tags_of(model):
                raise InputError(
                    f'Sensor "{name}" has its hard sensor "{hard}" as an input, so its estimate would follow the drift.'
                    " Retrain the model without that tag."
                )
            if model.period_ns != self.model.period_ns:
                period = format_duration(self.model.period_ns)
                raise InputError(f'The shadow model of "{name}" has another period. Retrain it with --period {period}.')
        if self.reference is not None and self.reference.tag == hard:
            raise InputError(
                f'Sensor "{name}" has its hard sensor "{hard}" as its reference, so its estimate would follow the'
                " drift. Name a tag that holds lab or manual values."
            )
