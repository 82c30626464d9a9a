"""python -m benchmarks.accuracy [EXPERIMENT …]: tables on standard output, progress on standard error."""

import argparse
import os
import platform
import re
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.accuracy import elman_paper, embedding, methods, rbf_paper, scaling, spike_guard
from benchmarks.accuracy.tasks import TASKS
from edge_agent.errors import InputError, did_you_mean

EXPERIMENTS: dict[str, Callable[[argparse.Namespace], None]] = {
    # First, since a child's peak memory is never reported as less than its parent's.
    "scaling": lambda given: scaling.run(given.record or list(scaling.RECORDS), given.released),
    "methods": lambda given: methods.run(given.task or list(TASKS), given.method or methods.METHODS, given.seed),
    "rbf-paper": lambda _: rbf_paper.run(),
    "elman-paper": lambda _: elman_paper.run(),
    "embedding": lambda given: embedding.run(given.task or list(TASKS)),
    "spike-guard": lambda given: spike_guard.run(given.task or list(TASKS)),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy")
    parser.add_argument("experiments", nargs="*", default=["methods"], help=f"{', '.join(EXPERIMENTS)} or all")
    parser.add_argument("--task", action="append", choices=TASKS, help="only this task; may be repeated")
    parser.add_argument("--method", action="append", choices=methods.METHODS, help="only this row of `methods`")
    parser.add_argument("--seed", type=int, default=0, help="of our methods in `methods`")
    parser.add_argument("--record", action="append", choices=scaling.RECORDS, help="only this row of `scaling`")
    parser.add_argument("--released", type=Path, help="a checkout of an earlier release, to run beside in `scaling`")
    given = parser.parse_args()
    for name in set(given.experiments) - {*EXPERIMENTS, "all"}:
        parser.error(f'There is no experiment "{name}". {did_you_mean(name, EXPERIMENTS)}')

    print(_machine())
    try:
        with threadpool_limits(1):
            for name, run in EXPERIMENTS.items():
                if name in given.experiments or "all" in given.experiments:
                    run(given)
    except InputError as error:
        parser.exit(2, f"{error}\n")


def _machine() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    processor = named[1] if named else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, one thread; Python {platform.python_version()}, {libraries}"


if __name__ == "__main__":
    main()
