"""Part of the recorded history as training takes it: under the model's own names, with its own options."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.settings import SensorSettings
from edge_agent.durations import format_time
from edge_agent.historian.table import Table
from edge_agent.kernels import Flags, Floats
from edge_agent.retraining.trust import FEWEST_REFERENCES, Trust
from edge_agent.tags import Quality
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.periods import on_grid_ns, read_condition

_FEWEST_ROWS_AFTER = 6  # Of a calibration, for training to see the level that it left.


def lesson(
    table: Table, settings: SensorSettings, options: TrainOptions, trust: Trust, part: slice, usable: Flags
) -> tuple[Table, TrainOptions]:
    """The candidate keeps the model's names, so the sensor's `inputs` fit it as they are."""
    model, evidence = settings.model, trust.evidence
    tags = dict(zip(model.inputs, settings.tags_of(model), strict=True))
    conditions = _conditions(table, settings, options, tags)
    if settings.hard_sensor:
        tags[model.target] = settings.hard_sensor
    columns = {name: (table.column(tag), table.qualities[:, table.index(tag)]) for name, tag in tags.items()}

    if settings.hard_sensor is None:
        columns[model.target] = _occasional(evidence.references)
        options = replace(options, target_delay_ns=0, as_read=True)
    else:
        read, taken = np.flatnonzero(usable), part.start + np.flatnonzero(np.isfinite(evidence.references[part]))
        # Training refuses references of which none has a reading beside it.
        nearest = read[np.searchsorted(read, taken).clip(max=len(read) - 1)]
        if (np.abs(nearest - taken) <= np.median(np.diff(read))).sum() >= FEWEST_REFERENCES:
            name = _free_name(settings.reference.tag if settings.reference else "reference", [*tags])
            columns[name] = _occasional(evidence.references)
            options = replace(options, reference=name, as_read=False)
        earliest = part.start - min(trust.trusted_ticks, (part.stop - part.start) // 2)
        ticks = [tick for tick in evidence.calibrated if earliest <= tick <= read[-_FEWEST_ROWS_AFTER]]
        if trust.trusted_ticks and ticks:
            logged_ns = table.time_ns[ticks] + on_grid_ns(table, options.target_delay_ns)
            options = replace(options, calibrated=tuple(map(format_time, logged_ns.tolist())), as_read=False)
        # Training leaves a late reading out by the tick in which it was logged.
        usable = np.isin(table.time_ns - on_grid_ns(table, options.target_delay_ns), table.time_ns[usable])

    values = np.column_stack([column[part] for column, _ in columns.values()])
    qualities = np.column_stack([column[part] for _, column in columns.values()])
    excluded = dict.fromkeys(model.inputs, trust.struck[part]) | {model.target: ~usable[part]}
    taught = Table(
        tuple(columns), {}, table.period_ns, table.time_ns[part], True, values, qualities, np.isfinite(values), excluded
    )
    return taught, replace(options, running_when=conditions)


def _conditions(table: Table, settings: SensorSettings, options: TrainOptions, tags: dict[str, str]) -> tuple[str, ...]:
    """The config's running condition, and those of the model whose tags are recorded. Adds their tags to `tags`."""
    running, conditions = settings.running_when, []
    known = tags | {settings.model.target: settings.hard_sensor or ""}
    for condition in options.running_when:
        name = read_condition(condition)[0]
        if (tag := known.get(name, settings.tag_of(name))) in table.tags and not (running and running.tag == tag):
            tags[name] = tag
            conditions.append(condition)
    if running:
        name = next((name for name in known if known[name] == running.tag), _free_name(running.tag, [*known]))
        tags[name] = running.tag
        limits = {"above": running.above, "below": running.below}
        conditions[:0] = [f"{name} {side} {limit!r}" for side, limit in limits.items() if limit is not None]
    return tuple(conditions)


def _occasional(samples: Floats) -> tuple[Floats, NDArray[np.int8]]:
    return samples, np.where(np.isfinite(samples), Quality.GOOD, Quality.BAD).astype(np.int8)


def _free_name(name: str, taken: list[str]) -> str:
    return _free_name(f"{name}_", taken) if name in taken else name
