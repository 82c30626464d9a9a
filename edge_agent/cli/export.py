"""`edge-agent export`: what the recorder holds, as a table."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.durations import parse_duration_ns, to_ns
from edge_agent.errors import InputError, did_you_mean

_WHEN = "2026-03-14T08:00 (UTC), 2026-03-14T08:00+01:00, or a time ago such as 8h"


def command(
    config: Annotated[Path, typer.Argument(help="The agent's config. The agent may be running.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    start: Annotated[str | None, typer.Option("--from", help=f"The first time to take: {_WHEN}.")] = None,
    end: Annotated[str | None, typer.Option("--to", help="The time to stop before, in the same forms.")] = None,
    sensor: Annotated[list[str] | None, typer.Option(help="Only this sensor and its tags. May be repeated.")] = None,
    results: Annotated[bool, typer.Option("--results", help="Write the published results instead.")] = False,
    alarms: Annotated[bool, typer.Option("--alarms", help="Write the alarm changes instead.")] = False,
    marks: Annotated[bool, typer.Option(help="Mark alarm and maintenance periods, which `train` leaves out.")] = True,
) -> None:
    """Write the recorded tags as a table that `train` and `replay` read."""
    from edge_agent.config.load import load_config
    from edge_agent.historian.export import Selection, export_alarms, export_results, export_tags, recording
    from edge_agent.historian.write import refuse_overwriting
    from edge_agent.storage.recorder.chunks import RESULTS
    from edge_agent.storage.recorder.reader import LATEST_NS

    if results and alarms:
        raise InputError("--results and --alarms are different tables. Export one at a time.")
    if out.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"{out}: an export is CSV. Give the file a name that ends in .csv.")
    start_ns = _time_ns("--from", start) if start else 0
    end_ns = _time_ns("--to", end) if end else LATEST_NS
    if start and end and start_ns >= end_ns:
        raise InputError(f"--from {start} is not before --to {end}.")
    settings = load_config(config)
    refuse_overwriting(out, [config, *(found.model for found in settings.sensors.values())])
    names = set(sensor or ())
    selection = Selection(min(max(start_ns, 0), LATEST_NS), min(max(end_ns - 1, 0), LATEST_NS), names)

    with recording(settings.state_dir) as reader:
        recorded = dict.fromkeys(name for series in reader.series(RESULTS).values() for name in series.names)
        if unknown := sorted(names - recorded.keys()):
            raise InputError(f'No sensor "{unknown[0]}" was recorded. {did_you_mean(unknown[0], recorded)}')
        if results:
            notes = export_results(reader, out, selection)
        elif alarms:
            notes = export_alarms(reader, out, selection)
        else:
            chosen = [found for name, found in settings.sensors.items() if name in names]
            more_tags = {rule.tag for found in chosen for rule in (found.running_when, found.reference) if rule}
            notes = export_tags(reader, out, selection, more_tags, marked=marks)
    typer.echo("\n".join(notes), err=True)


def _time_ns(option: str, written: str) -> int:
    try:
        moment = datetime.fromisoformat(written.strip())
    except ValueError:
        try:
            return time.time_ns() - parse_duration_ns(written.removesuffix("ago"))
        except InputError:
            raise InputError(f'{option}: "{written}" is not a time. Write {_WHEN}.') from None
    return to_ns(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
