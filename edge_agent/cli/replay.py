"""`edge-agent replay`: run history through the live engine."""

from pathlib import Path
from typing import Annotated

from edge_agent.cli.options import DataArgument, option, with_options
from edge_agent.cli.terminal import tell
from edge_agent.errors import InputError
from edge_agent.heap import one_large_job
from edge_agent.historian.options import ReadOptions
from edge_agent.replay.options import ReplayOptions


@with_options(options=ReplayOptions, reading=ReadOptions)
@one_large_job()
def command(
    data: DataArgument,
    out: Annotated[Path, option("OUT.csv", "The results: one row per tick and sensor.")],
    model: Annotated[Path | None, option("FILE", "A model. Its target is the hard sensor, if the data has it.")] = None,
    config: Annotated[Path | None, option("FILE", "A config, for all its sensors.")] = None,
    report: Annotated[Path | None, option("FILE", "Also write an HTML report.")] = None,
    *,
    options: ReplayOptions,
    reading: ReadOptions,
) -> None:
    """Run history through the live engine, and write what it would have published."""
    from edge_agent.api.history import read_for_replay, settings_of
    from edge_agent.replay.results_file import write_stretches
    from edge_agent.replay.summary import Summary
    from edge_agent.replay.traces import Trace, stretches
    from edge_agent.storage.model_file import load_model
    from edge_agent.storage.output_file import TABLE, replacing, require_writable, require_writable_report

    if model and not config:
        sensors, sources = [settings_of(load_model(model))], [model]
    elif config and not model:
        from edge_agent.config.load import load_setup

        setup = load_setup(config, load_model, live=False)
        sensors = list(setup.sensors)
        files = [file for sensor in setup.config.sensors.values() for file in (sensor.model, sensor.shadow) if file]
        sources = [config, *files]
    else:
        raise InputError("Give either --model or --config.")
    require_writable_report(report, out, [*data, *sources])
    require_writable(out, TABLE, [*data, *sources])
    sensors, tables = read_for_replay(data, sensors, options, reading, tell, has_config=model is None)

    summaries = {settings.name: Summary(settings) for settings in sensors}

    def summarised(traces: list[Trace]) -> list[Trace]:
        for trace in traces:
            summaries[trace.settings.name].add(trace)
        return traces

    with replacing(out) as file:
        write_stretches(file.buffer, map(summarised, stretches(sensors, tables)), has_time=tables[0].has_time)
    for summary in summaries.values():
        tell(summary.text(has_time=tables[0].has_time))
    if report:
        from edge_agent.reports.replay import write_replay_report

        write_replay_report(report, summaries.values(), tables)
