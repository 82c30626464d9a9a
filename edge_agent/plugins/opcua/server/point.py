"""What the server holds of one soft sensor: its latest result, for as long as that is fresh, and its alarms."""

import math
import time
from datetime import datetime
from typing import NamedTuple, cast

from asyncua import ua

from edge_agent.core.alarms.alarm import Alarm, Cause
from edge_agent.core.result import Drift, Result
from edge_agent.core.results import Results
from edge_agent.durations import to_datetime
from edge_agent.plugins.opcua.server.variables import Sample, Variable
from edge_agent.ports import SensorInfo

HEARTBEAT_WRAP = 2**15  # Fits whatever 16-bit register a DCS copies it to.


class Absence(NamedTuple):
    """Why there is no result."""

    status: int
    reason: str


STARTING = Absence(ua.StatusCodes.BadWaitingForInitialData, "waiting for the first tick")
LATE = Absence(ua.StatusCodes.BadNoCommunication, "the agent's tick is overdue")
STOPPED = Absence(ua.StatusCodes.BadOutOfService, "the agent has stopped")


class Point:
    __slots__ = ("_place", "_result", "absence", "alarms", "expires_ns", "heartbeat", "info", "time")

    def __init__(self, info: SensorInfo) -> None:
        self.info = info
        self.alarms: dict[Cause, Alarm] = {}
        self.heartbeat = 0
        self.withdraw(STARTING)

    def withdraw(self, absence: Absence) -> None:
        drift = Drift.ALARM if self.alarm(Cause.DRIFT).active else Drift.SUSPENDED
        self._result: Result | Results = Result.absent(
            time.time_ns(), self.info.name, self.info.model, absence.reason, drift
        )
        self.time = to_datetime(self._result.time_ns)
        self.absence: Absence | None = absence
        self.expires_ns: float = math.inf

    def show(self, results: Results, place: int, tick_time: datetime, expires_ns: int) -> None:
        self._result, self._place = results, place
        self.time, self.absence, self.expires_ns = tick_time, None, expires_ns
        self.heartbeat = (self.heartbeat + 1) % HEARTBEAT_WRAP

    @property
    def result(self) -> Result:
        """Made only if a client asks for it."""
        if type(self._result) is Results:
            self._result = self._result[self._place]
        return cast(Result, self._result)

    def alarm(self, cause: Cause) -> Alarm:
        return self.alarms.get(cause) or Alarm(self.info.name, cause)

    def sample(self, variable: Variable) -> Sample:
        sample = variable.sample(self.result)
        # A bad status takes the value away, and a DCS must not read that as an alarm that has cleared.
        if self.absence is None or variable.plain or sample[0] is True:
            return sample
        return None, self.absence.status
