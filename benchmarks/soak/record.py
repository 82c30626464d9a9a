"""What a run saw. Times are seconds from its start, as are the values of the clock tags."""

from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.soak.schedule import Kind, Target


class Heard(NamedTuple):
    sensor: str
    seq: int
    tick_s: float
    good: bool
    value: float | None
    reason: str | None
    content: int  # A hash of every field but `backfill`.
    live: bool
    arrived_s: float


class Outage(NamedTuple):
    """It ends when a frozen process is continued, a killed peer serves again, or a killed agent is launched again."""

    target: Target
    kind: Kind
    began_s: float
    ended_s: float


class Footprint(NamedTuple):
    at_s: float
    rss_mb: float
    descriptors: int
    threads: int


@dataclass
class Record:
    warm_up_s: dict[str, float]  # By sensor.
    duration_s: float = 0.0
    heard: list[Heard] = field(default_factory=list)
    episodes: list[list[Outage]] = field(default_factory=list)
    footprints: list[Footprint] = field(default_factory=list)  # Of the agent's last process.
    mishaps: list[str] = field(default_factory=list)  # An exit, a traceback, a secret in the log, a backlog that stays.
