"""python -m benchmarks.soak real|simulated|year [--faults N] [--seed N] [--keep FOLDER]

It exits with 1 if the rule was broken, and with 2 if the agent was only slow, which a busy machine can cause.
"""

import argparse
import os
import pickle
import platform
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.soak.checker import judge
from benchmarks.soak.record import Lag, Outage, Record, Seen, Setting, trace
from benchmarks.soak.simulated import run as simulated
from benchmarks.soak.storm import Plan

_FAULTS = {"real": 1000, "simulated": 10_000, "year": 2000}
_SHOWN_BREACHES = 3


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__.partition("\n\n")[2])
    parser.add_argument("run", choices=_FAULTS)
    parser.add_argument("--faults", type=int, help=f"by default {_FAULTS}. A year with fewer is shorter")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder, in which the logs, the state and the record stay")
    given = parser.parse_args()
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists. Name a new folder.")
    if "PYTHONHASHSEED" not in os.environ:  # The order of a set decides which of two writes comes first.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": str(given.seed)})
    began_s = time.monotonic()
    with tempfile.TemporaryDirectory(dir=None if given.run == "real" else simulated.scratch()) as scratch:
        try:
            record = _run(given.run, Path(scratch), given.faults or _FAULTS[given.run], given.seed, bool(given.keep))
            if given.keep:
                Path(scratch, "record.pickle").write_bytes(pickle.dumps(record))
        finally:
            if given.keep:
                shutil.copytree(scratch, given.keep, ignore=shutil.ignore_patterns("*.sock"))
    checks = judge(record)
    _print_run(record, given.run, given.seed, time.monotonic() - began_s)
    print("\n| Check | Found | |\n|---|---|---|")
    for check in checks:
        outcome = "pass" if not check.breaches else "SLOW" if check.load_can_cause else "FAIL"
        print(f"| {check.what} | {check.found} | {outcome} |")
    if failed := [check for check in checks if check.breaches]:
        for check in failed:
            print(f"\n{check.what}:", *check.breaches[:_SHOWN_BREACHES], sep="\n  ")
        sys.exit(2 if all(check.load_can_cause for check in failed) else 1)


def _print_run(record: Record, run: str, seed: int, took_s: float) -> None:
    (setting,), outages = record[Setting], record[Outage]
    lasted_s = max((seen.at_s for seen in record[Seen]), default=0)
    lasted = f"{lasted_s / 86_400:.0f} days" if run == "year" else f"{lasted_s / 60:.0f} min"
    print(f"Seed {seed}: {len(outages):,} faults in {lasted}. Times below are in units of {setting.pace.unit_s:g} s.")
    machine = f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[2]:.1f}"
    print(f"It took {took_s:.0f} s, and {sum(os.times()[:4]):.0f} s of CPU; {machine}.")
    if run == "real":
        for who in ("plant", "agent"):
            lags_s = [lag.ended_s - lag.began_s for lag in record[Lag] if lag.who == who]
            print(f"The machine kept the {who} waiting for {sum(lags_s):.1f} s in all.")
    else:
        print(f"Trace {trace(record)}.")
    print("\n| Target | Faults |\n|---|---|")
    for target in sorted({outage.target for outage in outages}):
        kinds = Counter(outage.kind for outage in outages if outage.target is target)
        print(f"| {target} | {', '.join(f'{kind} {count}' for kind, count in sorted(kinds.items()))} |")


def _run(run: str, folder: Path, faults: int, seed: int, log: bool) -> Record:
    if run == "real":
        from benchmarks.soak.real.run import MENU, soak

        return soak(folder, Plan(seed, faults, MENU, longest=20, pause=0.3, calm=1))
    if run == "simulated":
        pace, plan = simulated.SECONDS, Plan(seed, faults, simulated.MENU, longest=100, pause=1)
    else:
        lasts = 365 * 24 * faults / _FAULTS["year"]
        pace, plan = simulated.HOURS, Plan(seed, faults, simulated.MENU, longest=50, pause=2, lasts=lasts)
    return simulated.simulate(folder, pace, plan, log=log)


if __name__ == "__main__":
    main()
