"""The clock by which results expire.

The monotonic clock stands still while the machine is suspended, and a request can come before the tick loop has woken
and replaced the results. Until it has, the sleep counts here.
"""

import time

COUNTS_SLEEP = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

_followed_ns = time.clock_gettime_ns(COUNTS_SLEEP) - time.monotonic_ns()


def expiry_clock_ns() -> int:
    return max(time.clock_gettime_ns(COUNTS_SLEEP) - _followed_ns, time.monotonic_ns())


def note_followed(asleep_ns: int) -> None:
    """The ticks have made up for so much sleep since the boot."""
    global _followed_ns
    _followed_ns = asleep_ns
