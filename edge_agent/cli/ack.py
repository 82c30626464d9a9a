"""`edge-agent ack`: acknowledge alarms."""

from typing import Annotated

import typer

from edge_agent.cli.operating import CauseArgument, CommentOption, ConfigArgument, SensorArgument, show_alarms, tell
from edge_agent.errors import InputError


def command(
    config: ConfigArgument,
    sensor: SensorArgument = None,
    cause: CauseArgument = None,
    everything: Annotated[bool, typer.Option("--all", help="The alarms of every sensor.")] = False,
    link: Annotated[
        str | None, typer.Option(metavar="NAME", help="The alarms that this lost connection caused.")
    ] = None,
    comment: CommentOption = None,
) -> None:
    """Acknowledge a sensor's alarms, or the one that is named."""
    if everything and sensor:
        raise InputError("--all means every sensor. Leave out either it or the sensor.")
    if link and sensor:
        raise InputError("--link means every sensor on that connection. Leave out either it or the sensor.")
    everything = everything or link is not None
    answer = tell(config, "ack", sensor=sensor, cause=cause, everything=everything, link=link, comment=comment)
    show_alarms(answer["alarms"])
    if not answer["alarms"]:
        whose = f' from the loss of "{link}"' if link else f' of "{sensor}"' if sensor else ""
        typer.echo(f"No alarm{whose} is waiting to be acknowledged.")
