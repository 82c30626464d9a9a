"""`edge-agent run`: the agent itself."""

import signal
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
    from edge_agent.agent.logs import configure_logs
    from edge_agent.agent.service import serve

    configure_logs(log.value, verbose=verbose)
    asyncio.run(serve(config))
