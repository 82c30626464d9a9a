"""One life of the agent, in a process of its own, with its clocks, threads and network stood in for.

The agent runs as it is. Time stands still while it works, and leaps to the next event when it waits. What it gives to
a thread runs on the main one, a seeded moment later. A kill or a freeze strikes after a seeded number of calls from
the product's code, so also between two writes. After a kill the agent's code never runs again.
"""

import asyncio
import heapq
import itertools
import logging
import math
import random
import selectors
import shutil
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any, NoReturn
from unittest.mock import patch

import structlog

import edge_agent
from benchmarks.soak.record import Mishap
from benchmarks.soak.schedule import Kind
from benchmarks.soak.simulated.wire import AgentSocket, address_of
from benchmarks.soak.simulated.world import World
from edge_agent.agent.service import run_agent
from edge_agent.plugins.dashboard import board
from edge_agent.storage.high_water import boot_id

_PRODUCT = str(Path(edge_agent.__file__).parent)
_MOST_CALLS = 4000  # About two ticks' worth.
_MOST_TURNS_A_UNIT = 50_000  # Of the loop. With more, the agent is spinning.
_STOP_WITHIN = 200  # Units. Longer than a disk hangs.
_STRETCH = 1000


class Life:
    def __init__(self, world: World, report: Callable[[], None], hand_over: Callable[[], NoReturn] | None) -> None:
        """`report` passes the world's notes on. `hand_over` ends the process; without it, only a stop ends a life."""
        self.held = self._in_wait = False
        self._world = world
        self._report = report
        self._hand_over = hand_over
        self._unit_ns = round(world.setting.pace.unit_s * 1e9)
        self._count = itertools.count()
        self._jobs: list[tuple] = []
        self._strike: tuple[Kind, Callable[[float], None]] | None = None
        self._strike_by_ns = self._calls_left = self._turns = self._turns_since_ns = 0
        self._stop_by_ns = math.inf
        self._stopped: Callable[[float], None] | None = None

    def live(self, log: Path | None) -> None:
        world = self._world
        with self._stand_ins(log):
            self._loop = loop = _Loop(self, world)
            loop.set_task_factory(lambda _, work, **options: _Task(work, next(self._count), loop=loop, **options))
            loop.set_exception_handler(self._unhandled)
            self._main = loop.create_task(run_agent(world.config))
            world.launch(self)
            try:
                loop.run_until_complete(self._main)
            except asyncio.CancelledError:
                self.finish_jobs()
            except Exception:  # noqa: BLE001
                world.crashed(f"the agent crashed: {traceback.format_exc()}")
            if self._stopped:
                self._stopped(world.now_s())
            self._die(Kind.STOP)

    def stop(self, then: Callable[[float], None] | None) -> None:
        self._stopped, self._stop_by_ns = then, self._world.now_ns + _STOP_WITHIN * self._unit_ns
        self._loop.call_soon_threadsafe(self._main.cancel)

    def strike(self, kind: Kind, then: Callable[[float], None]) -> None:
        """Every other kill lies in wait for an action or an alarm change, when there is most to lose."""
        world = self._world
        self._in_wait = kind is Kind.KILL and world.rng.random() < 0.5
        self._strike, self._strike_by_ns = (kind, then), world.now_ns + (5 if self._in_wait else 2) * self._unit_ns
        if not self._in_wait:
            self._arm(_MOST_CALLS)

    def notice_news(self) -> None:
        if self._strike and self._in_wait:
            self._in_wait = False
            self._arm(_MOST_CALLS // 5)

    def _arm(self, most_calls: int) -> None:
        self._calls_left = self._world.rng.randrange(most_calls)
        sys.setprofile(self._count_down)

    def _count_down(self, frame: FrameType, event: str, _: object) -> None:
        if event == "c_return" and self._strike and frame.f_code.co_filename.startswith(_PRODUCT):
            self._calls_left -= 1
            if self._calls_left < 0:
                self._be_struck()

    def _be_struck(self) -> None:
        world, (kind, then), self._strike = self._world, self._strike, None
        sys.setprofile(None)
        then(world.now_s())
        if kind in (Kind.KILL, Kind.REBOOT):
            self._die(kind)
        began_ns, self.held = world.now_ns, True
        world.run_until(lambda: not self.held)
        world.asleep_ns += (world.now_ns - began_ns) * (kind is Kind.SUSPEND)

    def _die(self, kind: Kind) -> None:
        world = self._world
        world.bury(with_the_machine=kind is Kind.REBOOT)
        end_ns = world.now_ns + 10**9
        world.run_until(lambda: world.launched or (world.finished and world.now_ns > end_ns))
        if self._hand_over:
            self._hand_over()

    def wait(self, timeout_s: float | None, ready: Callable[[], list]) -> list:
        """Where the loop would sleep. It never sleeps for good, as the agent always has a timer."""
        world = self._world
        world.now_ns += 10_000
        self._watch()
        until_ns = world.monotonic_ns() + math.ceil((3600 if timeout_s is None else timeout_s) * 1e9)
        while True:
            world.work()
            if self._strike and world.now_ns >= self._strike_by_ns:
                self._be_struck()
            working = self._jobs and world.disk is not Kind.HANG
            if working and self._jobs[0][0] <= world.now_ns:
                self._run_job()
            if (events := ready()) or (left_ns := until_ns - world.monotonic_ns()) <= 0:
                return events
            next_ns = min(world.next_ns(), world.now_ns + left_ns)
            world.now_ns = max(world.now_ns, min(next_ns, self._jobs[0][0]) if working and self._jobs else next_ns)

    def _watch(self) -> None:
        world = self._world
        self._turns += 1
        if world.now_ns - self._turns_since_ns > self._unit_ns:
            self._turns, self._turns_since_ns = 0, world.now_ns
            self._report()
        if self._turns > _MOST_TURNS_A_UNIT or world.now_ns > self._stop_by_ns:
            tasks = "".join(f"\n{_awaited(task.get_coro())}" for task in asyncio.all_tasks(self._loop))
            world.crashed(f"the agent spins, or does not stop. Its tasks:{tasks}")
            self._die(Kind.KILL)

    def _submit(self, executor: ThreadPoolExecutor, work: Callable, /, *arguments: Any, **named: Any) -> Future:
        if executor._shutdown:
            raise RuntimeError("cannot schedule new futures after shutdown")
        future: Future = Future()
        world = self._world
        due_ns = max(world.now_ns, getattr(executor, "busy_until_ns", 0)) + round(world.latency_s() * 1e9 / 2)
        if executor._max_workers == 1:
            executor.busy_until_ns = due_ns
        heapq.heappush(self._jobs, (due_ns, next(self._count), executor, future, partial(work, *arguments, **named)))
        return future

    def _run_job(self) -> None:
        *_, future, work = heapq.heappop(self._jobs)
        if future.set_running_or_notify_cancel():
            try:
                outcome = work()
            except Exception as error:  # noqa: BLE001
                future.set_exception(error)
            else:
                future.set_result(outcome)

    def finish_jobs(self, executor: ThreadPoolExecutor | None = None, wait: bool = True, **_: object) -> None:
        """As joining its threads would."""
        world = self._world
        if executor:
            executor._shutdown = True
        while wait and any(executor in (None, job[2]) for job in self._jobs):
            world.run_until(lambda: world.disk is not Kind.HANG)
            self._run_job()

    def _unhandled(self, _: object, context: dict) -> None:
        trace = "".join(traceback.format_exception(context["exception"])) if "exception" in context else ""
        self._world.note(Mishap(self._world.now_s(), f"{context['message']}: {trace}"))

    @contextmanager
    def _stand_ins(self, log: Path | None) -> Iterator[None]:
        world, read_text = self._world, Path.read_text

        def passing(clock_ns: Callable[[], int]) -> int:
            world.now_ns += 100  # No two readings of a real clock are equal.
            return clock_ns()

        def sleep(seconds: float) -> None:
            world.now_ns += math.ceil(seconds * 1e9)

        def write(_: object, level: str, entry: dict) -> NoReturn:
            if log:
                with suppress(OSError), log.open("a") as file:
                    print(f"{world.now_s():.3f} {level} {entry}", file=file)
            raise structlog.DropEvent

        clocks = {
            "time_ns": lambda: passing(world.wall_ns),
            "time": lambda: passing(world.wall_ns) / 1e9,
            "monotonic_ns": lambda: passing(world.monotonic_ns),
            "monotonic": lambda: passing(world.monotonic_ns) / 1e9,
            "perf_counter": lambda: passing(world.monotonic_ns) / 1e9,
            "clock_gettime_ns": lambda _: passing(world.uptime_ns),
            "process_time": lambda: 0.0,
            "thread_time": lambda: 0.0,
            "sleep": sleep,
        }
        others = {
            # At their true lengths these would fill all through a run, which could hide a leak or pass for one.
            (board, "MOST_RESULTS_EACH"): 20,
            (board, "MOST_ALARM_CHANGES"): 20,
            (ThreadPoolExecutor, "submit"): lambda *arguments, **named: self._submit(*arguments, **named),
            (ThreadPoolExecutor, "shutdown"): lambda *arguments, **named: self.finish_jobs(*arguments, **named),
            (threading.Thread, "start"): threading.Thread.run,
            (socket, "create_connection"): lambda address, *_, **__: world.dial(address[1]),
            (shutil, "disk_usage"): lambda _: SimpleNamespace(total=10**12, used=0, free=10**12),
            (Path, "read_text"): lambda path, *arguments, **named: (
                f"boot-{world.boots}" if path.name == "boot_id" else read_text(path, *arguments, **named)
            ),
        }
        structlog.configure(processors=[write])
        logging.getLogger().handlers = [_Tracebacks(world)]
        random.seed(world.rng.random())
        boot_id.cache_clear()
        real = {name: getattr(time, name) for name in clocks}
        with ExitStack() as patches:
            for (owner, name), stand_in in others.items():
                patches.enter_context(patch.object(owner, name, stand_in))
            _rebind(real, clocks)
            patches.callback(_rebind, clocks, real)
            yield


def _awaited(work: Any) -> str:
    frame = getattr(work, "cr_frame", None)
    return f"{frame.f_code.co_qualname}:{frame.f_lineno} {_awaited(work.cr_await)}" if frame else ""


def _rebind(old: dict[str, Callable], new: dict[str, Callable]) -> None:
    """In `time`, and where the product has imported from it."""
    for module in [time, *(module for name, module in sys.modules.items() if name.startswith("edge_agent"))]:
        for name, function in old.items():
            if vars(module).get(name) is function:
                setattr(module, name, new[name])


class _Tracebacks(logging.Handler):
    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self._world.note(Mishap(self._world.now_s(), f"a library logged: {self.format(record)}"))


class _Task(asyncio.Task):
    """Sets of tasks are walked in the same order in every run."""

    def __init__(self, work: Any, number: int, **options: Any) -> None:
        self._number = number
        super().__init__(work, **options)

    def __hash__(self) -> int:
        return self._number


class _Selector(selectors.PollSelector):
    def __init__(self, life: Life) -> None:
        super().__init__()
        self._life = life
        self._ready = partial(super().select, 0)

    def select(self, timeout: float | None = None) -> list:
        return self._life.wait(timeout, self._ready)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, life: Life, world: World) -> None:
        super().__init__(_Selector(life))
        self._world = world

    def call_at(self, when: float, *arguments: Any, **options: Any) -> asyncio.TimerHandle:
        """At a slow pace a wait ends on a grid of half units. A short one, as in polling, is only stretched."""
        world, now = self._world, self.time()
        if (unit_s := world.setting.pace.unit_s) > 1 and when > now:
            on_grid = when + -(world.wall_ns() / 1e9 + when - now) % (unit_s / 2) + 0.001
            when = min(now + _STRETCH * (when - now), on_grid) if when - now < 0.1 else on_grid
        return super().call_at(when, *arguments, **options)

    async def create_server(self, factory: Callable, _: str, port: int, **options: Any) -> asyncio.Server:
        listener = AgentSocket(socket.AF_UNIX)
        listener.bind(address_of(port))
        return await super().create_server(factory, sock=listener, **options)

    async def create_connection(self, factory: Callable, _: str, port: int) -> tuple:
        return await super().create_connection(factory, sock=self._world.dial(port))
