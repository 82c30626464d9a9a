"""Taking values out of the history, counting the target's by why, and refusing when too few are left."""

from collections.abc import Callable, Mapping

import numpy as np

from edge_agent.errors import InputError
from edge_agent.kernels import Flags, Floats
from edge_agent.training.prepare.screening import impossible_values

FEWEST_SAMPLES = 40


def remove_impossible(values: Floats, tag: str, warnings: list[str]) -> None:
    impossible = impossible_values(values)
    if impossible.any():
        warnings.append(
            f'"{tag}" has {impossible.sum():,} values far outside all its others, such as {values[impossible][0]:g}.'
            " They were taken as bad."
        )
        values[impossible] = np.nan


def leave_out(target: Floats, ticks: Flags, why: str, left_out: dict[str, int]) -> None:
    left_out[why] = left_out.get(why, 0) + int(np.isfinite(target[ticks]).sum())
    target[ticks] = np.nan


def require_samples(target: Floats, tag: str, left_out: Mapping[str, int], advice: Callable[[], str] = str) -> None:
    samples = target[np.isfinite(target)]
    if len(samples) < FEWEST_SAMPLES:
        causes = ", ".join(f"{count:,} ({why})" for why, count in left_out.items() if count)
        raise InputError(
            f'Too few rows: "{tag}" has {len(samples)} usable samples in {len(target):,} rows, and training needs'
            f" {FEWEST_SAMPLES}. A value repeated until the next one counts once."
            + (f" Left out: {causes}." if causes else "")
            + " Export a longer period."
            + advice()
        )
    if np.ptp(samples) <= max(1e-12 * np.abs(samples).max(), 1e-30):
        raise InputError(
            f'"{tag}" is {samples[0]:g} in every usable row, so there is nothing to learn.'
            " Export a period in which it moves."
        )
