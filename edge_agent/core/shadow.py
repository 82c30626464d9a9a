"""How a candidate model compares with the one in service."""

import math
from dataclasses import dataclass

from edge_agent.core.result import Drift, Result
from edge_agent.tags import Quality


@dataclass(slots=True)
class ShadowScore:
    """Errors against the hard sensor, on the ticks where both estimates are good and one of them trusts it."""

    model: str
    candidate: str
    ticks: int = 0
    good_ticks: int = 0
    candidate_good_ticks: int = 0
    compared_ticks: int = 0
    squared_error: float = 0.0
    candidate_squared_error: float = 0.0

    def add(self, result: Result, candidate: Result) -> None:
        self.ticks += 1
        self.good_ticks += result.quality is Quality.GOOD
        self.candidate_good_ticks += candidate.quality is Quality.GOOD
        if result.quality or candidate.quality or Drift.OK not in (result.drift, candidate.drift):
            return
        assert result.hard is not None and result.value is not None and candidate.value is not None
        error, candidate_error = result.hard - result.value, result.hard - candidate.value
        totals = self.squared_error + error * error, self.candidate_squared_error + candidate_error * candidate_error
        if math.isfinite(sum(totals)):
            self.compared_ticks += 1
            self.squared_error, self.candidate_squared_error = totals

    @property
    def rmse(self) -> float | None:
        return math.sqrt(self.squared_error / self.compared_ticks) if self.compared_ticks else None

    @property
    def candidate_rmse(self) -> float | None:
        return math.sqrt(self.candidate_squared_error / self.compared_ticks) if self.compared_ticks else None
