"""`edge-agent` of whichever checkout is on the path, which prints `pause TIME SECONDS` for each garbage collection."""

import gc
import time

from edge_agent.cli.main import main

began_s = 0.0


def on_collection(phase: str, _: dict[str, int]) -> None:
    global began_s
    if phase == "start":
        began_s = time.thread_time()
    else:
        pauses.append((time.time(), time.thread_time() - began_s))


if __name__ == "__main__":
    pauses: list[tuple[float, float]] = []
    gc.callbacks.append(on_collection)
    try:
        main()
    finally:
        print("", *(f"pause {at_s} {lasted_s}" for at_s, lasted_s in pauses), sep="\n")
