"""`edge-agent`, which also prints a line for each garbage collection, and each use of Numba's compiler or cache."""

import gc
import time

from numba.core import event

from edge_agent.cli.main import main


class Compiler(event.Listener):
    def on_start(self, _: event.Event) -> None:
        print("compilation", time.time(), 0, flush=True)

    def on_end(self, _: event.Event) -> None:
        pass


def on_collection(phase: str, _: dict[str, int]) -> None:
    global began_s
    if phase == "start":
        began_s = time.thread_time()
    else:
        collections.append(f"collection {time.time()} {time.thread_time() - began_s}")


if __name__ == "__main__":
    collections: list[str] = []
    event.register("numba:compiler_lock", Compiler())
    gc.callbacks.append(on_collection)
    try:
        main()
    finally:
        print("", *collections, sep="\n")
