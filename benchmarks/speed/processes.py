"""Child processes, and what each costs."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from benchmarks.speed.figures import Mismatch

ROOT = Path(__file__).parents[2]
_PATIENCE_S = 240

_Found = TypeVar("_Found")


class Process:
    def __init__(self, popen: subprocess.Popen[bytes], log: Path, started_s: float) -> None:
        self.popen, self.log, self.started_s = popen, log, started_s

    def cpu_s(self) -> float:
        """Of all its threads, user and system. This is Linux's id for a process's CPU clock."""
        return time.clock_gettime(~self.popen.pid << 3 | 2)

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6

    def written_mb(self) -> float:
        """What it has given the disk to write so far."""
        return int(re.findall(r"\nwrite_bytes: (\d+)", Path(f"/proc/{self.popen.pid}/io").read_text())[0]) / 1e6

    def until(self, condition: Callable[[], _Found]) -> _Found:
        deadline_s = time.monotonic() + _PATIENCE_S
        while not (found := condition()):
            if self.popen.poll() is not None or time.monotonic() > deadline_s:
                raise Mismatch(f"{self.log.stem} did not get going:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.1)
        return found

    def stop(self) -> None:
        self.popen.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(20)
        self.popen.kill()
        self.popen.wait()


def environment_of(checkout: Path) -> dict[str, str]:
    """For Python to run that checkout. An installed program has its bytecode."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {"PYTHONPATH": str(checkout)}


@contextmanager
def running(
    log: Path, *command: object, env: Mapping[str, str] | None = None, checkout: Path = ROOT
) -> Iterator[Process]:
    env = {**environment_of(checkout), **(env or {})}
    with log.open("wb") as output:
        started_s = time.time()
        popen = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, cwd=checkout, env=env)
    process = Process(popen, log, started_s)
    try:
        yield process
    finally:
        process.stop()


def program(name: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.speed.programs.{name}"]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
