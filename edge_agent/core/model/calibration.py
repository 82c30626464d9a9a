"""What training learned about normal behaviour: the yardsticks of the guard, the diagnosis and the drift alarm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from edge_agent.core.records import field_names
from edge_agent.core.tick.rails import Marks
from edge_agent.kernels import Floats

# Lab values are few, so each counts for more.
FILTER_SAMPLES = 3
MARKS = field_names(Marks)


@dataclass(frozen=True, slots=True, eq=False)
class Calibration:
    """Arrays have one entry per raw input. Values are in engineering units unless said otherwise."""

    mean: Floats
    deviation: Floats
    low: Floats  # The training envelope.
    high: Floats
    precision: Floats  # [n, n]: the inverse covariance of the standardised inputs.
    frozen_ticks: Floats  # So many equal values in a row mean a frozen tag; 0 for a tag that may stand still.
    error_limit: Floats  # The filtered disagreement with the other inputs that convicts one; standardised.
    sensitivity: Floats  # How far the estimate moves for a lasting error of one standard deviation; 0 if negligible.
    ride_error: Floats  # What reconstructing an input adds to the interval; negative where that does not work.

    distance_limit: float  # Squared Mahalanobis distance of one frame from the training inputs.
    upset_limit: float  # The same for the filtered inputs.
    drift_limit: float
    # Half of the 95% interval is floor + per_spread · (members' spread) + per_distance · √distance.
    interval_floor: float
    interval_per_spread: float
    interval_per_distance: float
    target_low: float
    target_high: float
    target_frozen_ticks: int
    sparse_target: bool  # Trained on occasional samples, so the hard sensor counts only when it changes.
    longest_gap_ticks: int  # Up to so many missing ticks are bridged without warming up again.
    target_delay_ns: int = 0  # How long after a sample is taken its value is logged.
    # The defaults from here on are what a model of the first release was calibrated with.
    # The time constant of every filter of the diagnosis and the drift alarm. The limits hold only with it.
    filter_ticks: int = 30
    steady_ticks: int = 30  # The inputs look normal for so long before a start-up ends, and a bump fades over as long.
    settling_ticks: int = 0  # For so long after a stop, the history's errors were larger than usual.
    skilful: bool = True  # Better than the target's mean.
    gross_error: float = math.inf  # A hard sensor so far from the estimate is never good, however wide the limits.
    largest_step: float = math.inf  # From one reading of the hard sensor to the next.
    lowest: float = -math.inf  # The target's physical range.
    highest: float = math.inf
    error_variances: Sequence[float] | None = None  # Where adaptation starts from; see `learning.solver`.
    usual_bend: float = 0.0  # How far the estimate lay from a plane through the inputs, as an RMS; 0 if not known.
    # An error's correlation with that of so many ticks later is share · exp(−ticks / passing_ticks).
    passing_share: float = 0.0
    passing_ticks: float = 1.0
    # The fields of `Marks`. Each has an entry for every input, and a last one for the target.
    flat_band: Floats | None = None
    flat_ticks: Floats | None = None
    rail_low: Floats | None = None
    rail_high: Floats | None = None
    rest_low: Floats | None = None
    rest_high: Floats | None = None
    known_low: Floats | None = None
    known_high: Floats | None = None

    def stored(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return {name: value for name, value in values.items() if name not in arrays}, arrays

    @classmethod
    def from_stored(cls, meta: dict[str, Any], arrays: dict[str, Floats], inputs: int) -> "Calibration":
        """Kernels do not check bounds, so the shapes are checked here."""
        for name, array in arrays.items():
            shape = (inputs, inputs) if name == "precision" else (inputs + (name in MARKS),)
            if array.shape != shape or array.dtype != np.float64 or not np.isfinite(array).all():
                raise ValueError(f"{name} does not fit {inputs} inputs")
        values: dict[str, Any] = meta | arrays
        return cls(**values)
