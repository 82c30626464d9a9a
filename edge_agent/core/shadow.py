"""How a candidate model compares with the one in service. Neither is scored on anything that it has learnt from."""

import math
from collections import deque
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from edge_agent.core.learning.learner import Scored
from edge_agent.core.model.model import Model
from edge_agent.core.records import field_names
from edge_agent.core.result import Drift, Row
from edge_agent.core.tick.codes import FOR_HARD_SENSOR_BIT, Why

_SCORED_FIELDS = ("value", "why", "hard", "drift", "conditions")
scored_part = itemgetter(*map(field_names(Row).index, _SCORED_FIELDS))

# An estimate that is uncertain because the plant has changed counts: that is where a candidate should be better.
COMPARABLE = frozenset(why for why in Why if why <= Why.CONVICTED) - {Why.SPIKE, Why.WARMING_UP, Why.STARTING_UP}
_OK, _ALARM = Drift.OK.code, Drift.ALARM.code
_SLIP_HALVES = 4.0  # A sample so many half-intervals from both estimates is taken for a mistake.
_MOST_WAITING = 2000


@dataclass(slots=True)
class ShadowScore:
    """Errors against the hard sensor while it is trusted, and against reference samples."""

    model: str
    candidate: str
    ticks: int = 0
    good_ticks: int = 0
    candidate_good_ticks: int = 0
    compared_ticks: int = 0
    squared_error: float = 0.0
    candidate_squared_error: float = 0.0
    samples: int = 0
    sample_squared_error: float = 0.0
    candidate_sample_squared_error: float = 0.0

    def add_reading(self, error: float, candidate_error: float) -> None:
        totals = self.squared_error + error * error, self.candidate_squared_error + candidate_error * candidate_error
        if math.isfinite(sum(totals)):
            self.compared_ticks += 1
            self.squared_error, self.candidate_squared_error = totals

    def add_sample(self, scored: Scored, candidate: Scored) -> None:
        error, candidate_error = scored.sample - scored.estimate, candidate.sample - candidate.estimate
        if min(abs(error), abs(candidate_error)) <= _SLIP_HALVES * max(scored.half_interval, candidate.half_interval):
            self.samples += 1
            self.sample_squared_error += error * error
            self.candidate_sample_squared_error += candidate_error * candidate_error

    @property
    def rmse(self) -> float | None:
        return _root_mean(self.squared_error, self.compared_ticks)

    @property
    def candidate_rmse(self) -> float | None:
        return _root_mean(self.candidate_squared_error, self.compared_ticks)

    def fields(self) -> dict[str, Any]:
        """As `status --json` gives it, from the candidate's side."""
        return {
            "model": self.candidate,
            "ticks": self.ticks,
            "compared_ticks": self.compared_ticks,
            "rmse": self.candidate_rmse,
            "good_ticks": self.candidate_good_ticks,
            "in_service_rmse": self.rmse,
            "in_service_good_ticks": self.good_ticks,
            "samples": self.samples,
            "sample_rmse": _root_mean(self.candidate_sample_squared_error, self.samples),
            "in_service_sample_rmse": _root_mean(self.sample_squared_error, self.samples),
        }


class Referee:
    """Decides which ticks count. A late reading is held against the estimates for the time of its sample."""

    def __init__(self, model: Model, candidate: Model) -> None:
        self._delay_ns = max(one.calibration.target_delay_ns for one in (model, candidate))
        self._step_ns = max(model.period_ns, self._delay_ns // _MOST_WAITING)
        self._limit = model.calibration.drift_limit
        self._waiting: deque[tuple[int, float, float]] = deque()

    def add(
        self, score: ShadowScore, now_ns: int, row: tuple[Any, ...], candidate_row: tuple[Any, ...], hard_error: float
    ) -> None:
        """The rows are `scored_part`s, and the time is steady. `hard_error` is as reference samples show it."""
        value, why, hard, drift, conditions = row
        candidate, candidate_why, _, candidate_drift, _ = candidate_row
        score.ticks += 1
        score.good_ticks += why == Why.GOOD
        score.candidate_good_ticks += candidate_why == Why.GOOD
        if why not in COMPARABLE or candidate_why not in COMPARABLE:
            value = candidate = math.nan
        if self._delay_ns:
            value, candidate = self._when_sampled(now_ns, value, candidate)
        if abs(hard_error) > self._limit:  # An alarm takes a while to come, or cannot while the estimate is uncertain.
            return
        # A candidate that has learnt a drift agrees with the hard sensor, so its word does not outweigh an alarm.
        if drift == _OK or (candidate_drift == _OK and (drift != _ALARM or conditions & FOR_HARD_SENSOR_BIT)):
            score.add_reading(hard - value, hard - candidate)

    def _when_sampled(self, now_ns: int, value: float, candidate: float) -> tuple[float, float]:
        waiting, taken_ns = self._waiting, now_ns - self._delay_ns
        if not waiting or now_ns // self._step_ns != waiting[-1][0] // self._step_ns:
            waiting.append((now_ns, value, candidate))
        while len(waiting) > 1 and waiting[0][0] <= taken_ns - self._step_ns:
            waiting.popleft()
        return waiting[0][1:] if waiting[0][0] <= taken_ns else (math.nan, math.nan)


def _root_mean(squares: float, count: int) -> float | None:
    return math.sqrt(squares / count) if count else None
