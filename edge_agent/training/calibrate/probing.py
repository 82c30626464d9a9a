"""What a fitted ensemble does, found by running it: how long it takes to warm up, and how each input moves it."""

from typing import NamedTuple

import numpy as np

from edge_agent.durations import SECOND_NS
from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.networks.ensemble import Ensemble
from edge_agent.training.cores import side_by_side
from edge_agent.training.prepare.record import thinned

LONGEST_WARM_UP_TICKS = 1200
# An error of this share of the RMSE adds 3% to it.
_SETTLED_SHARE = 0.25
# And this share 12%.
_NEARLY_SETTLED_SHARE = 0.5
# And this 25%, which only spares a plant from warming up for more than so much of its running time.
_BEARABLE_SHARE, _AFFORDABLE_SHARE = 0.75, 0.1
_AFFORDABLE_NS = 1800 * SECOND_NS
_RESTARTS = 60
_OPERATING_POINTS = 8
_RESPONSE_TICKS = 400
_INFLUENCE_TICKS = 1000


class Effect(NamedTuple):
    influence: float  # Its share of all the inputs' effect on the estimate.
    gain: float  # The estimate's settled change for one unit of it, the others held.
    delay_ticks: int  # Until a step in it has had a tenth of its largest effect.
    response_ticks: int  # Until 63%.


def warm_up_ticks(ensemble: Ensemble, inputs: Floats, starts: Flags, rmse: float, period_ns: int) -> int:
    """The ticks after a start until, in 19 starts of 20, the estimate stays near that of an unbroken run.

    Where that takes hours, a plant that stops every day would seldom have a good estimate. There it is enough that
    the starts add little to the RMSE when taken together.
    """
    unbroken = ensemble.run(inputs, starts)[0]
    good = np.isfinite(unbroken)
    segments = np.cumsum(starts | ~good, dtype=np.int32)
    # A start is worth trying where its segment has both a past and a future.
    lengths = np.bincount(segments).astype(np.int32)
    ages = np.arange(len(segments), dtype=np.int32) - (lengths.cumsum(dtype=np.int32) - lengths)[segments]
    lengths = lengths[segments]
    firsts = thinned(np.flatnonzero(good & (ages / lengths >= 0.2) & (ages / lengths <= 0.7)), _RESTARTS)
    scale = max(rmse, 0.01 * ensemble.target_deviation)
    settled, (squares, counts) = [0], np.zeros((2, LONGEST_WARM_UP_TICKS))
    for first in firsts:
        window = slice(first, first + min(LONGEST_WARM_UP_TICKS, lengths[first] - ages[first]))
        errors = np.abs(ensemble.run(inputs[window], starts[window])[0] - unbroken[window])
        settled.append(int(np.flatnonzero(errors > _SETTLED_SHARE * scale).max(initial=-1)) + 1)
        squares[: len(errors)] += np.nan_to_num(errors) ** 2
        counts[: len(errors)] += 1
    nearly, bearable = (
        np.flatnonzero(squares > counts * (share * scale) ** 2).max(initial=-1) + 1
        for share in (_NEARLY_SETTLED_SHARE, _BEARABLE_SHARE)
    )
    enough = np.clip(np.quantile(ages[good], _AFFORDABLE_SHARE), bearable, nearly)
    return int(min(np.quantile(settled, 0.95, method="higher"), max(enough, _AFFORDABLE_NS // period_ns)))


def effects(ensemble: Ensemble, inputs: Floats, starts: Flags, rows: Ints) -> list[Effect]:
    """One for each column of `inputs`, probed about the rows given."""
    points = thinned(rows, _OPERATING_POINTS)
    ticks = np.unique((points[:, None] + np.arange(_INFLUENCE_TICKS)).clip(max=len(inputs) - 1))
    stretches, breaks = inputs[ticks], starts[ticks] | (np.diff(ticks, prepend=-2) > 1)
    usual = ensemble.run(stretches, breaks)[0]
    steady = np.repeat(inputs[points], _RESPONSE_TICKS, axis=0)
    restarts = np.arange(len(steady)) % _RESPONSE_TICKS == 0
    resting = ensemble.run(steady, restarts)[0]

    def probe(j: int) -> tuple[float, Floats]:
        without = stretches.copy()
        without[:, j] = ensemble.scaling.means[j]
        step = 0.4 * ensemble.scaling.deviations[j]  # Below every spike limit.
        stepped = steady.copy()
        stepped[~restarts, j] += step
        moves = (ensemble.run(stepped, restarts)[0] - resting).reshape(len(points), -1)[:, 1:]
        return float(np.nanstd(ensemble.run(without, breaks)[0] - usual)), moves.mean(axis=0) / step

    sizes, responses = zip(*side_by_side(probe, range(ensemble.input_count)), strict=True)
    total = sum(sizes) or 1.0
    return [
        Effect(float(size / total), float(response[-1]), _reaching(response, 0.1), _reaching(response, 0.63))
        for size, response in zip(sizes, responses, strict=True)
    ]


def _reaching(response: Floats, share: float) -> int:
    return int(np.argmax(np.abs(response) >= share * np.abs(response).max()))
