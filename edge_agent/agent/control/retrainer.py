"""Retraining for a user who has no shell. A child process does the work, so a tick waits for none of it."""

import asyncio
import json
import os
import pickle
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE
from typing import Any, Literal, NamedTuple

import structlog

from edge_agent.agent.state.choices import handed_over
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import format_time
from edge_agent.errors import InputError

_COMMAND = (sys.executable, "-P", "-m", "edge_agent.retraining")  # -P keeps the working directory off the path.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
_LONGEST_LINE = 2**20

log = structlog.get_logger()


class Job(NamedTuple):
    """The arguments of `retraining.candidate.retrain`."""

    settings: SensorSettings
    state_dir: Path
    same_hard_sensor: Sequence[str]
    request: Mapping[str, Any]


@dataclass(slots=True)
class Retraining:
    """A sensor's latest, as `status --json` gives it."""

    user: str
    in_service: str  # The model that it is scored against. Another may have taken its place since.
    started: str
    ended: str | None = None
    state: Literal["running", "done", "refused", "stopped"] = "running"
    step: str = "Starting"
    done: float = 0.0
    notes: list[str] = field(default_factory=list)
    refusal: str | None = None
    score: dict[str, Any] | None = None  # On the ticks that were held back.
    scored_from: str | None = None


class Retrainer:
    def __init__(self, tasks: asyncio.TaskGroup, shadow: Callable[[str, str, str], Awaitable[object]]) -> None:
        """`shadow` takes the user, the sensor and the id of the model that was handed over."""
        self.latest: dict[str, Retraining] = {}
        self._tasks = tasks
        self._shadow = shadow
        self._training: asyncio.Task[str] | None = None

    def start(self, job: Job, user: str) -> None:
        """One at a time, since each may take a gigabyte."""
        for sensor, other in self.latest.items():
            if other.state == "running":
                raise InputError(f'{other.user} is retraining "{sensor}". Wait for that to end, or stop it.')
        self.latest[job.settings.name] = news = Retraining(user, job.settings.model.id, format_time(time.time_ns()))
        self._training = asyncio.create_task(_train(job, news))
        self._tasks.create_task(self._finish(self._training, job, news))

    def stop(self, sensor: str, user: str) -> None:
        news = self.latest.get(sensor)
        if not (news and news.state == "running" and self._training and self._training.cancel()):
            raise InputError(f'"{sensor}" is not being retrained.')
        news.refusal = f"It was stopped by {user}."

    async def _finish(self, training: asyncio.Task[str], job: Job, news: Retraining) -> None:
        sensor = job.settings.name
        try:
            await self._shadow(news.user, sensor, await training)
            news.state = "done"
        except InputError as refusal:
            news.state, news.refusal = "refused", str(refusal)
        except asyncio.CancelledError:
            if not news.refusal:  # The agent is stopping.
                raise
            news.state = "stopped"
        finally:
            news.ended = format_time(time.time_ns())
            if news.score:
                await asyncio.to_thread(_remove, handed_over(job.state_dir, news.score["model"]))
        log.info("retraining_ended", sensor=sensor, state=news.state, why=news.refusal)


async def _train(job: Job, news: Retraining) -> str:
    """The id of the model that the child has handed over. Raises InputError."""
    order = await asyncio.to_thread(pickle.dumps, job)
    try:
        child = await asyncio.create_subprocess_exec(
            *_COMMAND, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=os.environ | _ONE_THREAD, limit=_LONGEST_LINE
        )
    except OSError as error:
        raise InputError(f"Retraining could not be started: {error.strerror}.") from None
    assert child.stdin and child.stdout and child.stderr
    try:
        child.stdin.write(order)
        child.stdin.close()
        refusal, errors, _ = await asyncio.gather(_follow(child.stdout, news), child.stderr.read(), child.wait())
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if refusal:
        raise InputError(refusal)
    if child.returncode == -signal.SIGKILL:
        raise InputError("Retraining was killed, most likely for want of memory. Give it a later start.")
    if child.returncode or not news.score:
        log.error("retraining_failed", exit_code=child.returncode, output=errors.decode(errors="replace")[-4000:])
        raise InputError("Retraining failed. The agent's log has the error, as retraining_failed.")
    return str(news.score["model"])


async def _follow(lines: asyncio.StreamReader, news: Retraining) -> str | None:
    """Returns the child's refusal, if any."""
    refusal = None
    while (line := await lines.readline()).endswith(b"\n"):  # A kill may cut the last one short.
        match json.loads(line):
            case {"step": step, "done": done}:
                news.step, news.done = step, done
            case {"note": note}:
                news.notes.append(note)
            case {"score": score, "scored_from_ns": scored_from_ns}:
                news.score, news.scored_from = score, format_time(scored_from_ns)
            case {"refusal": refusal}:
                pass
    return refusal


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
