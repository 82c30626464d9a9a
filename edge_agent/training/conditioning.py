"""The scaling of each input, and the limit above which its one-tick jumps are taken for spikes."""

from dataclasses import replace

import numpy as np

from edge_agent.kernels import Flags, Floats, kernel
from edge_agent.networks.scaling import NO_SPIKE_LIMIT, Scaling, scale
from edge_agent.training.record import Record
from edge_agent.training.ridge import moments_of, solve_path, squared_errors

# In spans of the training range: far enough that the clip never bends an estimate that could be believed.
_CLIP_SPANS = 10
_SMALLEST_SPIKE_SD = 0.5


def fit_scaling(inputs: Floats) -> Scaling:
    """From [T, m] with NaN in bad rows. The spike guard is off."""
    good = ~np.isnan(inputs[:, 0])
    summaries = [(c.mean(), c.std(), c.min(), c.max()) for c in (column[good] for column in inputs.T)]
    means, deviations, lows, highs = np.array(summaries).T.copy()
    deviations[deviations <= np.maximum(1e-13 * np.abs(means), 1e-40)] = 1.0
    lows, highs = (lows - means) / deviations, (highs - means) / deviations
    margins = _CLIP_SPANS * (highs - lows)
    return Scaling(means, deviations, lows - margins, highs + margins, np.full(len(means), NO_SPIKE_LIMIT))


def signals_of(scaling: Scaling, inputs: Floats, starts: Flags) -> Floats:
    """What the networks are given live, for each row."""
    signals = np.full(inputs.shape, np.nan)
    _scale_rows(scaling.packed(), inputs, starts, np.zeros(scaling.state_size), signals)
    return signals


def with_spike_guard(scaling: Scaling, inputs: Floats, record: Record) -> Scaling:
    """Give each input the tightest limit that does its record no harm.

    The tight limit is 1.5 times the 99th percentile of its steps. It is kept if it seldom delays a real step and a
    linear fit is no worse for it. Otherwise the limit lies above every step in the record, so it never acted there.
    """
    tight, loose, harmless = np.zeros((3, record.signal_count))
    for j, signal in enumerate(record.signals.T):
        steps = np.where(record.starts[1:], np.nan, np.abs(np.diff(signal)))
        if np.isfinite(steps).sum() < 100:
            return scaling
        lasting = np.abs(np.diff(np.median([signal[:-2], signal[1:-1], signal[2:]], axis=0)))
        usual = _usual_step(steps[np.isfinite(steps)], lasting[np.isfinite(lasting)])
        tight[j] = max(1.5 * usual, _SMALLEST_SPIKE_SD)
        loose[j] = max(1.5 * np.nanmax(steps), _SMALLEST_SPIKE_SD)
        harmless[j] = np.mean(lasting > tight[j]) < 2e-4

    rows = record.sample()
    guarded = signals_of(replace(scaling, spike_limits=tight), inputs, record.starts)[rows]
    moments = moments_of(np.hstack([record.signals[rows], guarded]), record.target[rows])
    chosen = np.arange(record.signal_count)
    error = _linear_error(moments, chosen)
    for j in np.flatnonzero(harmless):
        trial = np.where(chosen == j, j + record.signal_count, chosen)
        if (trial_error := _linear_error(moments, trial)) <= 1.0005 * error:
            chosen, error = trial, min(error, trial_error)
    return replace(scaling, spike_limits=np.where(chosen >= record.signal_count, tight, loose))


def _usual_step(steps: Floats, lasting: Floats) -> float:
    """The 99th percentile, unless spikes are so many that they set it: a median of three ticks has none."""
    if len(lasting) == 0:
        return float(steps.max())
    return float(min(np.quantile(steps, 0.99), 2 * np.quantile(lasting, 0.99)))


def _linear_error(moments: Floats, features: np.ndarray) -> float:
    kept = np.concatenate([[0], 1 + features, [-1]])
    moments = moments[np.ix_(kept, kept)]
    return float(squared_errors(moments, solve_path(moments, np.array([1e-6])))[0])


@kernel
def _scale_rows(packed: Floats, inputs: Floats, starts: Flags, state: Floats, signals: Floats) -> None:
    running = False
    for t in range(len(inputs)):
        whole = not np.isnan(inputs[t, 0])
        if whole:
            scale(packed, inputs[t], state, signals[t], starts[t] or not running)
        running = whole
