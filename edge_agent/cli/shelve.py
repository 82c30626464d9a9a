"""`edge-agent shelve`: set an alarm aside."""

from typing import Annotated

import typer

from edge_agent.cli.operating import CauseArgument, CommentOption, ConfigArgument, SensorArgument, show_alarms, tell
from edge_agent.durations import parse_duration_ns


def command(
    config: ConfigArgument,
    sensor: SensorArgument = None,
    cause: CauseArgument = None,
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 30min or 2d.")] = "8h",
    comment: CommentOption = None,
) -> None:
    """Set an alarm aside for a while. It comes back by itself."""
    duration_ns = parse_duration_ns(duration)
    show_alarms(tell(config, "shelve", sensor=sensor, cause=cause, duration_ns=duration_ns, comment=comment)["alarms"])
