"""An alarm's life cycle, after ISA-18.2. Each sensor has one alarm per cause."""

from dataclasses import dataclass, replace
from enum import StrEnum

from edge_agent.core.result import Word
from edge_agent.durations import format_time


class Cause(Word):
    DRIFT = "drift"  # The hard sensor and the estimate disagree.
    HARD_SENSOR = "hard_sensor"  # The hard sensor has failed or is frozen.
    INPUT = "input"  # An input reads wrong or is frozen.
    PROCESS = "process"  # The plant no longer behaves as it did in training.
    NO_ESTIMATE = "no_estimate"  # The estimate has been bad for a while.


# On OPC UA's scale of 1 to 1000.
SEVERITY = {Cause.DRIFT: 700, Cause.HARD_SENSOR: 700, Cause.PROCESS: 500, Cause.INPUT: 500, Cause.NO_ESTIMATE: 300}


class AlarmState(StrEnum):
    NORMAL = "normal"
    ACTIVE = "active"
    ACKNOWLEDGED = "acknowledged"
    RETURNED = "returned"  # Back to normal, and not yet acknowledged.
    SHELVED = "shelved"
    SUPPRESSED = "suppressed"  # The plant is stopped or the instrument is under maintenance.


class Event(StrEnum):
    RAISED = "raised"
    CLEARED = "cleared"
    ACKNOWLEDGED = "acknowledged"
    SHELVED = "shelved"
    UNSHELVED = "unshelved"
    SUPPRESSED = "suppressed"
    UNSUPPRESSED = "unsuppressed"
    REWORDED = "reworded"  # Still active, with another suspect or other advice.


# Shelving and suppression hide this cycle and do not stop it.
NEXT_STATE = {
    (AlarmState.NORMAL, Event.RAISED): AlarmState.ACTIVE,
    (AlarmState.ACTIVE, Event.ACKNOWLEDGED): AlarmState.ACKNOWLEDGED,
    (AlarmState.ACTIVE, Event.CLEARED): AlarmState.RETURNED,
    (AlarmState.ACKNOWLEDGED, Event.CLEARED): AlarmState.NORMAL,
    (AlarmState.ACKNOWLEDGED, Event.RAISED): AlarmState.ACTIVE,  # Another tag is at fault now.
    (AlarmState.ACKNOWLEDGED, Event.UNSHELVED): AlarmState.ACTIVE,
    (AlarmState.RETURNED, Event.ACKNOWLEDGED): AlarmState.NORMAL,
    (AlarmState.RETURNED, Event.RAISED): AlarmState.ACTIVE,
}


@dataclass(frozen=True, slots=True)
class Alarm:
    """One alarm as its last event left it. Every change is a new value."""

    sensor: str
    cause: Cause
    cycle: AlarmState = AlarmState.NORMAL  # Its place in NEXT_STATE.
    shelved_until_ns: int | None = None
    suppressed: bool = False
    message: str = ""  # What is wrong and what to do.
    suspect: str | None = None
    raised_ns: int | None = None
    event: Event | None = None
    time_ns: int = 0  # Of the event.
    user: str | None = None  # Who caused the event, or else whose acknowledgement or shelf still stands.
    comment: str | None = None
    link: str | None = None  # The connection whose loss raised it.
    # When a drift alarm was raised. A later wording repeats them.
    raised_residual: float | None = None
    raised_estimate: float | None = None

    @property
    def active(self) -> bool:
        return self.cycle in (AlarmState.ACTIVE, AlarmState.ACKNOWLEDGED)

    @property
    def acknowledged(self) -> bool:
        return self.cycle in (AlarmState.NORMAL, AlarmState.ACKNOWLEDGED)

    @property
    def severity(self) -> int:
        return SEVERITY[self.cause]

    @property
    def state(self) -> AlarmState:
        """What the operator is shown."""
        if self.shelved_until_ns is not None:
            return AlarmState.SHELVED
        if self.suppressed and self.cycle is not AlarmState.NORMAL:
            return AlarmState.SUPPRESSED
        return self.cycle

    def after(self, event: Event, time_ns: int, user: str | None = None, comment: str | None = None) -> "Alarm":
        cycle = NEXT_STATE.get((self.cycle, event), self.cycle)
        if user is None and (cycle is AlarmState.ACKNOWLEDGED or self.shelved_until_ns is not None):
            user, comment = self.user, self.comment
        link = (
            None if event is Event.RAISED or (event is Event.SHELVED and self.cycle is AlarmState.NORMAL) else self.link
        )
        return replace(self, cycle=cycle, event=event, time_ns=time_ns, user=user, comment=comment, link=link)

    def closed(self, time_ns: int) -> "Alarm":
        """Its last event. It needs no acknowledgement, since none could be given."""
        return Alarm(
            self.sensor,
            self.cause,
            message="The sensor was removed.",
            suspect=self.suspect,
            raised_ns=self.raised_ns,
            event=Event.CLEARED,
            time_ns=time_ns,
        )

    def fields(self) -> dict[str, str | int | bool | None]:
        """The published form."""
        return {
            "time": format_time(self.time_ns),
            "sensor": self.sensor,
            "cause": self.cause,
            "event": self.event,
            "state": self.state,
            "active": self.active,
            "acknowledged": self.acknowledged,
            "severity": self.severity,
            "message": self.message,
            "suspect": self.suspect,
            "raised": None if self.raised_ns is None else format_time(self.raised_ns),
            "shelved_until": None if self.shelved_until_ns is None else format_time(self.shelved_until_ns),
            "user": self.user,
            "comment": self.comment,
        }
