"""What can go wrong in a simulated plant, and when."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class FaultKind(StrEnum):
    SENSOR_DRIFT = "sensor_drift"  # A gain error in the hard sensor.
    INPUT_DRIFT = "input_drift"  # A gain error in `tag`.
    FROZEN = "frozen"  # `tag` repeats its last reading.
    BLOCKAGE = "blockage"  # Coal chokes the mill's nozzle ring; `size` is the share of its area that is lost.
    STOP = "stop"  # An orderly shutdown, and a start-up when the fault ends.


@dataclass(frozen=True, slots=True)
class Fault:
    """Grows evenly from nothing at `at_s` to `size` over `ramp_s`, and is gone `lasts_s` after it began."""

    kind: FaultKind
    at_s: float = 0.0
    size: float = 0.1
    ramp_s: float = 0.0
    lasts_s: float = math.inf
    tag: str | None = None

    def active(self, time_s: float) -> bool:
        return self.at_s <= time_s < self.at_s + self.lasts_s

    def size_at(self, time_s: float) -> float:
        if not self.active(time_s):
            return 0.0
        return self.size * min(1.0, (time_s - self.at_s) / self.ramp_s) if self.ramp_s else self.size


def of_kind(faults: Iterable[Fault], kind: FaultKind) -> list[Fault]:
    return [fault for fault in faults if fault.kind == kind]
