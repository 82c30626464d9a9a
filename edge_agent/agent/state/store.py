"""Keeping the engine's state and the audit log on disk, off the event loop. A failing disk stops no estimate."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any

import structlog

from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.agent.state.choices import Decision
from edge_agent.durations import SECOND_NS
from edge_agent.storage.audit import append_audit, is_audited
from edge_agent.storage.checkpoint import (
    DamagedCheckpoint,
    Draft,
    encode_part,
    load_checkpoint,
    save_checkpoint,
    set_aside,
    spare_of,
)
from edge_agent.storage.formats import Format

CHECKPOINT_FILE = "checkpoint"
AUDIT_FILE = "audit.jsonl"

# The periodic checkpoint and its spare write no more than this, which is 22 GB a day, so that a flash disk lasts.
MOST_BYTES_PER_S = 250_000
# A flood of alarms may spend this share of a core on checkpoints.
_DUTY = 0.05
_LEAST_REST_S = 0.1
_BYTES_PER_TURN = 150_000  # Under a millisecond's work. Then a tick that is due gets its turn.
_MOST_AMENDED = 1000  # Sensors. Each turn of an amendment waits for the disk, and a new checkpoint only once.
_UNUSABLE = DamagedCheckpoint, ValueError, OSError

log = structlog.get_logger()


def take_up(path: Path, form: Format[Any], restore: Callable[[Any], None], warnings: Warnings, loss: str) -> None:
    """Hand what was saved, if anything, to `restore`, which may raise ValueError. `loss` says what damage costs."""
    try:
        if (saved := load_checkpoint(path, form)) is not None:
            restore(saved)
    except _UNUSABLE as error:
        kept = ""
        with suppress(OSError):
            kept = f" It is kept as {set_aside(path).name}."
        with suppress(*_UNUSABLE):
            if (saved := load_checkpoint(spare_of(path), form)) is not None:
                with suppress(OSError):  # At once, or a start that fails now would leave the next one with nothing.
                    save_checkpoint(path, saved, form)
                restore(saved)
                loss = "Its spare copy was used, and nothing is lost. Check the disk."
        cause = error.strerror if isinstance(error, OSError) else error
        warnings.report(
            "state_damaged", f"{path} could not be used: {cause}.{kept} {loss}", about=path.name, lasts_s=86_400
        )


class StateStore:
    """`snapshot` gives the parts for the sensors that are named, or for all.

    All are saved periodically. In between, only those that are said to have changed are added to that checkpoint.
    """

    def __init__(
        self,
        state_dir: Path,
        snapshot: Callable[[Collection[str] | None], Iterable[tuple[str, Any]]],
        warnings: Warnings,
        every_ns: int,
    ) -> None:
        self.every_ns = every_ns
        self.counters = {"checkpoints_total": 0, "checkpoint_failures_total": 0}
        self._state_dir = state_dir
        self._snapshot = snapshot
        self._warnings = warnings
        self._wanted = asyncio.Event()
        self._changed: set[str] = set()
        self._all_changed = True
        self._amendable: Draft | None = None
        self._whole_bytes, self._whole_at_s = 0, time.monotonic()  # Of the last checkpoint of all.
        self._writing = asyncio.Lock()
        self._begun = self._finished = 0
        self._cost_s = 0.0
        # One thread, so that a write that was cancelled cannot land after a newer one.
        self._disk = ThreadPoolExecutor(1, "store")

    def save_soon(self, sensors: Iterable[str] | None = None) -> None:
        """These, or all."""
        self._changed.update(sensors or ())
        self._all_changed |= sensors is None
        self._wanted.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._due_in_s()):
                    await self._wanted.wait()
            await self.save(())
            await asyncio.sleep(max(_LEAST_REST_S, self._cost_s / _DUTY))

    def _due_in_s(self) -> float:
        every_s = max(self.every_ns / SECOND_NS, 2 * self._whole_bytes / MOST_BYTES_PER_S)
        return self._whole_at_s + every_s - time.monotonic()

    async def save(self, sensors: Iterable[str] | None = None) -> None:
        """Returns once their present state is on disk, or the failure is reported. Callers that wait share a write."""
        self.save_soon(sensors)
        asked_after = self._begun
        async with self._writing:
            if self._finished > asked_after:
                return
            self._begun += 1
            self._wanted.clear()
            began_s = time.process_time()
            path = self._state_dir / CHECKPOINT_FILE
            # Unless this write succeeds, the next one is of all.
            draft, changed = None if self._all_changed or self._due_in_s() <= 0 else self._amendable, self._changed
            self._amendable, self._changed, self._all_changed = None, set(), False
            try:
                if not (draft and await self._amend(draft, changed)):
                    await self._write(draft := Draft(path))
            except OSError as error:
                self.counters["checkpoint_failures_total"] += 1
                self._warnings.report(
                    "checkpoint_failed",
                    f"State cannot be saved to {path}: {error.strerror}. Estimates go on, but a restart would forget"
                    " alarms and acknowledgements from now on. Check the disk and its free space.",
                )
            else:
                self._amendable = draft
                self.counters["checkpoints_total"] += 1
                self._warnings.clear("checkpoint_failed")
            self._finished = self._begun
            self._cost_s = min(time.process_time() - began_s, 0.25)

    async def _amend(self, draft: Draft, sensors: Collection[str]) -> bool:
        """False if it is time for a new checkpoint, or this one can no longer be written to."""
        if len(sensors) > _MOST_AMENDED or draft.size_bytes > 2 * self._whole_bytes:
            return False
        try:
            for parts in _in_turns(starmap(encode_part, self._snapshot(sensors))):
                await asyncio.wrap_future(self._disk.submit(draft.amend, parts))
        except OSError:
            return False
        return True

    async def _write(self, draft: Draft) -> None:
        try:
            for parts in _in_turns(starmap(encode_part, self._snapshot(None))):
                await asyncio.wrap_future(self._disk.submit(draft.add, parts))
            await asyncio.wrap_future(self._disk.submit(draft.finish))
        finally:
            self._whole_bytes, self._whole_at_s = draft.size_bytes, time.monotonic()
            self._disk.submit(draft.drop)

    async def audit(self, user: str, action: str, *entries: Mapping[str, Any], time_ns: int | None = None) -> None:
        """The entries also go to the log, which is their only record while the disk fails."""
        for details in entries:
            log.info("audit", user=user, action=action, **details)
        path = self._state_dir / AUDIT_FILE
        try:
            await asyncio.wrap_future(
                self._disk.submit(append_audit, path, time_ns or time.time_ns(), user, action, entries)
            )
        except OSError as error:
            self._warnings.report(
                "audit_failed",
                f"Actions are missing from {path}: {error.strerror}. They are in the service's log, as"
                " `audit` events. Check the disk and its free space.",
            )
        else:
            self._warnings.clear("audit_failed")

    async def audit_once(self, decision: Decision) -> None:
        entry = decision.time_ns, decision.user, decision.action, decision.details
        if not await asyncio.wrap_future(self._disk.submit(is_audited, self._state_dir / AUDIT_FILE, *entry)):
            await self.audit(decision.user, decision.action, decision.details, time_ns=decision.time_ns)

    def close(self) -> None:
        self._disk.shutdown()


def _in_turns(parts: Iterable[bytes]) -> Iterator[list[bytes]]:
    turn, size = [], 0
    for part in parts:
        turn.append(part)
        if (size := size + len(part)) >= _BYTES_PER_TURN:
            yield turn
            turn, size = [], 0
    if turn:
        yield turn
