"""What a run saw. Times are as in `truth`, but `label_s` is by the agent's clock, which may have been stepped."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

from benchmarks.soak.schedule import Kind, Target
from benchmarks.soak.truth import Pace


class Output(StrEnum):
    MQTT = "MQTT"
    SPARKPLUG = "Sparkplug"
    HOST = "Sparkplug host"  # A value as it stood when the host let go of it.
    SERVER = "OPC UA read"
    SUBSCRIPTION = "OPC UA subscription"
    WRITE_BACK = "write-back"
    DASHBOARD = "dashboard"
    METRICS = "/metrics"
    STATUS = "status"
    RECORDER = "recorder"


class Setting(NamedTuple):
    pace: Pace
    epoch_s: float  # The start of the run, in seconds since 1970.
    sensors: tuple[str, ...]  # Those that are always there.
    models: dict[str, str]  # Each file's id.
    outputs: tuple[Output, ...]
    storing_s: float  # A result that is made so shortly before a kill may not have reached the disk.
    transit_s: float  # What a message may spend between the agent and the observer.


class Seen(NamedTuple):
    """A result. A field that the output does not have is None."""

    output: Output
    sensor: str
    at_s: float  # When it arrived. Where it is asked for, when it was asked for, so a slow answer counts for nothing.
    live: bool
    label_s: float | None
    quality: str
    value: float | None
    seq: int | None = None
    model: str | None = None
    raw: float | None = None
    hard: float | None = None
    best: float | None = None
    best_quality: str | None = None
    drift: str | None = None
    health: str | None = None


class Change(NamedTuple):
    """Of an alarm."""

    output: Output
    sensor: str
    cause: str
    label_s: float
    state: str
    event: str
    seq: int | None
    acknowledged: bool | None


class Shown(NamedTuple):
    """The state of every alarm that is not normal, by sensor and cause, at some moment between the two times."""

    output: Output
    from_s: float
    to_s: float
    states: dict[tuple[str, str], str]


class Status(NamedTuple):
    asked_s: float
    answered_s: float
    facts: dict[str, Any]


class Action(NamedTuple):
    command: str
    way: str
    asked_s: float
    answered_s: float
    outcome: str  # confirmed, refused, unsaved or unanswered.
    sets: dict[str, Any]  # The facts of a `Status` that it may change, each with its value if it was confirmed.
    audited: dict[str, Any] | None  # What its line in the audit log must hold.
    lasts_s: float


class Audited(NamedTuple):
    label_s: float
    entry: dict[str, Any]


class Outage(NamedTuple):
    """It ends when a frozen process is continued, a killed peer serves again, or a killed agent is launched again."""

    target: Target
    kind: Kind
    began_s: float
    ended_s: float
    step_s: float = 0.0  # Of the agent's clock.


class Recovery(NamedTuple):
    ended_s: float  # The end of an episode's last fault.
    took_s: float  # Infinite if it did not come.


class Footprint(NamedTuple):
    at_s: float
    rss_mb: float
    descriptors: int
    threads: int | None  # The simulation has none.
    blocks: int | None = None  # That Python has allocated. Only the simulation can tell.


class Lag(NamedTuple):
    """The machine kept a process waiting."""

    began_s: float
    ended_s: float
    who: str = "plant"  # With its observers. Or the "station" that subscribes to the agent, or the "agent".


class Mishap(NamedTuple):
    """An exit, a traceback, a secret in the log, a message that breaks its protocol, a backlog that stays."""

    at_s: float
    what: str


class Record:
    """`record[Seen]` lists the events of that kind, in their order."""

    def __init__(self, events: Iterable[tuple] = ()) -> None:
        self._events = defaultdict(list)
        for event in events:
            self.note(event)

    def note(self, event: tuple) -> None:
        self._events[type(event)].append(event)

    def __getitem__(self, kind: type) -> list:
        return self._events[kind]


def trace(record: Record) -> str:
    """A digest of all that was seen and done, with its times to the nanosecond."""
    events = [record[kind] for kind in (Seen, Change, Shown, Status, Action, Outage)]
    return hashlib.sha256(repr(events).encode()).hexdigest()[:16]
