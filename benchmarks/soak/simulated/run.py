"""Forking one life of the agent after another, each of which hands the world to the next."""

import faulthandler
import gc
import os
import pickle
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from benchmarks.soak import consumers, site
from benchmarks.soak.record import Output, Record, Setting
from benchmarks.soak.schedule import FIELD_FAULTS, Kind, Target
from benchmarks.soak.simulated.life import Life
from benchmarks.soak.simulated.world import World
from benchmarks.soak.storm import Plan
from benchmarks.soak.truth import CLOCKS, FLOW, Pace
from edge_agent.config.load import load_setup
from edge_agent.core.engine import Engine
from edge_agent.errors import InputError
from edge_agent.storage.model_file import load_model

SECONDS = Pace(period_s=1, scan_s=0.5)
HOURS = Pace(period_s=3600, scan_s=1800, unit_s=3600)
MENU = {
    Target.AGENT: (Kind.KILL, Kind.KILL, Kind.KILL, Kind.STOP, Kind.REBOOT, Kind.FREEZE, Kind.FREEZE, Kind.SUSPEND),
    Target.DISK: (Kind.FULL, Kind.HANG),
    Target.CLOCK: (Kind.STEP,),
    Target.SERVER: (Kind.KILL, Kind.FREEZE, Kind.CUT, Kind.BAD, Kind.SILENCE),
    Target.FIELD_BROKER: (Kind.KILL, Kind.FREEZE, Kind.CUT),
    Target.BROKER: (Kind.KILL, Kind.FREEZE, Kind.CUT),
    **FIELD_FAULTS,
}

_OUTPUTS = tuple(output for output in Output if output not in (Output.HOST, Output.SERVER, Output.SUBSCRIPTION))
_EPOCH_S = 1_800_000_000.37  # So that no tick falls on a scan.
# A life that reports nothing for so long, in CPU time or in real time, hangs.
_SILENT_FOR_S = {signal.ITIMER_PROF: 10, signal.ITIMER_REAL: 120}


def simulate(folder: Path, pace: Pace, plan: Plan, *, log: bool = False, bug: Callable[[], None] = list) -> Record:
    """`bug` is called at the start of each life, in its process."""
    _warm_up()
    world = _world(folder, pace, plan)
    with tempfile.TemporaryFile() as notes:  # Not in memory, where every later life would inherit them.
        while not world.finished:
            world = _fork(world, notes, folder / "agent.log" if log else None, bug)
        notes.seek(0)
        record = Record([world.setting, *(note for some in _unpickled(notes) for note in some)])
    for event in consumers.stored(world, *_export(world.config), folder / "state"):
        record.note(event)
    return record


def scratch() -> Path | None:
    """A folder in memory, if there is one. A simulation would spend most of its time waiting for a real disk."""
    memory = Path("/dev/shm")
    return memory if memory.is_dir() and shutil.disk_usage(memory).free > 10**9 else None


def _world(folder: Path, pace: Pace, plan: Plan) -> World:
    sensors, models = (*CLOCKS, FLOW), site.write_models(folder, pace)
    return World(folder, Setting(pace, _EPOCH_S, sensors, models, _OUTPUTS, storing_s=0.05, transit_s=0.05), plan)


@cache
def _warm_up() -> None:
    """A calm life in this process, so that no other has to import modules and load kernels."""
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        world = _world(Path(folder), SECONDS, Plan(0, 1, FIELD_FAULTS, longest=5, pause=0.2))
        Engine(load_setup(world.config, load_model).sensors).compile()
        Life(world, list, None).live(None)
    # Python enlarges its table of interned names by 2 MB or more, once, when enough paths have come and gone.
    for number in range(500_000):
        sys.intern(str(number))
    gc.collect()


def _fork(world: World, notes: BinaryIO, log: Path | None, bug: Callable[[], None]) -> World:
    reading, writing = os.pipe()
    gc.freeze()  # Or the child would copy every page to look at it.
    if not (child := os.fork()):
        try:
            os.close(reading)
            bug()
            _live(world, os.fdopen(writing, "wb"), log)
        except BaseException:  # noqa: BLE001
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writing)
    handed = None
    with os.fdopen(reading, "rb") as pipe:
        for message in _unpickled(pipe):
            if isinstance(message, bytes):
                notes.write(message)
            else:
                handed = message
    gc.unfreeze()
    if os.waitpid(child, 0)[1] or not handed:
        sys.exit(f"The agent or the simulation hung or failed, in a life that began at {world.now_s():.3f} s.")
    return handed


def _live(world: World, pipe: BinaryIO, log: Path | None) -> None:
    def report() -> None:
        for timer, seconds in _SILENT_FOR_S.items():
            signal.setitimer(timer, seconds)
        pickle.dump(pickle.dumps(world.notes), pipe)
        world.notes.clear()

    def hand_over() -> None:
        report()
        pickle.dump(world, pipe)
        pipe.flush()
        os._exit(0)

    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
        faulthandler.register(number, sys.__stderr__, chain=True)
    report()
    gc.collect()  # From here on, collections come at the same points in every run.
    Life(world, report, hand_over).live(log)


def _unpickled(file: BinaryIO) -> Iterator:
    with suppress(EOFError):
        while True:
            yield pickle.load(file)


def _export(config: Path) -> tuple[Path, Path]:
    from edge_agent.cli.export import command

    results, alarms = config.with_name("results.csv"), config.with_name("alarms.csv")
    with config.with_name("export.log").open("w") as said, redirect_stderr(said), suppress(InputError):
        command(config, results, results=True)
        command(config, alarms, alarms=True)
    return results, alarms
