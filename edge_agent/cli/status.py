"""`edge-agent status`: what a running agent is doing."""

import json
from typing import Annotated

import typer

from edge_agent.cli.operating import ConfigArgument, tell


def command(
    config: ConfigArgument,
    sensor: Annotated[str | None, typer.Argument(metavar="[SENSOR]", help="Show only this one.")] = None,
    unit: Annotated[str | None, typer.Option(metavar="NAME", help="Show only this plant unit's sensors.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Everything, for a script.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every sensor, and the counters.")] = False,
) -> None:
    """Show what a running agent is doing, and what needs attention."""
    from edge_agent.agent.control.status_text import of_unit, render

    status = tell(config, "status", sensor=sensor)
    status = status if unit is None else of_unit(status, unit)
    typer.echo(json.dumps(status, indent=2) if as_json else render(status, config, everything=everything))
