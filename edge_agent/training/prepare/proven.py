"""The conditions in which a model was held against its target. Only those may count as known when it runs."""

from dataclasses import replace

import numpy as np

from edge_agent.historian.table import Table
from edge_agent.kernels import Flags, Floats
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.calculated import with_ranges
from edge_agent.training.prepare.dataset import Dataset
from edge_agent.training.prepare.periods import moved_back, ticks_within

# In the target's usual spacings. Those are of its wider ones, since a lab's samples may come in batches.
_LONGEST_GAP = 120


def proven_part(dataset: Dataset, table: Table, options: TrainOptions) -> Dataset:
    """Without the inputs of excluded periods and of long gaps in the target. The fit needs them as a sample's past."""
    unproven = _long_gaps(dataset.target, ~np.isnan(dataset.inputs[:, 0]))
    for period in options.exclude:
        logged = np.where(ticks_within(table, period, options.time_zone), 1.0, np.nan)
        unproven |= np.isfinite(moved_back(logged, table, options.target_delay_ns))
    if not unproven.any():
        return dataset
    inputs = np.where(unproven[:, None], np.nan, dataset.inputs)
    return replace(dataset, inputs=inputs, derived=with_ranges(dataset.derived, inputs))


def _long_gaps(target: Floats, good: Flags) -> Flags:
    """Only the `good` ticks count toward a gap's length, so a stop makes none."""
    measured = np.isfinite(target)
    gaps = np.cumsum(measured)
    lengths = np.bincount(gaps, good)
    return np.asarray(good & ~measured & (lengths > _LONGEST_GAP * np.quantile(lengths, 0.9))[gaps])
