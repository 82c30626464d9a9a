"""From a table and the engineer's options to the target, and the tags on offer as inputs, each screened on its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.model.expression import Calculated
from edge_agent.core.model.mechanism import Derived
from edge_agent.durations import SECOND_NS
from edge_agent.historian.table import Table
from edge_agent.kernels import Flags, Floats
from edge_agent.tags import Quality
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.calculated import calculated_tags, for_plant_tags, operands_of
from edge_agent.training.prepare.candidates import Candidates, candidates_of
from edge_agent.training.prepare.failures import Failures, remove_failures
from edge_agent.training.prepare.inputs import Inputs, choose_inputs
from edge_agent.training.prepare.leaks.evidence import Tie
from edge_agent.training.prepare.leaks.ties import find_ties
from edge_agent.training.prepare.left_out import leave_out, remove_impossible, require_samples
from edge_agent.training.prepare.mechanism import derived_inputs
from edge_agent.training.prepare.periods import moved_back, running_ticks, ticks_within
from edge_agent.training.prepare.screening import repeats
from edge_agent.training.sensor_error.twins import occasional_twins, reference_advice, twins_set_aside

# At a longer period, each tick finds the process changed, and a shared move says little.
_LONGEST_QUICK_PERIOD_NS = 300 * SECOND_NS


@dataclass(frozen=True, eq=False)
class Offer:
    """The table's T ticks, in engineering units."""

    table: Table  # Only the target and what is or may be its reference, so that the rest can be let go.
    options: TrainOptions  # As they bear on the history's own tags.
    candidates: Candidates
    derived: tuple[Derived, ...]
    calcs: tuple[Calculated, ...]
    units: Mapping[str, str]
    values: Floats  # [T, candidates], NaN where bad.
    qualities: NDArray[np.int8]  # [T, candidates]
    target: Floats  # [T], NaN where there is nothing to learn.
    running: Flags  # [T]
    ties: Mapping[str, Tie]
    failures: Failures
    left_out: Mapping[str, int]
    warnings: Sequence[str]
    impossible: Mapping[str, Sequence[str]]  # The warnings that each tag would earn as an input.

    def choice(self, target: Floats) -> Inputs:
        playing = {tag for one in self.derived for tag in one.tags}
        return choose_inputs(self.candidates, playing, self.ties, self.values, target, self.options.target)


def offer_of(table: Table, options: TrainOptions, unchosen: Mapping[str, str] = {}) -> Offer:
    """The `unchosen` tags are no longer on offer, for these reasons, and need not be in the table."""
    left_out: dict[str, int] = {}
    warnings: list[str] = []
    table.index(options.target)
    calcs = calculated_tags(table, options)
    options = for_plant_tags(table, options, calcs)
    candidates = candidates_of(table, options, operands_of(calcs), unchosen)
    units = _units(table, options)
    derived: tuple[Derived, ...] = derived_inputs(options.roles, {tag: units.get(tag, "") for tag in candidates.tags})
    derived += calcs
    playing = {tag for one in derived for tag in one.tags}
    candidates = candidates.without(twins_set_aside(table, options, candidates.tags, playing, warnings))

    running = np.ones(len(table), dtype=bool)
    for condition in options.running_when:
        running &= running_ticks(table, condition)
    left_out["stopped"] = int((~running).sum())
    logged = _target(table, options, left_out, warnings)
    target = moved_back(logged, table, options.target_delay_ns)
    target[~running] = logged[~running] = np.nan
    require_samples(target, options.target, left_out, lambda: reference_advice(table, options))

    values, impossible = _values(table, candidates.tags, running)
    snapshots = table.period_ns > _LONGEST_QUICK_PERIOD_NS
    ties = find_ties(candidates.tags, values, logged, options.target, snapshots=snapshots)
    failures = remove_failures(table, options, candidates.tags, values, target, tied=ties)
    left_out |= {why: left_out.get(why, 0) + count for why, count in failures.left_out.items()}
    require_samples(target, options.target, left_out)
    return Offer(
        _with_references(table, options, units),
        options,
        candidates,
        derived,
        calcs,
        units,
        values,
        table.qualities[:, [table.index(tag) for tag in candidates.tags]],
        target,
        running,
        ties,
        failures,
        left_out,
        warnings,
        impossible,
    )


def _with_references(table: Table, options: TrainOptions, units: Mapping[str, str]) -> Table:
    others = [tag for tag in table.tags if tag != options.target]
    kept = {options.target, options.reference, *occasional_twins(table, options.target, others, units)}
    columns = [j for j, tag in enumerate(table.tags) if tag in kept]
    values, qualities, sampled = table.values[:, columns], table.qualities[:, columns], table.sampled[:, columns]
    tags = tuple(table.tags[j] for j in columns)
    return replace(table, tags=tags, values=values, qualities=qualities, sampled=sampled)


def _values(table: Table, tags: Sequence[str], running: Flags) -> tuple[Floats, dict[str, list[str]]]:
    """[T, tags], column by column in memory, and the warnings that each tag would earn as an input."""
    values = np.empty((len(table), len(tags)), order="F")
    warnings: dict[str, list[str]] = {tag: [] for tag in tags}
    for column, tag in zip(values.T, tags, strict=True):
        column[:] = np.where(running, table.column(tag), np.nan)
        remove_impossible(column, tag, warnings[tag])
        if tag in table.excluded:
            column[table.excluded[tag]] = np.nan
    return values, warnings


def _units(table: Table, options: TrainOptions) -> dict[str, str]:
    for tag in options.units:
        if tag not in table.other_tags:
            table.index(tag)
    return {**table.units, **options.units}


def _target(table: Table, options: TrainOptions, left_out: dict[str, int], warnings: list[str]) -> Floats:
    """Each sample at the tick in which it was logged."""
    tag, column = options.target, table.index(options.target)
    target = table.values[:, column].copy()
    remove_impossible(target, tag, warnings)

    # A sample's repeats are found before any sample is left out, or a repeat would pass for the sample.
    present = np.flatnonzero(np.isfinite(target))
    repeated, held = repeats(target[present])
    stale = np.zeros(len(target), dtype=bool)
    stale[present[repeated]] = True
    if held:
        # The first value was taken at some unknown time before the export began.
        stale[present[0]] = present[0] == 0
    else:
        leave_out(target, stale, "the target is frozen", left_out)
        # Between its logged samples the target is only held, and each sample counts once.
        stale |= ~table.sampled[:, column]
    target[stale] = np.nan

    leave_out(target, table.qualities[:, column] != Quality.GOOD, "the target is uncertain", left_out)
    if tag in table.excluded:
        leave_out(target, table.excluded[tag], "in alarm or maintenance", left_out)
    for period in options.exclude:
        leave_out(target, ticks_within(table, period, options.time_zone), "excluded", left_out)
    return target
