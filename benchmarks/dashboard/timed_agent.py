"""`edge-agent` of whichever checkout is on the path, which prints `tick DUE LATE` in seconds for each tick."""

import time
from typing import Any

from edge_agent.cli.main import main
from edge_agent.core.engine import Engine

if __name__ == "__main__":
    step, ticks = Engine.step, []

    def timed_step(engine: Engine, frame: Any) -> Any:
        ticks.append(f"tick {frame.time_ns / 1e9} {(time.time_ns() - frame.time_ns) / 1e9}")
        return step(engine, frame)

    Engine.step = timed_step  # type: ignore[method-assign, assignment]
    try:
        main()
    finally:
        print("", *ticks, sep="\n")
