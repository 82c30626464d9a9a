"""From the tags on offer to the inputs and the target that may be learned from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edge_agent.core.model.mechanism import Derived, pack, with_derived
from edge_agent.heap import return_memory
from edge_agent.historian.table import Table
from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.tags import Quality
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.calculated import check_defined, with_calculated_twins, with_ranges
from edge_agent.training.prepare.inputs import Inputs
from edge_agent.training.prepare.left_out import FEWEST_SAMPLES, leave_out, remove_impossible, require_samples
from edge_agent.training.prepare.offer import Offer, offer_of
from edge_agent.training.prepare.outliers import outlying_inputs, outlying_samples
from edge_agent.training.prepare.periods import tick_name
from edge_agent.training.prepare.record import chunks
from edge_agent.training.prepare.twins import find_twins
from edge_agent.training.sensor_error.correction import SensorError, find_sensor_error


@dataclass(frozen=True, eq=False)
class Dataset:
    """The table's T ticks, in engineering units."""

    tags: tuple[str, ...]  # The raw inputs.
    derived: tuple[Derived, ...]
    units: Mapping[str, str]
    inputs: Floats  # [T, raw then derived]; a row is finite throughout or NaN throughout.
    target: Floats  # [T], NaN where there is nothing to learn.
    starts: Flags  # [T]: the first tick after a gap.
    dropped: Mapping[str, str]  # Tags that are not inputs, with why.
    left_out: Mapping[str, int]  # Why ticks or samples were not learned from, and how many.
    warnings: tuple[str, ...]
    carriers: Mapping[str, float]  # Inputs that hang on the target's reading, with their change for a unit of it.
    twins: Ints  # For each column of `inputs`, the first of its twins, or itself.
    running: Flags  # [T]
    rails: Mapping[str, tuple[float, float]]  # Where a tag's low and high rail begin, if the history shows one.
    sensor_error: SensorError | None = None  # What was taken out of the target.

    @property
    def names(self) -> tuple[str, ...]:
        return self.tags + tuple(one.name for one in self.derived)


def build_dataset(table: Table, options: TrainOptions) -> Dataset:
    return dataset_of(offer_of(table, options))


def dataset_of(offer: Offer) -> Dataset:
    chosen = offer.choice(offer.target)
    dataset = _with_inputs(offer, chosen)
    if dataset.sensor_error is None:
        return dataset
    # The drift hid the weaker links, and lent some to tags that merely wander with it.
    again = offer.choice(dataset.target)
    return replace(dataset, dropped=again.dropped) if again.columns == chosen.columns else _with_inputs(offer, again)


def _with_inputs(offer: Offer, chosen: Inputs) -> Dataset:
    return_memory()
    table, options, derived, ties = offer.table, offer.options, offer.derived, offer.ties
    target, left_out = offer.target.copy(), dict(offer.left_out)
    tags = tuple(offer.candidates.tags[j] for j in chosen.columns)
    warnings = [*offer.warnings, *(warning for tag in tags for warning in offer.impossible[tag]), *chosen.warnings]
    warnings += offer.failures.warnings_of((options.target, *tags))

    names, recipe = tags + tuple(one.name for one in derived), pack(derived, tags)
    inputs = np.empty((len(target), len(names)))
    for ticks in chunks(np.arange(len(target))):
        inputs[ticks] = with_derived(recipe, offer.values[ticks[:, None], chosen.columns])
    check_defined(derived, inputs, target, warnings)
    for j in range(len(tags), len(names)):
        remove_impossible(inputs[:, j], names[j], warnings)
    _drop_bad_rows(inputs, target, names, left_out, warnings)
    for j in chosen.columns:
        leave_out(target, offer.qualities[:, j] != Quality.GOOD, "an input is uncertain", left_out)
    require_samples(target, options.target, left_out)
    _drop_outliers(inputs, target, table, options.target, left_out, warnings)
    require_samples(target, options.target, left_out)
    if error := find_sensor_error(table, options, inputs, target, offer.running, warnings):
        target = error.true_values
        leave_out(target, error.unsure, "next to a cleaning or step", left_out)
    return Dataset(
        tags,
        with_ranges(derived, inputs),
        {tag: offer.units[tag] for tag in (*tags, options.target) if offer.units.get(tag)},
        inputs,
        target,
        table.starts,
        chosen.dropped,
        {why: count for why, count in left_out.items() if count},
        tuple(warnings),
        {tag: ties[tag].slope for tag in tags if tag in ties and ties[tag].slope},
        with_calculated_twins(find_twins(inputs, target), names, offer.calcs),
        offer.running,
        offer.failures.rails,
        error,
    )


def _drop_bad_rows(
    inputs: Floats, target: Floats, names: tuple[str, ...], left_out: dict[str, int], warnings: list[str]
) -> None:
    bad = ~np.isfinite(inputs)
    measured = np.isfinite(target)
    costs = bad[measured].sum(axis=0)
    worst = int(costs.argmax())
    if costs[worst] > 0.1 * measured.sum():
        warnings.append(
            f'"{names[worst]}" has no good value at {costs[worst] / measured.sum():.0%} of the target\'s samples.'
            " Live, the estimate is bad whenever it is; consider training without it."
        )
    leave_out(target, bad[:, worst], f'"{names[worst]}" is bad', left_out)
    broken = np.asarray(bad.any(axis=1))
    leave_out(target, broken, "another input is bad", left_out)
    inputs[broken] = np.nan


def _drop_outliers(
    inputs: Floats, target: Floats, table: Table, tag: str, left_out: dict[str, int], warnings: list[str]
) -> None:
    def when(ticks: Flags) -> str:
        return f"{ticks.sum():,} rows, the first at {tick_name(table, int(ticks.argmax()))}"

    if (odd := outlying_inputs(inputs)).any():
        warnings.append(f"The inputs stand far apart from all others in {when(odd)}. They were left out.")
        leave_out(target, odd, "the inputs are outliers", left_out)
        inputs[odd] = np.nan
    if np.isfinite(target).sum() >= FEWEST_SAMPLES and (odd := outlying_samples(inputs, target)).any():
        warnings.append(f'"{tag}" is far from what the inputs explain in {when(odd)}. They were left out.')
        leave_out(target, odd, "the target is an outlier", left_out)
