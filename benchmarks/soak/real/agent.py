"""The agent's process."""

import resource
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from benchmarks.soak.record import Footprint
from benchmarks.soak.site import FULL_DISK_BYTES


class AgentCommand:
    """`edge-agent run`, with one log for all its lives."""

    def __init__(self, config: Path) -> None:
        self.config = config
        self.log = config.with_name("agent.log")
        self.process: subprocess.Popen | None = None
        self._full = False
        self._waited_ns: dict[Path, int] = {}

    def start(self) -> None:
        command = [sys.executable, "-m", "edge_agent", "run", self.config]
        # By a pipe, which a full disk does not stop.
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
        threading.Thread(target=self._keep_log, args=(self.process.stdout,)).start()
        self.fill_disk(self._full)

    def fill_disk(self, full: bool) -> None:
        self._full = full
        if self.process and self.process.poll() is None:
            _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (FULL_DISK_BYTES if full else most, most))

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def footprint(self, at_s: float) -> Footprint | None:
        with suppress(OSError, KeyError, AttributeError):  # It has just been killed.
            folder = Path(f"/proc/{self.process.pid}")
            status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
            rss_mb = int(status["VmRSS"].split()[0]) * 1024 / 1e6
            return Footprint(at_s, rss_mb, len(list((folder / "fd").iterdir())), int(status["Threads"]))
        return None

    def waited_s(self) -> float:
        """The longest that one of its threads has waited for a core since the last call, as Linux counts it."""
        before = self._waited_ns
        with suppress(OSError, AttributeError):  # It has just been killed, or a thread has ended.
            files = [thread / "schedstat" for thread in Path(f"/proc/{self.process.pid}/task").iterdir()]
            self._waited_ns = {file: int(file.read_bytes().split()[1]) for file in files}
        return max((waited - before.get(file, 0) for file, waited in self._waited_ns.items()), default=0) / 1e9

    def _keep_log(self, pipe) -> None:
        with pipe, self.log.open("ab", buffering=0) as log:
            shutil.copyfileobj(pipe, log)
