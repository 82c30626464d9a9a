"""A measuring point: one soft sensor with its alarms, its maintenance window, its samples and its shadow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.alarms.annunciator import Annunciator
from edge_agent.core.estimator import Estimator
from edge_agent.core.learning.arrivals import Arrivals
from edge_agent.core.outcome import Moment, Notice, Outcome
from edge_agent.core.records import Records, new_records
from edge_agent.core.result import Result, Row
from edge_agent.core.results import ROW
from edge_agent.core.saved import Layout, Saved
from edge_agent.core.settings import SensorSettings
from edge_agent.core.shadow import Referee, ShadowScore, scored_part
from edge_agent.core.tick.codes import Why
from edge_agent.core.tick.workspace import Call
from edge_agent.durations import SECOND_NS, format_duration, format_time
from edge_agent.errors import InputError
from edge_agent.kernels import Flags, Floats, Ints

LONGEST_MAINTENANCE_NS = 7 * 86_400 * SECOND_NS
_SHOWN_SAMPLES = 10
_WORDS, _ALARMS, _SAMPLE = (call.value for call in Call)  # An enum is slow to read.

_TAG_AT_FAULT = (Why.CONVICTED, Why.UNCERTAIN_INPUT, Why.FROZEN, Why.RAILED, Why.RECONSTRUCTED, Why.BAD_INPUT)


class Point:
    """The kernel steps its estimator, and it does the rest. Alarm changes and notices are added to `events`."""

    __slots__ = (
        *("settings", "estimator", "annunciator", "shadow", "score", "maintenance_ends_ns", "arrivals"),
        *("_referee", "_trusted_ns", "_retired", "_entered"),
    )

    def __init__(self, settings: SensorSettings, *, in_large_fleet: bool = False) -> None:
        settings.check()
        self.settings = settings
        self.estimator = Estimator(settings, in_large_fleet=in_large_fleet)
        self.annunciator = Annunciator(settings.name)
        self.shadow = self.score = None
        if settings.shadow is not None:
            self.shadow = Estimator(replace(settings, model=settings.shadow), in_large_fleet=in_large_fleet)
            self.score = ShadowScore(settings.model.id, settings.shadow.id)
            self._referee = Referee(settings.model, settings.shadow)
        self.maintenance_ends_ns: int | None = None  # Steady time.
        self.arrivals = Arrivals()
        self._trusted_ns: Sequence[int] = ()  # When the hard sensor is next learnt from, after a calibration.
        self._retired: Saved | None = None  # The last model in service, for a rollback.
        self._entered: dict[str, float] = {}  # The last accepted sample.

    @property
    def latest(self) -> Result | None:
        return self.estimator.latest

    @property
    def why(self) -> int:
        """Why the latest estimate is not good."""
        return self.estimator.signal[1]

    @property
    def last_sample(self) -> dict[str, Any] | None:
        """The last that was accepted. Another value for its time puts it right."""
        entered = self._entered
        return {"sample": entered["sample"], "taken": format_time(int(entered["taken_ns"]))} if entered else None

    @property
    def due_ns(self) -> int | None:
        """The steady time at which its next timer ends. A tick from then on needs `expire`, and `attend` after it."""
        window = () if self.maintenance_ends_ns is None else (self.maintenance_ends_ns,)
        return min((*self.annunciator.shelf_ends_ns.values(), *window, *self._trusted_ns[:1]), default=None)

    def bind(self, columns: Mapping[str, int]) -> None:
        for estimator in self._estimators():
            estimator.bind(columns)

    def expire(self, now: Moment, events: Outcome) -> None:
        events.alarms.extend(self.annunciator.expire_shelves(now))
        if self.maintenance_ends_ns is not None and self.maintenance_ends_ns <= now.steady_ns:
            # Nobody has said that the work is done, so the hard sensor is not trusted.
            self._set_maintenance(None)
            for estimator in self._estimators():
                estimator.reset_detector()
            events.notices.append(Notice("maintenance_expired", self.settings.name, self._as("left")))

    def score_shadow(self, steady_ns: Sequence[int], rows: memoryview, shadow_rows: memoryview) -> None:
        """By the bytes of the rows that the estimator and the shadow have just made at these times."""
        assert self.score is not None
        hard_error = self.estimator.hard_error
        for now_ns, row, shadowed in zip(steady_ns, ROW.iter_unpack(rows), ROW.iter_unpack(shadow_rows), strict=True):
            self._referee.add(self.score, now_ns, scored_part(row), scored_part(shadowed), hard_error)

    def attend(
        self, calls: int, now: Moment, troubles: Mapping[str, str], stamps_ns: Mapping[str, int], events: Outcome
    ) -> None:
        """Answer the `Call`s of the tick that has just been. The mappings are its frame's reasons and stamps."""
        if calls & (_WORDS | _ALARMS):
            self.estimator.reword(troubles)
        if calls & _ALARMS:
            events.alarms.extend(self._annunciate())
        if calls & _SAMPLE:
            events.notices.extend(self._sample_hard_sensor(now))
            events.notices.extend(self._sample_reference(stamps_ns, now))

    def replay(
        self,
        values: Floats,
        qualities: NDArray[np.int8],
        time_ns: Ints,
        sampled: Flags | None = None,
        calibrated_ns: Sequence[int] = (),
        events: Outcome | None = None,
    ) -> Records:
        """The rows that live ticks would give for these frames.

        `sampled` marks the ticks at which the reference tag was given a value, if it is logged only then. The hard
        sensor was calibrated just before the first tick at or after each of `calibrated_ns`.
        """
        rows, reference, events = new_records(Row, len(time_ns)), self.settings.reference, events or Outcome([], [])
        calibrations, stamped = set(np.searchsorted(time_ns, calibrated_ns).tolist()), set()
        if reference and sampled is not None:
            stamped = set((np.flatnonzero(sampled) + 1).tolist())
            self.arrivals.expect_new()
        first = 0
        for last in sorted({*stamped, *calibrations, len(rows)}):
            while first < last:
                if first in calibrations:
                    self._calibrated(int(time_ns[first]) - self.settings.model.period_ns)
                due = int(np.searchsorted(time_ns, self._trusted_ns[0])) if self._trusted_ns else last
                part = slice(first, min(last, max(due, first) + 1))
                ticks, calls = self.estimator.run(
                    values[part], qualities[part], time_ns[part], rows[part], _ALARMS | _SAMPLE
                )
                part, first = slice(first, first + ticks), first + ticks
                if self.shadow is not None:
                    self.shadow.run(values[part], qualities[part], time_ns[part], shadowed := new_records(Row, ticks))
                    self.score_shadow(time_ns[part].tolist(), rows[part].data, shadowed.data)
                now = Moment(now_ns := int(time_ns[first - 1]), now_ns)
                stamps_ns = {reference.tag: now_ns} if reference and first in stamped else {}
                self.attend(calls | _SAMPLE, now, {}, stamps_ns, events)
        return rows

    def begin_maintenance(self, duration_ns: int, now: Moment) -> Notice:
        """Open the window, or move its end."""
        if not 0 < duration_ns <= LONGEST_MAINTENANCE_NS:
            raise InputError(f"A maintenance window can last up to {format_duration(LONGEST_MAINTENANCE_NS)}.")
        self._set_maintenance(now.steady_ns + duration_ns)
        details = self._as("found") | {"until": format_time(now.time_ns + duration_ns)}
        return Notice("maintenance_begun", self.settings.name, details)

    def end_maintenance(self, now: Moment) -> Notice:
        """The technician says that the hard sensor is right."""
        if self.maintenance_ends_ns is None:
            raise InputError(f'"{self.settings.name}" has no open maintenance window.')
        self._set_maintenance(None)
        self._calibrated(now.steady_ns)
        return Notice("maintenance_ended", self.settings.name, self._as("left"))

    def add_sample(self, sample: float, taken_ns: int, now: Moment) -> Notice:
        """`taken_ns` is UTC. Raises InputError with the reason if the sample is refused."""
        if (entered := {"taken_ns": taken_ns, "sample": sample}) == self._entered:
            raise InputError("This sample has been entered already.")
        steady_ns = taken_ns + now.steady_ns - now.time_ns
        shadowed = None
        if self.shadow is not None:
            with suppress(InputError):
                shadowed = self.shadow.learning().add_reference(sample, steady_ns)
        scored = self.estimator.learning().add_reference(sample, steady_ns)
        self.estimator.heed_sample(sample - scored.estimate)
        if self.score and shadowed:
            self.score.add_sample(scored, shadowed)
        self._entered = entered
        return Notice("sample_accepted", self.settings.name, asdict(scored) | {"taken": format_time(taken_ns)})

    def learnt(self, now: Moment) -> dict[str, Any] | None:
        """What trusted evidence has taught, in plain JSON, or None if there has been none."""
        if (learner := self.estimator.learner) is None:
            return None
        to_utc_ns = now.time_ns - now.steady_ns
        latest = learner.samples[["taken_ns", "value", "estimate", "is_reference"]][-_SHOWN_SAMPLES:].tolist()
        return {
            "samples": len(learner.samples),
            "waiting": len(learner.waiting),
            "latest": [
                {"taken": format_time(taken_ns + to_utc_ns), "sample": value, "estimate": estimate, "reference": is_one}
                for taken_ns, value, estimate, is_one in latest
            ],
            "interval_scale": float(self.estimator.state.adaptation.interval_scale),
            "new_normal": learner.has_new_normal,
            "acceptances": len(learner.accepted),
            "trusted_until": format_time(self._trusted_ns[-1] + to_utc_ns) if self._trusted_ns else None,
        }

    def forget_learning(self) -> None:
        self._trusted_ns, self._entered = (), {}
        for estimator in self._estimators():
            estimator.forget_learning()

    def snapshot(self) -> dict[str, Any]:
        """Plain JSON."""
        reference = self.settings.reference
        return {
            "sensors": [sensor.saved().stored() for sensor in self._estimators()],
            "score": self.score and asdict(self.score),
            "maintenance_ends_ns": self.maintenance_ends_ns,
            "reference_tag": reference and reference.tag,
            "arrivals": reference and asdict(self.arrivals) | {"good_ns": int(self.estimator.reference.good_ns)},
            "trusted_ns": list(self._trusted_ns),
            "retired": self._retired and self._retired.stored(),
            "entered": self._entered,
        } | self.annunciator.snapshot()

    def restore(self, snapshot: Mapping[str, Any], layout: Layout) -> None:
        """Each model finds its own state, so a promoted candidate is warm from its first tick."""
        in_service, *_ = ran = [Saved.from_stored(one, layout) for one in snapshot["sensors"]]
        retired = [Saved.from_stored(snapshot["retired"], layout)] if snapshot.get("retired") else []
        for estimator in self._estimators():
            if own := next(filter(estimator.fits, ran), None):
                estimator.restore(own)
            elif own := next((one for one in ran + retired if one.model == estimator.settings.model.id), None):
                estimator.take_learning(own)
        running = {estimator.settings.model.id for estimator in self._estimators()}
        left = (one for one in (in_service, *retired) if one.model not in running)
        self._retired = next((one for one in left if "history" in one.arrays), None)
        same_hard = in_service.hard_sensor == self.settings.hard_sensor
        if same_hard:
            self._trusted_ns = tuple(map(int, snapshot.get("trusted_ns", ())))
        if not (same_hard and self.estimator.fits(in_service)):
            self.estimator.succeed(in_service, warm=any(map(self.estimator.fits, ran)))
        self.annunciator.restore(snapshot)
        if snapshot["alarms"]:
            self.estimator.call_for_alarms()
        self._set_maintenance(snapshot["maintenance_ends_ns"])
        if self.score and snapshot["score"]:
            score = ShadowScore(**snapshot["score"])
            if (score.model, score.candidate) == (self.score.model, self.score.candidate):
                self.score = score
        if self.settings.reference and self.settings.reference.tag == snapshot["reference_tag"]:
            self.arrivals = Arrivals(**snapshot["arrivals"])
            self.estimator.reference.good_ns = self.arrivals.good_ns
        self._entered = dict(snapshot["entered"])

    def _estimators(self) -> list[Estimator]:
        return [self.estimator] if self.shadow is None else [self.estimator, self.shadow]

    def _set_maintenance(self, ends_ns: int | None) -> None:
        self.maintenance_ends_ns = ends_ns
        for sensor in self._estimators():
            sensor.set_maintenance(ends_ns is not None)

    def _as(self, stage: str) -> dict[str, str | float | None]:
        hard, estimate = (latest.hard, latest.value) if (latest := self.latest) else (None, None)
        error = None if hard is None or estimate is None else hard - estimate
        return {f"as_{stage}_hard": hard, f"as_{stage}_estimate": estimate, f"as_{stage}_error": error}

    def _calibrated(self, steady_ns: int) -> None:
        for estimator in self._estimators():
            estimator.reset_detector()
            self._trusted_ns = tuple(estimator.trust_hard_sensor(steady_ns))

    def _annunciate(self) -> list[Alarm]:
        (conditions, why, why_tag, suspect), result = self.estimator.signal, self.latest
        assert result is not None
        named = self.estimator.tags[why_tag] if why in _TAG_AT_FAULT else None
        if why == Why.GOOD and suspect >= 0:  # A negligible input gives no reason.
            named = self.estimator.tags[suspect]
        return self.annunciator.update(self.settings, conditions, result, named)

    def _sample_hard_sensor(self, now: Moment) -> Iterator[Notice]:
        """While it is trusted."""
        if self._trusted_ns and self._trusted_ns[0] <= now.steady_ns:
            # After a pause, the time of trust may be long over.
            if now.steady_ns < self._trusted_ns[-1] + 2 * self.settings.model.period_ns:
                for estimator in self._estimators():
                    scored = estimator.learning().add_hard_sensor(now.steady_ns)
                    if scored and estimator is self.estimator:
                        yield Notice("hard_sensor_sampled", self.settings.name, asdict(scored))
            self._trusted_ns = tuple(due_ns for due_ns in self._trusted_ns if due_ns > now.steady_ns)

    def _sample_reference(self, stamps_ns: Mapping[str, int], now: Moment) -> Iterator[Notice]:
        if (reference := self.settings.reference) is None or math.isnan((watch := self.estimator.reference).reading):
            return
        sample, stamp_ns = float(watch.reading), stamps_ns.get(reference.tag)
        self.arrivals.good_ns = int(watch.good_before_ns)  # It is not shown the ticks at which nothing changes.
        age_ns = 0 if stamp_ns is None else now.time_ns - stamp_ns
        late_ns = self.arrivals.late_ns(age_ns, now.steady_ns, self.settings.model.period_ns)
        if self.arrivals.is_new(sample, stamp_ns, now.steady_ns):
            taken_ns = now.time_ns - late_ns - reference.delay_ns
            try:
                notice = self.add_sample(sample, taken_ns, now)
            except InputError as refusal:
                details = {"sample": sample, "taken": format_time(taken_ns), "why": str(refusal)}
                notice = Notice("sample_refused", self.settings.name, details)  # type: ignore[arg-type]
            else:
                self.arrivals.took(sample, now.steady_ns)
            yield notice
