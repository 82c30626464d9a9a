"""What an operator can do to a sensor. The control socket, OPC UA and every other caller pass these same values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from edge_agent.core.alarms.alarm import Alarm, AlarmState, Cause
from edge_agent.core.outcome import Moment, Notice, Outcome
from edge_agent.core.point import Point
from edge_agent.core.roles import Role
from edge_agent.core.tick.codes import Why
from edge_agent.durations import format_time
from edge_agent.errors import InputError, did_you_mean

LONGEST_COMMENT = 500  # In characters.

_ACCEPTABLE = Why.UNFAMILIAR, Why.OUTSIDE, Why.UPSET, Why.INPUTS_DISAGREE, Why.CONVICTED

ACTIONS: dict[str, type["Action"]] = {}  # By their command on the control socket.


class Refusal(InputError):
    """A refusal that belongs in the audit log."""

    def __init__(self, notice: Notice) -> None:
        super().__init__(notice.details["why"])
        self.notice = notice


@dataclass(frozen=True, kw_only=True)
class Action:
    command: ClassVar[str]
    role: ClassVar[Role] = Role.ENGINEER  # The least that may take it, on the dashboard or by OPC UA.

    sensor: str | None = None  # May be left out where there is only one.
    comment: str | None = None

    def __init_subclass__(cls) -> None:
        ACTIONS[cls.command] = cls

    def __post_init__(self) -> None:
        if len(self.comment or "") > LONGEST_COMMENT:
            raise InputError(f"The comment is too long. Write at most {LONGEST_COMMENT} characters.")

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        """Raises InputError, and changes nothing, if the action cannot be taken."""
        raise NotImplementedError

    def _noted(self, notice: Notice, **entered: str | float | None) -> Outcome:
        given = {name: value for name, value in {**entered, "comment": self.comment}.items() if value is not None}
        return Outcome([], [Notice(notice.event, notice.sensor, {**notice.details, **given})])

    def _changed(self, *alarms: Alarm) -> Outcome:
        outcome = Outcome(list(alarms), [])
        for alarm in alarms:
            notice = Notice(f"alarm_{alarm.event}", alarm.sensor, {"cause": alarm.cause.value})
            until = None if alarm.shelved_until_ns is None else format_time(alarm.shelved_until_ns)
            outcome.notices.extend(self._noted(notice, until=until).notices)
        return outcome


@dataclass(frozen=True, kw_only=True)
class Acknowledge(Action):
    command = "ack"
    role = Role.OPERATOR

    cause: str | None = None  # None means all of the sensor's alarms that wait.
    everything: bool = False  # Of every sensor.
    link: str | None = None  # Only the alarms under this lost connection.
    seen: str | None = None  # When the alarm that the user saw was raised.

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        # Shelved alarms are out of sight, so nobody has seen them to acknowledge.
        waiting = _causes(point, lambda alarm: not alarm.acknowledged and alarm.state is not AlarmState.SHELVED)
        waiting = [cause for cause in waiting if self.link in (None, point.annunciator.alarms[cause].link)]
        causes = waiting if self.cause is None else [_cause(self.cause)]
        if self.seen and any(point.annunciator.alarms[cause].fields()["raised"] != self.seen for cause in causes):
            raise InputError("That alarm has been raised again since you looked. Read it, then acknowledge it.")
        return self._changed(*(point.annunciator.acknowledge(cause, now, user, self.comment) for cause in causes))


@dataclass(frozen=True, kw_only=True)
class Shelve(Action):
    command = "shelve"
    role = Role.OPERATOR

    duration_ns: int
    cause: str | None = None

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        cause = _meant(point, self.cause, "standing", lambda alarm: alarm.state is not AlarmState.NORMAL)
        return self._changed(point.annunciator.shelve(cause, self.duration_ns, now, user, self.comment))


@dataclass(frozen=True, kw_only=True)
class Unshelve(Action):
    command = "unshelve"
    role = Role.OPERATOR

    cause: str | None = None

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        cause = _meant(point, self.cause, "shelved", lambda alarm: alarm.state is AlarmState.SHELVED)
        return self._changed(point.annunciator.unshelve(cause, now, user))


@dataclass(frozen=True, kw_only=True)
class BeginMaintenance(Action):
    command = "begin_maintenance"
    role = Role.OPERATOR

    duration_ns: int
    as_found: float | None = None

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        return self._noted(point.begin_maintenance(self.duration_ns, now), as_found=self.as_found)


@dataclass(frozen=True, kw_only=True)
class EndMaintenance(Action):
    command = "end_maintenance"
    role = Role.OPERATOR

    as_found: float | None = None
    as_left: float | None = None

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        return self._noted(point.end_maintenance(now), as_found=self.as_found, as_left=self.as_left)


@dataclass(frozen=True, kw_only=True)
class AddReference(Action):
    command = "reference"
    role = Role.OPERATOR

    sample: float
    taken_ns: int  # UTC.

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        if not 0 <= self.taken_ns < 2**62:
            raise InputError(f"That time is {'in the future' if self.taken_ns > 0 else 'long past'}. Check its date.")
        try:
            return self._noted(point.add_sample(self.sample, self.taken_ns, now))
        except InputError as error:
            why, taken = str(error), format_time(self.taken_ns)
            notice = Notice("sample_refused", point.settings.name, {"sample": self.sample, "taken": taken, "why": why})
            raise Refusal(notice) from None


@dataclass(frozen=True, kw_only=True)
class AcceptNormal(Action):
    command = "accept"

    undo: bool = False
    seen: int | None = None  # How many acceptances the user saw, so that two who undo take back only one.

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        name, estimator, latest = point.settings.name, point.estimator, point.latest
        if self.undo:
            if not estimator.learner or not len(estimator.learner.accepted):
                raise InputError(f'Nothing has been accepted for "{name}".')
            if self.seen not in (None, len(estimator.learner.accepted)):
                raise InputError(f'The acceptances of "{name}" have changed since you looked. Nothing was undone.')
            estimator.learner.undo_acceptance()
            return self._noted(Notice("acceptance_undone", name, {"left": len(estimator.learner.accepted)}))
        if latest is None or point.why not in _ACCEPTABLE:
            state = "there is no result yet" if latest is None else latest.reason or "its inputs are normal already"
            raise InputError(f'"{name}" has no new conditions to accept: {state}.')
        assert latest.value is not None
        hard = latest.hard if estimator.believes_hard_sensor else None
        estimator.learning().accept(latest.value, hard)
        details = {"was": latest.reason, "estimate": latest.value, "hard": latest.hard}
        return self._noted(Notice("normal_accepted", name, details))


@dataclass(frozen=True, kw_only=True)
class ForgetLearning(Action):
    command = "forget"

    def apply(self, point: Point, now: Moment, user: str) -> Outcome:
        state = point.estimator.state
        dropped = {"samples": int(state.adaptation.samples), "old_bias": float(state.reference.bias)}
        point.forget_learning()
        return self._noted(Notice("learning_reset", point.settings.name, dropped))


def _causes(point: Point, fits: Callable[[Alarm], bool]) -> list[Cause]:
    return [cause for cause, alarm in point.annunciator.alarms.items() if fits(alarm)]


def _cause(written: str) -> Cause:
    try:
        return Cause(written.lower().replace("-", "_"))
    except ValueError:
        raise InputError(f'There is no alarm "{written}". {did_you_mean(written, Cause)}') from None


def _meant(point: Point, written: str | None, kind: str, fits: Callable[[Alarm], bool]) -> Cause:
    """The cause that was named, or the only one that can be meant."""
    if written is not None:
        return _cause(written)
    if len(causes := _causes(point, fits)) != 1:
        raise InputError(
            f'"{point.settings.name}" has {len(causes) or "no"} {kind} alarms. '
            f"Name one after the sensor: {', '.join(causes or Cause)}."
        )
    return causes[0]
