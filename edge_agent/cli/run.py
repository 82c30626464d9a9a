"""`edge-agent run`: the agent itself."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class LogFormat(StrEnum):
    AUTO = "auto"
    TEXT = "text"
    JSON = "json"


def command(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The YAML config.")],
    log: Annotated[LogFormat, typer.Option(help="auto is text on a terminal and JSON elsewhere.")] = LogFormat.AUTO,
    verbose: Annotated[bool, typer.Option("--verbose", help="Also log every warning of the libraries.")] = False,
) -> None:
    """Run the soft sensors until stopped. SIGHUP reloads the config and its models."""
    # A reload that comes during the imports would end the process. The config has yet to be read anyway.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    import asyncio
    import gc

    gc.disable()  # Until the agent has started.
    # structlog and Numba import these wherever they are installed: 7 MB for features that the agent does not use.
    with _as_if_missing("rich", "greenlet", "scipy"):
        from edge_agent.agent.reporting.logs import configure_logs
        from edge_agent.agent.service import serve
        from edge_agent.heap import keep_one_heap

    keep_one_heap()
    configure_logs(log.value, verbose=verbose)
    asyncio.run(serve(config))


@contextmanager
def _as_if_missing(*packages: str) -> Iterator[None]:
    hidden = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
