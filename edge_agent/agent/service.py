"""The life of the service, from its config to a clean stop."""

import asyncio
import gc
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import structlog

from edge_agent.agent.agent import Agent
from edge_agent.agent.control.server import ControlServer
from edge_agent.agent.keeper import keep_folder
from edge_agent.agent.reporting.self_check import check_self
from edge_agent.agent.reporting.systemd import Notifier
from edge_agent.agent.state.folder import FolderLock
from edge_agent.config.load import load_setup
from edge_agent.errors import InputError
from edge_agent.ports import Output
from edge_agent.storage.model_file import load_model

_RELOAD_PATIENCE_S = 30
# After each system call, a thread waits this long for a busy one. Python's 5 ms would add up to late results.
_THREAD_TURN_S = 0.0005

log = structlog.get_logger()


async def run_agent(
    config: Path,
    *,
    extra_outputs: Sequence[Output] = (),
    notifier: Notifier | None = None,
    reload_asked: asyncio.Event | None = None,
) -> None:
    """Run until cancelled, then stop cleanly. Signals and the log are the caller's to set up.

    Raises InputError if it cannot start. Anything else is a bug, which leaves the last checkpoint as it was.
    """
    notifier = notifier or Notifier()
    agent = refusal = None
    stopping = False
    with ExitStack() as held:
        # Starting makes much that lasts and little garbage, so collecting meanwhile only takes time.
        gc.disable()
        held.callback(gc.enable)
        held.callback(gc.unfreeze)
        setup = await asyncio.to_thread(load_setup, config, load_model)
        lock = held.enter_context(closing(FolderLock(setup.config.state_dir, setup.config.name)))
        lock.take()
        lock.tidy()
        try:
            async with asyncio.TaskGroup() as tasks:
                try:
                    agent = Agent(config, setup, notifier, extra_outputs, tasks)
                    held.callback(agent.store.close)
                    await agent.start()
                except InputError as error:
                    refusal = error  # Raised outside the group, which would wrap it.
                else:
                    gc.enable()
                    tasks.create_task(keep_folder(agent, lock, _listen(agent, held, tasks)))
                    tasks.create_task(check_self(agent, notifier))
                    tasks.create_task(_reload_when_asked(agent, reload_asked or asyncio.Event()))
                    notifier.ready()
                    log.info(
                        "agent_started", name=setup.config.name, sensors=len(setup.sensors), config=str(agent.path)
                    )
                    await _until_cancelled(agent, notifier)
        except asyncio.CancelledError:
            stopping = True
            raise
        finally:
            if agent:
                started = stopping and agent.started
                await asyncio.gather(agent.supervisor.close(), *([agent.store.save()] if started else []))
                if started:
                    log.info("agent_stopped", name=setup.config.name)
    if refusal:
        raise refusal


async def serve(config: Path) -> None:
    """`run_agent` as a process: SIGTERM and SIGINT stop it, SIGHUP reloads, and systemd is kept informed."""
    sys.setswitchinterval(_THREAD_TURN_S)
    stop_asked, reload_asked = asyncio.Event(), asyncio.Event()
    loop = asyncio.get_running_loop()
    agent = loop.create_task(run_agent(config, notifier=Notifier.from_environment(), reload_asked=reload_asked))

    def stop() -> None:
        if not stop_asked.is_set():  # A second signal must not cut the storing of results short.
            stop_asked.set()
            agent.cancel()

    for number, handler in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, reload_asked.set)):
        loop.add_signal_handler(number, handler)
    with suppress(asyncio.CancelledError):
        await agent


def _listen(agent: Agent, held: ExitStack, tasks: asyncio.TaskGroup) -> ControlServer | None:
    state_dir = agent.lineup.setup.config.state_dir
    control = ControlServer(agent.path, state_dir, agent.commands.handlers)
    held.callback(control.close)
    try:
        control.open()
    except OSError as error:
        message = f"{state_dir} takes no socket: {error.strerror}. `status` and the other commands need a restart."
        agent.warnings.report("no_control_socket", message)
        return None
    tasks.create_task(control.run())
    return control


async def _reload_when_asked(agent: Agent, asked: asyncio.Event) -> None:
    while True:
        await asked.wait()
        asked.clear()
        with suppress(InputError):  # It is in the log, the status and the audit log by now.
            await agent.reload("SIGHUP")


async def _until_cancelled(agent: Agent, notifier: Notifier) -> None:
    try:
        await asyncio.Future()
    finally:
        notifier.stopping()
        # A reload that is under way may be holding results for an output that it has not opened yet.
        with suppress(TimeoutError):
            async with asyncio.timeout(_RELOAD_PATIENCE_S):
                await agent.changing.acquire()
