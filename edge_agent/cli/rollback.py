"""`edge-agent rollback`: return to the previous model."""

import typer

from edge_agent.cli.operating import ConfigArgument, SensorArgument, tell


def command(config: ConfigArgument, sensor: SensorArgument = None) -> None:
    """Return a sensor to the model that it had before the last promotion or change of its model file."""
    change = tell(config, "rollback", patience_s=120, sensor=sensor)
    typer.echo(f"{change['sensor']}: model {change['to']} is back in service, in place of {change['from']}.")
    if change["to"] != change["configured"]:
        typer.echo("It stays, also across restarts, until the config names another model or you promote.")
