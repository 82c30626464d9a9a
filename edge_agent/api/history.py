"""What a history means for the sensors that replay it: their hard sensors, their samples and their calibrations."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edge_agent.core.model.model import Model
from edge_agent.core.settings import SensorSettings
from edge_agent.errors import InputError
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.table import Logging, Table
from edge_agent.kernels import Flags
from edge_agent.phrases import some
from edge_agent.replay import evidence
from edge_agent.replay.options import ReplayOptions
from edge_agent.training.prepare.periods import moment_ns, trained_running_when


def settings_of(model: Model) -> SensorSettings:
    """A model with no config: its target is the hard sensor, and it runs when it did in training."""
    return SensorSettings(model.target, model, hard_sensor=model.target, running_when=trained_running_when(model))


def read_for_replay(
    sources: Sequence[object],
    sensors: Sequence[SensorSettings],
    options: ReplayOptions,
    reading: ReadOptions,
    tell: Callable[[str], None],
    *,
    has_config: bool = False,
) -> tuple[list[SensorSettings], list[Table]]:
    """The sensors as these options and this history leave them, and a table for each period."""
    from edge_agent.replay.tables import read_tables, with_tags_of

    sensors = options.applied(sensors)
    tables = read_tables(sources, sensors, reading, tell)
    by_period = {table.period_ns: table for table in tables}
    if not has_config:
        sensors = [with_tags_of(tables[0], _with_lab_target(sensors[0], tables[0], tell), tell)]
    for period_ns, tag in dict.fromkeys((one.model.period_ns, one.reference.tag) for one in sensors if one.reference):
        if tag not in (one.hard_sensor for one in sensors if one.reference and one.reference.tag == tag):
            _mark_samples(by_period[period_ns], tag, sources, reading)
            evidence.remark_on_reference(by_period[period_ns], tag, tell)

    hard_sensors = list(dict.fromkeys(one.hard_sensor for one in sensors if one.hard_sensor))
    if options.calibrated and not hard_sensors:
        raise InputError("--calibrated is about a hard sensor, and there is none here. Leave it out.")
    if options.calibrated and len(hard_sensors) > 1:
        tell(f"--calibrated is taken to hold for every hard sensor: {some(hard_sensors)}.")
    # Of the moments that a text can mean, only at the last is the work sure to have been done.
    times_ns = {
        text: moment_ns("--calibrated", text, tables[0].has_time, reading.time_zone)[1] for text in options.calibrated
    }
    return [evidence.with_calibrations(one, by_period[one.model.period_ns], times_ns, tell) for one in sensors], tables


def _mark_samples(table: Table, tag: str, sources: Sequence[object], reading: ReadOptions) -> None:
    """Leave only the tag's real samples in `table.sampled`, unless it holds its value as a live tag does."""
    from edge_agent.historian.read import read_history

    if evidence.cells_of(table, tag) is evidence.Cells.HELD:
        return
    rows = table
    if table.has_time and table.logging[tag] is Logging.PERIODIC:
        # A tick shows only its last row, so a dash or a zero there would hide a sample in the rows before.
        finer = read_history(sources, replace(reading, period_ns=None, tags=(tag,)))
        rows = finer if finer.period_ns < table.period_ns else table
    if evidence.cells_of(rows, tag) is not evidence.Cells.APART:
        rows.sampled[:, rows.index(tag)] = _measured(rows, tag)
    if rows is not table:
        evidence.take_samples(table, rows, tag)


def _measured(table: Table, tag: str) -> Flags:
    """The ticks with a new measurement, by training's rules for repeats and padding."""
    from edge_agent.training.sensor_error.references import new_samples

    return np.isfinite(new_samples(table, tag))


def _with_lab_target(settings: SensorSettings, table: Table, tell: Callable[[str], None]) -> SensorSettings:
    """Where the target's column is named as the reference and holds only a value now and then, it is no instrument."""
    if settings.reference is None or (tag := settings.reference.tag) != settings.hard_sensor:
        return settings
    if not evidence.is_occasional(table, _measured(table, tag)):
        return settings  # For the engine to refuse.
    tell(f'"{tag}" holds occasional samples, so it is the reference and there is no hard sensor to judge.')
    return replace(settings, hard_sensor=None)
