"""What is true in the plant, as a function of time. Times are seconds from the start of a run, on a true clock.

A clock tag's value is the time at which it was taken, and a clock sensor's estimate is its one input, so each result
tells the age of its input. The flow is 2·feed + dp, and each of its two models is off by a known amount. A value that
the plant disowns, as with a bad status, is one that is never true.
"""

import math
from typing import NamedTuple

NAME = "soak"
PREFIX = "softsensors"
GROUP = "Plant"
FIELD_NODE = "PLC"
CLOCKS = ("opcua_clock", "mqtt_clock", "dated_clock", "sparkplug_clock")
FLOW = "flow"  # Operators act on it.
SPARE = "spare"  # Its twin, which reloads add and remove, and which learns from the lab's tag.
MODEL_ERRORS = {"first.npz": 1.0, "second.npz": -0.6}
GROSS_ERROR = 40.0  # Of an instrument that fails and says nothing.


class Pace(NamedTuple):
    """Faults, timeouts and the process itself are measured in `unit_s`."""

    period_s: float
    scan_s: float  # How often the plant takes new values.
    unit_s: float = 1.0

    def scanned_s(self, at_s: float) -> float:
        return math.floor(at_s / self.scan_s + 1e-6) * self.scan_s

    def clock(self, at_s: float) -> float:
        return at_s / self.unit_s

    def feed(self, at_s: float) -> float:
        return 40 + 3 * math.sin(self.clock(at_s) / 370)

    def dp(self, at_s: float) -> float:
        return 20 + 2 * math.sin(self.clock(at_s) / 230)

    def flow(self, at_s: float) -> float:
        return 2 * self.feed(at_s) + self.dp(at_s)


def disowned(value: float) -> float:
    return -1 - value
