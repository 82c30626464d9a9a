"""`edge-agent retrain`: a sensor's next model, from the recorder into the shadow."""

import os
import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_agent.cli import terminal
from edge_agent.cli.operating import ConfigArgument, SensorArgument, tell
from edge_agent.cli.options import option
from edge_agent.cli.time_options import parse_moment
from edge_agent.durations import format_time
from edge_agent.errors import InputError, did_you_mean
from edge_agent.phrases import comparison
from edge_agent.retraining.priority import give_way
from edge_agent.training.options import Method

if TYPE_CHECKING:
    from edge_agent.core.model.model import Model
    from edge_agent.core.settings import SensorSettings


def command(
    config: ConfigArgument,
    sensor: SensorArgument = None,
    start: Annotated[
        str | None, option("TIME", "2026-03-14 08:00, or 30d before the end. Default: 3 million ticks.", "--from")
    ] = None,
    end: Annotated[str | None, option("TIME", "A time, or 2h ago. Not included.", "--to")] = None,
    exclude: Annotated[list[str] | None, option("START..END", "A period to leave out. May be repeated.")] = None,
    calibrated: Annotated[
        list[str] | None, option("TIME", "A calibration that was not entered with `calibrate`. May be repeated.")
    ] = None,
    time_zone: Annotated[str | None, option("ZONE", "Of those times, such as Europe/Berlin. Default: UTC.")] = None,
    as_read: Annotated[
        bool, typer.Option("--as-read", help="Vouch for the hard sensor throughout. Any drift in it is learnt.")
    ] = False,
    method: Annotated[Method | None, option(None, "Default: that of the model in service.")] = None,
    out: Annotated[Path | None, option("MODEL", "Also write the new model to this file.")] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Only take the retrained model out of shadow.")] = False,
) -> None:
    """Train a sensor's next model on the recorder's history, and put it in shadow. The agent runs on."""
    from edge_agent.config.load import load_config
    from edge_agent.historian.times.zone_names import find_tzinfo
    from edge_agent.storage.output_file import MODEL, require_writable

    if discard:
        change = tell(config, "shadow", patience_s=120, sensor=sensor, model=None)
        typer.echo(f"{change['sensor']}: the retrained model is out of the shadow. {change['to']} stays in service.")
        return
    zone, now_ns = find_tzinfo(time_zone), time.time_ns()
    end_ns = parse_moment("--to", end, zone)(now_ns) if end else now_ns
    start_ns = parse_moment("--from", start, zone)(end_ns) if start else None
    if start_ns is not None and start_ns >= end_ns:
        raise InputError(f"--from {start} is not before {f'--to {end}' if end else 'now'}.")
    # Of the moments that a text can mean, only at the last is the work sure to have been done.
    calibrated_ns = [parse_moment("--calibrated", text, zone, latest=True)(now_ns) for text in calibrated or ()]
    if out:
        # In a configured model's place, the new one would go into service untried at the next reload.
        models = {file for one in load_config(config).sensors.values() for file in (one.model, one.shadow) if file}
        require_writable(out, MODEL, [config, *models])
    status = tell(config, "status", sensor=sensor)
    state_dir = Path(status["state_dir"])
    if not os.access(state_dir, os.W_OK):
        raise InputError(f"Cannot write to {state_dir}. Run this with sudo, or as the service's user.")
    for warning in give_way():
        terminal.tell(warning)
    settings, same_hard_sensor = _in_service(config, status)

    from edge_agent.retraining.candidate import Request, retrain
    from edge_agent.storage.model_file import save_model
    from edge_agent.storage.recorder.reader import within_range

    span_ns = start_ns and within_range(start_ns), within_range(end_ns - 1)
    request = Request(*span_ns, method, exclude or (), calibrated_ns, as_read, time_zone)
    with terminal.progress_bar() as progress:
        model, score, scored_from_ns = retrain(settings, state_dir, same_hard_sensor, request, print, progress)
    if out:
        save_model(model, out)
    _hand_over(config, settings.name, state_dir, model)

    typer.echo(
        f"{settings.name}: model {model.id} is in shadow, and {settings.model.id} stays in service.\n"
        f"On the ticks since {format_time(scored_from_ns)}, to which neither was fitted, it has"
        f" {comparison(score.fields())}.\n"
        f"`status` goes on comparing them. To put it in service: edge-agent promote {shlex.quote(str(config))}"
        f" {settings.name}"
    )


def _in_service(config: Path, status: dict[str, Any]) -> tuple["SensorSettings", list[str]]:
    """The sensor with the model that it runs, and the names of all that watch its hard sensor."""
    from edge_agent.agent.state.choices import read_copies
    from edge_agent.agent.state.lineup import Choice
    from edge_agent.config.load import load_setup
    from edge_agent.storage.model_file import load_model

    if len(status["sensors"]) > 1:
        raise InputError(f"Name the sensor. {did_you_mean('', [one['name'] for one in status['sensors']])}")
    (live,), sensors = status["sensors"], load_setup(config, load_model).sensors
    found = next((one for one in sensors if one.name == live["name"]), None)
    if found is None or (found.model.id, found.hard_sensor) != (live["configured_model"], live["hard_sensor"]):
        raise InputError(f'{config} or a model of "{live["name"]}" has changed since the agent read it. Reload first.')
    copies = read_copies(Path(status["state_dir"]), {found.name: Choice(found.model.id, live["model"])})
    if (model := {**copies, found.model.id: found.model}.get(live["model"])) is None:
        raise InputError(f"The state folder has no whole copy of the model {live['model']}. See `status`.")
    return replace(found, model=model), [one.name for one in sensors if one.hard_sensor == found.hard_sensor]


def _hand_over(config: Path, sensor: str, state_dir: Path, model: "Model") -> None:
    from edge_agent.agent.state.choices import handed_over
    from edge_agent.storage.model_file import save_model

    file = handed_over(state_dir, model.id)
    # Under sudo the file is root's, and the agent must read it. The folder keeps others out.
    umask = os.umask(0o022)
    try:
        save_model(model, file)
    finally:
        os.umask(umask)
    try:
        tell(config, "shadow", patience_s=120, sensor=sensor, model=model.id)
    except (InputError, typer.Exit):
        terminal.tell(f'The new model is kept as {file}. You can move it beside the config and name it as "shadow".')
        raise
    file.unlink(missing_ok=True)
