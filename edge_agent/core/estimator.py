"""One model at work: the arrays that its tick works on, and the results that come out of them."""

import math
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from edge_agent.core import reasons
from edge_agent.core.handover import hand_over, quantity_of
from edge_agent.core.learning.learner import Learner
from edge_agent.core.learning.recall import Recall
from edge_agent.core.model.mechanism import pack
from edge_agent.core.outcome import Moment
from edge_agent.core.records import Records, by_name, columns_of, field_names, fill, new_records
from edge_agent.core.result import FIELDS, NO_TIME, Kind, Result, Row
from edge_agent.core.settings import SensorSettings
from edge_agent.core.tick import trend
from edge_agent.core.tick.adaptation import INPUTS, AdaptationState
from edge_agent.core.tick.codes import NO_TAG, Suspect, Why
from edge_agent.core.tick.correction import CorrectionState
from edge_agent.core.tick.fitness import FitnessState
from edge_agent.core.tick.inputs import InputState
from edge_agent.core.tick.plan import PAST_SLOTS, SLOTS, TRUSTED_SAMPLES, Plan, input_records, plan_record
from edge_agent.core.tick.state import State
from edge_agent.core.tick.step import run_ticks
from edge_agent.core.wear import Wear, wear_of
from edge_agent.kernels import Floats, Ints

# A result is picked from a row's values, followed by these four.
_PLACES = {name: place for place, name in enumerate((*field_names(Row), "time_ns", "sensor", "model", "reason"))}
_pick_result = itemgetter(*(_PLACES[field.attribute] for field in FIELDS))
_WORDS = [(_PLACES[field.attribute], (*field.words, None)) for field in FIELDS if field.words]
_NUMBERS = [_PLACES[field.attribute] for field in FIELDS if field.kind is Kind.NUMBER]
_TIMES = [_PLACES[field.attribute] for field in FIELDS[1:] if field.kind is Kind.TIME]
_WHY, _WHY_TAG, _SUSPECT = _PLACES["why"], _PLACES["why_tag"], _PLACES["suspect"]

_LEARNT = {"adaptation": AdaptationState, "fitness": FitnessState}


class Estimator:
    """The same frames from the same state give the same rows, whether they come one by one or all at once."""

    def __init__(self, settings: SensorSettings) -> None:
        model = settings.model
        self.settings = settings
        self.tags = settings.tags_of(model)
        plans, self._states, self._inputs = plan_record(settings), new_records(State), input_records(settings)
        self._plan, self.state = cast(Plan, plans[0]), cast(State, self._states[0])
        last_x = np.zeros(len(model.inputs) + len(model.derived))
        memory, history = np.zeros(model.ensemble.memory_size), np.full(SLOTS, math.nan)
        means = np.zeros(trend.SHAPE)
        self._saved = {"memory": memory, "last_x": last_x, "history": history, "means": means}
        self._saved |= columns_of(self._inputs[list(field_names(InputState))])
        self._precision = model.calibration.precision
        recipe, scratch = pack(model.derived, model.inputs), np.zeros_like(last_x)
        self._plans, self._arrays = plans, (recipe, *model.ensemble.weights, memory, last_x, scratch, history, means)
        self.learner: Learner | None = None
        # Kept from the start, since the first sample often comes when the estimate is in doubt.
        self._past = np.zeros((PAST_SLOTS, INPUTS + len(model.inputs)), np.float32)
        self._set_arguments(np.zeros((0, 0)))
        if settings.reference:
            self.learning()

    def learning(self) -> Learner:
        """Its learner, which is made when there is first something to learn from."""
        if self.learner is None:
            self._precision = self._precision.copy()  # The model's own is shared with other sensors.
            recall = Recall(self._plan, self.state, self._inputs, self._saved["history"], self._past)
            self.learner = Learner(self.settings.model.calibration, recall, self._precision)
            self._set_arguments(self.learner.known)
        return self.learner

    def _set_arguments(self, known: Floats) -> None:
        self._arguments: tuple[Any, ...] = (
            self._plans,
            self._states,
            self._inputs,
            self._precision,
            *self._arrays,
            known,
            self._past,
        )

    def bind(self, columns: Mapping[str, int]) -> None:
        """Learn where each tag stands in the frames to come."""
        hard, running = self.settings.hard_sensor, self.settings.running_when
        self._inputs["column"] = [columns[tag] for tag in self.tags]
        self._plan.hard_column = NO_TAG if hard is None else columns[hard]
        self._plan.running_column = NO_TAG if running is None else columns[running.tag]

    def run(self, values: Floats, qualities: NDArray[np.int8], steady_ns: Ints, rows: Records) -> None:
        """Fill `rows`, of `Row`, from as many frames."""
        run_ticks(*self._arguments, values, qualities, steady_ns, rows)  # type: ignore[call-arg]

    def compile(self) -> None:
        """Do now what the first tick would otherwise wait for."""
        self.run(np.empty((0, 0)), np.empty((0, 0), np.int8), np.empty(0, np.int64), new_records(Row, 0))
        Estimator(self.settings).learning().compile()

    def result(self, row: Sequence[Any], time_ns: int, steady_ns: int, troubles: Mapping[str, str]) -> Result:
        """Put a row, as `item()` gives it, into words. A NaN is the one value that differs from itself."""
        settings, why, suspect = self.settings, row[_WHY], row[_SUSPECT]
        values = [*row, time_ns, settings.name, settings.model.id, None]
        for place in _NUMBERS:
            if row[place] != row[place]:
                values[place] = None
        for place, words in _WORDS:
            values[place] = words[row[place]]
        for place in _TIMES:
            values[place] = None if row[place] == NO_TIME else row[place] + time_ns - steady_ns
        values[_SUSPECT] = None if suspect == NO_TAG else reasons.suspect_name(settings, self.tags, suspect)
        if why:
            values[-1] = reasons.reason(settings, self.tags, Why(why), row[_WHY_TAG], troubles)
        return tuple.__new__(Result, _pick_result(values))

    def delay_ticks(self, of_verdict: bool) -> int:
        """How long an alarm waits, if it follows from a verdict or else from a failure."""
        return int(self._plan.verdict_delay_ticks if of_verdict else self._plan.failure_delay_ticks)

    def wear(self, now: Moment) -> Wear:
        return wear_of(self.state, self._saved["means"], now)

    @property
    def believes_hard_sensor(self) -> bool:
        state = self.state
        doubted = state.drift.suspect == Suspect.HARD_SENSOR or state.conditions.hard_sensor.on or state.maintenance
        return not (doubted or self._plan.sparse_target or self._plan.target_delay_ns)

    def trust_hard_sensor(self, now_ns: int) -> Sequence[int]:
        """It has just been calibrated. Returns the times at which to learn from it."""
        adaptation, ticks, period_ns = self.state.adaptation, int(self._plan.trusted_ticks), int(self._plan.period_ns)
        adaptation.hard_error, adaptation.trusted_residual = 0.0, math.nan
        if not ticks or self.settings.hard_sensor is None or self._plan.sparse_target or self._plan.target_delay_ns:
            return ()
        self.learning()
        adaptation.trusted_until_ns, every_ns = now_ns + ticks * period_ns, -(-ticks // TRUSTED_SAMPLES) * period_ns
        return range(now_ns + every_ns, now_ns + ticks * period_ns + 1, every_ns)

    def forget_learning(self) -> None:
        slot = self.state.adaptation.slot
        for stage, declared in _LEARNT.items():
            self._states[stage] = new_records(declared)
        self.state.adaptation.slot, self.state.reference.bias = slot, 0.0
        self.learning().forget()

    def reset_detector(self) -> None:
        """Forget the evidence against the hard sensor, which may have been adjusted."""
        state = self.state
        state.drift.residual = state.diagnosis.mismatch = state.guard.hard_unchanged_ticks = 0
        state.guard.hard_spell.flat_line, state.guard.hard_spell.quiet_ticks = False, 0
        state.drift.suspect, state.drift.proven = Suspect.NONE, False
        self._states["correction"] = new_records(CorrectionState)
        self._forget_trend()
        for latch in (state.conditions.drift, state.conditions.hard_sensor):
            latch.on, latch.timer = False, 0

    def _forget_trend(self) -> None:
        self._states["trend"] = new_records(trend.TrendState)
        self.state.diagnosis.calm_error = self._inputs["calm_error"] = 0

    def snapshot(self) -> dict[str, Any]:
        """Plain JSON. Each array is kept by name as its bytes, which is exact and quick."""
        arrays = self._saved | (self.learner.saved if self.learner else {})
        # A day of estimates is most of the size, so it is kept only where samples are in use.
        if not (self.learner or self.state.reference.bias or self._plan.target_delay_ns):
            del arrays["history"]
        return {
            "model": self.settings.model.id,
            "quantity": quantity_of(self.settings),
            "tags": list(self.tags),
            "hard_sensor": self.settings.hard_sensor,
            "state": by_name(self._states),
            "arrays": {name: b64encode(array.tobytes()).decode() for name, array in arrays.items()},
        }

    def fits(self, snapshot: Mapping[str, Any]) -> bool:
        return bool(snapshot["model"] == self.settings.model.id and tuple(snapshot["tags"]) == self.tags)

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Take a snapshot that `fits`. The next tick sees how old the context is, and warms up again if need be."""
        fill(self._states, snapshot["state"])
        diagnosis = self.state.diagnosis
        if not all(Suspect.UNKNOWN <= named < len(self.tags) for named in (diagnosis.verdict, diagnosis.hint)):
            raise ValueError("the verdict names no input")
        if not 0 <= self.state.trend.means <= trend.SHAPE[0]:
            raise ValueError("the trend has no such length")
        _restore_arrays(self._saved, snapshot)
        self.take_learning(snapshot)
        self.take_drift(snapshot)

    def succeed(self, in_service: Mapping[str, Any], *, warm: bool) -> None:
        """Take over from the estimator that was in service, which may be this one's own past."""
        self.take_drift(in_service)
        hand_over(in_service, self.settings, self._states, self._saved, warm)

    def heed_sample(self, error: float) -> None:
        """A reference sample that bears out a new model ends its trial."""
        if abs(error) <= self._plan.drift_limit + self._plan.interval_floor:
            self.state.trial.on = self.state.trial.far = False

    def take_learning(self, snapshot: Mapping[str, Any]) -> None:
        """What was learnt stays with its model, whatever its tags are called."""
        fill(self._states, {stage: snapshot["state"].get(stage, {}) for stage in (*_LEARNT, "reference")})
        _restore_arrays({"history": self._saved["history"]}, snapshot)
        if "past" in snapshot["arrays"]:
            _restore_arrays(self.learning().saved, snapshot)
            self.learning().resume()
        else:
            self.state.adaptation.samples = 0

    def take_drift(self, snapshot: Mapping[str, Any]) -> None:
        """A drift alarm is about the hard sensor: it outlives a change of model, but not a change of hard sensor."""
        old = new_records(State)
        if snapshot["hard_sensor"] == self.settings.hard_sensor:
            fill(old, snapshot["state"])
        else:
            self._forget_trend()
        old["drift"]["settling_left"] = self.state.drift.settling_left
        for stage in ("drift", "correction", "best"):
            self._states[stage] = old[stage]
        for cause in ("drift", "hard_sensor", "best_in_doubt"):
            self._states["conditions"][cause]["on"] = old["conditions"][cause]["on"]
        if not Suspect.UNKNOWN <= self.state.drift.suspect <= Suspect.NONE:
            raise ValueError("the drift alarm has no such suspect")


def _restore_arrays(arrays: Mapping[str, NDArray[Any]], snapshot: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        if text := snapshot["arrays"].get(name):
            array[:] = np.frombuffer(b64decode(text, validate=True), array.dtype).reshape(array.shape)
