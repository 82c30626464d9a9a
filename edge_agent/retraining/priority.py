"""Retraining gives way to the agent."""

import os
from contextlib import suppress
from pathlib import Path

_NICENESS = 10


def give_way() -> list[str]:
    """For the processor, and as the first to be ended if memory runs out. Returns any warning.

    Call it before NumPy is imported, since threads that exist already keep their priority.
    """
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        os.nice(_NICENESS)
    except PermissionError:
        return ["Warning: Retraining may not lower its priority. Add SystemCallFilter=setpriority to the unit."]
    return []
