"""The `--reference` column's samples, less those that cannot be believed or compared."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from edge_agent.errors import InputError
from edge_agent.historian.table import Table
from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.numbers import format_number
from edge_agent.phrases import some
from edge_agent.tags import Quality
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.periods import moved_back, tick_name
from edge_agent.training.prepare.record import thinned
from edge_agent.training.prepare.screening import repeats
from edge_agent.training.prepare.units import conversion
from edge_agent.training.sensor_error.comparison import Comparison, Form
from edge_agent.training.sensor_error.curve import USUAL_REFERENCE_NOISE, Checks
from edge_agent.training.sensor_error.yardstick import spread

_MOST_SAMPLES = 3000
_MOST_ALIKE = 20  # So many samples may be equal by chance.
_NEAREST_SPACINGS = 3
# Shares of the larger of reference and reading. No sensor stays in service so far out; a slipped decimal gives 0.9.
_GROSS, _GROSS_THROUGHOUT = 0.65, 0.35
_OUTLYING_SD = 4.0
# From each of so many samples to the next, a true reference makes at least this share of the plant's move.
_PROBES, _FOLLOWED_SHARE = 100, 0.35
_PLAIN_MOVE = 0.002  # Of the target's scale.


@dataclass(frozen=True, eq=False)
class References:
    tag: str
    taken: Ints  # The tick of each sample,
    ticks: Ints  # and that of the reading to compare it with.
    values: Floats  # In the target's unit.
    believed: Flags

    def checks(self, comparison: Comparison) -> Checks:
        """Of the believed samples. Their ticks must be among the comparison's."""
        rows, values = np.searchsorted(comparison.ticks, self.ticks[self.believed]), self.values[self.believed]
        errors = (comparison.readings[rows] - values) / comparison.scale
        if comparison.form is Form.GAIN:
            mean = comparison.readings.mean()
            errors *= mean / np.copysign(np.maximum(np.abs(values), 0.1 * abs(mean)), mean)
        fast = comparison.residuals - comparison.errors
        return Checks(rows, errors, (fast - median_filter(fast, 25))[rows])


def new_samples(table: Table, tag: str, *, is_reference: bool = False) -> Floats:
    """[T], NaN but where a measurement is new: an export may repeat it, join the dots, or write 0 between."""
    column = table.index(tag)
    values = np.where(
        table.sampled[:, column] & (table.qualities[:, column] == Quality.GOOD), table.column(tag), np.nan
    )
    if (values == 0).sum() > np.isfinite(values).sum() / 2:
        values[values == 0] = np.nan
    present = np.flatnonzero(np.isfinite(values))
    repeated, held = repeats(values[present])
    same = np.diff(values[present], prepend=np.nan) == 0
    if is_reference and same.sum() > max(len(same) / 2, _MOST_ALIKE):
        # With few changes or none, it would pass for a coarse instrument, and each row for a true measurement.
        repeated, held = same, True
    values[present[repeated]] = np.nan
    if held and present[0] < present[1] - present[0]:
        values[present[0]] = np.nan  # It was taken at some unknown time before the export began.
    return values


def read_references(
    table: Table, options: TrainOptions, units: tuple[str, str], usable: Ints, warnings: list[str]
) -> References:
    """`units` are the reference's and the target's. `usable` are the ticks with a reading worth comparing."""
    tag = options.reference or ""
    samples = moved_back(new_samples(table, tag, is_reference=True), table, options.reference_delay_ns)
    taken = thinned(np.flatnonzero(np.isfinite(samples)), _MOST_SAMPLES)
    after = np.searchsorted(usable, taken).clip(1, len(usable) - 1)
    ticks = np.where(taken - usable[after - 1] < usable[after] - taken, usable[after - 1], usable[after])
    reach_ns = _NEAREST_SPACINGS * np.median(np.diff(usable)) * table.period_ns
    matched = np.abs(table.time_ns[ticks] - table.time_ns[taken]) <= reach_ns
    why = f'the plant was stopped, or "{options.target}" had no usable reading'
    if not matched.any():
        none = "it has no good sample, or only holds one from before the export"
        found = f"at each of its {len(taken):,} samples {why}" if len(taken) else none
        raise InputError(
            f'--reference "{tag}" cannot be used: {found}. Export a period with samples taken while the plant ran.'
        )
    if not matched.all():
        warnings.append(f'"{tag}" was not used at {_times(table, taken[~matched])}: {why}.')
    scale, offset = conversion(*units) or (1.0, 0.0)
    return References(tag, taken[matched], ticks[matched], samples[taken[matched]] * scale + offset, matched[matched])


def screened(
    references: References, comparison: Comparison, table: Table, target: str, warnings: list[str]
) -> References:
    """Without slips of the pen. The comparison's errors need be right only in their shape."""
    values = references.values
    readings = comparison.readings[np.searchsorted(comparison.ticks, references.ticks)]
    floor = comparison.scale * (1.0 if comparison.form is Form.OFFSET else 0.1)
    gaps = (readings - values) / np.maximum(np.maximum(np.abs(readings), np.abs(values)), floor)
    believed = np.abs(gaps) < _GROSS
    if believed.mean() < 0.5 or abs(np.median(gaps[believed])) > _GROSS_THROUGHOUT:
        worst = np.argsort(np.abs(gaps))[len(gaps) // 2]
        raise InputError(
            f'"{references.tag}" is too far from "{target}" to be a measurement of it: {format_number(values[worst])}'
            f" against {format_number(readings[worst])} at {tick_name(table, references.taken[worst])}."
            " Check the tag and its values. If its unit is another, give both with --unit."
        )
    if _is_interpolated(values[believed], references.ticks[believed], comparison):
        raise InputError(
            f'"{references.tag}" hardly moves while "{target}" and its inputs do, so its rows are not all measurements.'
            " If the export draws lines between the samples, export its raw values, with empty cells between them."
        )
    if believed.sum() >= 3:
        checks = replace(references, believed=believed).checks(comparison)
        misses = checks.errors - checks.flutter / 2 - comparison.errors[checks.rows]
        usual = max(spread(misses) if len(misses) > 5 else 0.0, np.hypot(USUAL_REFERENCE_NOISE, spread(checks.flutter)))
        ordinary = np.abs(misses - np.median(misses)) <= _OUTLYING_SD * usual
        if ordinary.mean() > 0.5:
            believed[believed] = ordinary
    if not believed.all():
        slips = [
            f"{format_number(values[k])} at {tick_name(table, references.taken[k])}" for k in np.flatnonzero(~believed)
        ]
        warnings.append(
            f'"{references.tag}" disagrees with its other samples and with "{target}": {some(slips, 3)}.'
            " That was taken for a slip and left out."
        )
    return replace(references, believed=believed)


def _is_interpolated(values: Floats, ticks: Ints, comparison: Comparison) -> bool:
    """Lines between few or rounded samples show no corners, but they miss the plant's moves."""
    if len(values) < _PROBES:
        return False
    probes = thinned(np.arange(len(values)), _PROBES)
    rows = np.searchsorted(comparison.ticks, ticks[probes])
    plant = min(np.diff(series[rows]).std() for series in (comparison.readings, comparison.estimates))
    return bool(plant > _PLAIN_MOVE * comparison.scale and np.diff(values[probes]).std() < _FOLLOWED_SHARE * plant)


def _times(table: Table, ticks: Ints) -> str:
    return some([tick_name(table, tick) for tick in ticks], 3)
