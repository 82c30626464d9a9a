"""One model at work: the arrays that its tick works on, and the results that come out of them."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from edge_agent.core import reasons
from edge_agent.core.handover import hand_over, quantity_of
from edge_agent.core.learning.learner import Learner
from edge_agent.core.learning.recall import Recall
from edge_agent.core.model.mechanism import pack
from edge_agent.core.outcome import Moment
from edge_agent.core.records import Records, field_names, new_records, raw
from edge_agent.core.result import Result, Row
from edge_agent.core.results import ROW, result_of
from edge_agent.core.rings import Rings
from edge_agent.core.saved import Saved, as_text
from edge_agent.core.settings import SensorSettings
from edge_agent.core.tick import trend
from edge_agent.core.tick.adaptation import AdaptationState
from edge_agent.core.tick.codes import NO_TAG, Suspect, Why
from edge_agent.core.tick.conditions import Conditions
from edge_agent.core.tick.correction import CorrectionState
from edge_agent.core.tick.fitness import FitnessState
from edge_agent.core.tick.inputs import InputState
from edge_agent.core.tick.plan import TRUSTED_SAMPLES, Plan, input_records, plan_record
from edge_agent.core.tick.state import State
from edge_agent.core.tick.step import CALLS, run_ticks
from edge_agent.core.tick.workspace import ReferenceWatch, Workspace, place_of
from edge_agent.core.wear import Wear, wear_of
from edge_agent.kernels import Floats, Ints, address_of

_signal_of = itemgetter(*map(field_names(Row).index, ("conditions", "why", "why_tag", "suspect")))
_recipe = lru_cache(64)(pack)
_MEANS = math.prod(trend.SHAPE)
_NO_ROW = -1  # As a `Why`, before the first tick.
_LEARNT = {"adaptation": AdaptationState, "fitness": FitnessState}


class Estimator:
    """The same frames from the same state give the same rows, whether they come one by one or all at once."""

    __slots__ = (
        *("settings", "tags", "learner", "reason", "suspect"),
        *("_spaces", "_states", "_inputs", "_precision", "_recipe", "_numbers", "_rings"),
    )

    def __init__(self, settings: SensorSettings, *, in_large_fleet: bool = False) -> None:
        model = settings.model
        self.settings = settings
        self.tags = settings.tags_of(model)
        self.learner: Learner | None = None
        self.reason: str | None = None  # These two are as `reword` left them.
        self.suspect: str | None = None
        self._spaces, self._inputs = new_records(Workspace), input_records(settings)
        self._states = self._spaces["state"]
        self._spaces["row"]["why"] = _NO_ROW
        raw(Plan, self._spaces["plan"])[:] = raw(Plan, plan_record(settings))
        self._precision = np.ascontiguousarray(model.calibration.precision, np.float64)
        self._recipe, width = _recipe(model.derived, model.inputs), model.ensemble.input_count
        self._numbers = np.zeros(_MEANS + model.ensemble.memory_size + 2 * width)  # `_context`, and then x.
        # Kept from the start, since the first sample often comes when the estimate is in doubt.
        short = in_large_fleet and not (settings.reference or model.calibration.target_delay_ns)
        self._rings = Rings.new(len(self.tags), short=short)
        weights = model.ensemble.weights
        self._place(inputs=self._inputs, precision=self._precision, recipe=self._recipe, x=self._numbers[-width:])
        self._place(
            network_plan=weights.plan, network_numbers=weights.numbers, **self._context, **self._rings._asdict()
        )
        if settings.reference:
            self.learning()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copy would work on this one's arrays: restore a snapshot instead")

    def _place(self, **arrays: NDArray[Any]) -> None:
        """The tick reads and writes them from now on, so each must be kept until another takes its place."""
        for name, array in arrays.items():
            self._spaces[name] = place_of(array)

    @property
    def address(self) -> int:
        return address_of(self._spaces)

    @property
    def state(self) -> State:
        return cast(State, self._states[0])

    @property
    def reference(self) -> ReferenceWatch:
        return cast(ReferenceWatch, self._spaces["reference"][0])

    @property
    def _plan(self) -> Plan:
        return cast(Plan, self._spaces["plan"][0])

    @property
    def _context(self) -> dict[str, Floats]:
        numbers, width = self._numbers, self.settings.model.ensemble.input_count
        memory, last_x = numbers[_MEANS : -2 * width], numbers[-2 * width : -width]
        return {"memory": memory, "last_x": last_x, "means": numbers[:_MEANS].reshape(trend.SHAPE)}

    def learning(self) -> Learner:
        """Its learner, which is made when there is first something to learn from."""
        if self.learner is None:
            self._lengthen_rings()
            precision = self._precision.copy()  # The model's own is shared with other sensors.
            recall = Recall(self._plan, self.state, self._inputs, *self._rings)
            self.learner, self._precision = Learner(self.settings.model.calibration, recall, precision), precision
            self._place(precision=precision, known=self.learner.known)
        return self.learner

    def _lengthen_rings(self) -> None:
        if self._rings.short:
            if self.signal[1] != _NO_ROW:
                self.state.reference.kept_since_ns = self._rings.since_ns(self._plan, self.state)
            self._rings = self._rings.lengthened(self.state)
            self._place(**self._rings._asdict())

    def bind(self, columns: Mapping[str, int]) -> None:
        """Learn where each tag stands in the frames to come."""
        settings, plans = self.settings, self._spaces["plan"]
        self._inputs["column"] = [columns[tag] for tag in self.tags]
        plans["hard_column"] = NO_TAG if settings.hard_sensor is None else columns[settings.hard_sensor]
        plans["running_column"] = columns[settings.running_when.tag] if settings.running_when else NO_TAG
        self._spaces["reference"]["column"] = columns[settings.reference.tag] if settings.reference else NO_TAG

    def run(
        self, values: Floats, qualities: NDArray[np.int8], steady_ns: Ints, rows: Records, stop: int = 0
    ) -> tuple[int, int]:
        """Fill `rows` from as many frames, up to a `Call` in `stop`. Returns how many, and the calls of the last."""
        sensors = np.array([[self.address], [0]])
        ticks = run_ticks(sensors, values.ravel(), qualities.ravel(), steady_ns, 0, rows, stop)
        return ticks or len(rows), sensors.item(CALLS)

    def compile(self) -> None:
        """Do now what the first tick would otherwise wait for."""
        self.run(np.empty(0), np.empty(0, np.int8), np.empty(0, np.int64), new_records(Row, 0))
        Estimator(self.settings).learning().compile()

    @property
    def signal(self) -> tuple[int, int, int, int]:
        """The latest row's conditions, why, why_tag and suspect."""
        return _signal_of(ROW.unpack_from(self._spaces))  # type: ignore[arg-type, no-any-return]

    def call_for_alarms(self) -> None:
        """At the next tick, whatever its conditions are."""
        self._spaces["row"]["conditions"] = -1

    def hold_alarms(self) -> None:
        """At the next tick no alarm's delay runs out, even one of no length."""
        for cause in field_names(Conditions):
            self._states["conditions"][cause]["timer"] = -2

    def reword(self, troubles: Mapping[str, str]) -> None:
        """Put the latest row's reason and suspect into words. `troubles` are its frame's reasons."""
        _, why, why_tag, suspect = self.signal
        self.reason = reasons.reason(self.settings, self.tags, Why(why), why_tag, troubles) if why else None
        self.suspect = reasons.suspect_name(self.settings, self.tags, suspect)

    @property
    def latest(self) -> Result | None:
        if self.signal[1] == _NO_ROW:
            return None
        name, model, time_ns = self.settings.name, self.settings.model.id, self._spaces["time_ns"].item()
        return result_of(self._spaces, 0, time_ns, name, model, self.reason, self.suspect)

    def delay_ticks(self, of_verdict: bool) -> int:
        """How long an alarm waits, if it follows from a verdict or else from a failure."""
        return int(self._plan.verdict_delay_ticks if of_verdict else self._plan.failure_delay_ticks)

    def wear(self, now: Moment) -> Wear:
        return wear_of(self._plan, self.state, self._context["means"], now)

    def set_maintenance(self, on: bool) -> None:
        self._states["maintenance"] = on

    @property
    def bias(self) -> float:
        """What was last added to the networks' estimate."""
        return float(self._states["reference"]["bias"][0])

    @property
    def hard_error(self) -> float:
        """As reference samples show it."""
        return float(self._states["adaptation"]["hard_error"][0])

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

    def saved(self) -> Saved:
        """Its records are this one's own, and change with the next tick."""
        settings, arrays = self.settings, self._context | (self.learner.saved if self.learner else {})
        # A day of estimates is most of the size, so it is kept only where samples are in use.
        in_use = self.learner or settings.model.calibration.target_delay_ns or self.bias
        if in_use and not self._rings.short:
            arrays["history"] = self._rings.history
        texts = {name: as_text(array.tobytes()) for name, array in arrays.items()}
        return Saved(
            settings.model.id, quantity_of(settings), self.tags, settings.hard_sensor, self._states, self._inputs, texts
        )

    def fits(self, saved: Saved) -> bool:
        return saved.model == self.settings.model.id and saved.tags == self.tags

    def restore(self, saved: Saved) -> None:
        """Take a state that `fits`. The next tick sees how old the context is, and warms up again if need be."""
        raw(State, self._states)[:] = raw(State, saved.states)
        raw(InputState, self._inputs)[:] = raw(InputState, saved.inputs)
        diagnosis = self._states["diagnosis"]
        if not all(Suspect.UNKNOWN <= diagnosis[name].item() < len(self.tags) for name in ("verdict", "hint")):
            raise ValueError("the verdict names no input")
        if not 0 <= self._states["trend"]["means"].item() <= trend.SHAPE[0]:
            raise ValueError("the trend has no such length")
        saved.fill(self._context)
        self._take_samples(saved)
        if saved.hard_sensor != self.settings.hard_sensor:
            self.take_drift(saved)
        self._check_drift()

    def succeed(self, in_service: Saved, *, warm: bool) -> None:
        """Take over from the estimator that was in service."""
        self.take_drift(in_service)
        hand_over(in_service, self.settings, self._states, self._inputs, warm)

    def heed_sample(self, error: float) -> None:
        """A reference sample that bears out a new model ends its trial."""
        if abs(error) <= self._plan.drift_limit + self._plan.interval_floor:
            self.state.trial.on = self.state.trial.far = False

    def take_learning(self, saved: Saved) -> None:
        """What was learnt stays with its model, whatever its tags are called."""
        for stage in (*_LEARNT, "reference"):
            self._states[stage] = saved.states[stage]
        self._take_samples(saved)

    def _take_samples(self, saved: Saved) -> None:
        if "history" in saved.arrays:
            self._lengthen_rings()
            saved.fill({"history": self._rings.history})
        if "past" in saved.arrays:
            saved.fill(self.learning().saved)
            self.learning().resume()
        else:
            self._states["adaptation"]["samples"] = 0

    def take_drift(self, saved: Saved) -> None:
        """A drift alarm is about the hard sensor: it outlives a change of model, but not a change of hard sensor."""
        states, old = self._states, saved.states
        if saved.hard_sensor != self.settings.hard_sensor:
            old = new_records(State)
            self._forget_trend()
        settling_left = states["drift"]["settling_left"][0]
        for stage in ("drift", "correction", "best"):
            states[stage] = old[stage]
        states["drift"]["settling_left"] = settling_left
        for cause in ("drift", "hard_sensor", "best_in_doubt"):
            states["conditions"][cause]["on"] = old["conditions"][cause]["on"]
        self._check_drift()

    def _check_drift(self) -> None:
        if not Suspect.UNKNOWN <= self._states["drift"]["suspect"].item() <= Suspect.NONE:
            raise ValueError("the drift alarm has no such suspect")
