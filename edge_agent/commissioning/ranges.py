"""A live value against what a model was trained on, so that Pa for kPa is found before the first estimate."""

from dataclasses import dataclass

from edge_agent.core.model.model import Model
from edge_agent.findings import Verdict
from edge_agent.numbers import format_amount
from edge_agent.training.prepare.units import conversion

Scaling = tuple[float, float]  # Scale and offset.

UNSCALED = (1.0, 0.0)

# The usual slips, likeliest first, each with an example.
_SLIPS: dict[Scaling, str] = {
    (1e-3, 0): "Pa for kPa",
    (1e3, 0): "kPa for Pa",
    (1e-6, 0): "Pa for MPa",
    (1e6, 0): "MPa for Pa",
    (1e-5, 0): "Pa for bar",
    (1e5, 0): "bar for Pa",
    (1e-2, 0): "percent for a fraction, or kPa for bar",
    (1e2, 0): "a fraction for percent, or bar for kPa",
    (0.1, 0): "mbar for kPa, or tenths in an integer",
    (10, 0): "kPa for mbar",
    (3.6, 0): "kg/s for t/h",
    (1 / 3.6, 0): "t/h for kg/s",
    (1, -273.15): "K for °C",
    (1, 273.15): "°C for K",
    (5 / 9, -160 / 9): "°F for °C",
    (1.8, 32): "°C for °F",
}


@dataclass(frozen=True, slots=True)
class TrainedRange:
    low: float
    high: float
    unit: str | None

    @classmethod
    def of(cls, model: Model, name: str) -> "TrainedRange":
        """Of one of the model's inputs, or of its target."""
        learnt = model.calibration
        if name == model.target:
            return cls(learnt.target_low, learnt.target_high, model.units.get(name))
        column = model.inputs.index(name)
        return cls(float(learnt.low[column]), float(learnt.high[column]), model.units.get(name))

    def __str__(self) -> str:
        return f"{format_amount(self.low)} to {format_amount(self.high, self.unit)}"

    def holds(self, value: float) -> bool:
        return self.excess(value) <= 0.05

    def excess(self, value: float) -> float:
        """How far outside the range, in its own widths."""
        return max(self.low - value, value - self.high, 0) / (self.high - self.low or abs(self.high) or 1)


def stated_scaling(raw: float, unit: str, trained: TrainedRange) -> Scaling | None:
    """What the server's unit calls for, unless the value itself shows that label to be wrong."""
    scaling = conversion(unit, trained.unit) if unit and trained.unit else None
    if scaling and trained.holds(raw) and not trained.holds(raw * scaling[0] + scaling[1]):
        return None
    return scaling


def scaling_settings(scaling: Scaling) -> dict[str, float]:
    return {key: own for key, own, usual in zip(("scale", "offset"), scaling, UNSCALED, strict=True) if own != usual}


def scaling_keys(scaling: Scaling) -> str:
    return ", ".join(f"{key}: {number:.10g}" for key, number in scaling_settings(scaling).items())


def compare(value: float, scaling: Scaling, unit: str, trained: TrainedRange, *, stopped: bool) -> tuple[Verdict, str]:
    """`value` has had the tag's `scaling`. `unit` is the server's, before it, or "" where it gives none."""
    raw = (value - scaling[1]) / scaling[0]
    stated = stated_scaling(raw, unit, trained)
    if stated and any(abs(one - other) > 1e-3 * abs(one) for one, other in zip(stated, scaling, strict=True)):
        # A scale of one's own, as for tenths in an integer, is right if the result is.
        if scaling == UNSCALED or trained.excess(value):
            return Verdict.FAIL, (
                f"reads {format_amount(raw, unit)}, but the model was trained in {trained.unit}"
                f" ({trained}). {_fix(stated).capitalize()}."
            )
        stated = None
    seen = f"{format_amount(value, trained.unit)}; trained on {trained}."
    if trained.holds(value):
        if scaling == UNSCALED and not stated and conversion(unit, trained.unit or ""):
            return Verdict.WARN, f"{seen} Yet the server says {unit}. Find out which is right, while the plant runs."
        return Verdict.OK, seen
    if stopped:
        return Verdict.WARN, f"{seen} The plant is stopped. Check again while it runs."
    far = trained.excess(value) > 1 or (value > 0 and (trained.low > 8 * value or value > 8 * trained.high > 0))
    if far and raw != 0 and (not stated or trained.excess(value) > 10):
        for slip, example in ({UNSCALED: "the tag's own scale"} | _SLIPS).items():
            if slip != scaling and not trained.excess(raw * slip[0] + slip[1]):
                would_be = format_amount(raw * slip[0] + slip[1], trained.unit)
                return Verdict.FAIL, (
                    f"reads {format_amount(value)}; trained on {trained}. It looks like another unit ({example}), as"
                    f" {would_be} would fit. If so, {_fix(slip)}."
                )
    if trained.excess(value) > 10:
        return Verdict.FAIL, f"{seen} That is far outside. Check that it is the right tag, in the same unit."
    return (
        Verdict.WARN,
        f"{seen} Estimates may be uncertain. If this is normal operation, train on history that has it.",
    )


def _fix(scaling: Scaling) -> str:
    return f'give the tag "{scaling_keys(scaling)}"' if scaling != UNSCALED else "remove the tag's scale and offset"
