"""What a tick or an operator's action produced."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.frame import Frame
from edge_agent.core.results import Results


class Moment(NamedTuple):
    """One instant on both of a frame's clocks."""

    time_ns: int
    steady_ns: int


@dataclass(frozen=True, slots=True)
class Notice:
    """An entry for the audit log."""

    event: str
    sensor: str
    details: Mapping[str, str | float | None]


class Outcome(NamedTuple):
    alarms: list[Alarm]  # The changes, oldest first.
    notices: list[Notice]


class Tick(NamedTuple):
    frame: Frame
    results: Results  # One for each sensor that was due.
    alarms: Sequence[Alarm] = ()  # The changes, oldest first.
    notices: Sequence[Notice] = ()
