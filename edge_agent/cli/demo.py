"""`edge-agent demo`: the whole product on one machine."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from edge_agent.cli.options import option
from edge_agent.durations import SECOND_NS, parse_duration_ns
from edge_agent.errors import InputError


def command(
    duration: Annotated[
        str | None, option("DURATION", "Stop after this long, such as 2min. Default: at Ctrl-C.", "--duration")
    ] = None,
) -> None:
    """Watch the agent catch a drifting sensor on simulated plants, then calibrate and retrain from the browser."""
    duration_s = None if duration is None else parse_duration_ns(duration) / SECOND_NS
    print("Starting two simulated mills and a kiln, a broker and the agent. Ctrl-C stops them.")
    print("The first start compiles the networks, which takes a while.", flush=True)

    from rich.console import Console

    from edge_agent.agent.reporting.logs import configure_logs
    from edge_agent.demo.story import run_demo
    from edge_agent.simulation.live import run_until_signalled

    with (
        TemporaryDirectory(prefix="edge-agent-demo-") as folder,
        Path(folder, "agent.log").open("w", encoding="utf-8") as log,
    ):
        configure_logs("text", stream=log)
        try:
            run_until_signalled(run_demo(Path(folder), Console(highlight=False), duration_s))
        except* InputError as refusals:
            raise refusals.exceptions[0] from None
