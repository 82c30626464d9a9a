"""When ticks are due. It reads no clock and never sleeps.

Ticks are timed on the monotonic clock and labelled with multiples of their period in UTC. Neither a stall nor a
step of the wall clock gives a burst: what was missed is counted and left out.
"""

import time
from collections.abc import Iterable
from typing import NamedTuple

from edge_agent.durations import SECOND_NS
from edge_agent.waking import COUNTS_SLEEP

# A smaller change between the two clocks is the jitter of reading them, or a correction not worth a tick's phase.
SMALLEST_STEP_NS = SECOND_NS // 20


class Instant(NamedTuple):
    monotonic_ns: int
    wall_ns: int
    asleep_ns: int = 0  # For how long the machine has been suspended, while the monotonic clock stood still.


def now() -> Instant:
    """The clocks at one moment. If the process was paused between the readings, they are taken again."""
    while True:
        before_ns, wall_ns = time.monotonic_ns(), time.time_ns()
        booted_ns, after_ns = time.clock_gettime_ns(COUNTS_SLEEP), time.monotonic_ns()
        if after_ns - before_ns < SMALLEST_STEP_NS // 10:
            return Instant(after_ns, wall_ns, booted_ns - after_ns)


class Beat(NamedTuple):
    period_ns: int
    time_ns: int  # See `Frame` for the two times.
    steady_ns: int
    missed: int  # Ticks of this period that were left out just before this one.


class Ticker:
    def __init__(self, start: Instant) -> None:
        self._wall_offset_ns = self._steady_offset_ns = start.wall_ns - start.monotonic_ns
        self._asleep_ns = start.asleep_ns
        self._due_ns: dict[int, int] = {}  # By period, on the monotonic clock.

    def set_periods(self, periods_ns: Iterable[int], at: Instant) -> None:
        """Periods that were there keep their rhythm."""
        self._due_ns = {
            period_ns: self._due_ns.get(period_ns) or self._on_grid_after(at.monotonic_ns, period_ns)
            for period_ns in sorted(periods_ns)
        }

    def next_due_ns(self, period_ns: int | None = None) -> int:
        """Of one period, or of any."""
        return min(self._due_ns.values()) if period_ns is None else self._due_ns[period_ns]

    def steady_ns(self, at: Instant) -> int:
        """With any sleep that the ticks have yet to follow, since an action may come first."""
        slept_ns = at.asleep_ns - self._asleep_ns
        return at.monotonic_ns + self._steady_offset_ns + (slept_ns if slept_ns >= SMALLEST_STEP_NS else 0)

    def resume(self, steady_ns: int, at: Instant) -> None:
        """Go on with the steady time of an earlier run."""
        self._steady_offset_ns = steady_ns - at.monotonic_ns - (at.asleep_ns - self._asleep_ns)

    def follow_sleep(self, at: Instant) -> int:
        """How long the machine has been suspended since the last call, or 0. That time counts as a stall."""
        slept_ns = at.asleep_ns - self._asleep_ns
        if slept_ns < SMALLEST_STEP_NS:
            return 0
        self._asleep_ns = at.asleep_ns
        self._wall_offset_ns += slept_ns
        self._steady_offset_ns += slept_ns
        self._due_ns = {period_ns: due_ns - slept_ns for period_ns, due_ns in self._due_ns.items()}
        return slept_ns

    def follow_wall_clock(self, at: Instant) -> int:
        """How far the wall clock has stepped, or 0. The next ticks move to its grid, by half a period at most."""
        step_ns = at.wall_ns - at.monotonic_ns - self._wall_offset_ns
        if abs(step_ns) < SMALLEST_STEP_NS:
            return 0
        self._wall_offset_ns += step_ns
        for period_ns, due_ns in self._due_ns.items():
            self._due_ns[period_ns] = self._on_grid_after(due_ns - period_ns // 2, period_ns)
        return step_ns

    def due(self, at: Instant) -> list[Beat]:
        """At most one tick for each period, shortest period first."""
        beats = []
        for period_ns, due_ns in self._due_ns.items():
            if due_ns <= at.monotonic_ns:
                missed = (at.monotonic_ns - due_ns) // period_ns
                due_ns += missed * period_ns
                self._due_ns[period_ns] = due_ns + period_ns
                beats.append(Beat(period_ns, due_ns + self._wall_offset_ns, due_ns + self._steady_offset_ns, missed))
        return beats

    def _on_grid_after(self, monotonic_ns: int, period_ns: int) -> int:
        return monotonic_ns + period_ns - (monotonic_ns + self._wall_offset_ns) % period_ns
