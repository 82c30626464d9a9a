"""The records that are scored: six real tasks and the two simulated plants."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import records
from benchmarks.records import Record
from edge_agent.simulation.history import simulate

SPIKED_SHARE = 0.02
GAPS = 30


def simulated(plant: str, training_rows: int, test_rows: int, every: int = 1) -> Record:
    """Every nth tick of a simulated plant. The target is its hard sensor's reading, noise included."""
    history = simulate(plant, (training_rows + test_rows) * every, seed=0)
    values = history.values[::every]
    return Record(history.hard_sensor, history.inputs, values[:, :-1].copy(), values[:, -1].copy(), training_rows)


REAL: Mapping[str, Callable[[], Record]] = {
    "debutanizer": records.debutanizer,
    "sru-y1": partial(records.sru, "y1"),
    "sru-y2": partial(records.sru, "y2"),
    "mill": records.coal_mill,
    "turbine-co": partial(records.gas_turbine, 2013, "CO"),
    "turbine-nox": partial(records.gas_turbine, 2012, "NOX"),
}
TASKS: Mapping[str, Callable[[], Record]] = {
    **REAL,
    "simulated-mill": partial(simulated, "mill", 6000, 3000, every=5),
    "simulated-kiln": partial(simulated, "kiln", 3000, 1500),
}


def with_spikes(record: Record, first_row: int = 0) -> Record:
    """In 2% of the rows from `first_row` on, one input is off by 3 to 6 of its standard deviations."""
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(rng.random(len(record.target)) < SPIKED_SHARE)
    columns = rng.integers(len(record.input_tags), size=len(rows))
    spikes = np.zeros_like(record.inputs)
    spikes[rows, columns] = rng.choice([-1, 1], len(rows)) * rng.uniform(3, 6, len(rows))
    spikes[:first_row] = 0
    return replace(record, inputs=record.inputs + spikes * record.inputs[: record.training_rows].std(axis=0))


def with_gaps(record: Record) -> Record:
    """Thirty stretches, each 1% of the record, are cut out without a mark, so that every input steps at each join."""
    count = len(record.target)
    kept = np.ones(count, dtype=bool)
    for first in np.random.default_rng(0).integers(count, size=GAPS):
        kept[first : first + count // 100] = False
    training_rows = int(kept[: record.training_rows].sum())
    return replace(record, inputs=record.inputs[kept], target=record.target[kept], training_rows=training_rows)
