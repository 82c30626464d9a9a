"""`edge-agent unshelve`: bring a shelved alarm back."""

from edge_agent.cli.operating import CauseArgument, ConfigArgument, SensorArgument, show_alarms, tell


def command(config: ConfigArgument, sensor: SensorArgument = None, cause: CauseArgument = None) -> None:
    """Bring a shelved alarm back before its time."""
    show_alarms(tell(config, "unshelve", sensor=sensor, cause=cause)["alarms"])
