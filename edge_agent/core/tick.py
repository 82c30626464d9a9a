"""Everything that one tick produced."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_agent.core.alarm import Alarm
from edge_agent.core.frame import Frame
from edge_agent.core.result import Result


@dataclass(frozen=True, slots=True)
class Tick:
    frame: Frame
    results: Sequence[Result]  # One for each sensor that was due.
    alarms: Sequence[Alarm] = ()  # The changes, oldest first.
    shadows: Sequence[Result] = ()  # Of candidate models. Never published as estimates.
