"""python -m benchmarks.soak [--minutes 20] [--seed N]: progress on standard error, tables on standard output.

It exits with 1 if a check fails. Everything runs on loopback.
"""

import argparse
import asyncio
import json
import os
import platform
import sys
import tempfile
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from statistics import median

from benchmarks.soak.record import Record
from benchmarks.soak.run import soak
from benchmarks.soak.verdict import judge, recoveries_s

_OUTCOMES = {True: "pass", False: "FAIL", None: ""}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--keep", type=Path, help="a new folder, in which the logs, the state and all that was heard stay"
    )
    given = parser.parse_args()
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists. Name a new folder.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        record = asyncio.run(soak(folder, 60 * given.minutes, given.seed))
        (folder / "record.json").write_text(json.dumps(asdict(record)))

    checks = judge(record)
    print(f"Seed {given.seed}; {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[2]:.1f}\n")
    print("| Check | Found | Limit | |\n|---|---|---|---|")
    for check in checks:
        print(f"| {check.what} | {check.found} | {check.limit} | {_OUTCOMES[check.passed]} |")
    _print_faults(record)
    sys.exit(any(check.passed is False for check in checks))


def _print_faults(record: Record) -> None:
    """A fault's recovery is that of its episode."""
    kinds = defaultdict(list)
    for episode, recovery_s in zip(record.episodes, recoveries_s(record), strict=True):
        for outage in episode:
            kinds[f"{outage.target} {outage.kind}".capitalize()].append((outage.ended_s - outage.began_s, recovery_s))
    print("\n| Fault | Count | Longest, s | Median recovery, s | Slowest, s |\n|---|---|---|---|---|")
    for kind, rows in sorted(kinds.items()):
        lengths_s, times_s = zip(*rows, strict=True)
        print(f"| {kind} | {len(rows)} | {max(lengths_s):.0f} | {median(times_s):.1f} | {max(times_s):.1f} |")


if __name__ == "__main__":
    main()
