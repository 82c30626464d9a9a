"""One model's trusted samples: taking them in, scoring the model by them, and all that follows from them."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.learning import normal, scoring, solver, surprises
from edge_agent.core.learning.recall import FAILED_Z, Recall
from edge_agent.core.learning.solver import Sample
from edge_agent.core.learning.waiting import LASTING_NS, Waiting
from edge_agent.core.model.calibration import Calibration
from edge_agent.core.records import Records, columns_of, new_records
from edge_agent.core.result import NO_WORD, BestSource
from edge_agent.core.tick import adaptation
from edge_agent.core.tick.adaptation import HALF, HARD, INPUTS, LEVEL, RAW, TICKS, VALUE, WHY
from edge_agent.core.tick.codes import Why
from edge_agent.durations import DAY_NS, SECOND_NS
from edge_agent.errors import InputError
from edge_agent.kernels import Floats

MOST_SAMPLES = 96  # Older ones, from before the plant's last few changes, did more harm than good.
_MOST_ACCEPTED = 8
_JUDGED_ANEW, _UNHEARD = 8, 1e9  # The second is a noise that takes a sample's say away.
# In half-intervals. Beyond the first the estimate did not hold, and beyond the second a sample may be refused.
_HOLDS, _REFUSED_HALVES = 1.2, 8.0
_MODEST_RMSES, _MODEST_SHARE = 6.0, 0.05  # A correction beyond both is large. The first alone earns `retrain`.
# The interval grows by this share at a miss, and shrinks a little at a hit (Gibbs and Candès 2021). It aims at 96%,
# since a far sample that is left out as a mistake is sometimes a true miss.
_INTERVAL_STEP, _HITS_PER_MISS = 0.15, 24
_INTERVAL_SCALES = 0.3, 10.0


class Fate(StrEnum):
    LEARNT = "learnt"
    WAITS = "waits"  # It was taken during a fault in the inputs, and counts if that proves a lasting change.
    LEFT_OUT = "left_out"  # It was taken at the edge of such a fault, or in one that has ended. It never counts.


@dataclass(frozen=True, slots=True)
class Scored:
    """One sample, beside what was published for the time at which it was taken."""

    sample: float
    estimate: float
    raw: float
    hard: float | None
    half_interval: float
    old_bias: float  # The correction of that moment's estimate, without and with this sample.
    bias: float
    fate: Fate = Fate.LEARNT
    new_normal: bool = False  # With it, conditions that were abnormal became normal.


class Learner:
    """It works on the estimator's own records. Times are steady. It takes memory only once there is evidence."""

    def __init__(self, calibration: Calibration, recall: Recall, precision: Floats) -> None:
        self._calibration, self._recall, self._precision = calibration, recall, precision
        self._plan, self._state, self._inputs = recall.plan, recall.state, recall.inputs
        inputs, self._past, self._waiting = recall.inputs, recall.past, Waiting(recall.past.shape[1])
        self.known = np.zeros((adaptation.POINT + 2 * len(inputs), MOST_SAMPLES + 1))
        self._all, self._x = new_records(Sample, MOST_SAMPLES), np.zeros((MOST_SAMPLES, len(inputs)))
        self._prior = np.resize(calibration.error_variances or solver.USUAL_VARIANCES, len(solver.USUAL_VARIANCES))
        self._variances = self._prior.copy()
        self._accepted = np.full((_MOST_ACCEPTED, len(inputs)), math.nan)
        self._better_variances = self._prior.copy()
        self.saved: dict[str, NDArray[Any]] = {
            **{f"sample.{name}": column for name, column in columns_of(self._all).items()},
            "sample.inputs": self._x,
            **self._waiting.saved,
            "past": self._past,
            "variances": self._variances,
            "accepted": self._accepted,
        }

    @property
    def samples(self) -> Records:
        """In the order of their arrival."""
        return self._all[: self._state.adaptation.samples]

    @property
    def waiting(self) -> Records:
        return self._waiting.since(self._normal_ns)[0]

    @property
    def accepted(self) -> Floats:
        """The inputs at each acceptance, oldest first."""
        return cast(Floats, self._accepted[~np.isnan(self._accepted[:, 0])])

    @property
    def has_new_normal(self) -> bool:
        return not np.array_equal(self._precision, self._calibration.precision)

    @property
    def _normal_ns(self) -> int:
        """The end of the last slot of `past` with a normal tick. Its means misstate the fault that followed."""
        slot_ns = int(self._plan.past_slot_ns)
        return (int(self._state.adaptation.normal_ns) // slot_ns + 1) * slot_ns - 1

    def compile(self) -> None:
        """For a learner that is thrown away."""
        self._weigh()
        self._bias_at(np.zeros(self._past.shape[1]), 0)

    def resume(self) -> None:
        """After `saved` and the state were restored."""
        if not 0 <= self._state.adaptation.samples <= MOST_SAMPLES or not (self._variances[-1] > 0):
            raise ValueError("the trusted samples do not fit")
        self._weigh()
        self._set_normal(moved=False)

    def add_reference(self, value: float, taken_ns: int) -> Scored:
        """Raises InputError with the reason if the sample is refused."""
        if not math.isfinite(value):
            raise InputError("The sample is not a finite number.")
        plan, samples, waiting = self._plan, self.samples, self.waiting
        then = self._recall.at(taken_ns)
        # Another value for the same moment puts the first one right.
        same, same_waiting = (
            np.flatnonzero(some["is_reference"] & self._coincide(some["taken_ns"], taken_ns))
            for some in (samples, waiting)
        )
        if value in samples["value"][same] or value in waiting["value"][same_waiting]:
            raise InputError("This sample has been entered already.")
        if value == 0 and plan.target_low > 0:
            raise InputError("The sample is 0, which the target never was in training. It is taken for no result.")
        plausible = max(_REFUSED_HALVES * then[HALF], plan.target_high - plan.target_low)
        if abs(value - then[VALUE]) > (plausible := max(plausible, adaptation.LARGEST_SHARE * abs(then[VALUE]))):
            # A second try at entering it, or a tag's code for "no result", is no more evidence than the first.
            if value != self._state.adaptation.far_value and then[WHY] < Why.UPSET:
                self._note_far(value - then[VALUE], value, taken_ns)
            raise InputError(
                f"The sample {value:.6g} is implausible: the estimate was {then[VALUE]:.6g}, and a difference of up to"
                f" {plausible:.3g} is believed. Check its unit and its time. If it is right, retrain the model."
            )
        old_bias = self._bias_at(then, taken_ns)
        for replaced_ns in waiting["taken_ns"][same_waiting]:
            self._waiting.drop(replaced_ns)
        if len(same):
            self._drop(int(same[0]))
            self._weigh()
        fate = self._offer(value, taken_ns, then, is_reference=True, again=bool(len(same)))
        return self._scored(value, taken_ns, then, old_bias, fate)

    def _scored(self, value: float, taken_ns: int, then: Floats, old_bias: float, fate: Fate) -> Scored:
        hard = None if math.isnan(then[HARD]) else float(then[HARD])
        published = float(then[VALUE]), float(then[RAW]), hard, float(then[HALF])
        newest = self.samples[-1:]
        new_normal = fate is Fate.LEARNT and bool((newest["vouched"] & newest["abnormal"]).any())
        return Scored(float(value), *published, old_bias, self._bias_at(then, taken_ns), fate, new_normal)

    def add_hard_sensor(self, now_ns: int) -> Scored | None:
        """Its reading at this tick, soon after a calibration, unless that is missing or far off."""
        then = self._recall.newest()
        value = then[RAW] + self._state.adaptation.trusted_residual
        if math.isnan(value) or not then[TICKS]:
            return None
        old_bias = self._bias_at(then, now_ns)
        return self._scored(value, now_ns, then, old_bias, self._offer(value, now_ns, then, is_reference=False))

    def accept(self, estimate: float, hard: float | None) -> None:
        """Take the filtered inputs of this moment as normal. `hard` is None unless it can be believed.

        Raises InputError if the evidence shows a fault, since the estimate would be good and wrong.
        """
        if abs(self._inputs["filtered_z"]).max() > FAILED_Z:
            raise InputError("An input is so far outside its range that it must have failed. Repair it, or retrain.")
        witness, measured, normal_ns = "The hard sensor", hard, self._normal_ns
        waiting, thens = self._waiting.since(normal_ns)
        borne_out_ns = self.samples["taken_ns"].max(initial=normal_ns)
        if len(waiting) and waiting["taken_ns"][-1] > borne_out_ns:
            witness, measured, estimate = "The latest sample", waiting["value"][-1], thens[-1, VALUE]
        elif borne_out_ns > normal_ns:
            measured = None
        span, floor = self._plan.target_high - self._plan.target_low, self._plan.interval_floor
        if measured is not None and abs(measured - estimate) > max(span / 3, 0.1 * abs(measured)) + floor:
            raise InputError(
                f"{witness} gives {measured:.4g} against an estimate of {estimate:.4g}, which points to a blockage or"
                " a failed input. If that measurement is wrong, enter a right one as a sample."
                " If the plant has really changed so much, retrain the model."
            )
        self._release()
        now = self._inputs["usual"] + self._inputs["filtered_z"] * self._inputs["deviation"]
        self._keep_accepted(np.vstack([self.accepted, now])[-_MOST_ACCEPTED:])

    def undo_acceptance(self) -> None:
        self._keep_accepted(self.accepted[:-1])

    def forget(self) -> None:
        """After the state was cleared."""
        self._variances[:], self._past[:, VALUE] = self._prior, self._past[:, RAW]
        self._waiting.clear()
        self._weigh()
        self._keep_accepted(self.accepted[:0])
        self._fade_best()

    def _coincide(self, times_ns: Any, taken_ns: int) -> Any:
        return abs(times_ns - taken_ns) < min(self._plan.period_ns, SECOND_NS)

    def _offer(self, value: float, taken_ns: int, then: Floats, *, is_reference: bool, again: bool = False) -> Fate:
        # The hard sensor's sample is made from the same mean, so it fits even a blurred one.
        if is_reference and self._recall.is_blurred(taken_ns):
            return Fate.LEFT_OUT
        normal_ns = self._normal_ns
        # A blockage that grows slowly is followed without a miss, so the size of the whole correction counts too.
        large = not self._is_modest(value, then[RAW], then[HALF])
        if then[WHY] < Why.UNFAMILIAR or not (large or self._waiting.misses(value, then, normal_ns)):
            self._add(value, taken_ns, then, is_reference=is_reference, again=again)
            return Fate.LEARNT
        if taken_ns <= normal_ns:
            return Fate.LEFT_OUT
        self._waiting.add(value, taken_ns, then, is_reference, normal_ns)
        waiting, thens = self._waiting.since(normal_ns)
        modest = self._is_modest(waiting["value"], thens[:, RAW], thens[:, HALF])
        if modest.sum() < 2 or np.ptp(waiting["taken_ns"][modest]) < LASTING_NS:
            return Fate.WAITS
        self._release()
        return Fate.LEARNT

    def _release(self) -> None:
        for waiter, then in zip(*self._waiting.since(self._normal_ns), strict=True):
            self._add(waiter["value"], waiter["taken_ns"], then, is_reference=waiter["is_reference"])
        self._waiting.clear()

    def _add(self, value: float, taken_ns: int, then: Floats, *, is_reference: bool, again: bool = False) -> None:
        """`again`: it replaces one that has already had its say on the interval."""
        plan, state = self._plan, self._state.adaptation
        new, error = new_records(Sample), value - then[VALUE]
        sample = cast(Sample, new[0])
        sample.taken_ns, sample.value, sample.is_reference = taken_ns, value, is_reference
        sample.raw, sample.estimate, sample.hard, sample.half, sample.level = then[[RAW, VALUE, HARD, HALF, LEVEL]]
        sample.abnormal, sample.convicted = then[WHY] >= Why.UNFAMILIAR, then[WHY] == Why.CONVICTED
        sample.error = (value - then[RAW] - state.old_bias) / plan.typical_error
        if not (overtaken := state.samples and taken_ns < state.newest_ns):
            self._judge(sample, then[INPUTS:])
        self._variances[:] = self._better_variances
        if state.samples == MOST_SAMPLES:
            self._drop(int(self.samples["taken_ns"].argmin()))
        self._all[state.samples], self._x[state.samples] = new[0], then[INPUTS:]
        state.samples += 1
        if overtaken:
            self._judge_anew()

        far = abs(error) > scoring.FAR_HALVES * then[HALF]
        self._note_far(error if far else 0.0, value, taken_ns)
        # A far sample that neither the last one nor the hard sensor bears out is most likely a mistake.
        if not far or abs(state.far_in_a_row) > 1 or abs(then[HARD] - value) < then[HALF]:
            if not again:
                self._follow_coverage(abs(error) > then[HALF], is_reference)
            if is_reference:
                self._take_sides(then[HARD] - value, -error)
        self._weigh()
        scoring.score(self.samples, self._state.fitness)
        # The alarm on one input must stand long enough for a repair, even if the estimate does not suffer.
        latest = self.samples[-normal.LATEST :]
        if not latest["convicted"].any() or max(taken_ns - state.normal_ns, np.ptp(latest["taken_ns"])) >= LASTING_NS:
            normal.vouch(self.samples, self._holds(), 2 * int(plan.verdict_delay_ticks * plan.period_ns))
        self._set_normal(moved=True)
        self._fade_best()

    def _judge(self, sample: Sample, x: Floats) -> None:
        """Against the present weights, which know nothing of it or of any later sample."""
        samples, typical = self.samples, float(self._plan.typical_error)
        earlier = np.flatnonzero(samples["taken_ns"] < sample.taken_ns)
        last = cast(Sample, samples[earlier[samples["taken_ns"][earlier].argmax()]]) if len(earlier) else None
        error = (sample.value - sample.raw - self._correction(x, sample.level, sample.taken_ns)) / typical
        surprises.judge(sample, last, error, typical, self._state.adaptation)

    def _judge_anew(self) -> None:
        """The last to arrive was overtaken. Judging in the order of their times makes that of their arrival moot."""
        samples = self.samples
        later = np.flatnonzero(samples["taken_ns"] > samples["taken_ns"][-1])
        pending = [len(samples) - 1, *later[np.argsort(samples["taken_ns"][later])][-_JUDGED_ANEW:]]
        samples["noise"][pending], samples["step"][pending] = _UNHEARD, 0.0
        for index in pending:
            self._weigh()
            self._judge(cast(Sample, samples[index]), self._x[index])

    def _fade_best(self) -> None:
        """The estimate is about to step. `best` fades to it as to a new source, so a controller sees no bump."""
        if self._state.best.source == BestSource.ESTIMATE.code:
            self._state.best.source = NO_WORD

    def _bias_at(self, then: Floats, taken_ns: int) -> float:
        return self._correction(then[INPUTS:], then[LEVEL], taken_ns)

    def _correction(self, x: Floats, level: float, taken_ns: int) -> float:
        inputs: Any = self._inputs
        state = self._state.adaptation
        return float(adaptation.correction(self._plan, state, inputs, x.copy(), level, self.known, taken_ns))

    def _note_far(self, error: float, value: float, taken_ns: int) -> None:
        state, sign = self._state.adaptation, int(np.sign(error))
        if state.far_in_a_row * sign <= 0:
            state.far_in_a_row = sign
        elif not self._coincide(state.far_ns, taken_ns):
            state.far_in_a_row += sign
        state.far_ns, state.far_value = taken_ns, value

    def _follow_coverage(self, missed: bool, is_reference: bool) -> None:
        # The days after a calibration say little about the weeks that follow, so they hardly narrow the interval.
        step = _INTERVAL_STEP * (1 if missed else -(1 if is_reference else 0.25) / _HITS_PER_MISS)
        state = self._state.adaptation
        state.interval_scale = np.clip(state.interval_scale * math.exp(step), *_INTERVAL_SCALES)

    def _take_sides(self, hard_error: float, estimate_error: float) -> None:
        state = self._state.adaptation
        if not math.isnan(hard_error):
            state.hard_error += (hard_error - state.hard_error) / 3
            state.estimate_error += (estimate_error - state.estimate_error) / 3

    def _holds(self) -> NDArray[np.bool_]:
        """Whether the estimate was right, with a modest correction."""
        samples = self.samples
        right = abs(samples["value"] - samples["estimate"]) <= _HOLDS * samples["half"]
        return cast(NDArray[np.bool_], right & self._is_modest(samples["value"], samples["raw"], samples["half"]))

    def _is_modest(self, value: Any, estimate: Any, half: Any) -> Any:
        """A larger error may be a fault in the plant, so it takes an engineer's word or a new model."""
        return (
            abs(value - estimate)
            <= np.maximum(_MODEST_RMSES * self._plan.typical_error, _MODEST_SHARE * abs(value)) + half
        )

    def _spacing_ns(self) -> float:
        times_ns = np.sort(self.samples["taken_ns"][-32:])
        return max(float(np.median(np.diff(times_ns))), float(self._plan.period_ns)) if len(times_ns) > 1 else DAY_NS

    def _weigh(self) -> None:
        plan, state, samples, spacing_ns = self._plan, self._state.adaptation, self.samples, self._spacing_ns()
        lasts_ns = solver.memories_ns(spacing_ns)
        inputs: Any = self._inputs
        adaptation.place_all(plan, inputs, self._calibration.precision, self._x, samples["level"].copy(), self.known)
        better = solver.weigh(samples, self.known, lasts_ns, self._variances, self._prior)
        self._better_variances = better.variances
        state.passing = self._calibration.passing_share * better.passing * plan.typical_error
        state.passing_ns = self._calibration.passing_ticks * plan.period_ns
        self.known[adaptation.WEIGHTS : adaptation.ESTIMATE, : len(samples)] *= plan.typical_error
        state.newest_ns = samples["taken_ns"].max(initial=0)
        unit = plan.typical_error**2
        state.doubt, state.noise = unit * max(better.doubt, 0.0), unit * self._variances[-1]
        parts = unit * self._variances[:-1].reshape(adaptation.RATES, -1).sum(axis=1)
        for memory, lasting_ns, part in zip((state.fast, state.medium, state.slow), lasts_ns, parts, strict=True):
            memory.lasts_ns, memory.variance = lasting_ns, part

    def _drop(self, index: int) -> None:
        self._variances[:] = self._better_variances
        self._all[index:-1], self._x[index:-1] = self._all[index + 1 :].copy(), self._x[index + 1 :].copy()
        self._state.adaptation.samples -= 1

    def _keep_accepted(self, accepted: Floats) -> None:
        self._accepted[:] = math.nan
        self._accepted[: len(accepted)] = accepted
        self._set_normal(moved=True)

    def _set_normal(self, *, moved: bool) -> None:
        inputs, samples, was = self._inputs, self.samples, self._inputs["usual"].copy()
        normal.set_normal(self._calibration, samples, self._x[: len(samples)], self.accepted, inputs, self._precision)
        if moved and not np.array_equal(was, inputs["usual"]):
            inputs["filtered_z"] += (was - inputs["usual"]) / inputs["deviation"]
            inputs["filtered_pull"] = inputs["judged_pull"] = self._precision @ inputs["filtered_z"]
            self._state.diagnosis.upset = inputs["filtered_z"] @ inputs["filtered_pull"]
