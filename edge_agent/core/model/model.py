"""A trained soft sensor, as it is kept in one file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from edge_agent.core.model.calibration import Calibration
from edge_agent.core.model.mechanism import Derived
from edge_agent.networks.ensemble import Ensemble


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Model:
    target: str
    inputs: tuple[str, ...]
    units: Mapping[str, str]  # Of the target and the inputs, where known.
    period_ns: int
    derived: tuple[Derived, ...]
    ensemble: Ensemble
    warm_up_ticks: int
    calibration: Calibration
    card: Mapping[str, Any]  # How it was trained and how well it did; plain JSON.
    id: str = ""  # The start of the hash of all the rest, given when it is saved.

    @property
    def typical_error(self) -> float:
        """The RMSE to expect. A sister's own few rows show too little of it."""
        return float(self.card.get("like", self.card.get("validation", {})).get("rmse", 0.0))

    def measures_as(self, other: "Model") -> bool:
        """Whether both estimate in one unit, as far as is known."""
        unit, other_unit = self.units.get(self.target), other.units.get(other.target)
        return not unit or not other_unit or unit == other_unit

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Model) and self.id != "" and self.id == other.id)

    def __hash__(self) -> int:
        return hash(self.id)
