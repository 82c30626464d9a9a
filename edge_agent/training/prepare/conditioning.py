"""The scaling of each input, and the limit above which its one-tick jumps are taken for spikes."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from edge_agent.kernels import Flags, Floats, Ints, kernel
from edge_agent.networks.scaling import NO_SPIKE_LIMIT, Scaling, scale
from edge_agent.networks.taps import Taps
from edge_agent.training.learners.ridge import moments_of, solve_path, squared_errors
from edge_agent.training.prepare.record import Record, Singles

# In spans of the training range: far enough that the clip never bends an estimate that could be believed.
_CLIP_SPANS = 10
_SMALLEST_SPIKE_SD = 0.5
_MEDIAN_TICKS = 5
_FEWEST_STEPS = 100
# Times the 90th percentile of the steps: 6.6 standard deviations of a step of Gaussian noise.
_NOISE_STEPS = 4


def fit_scaling(inputs: Floats, twins: Ints | None = None) -> Scaling:
    """From [T, m] with NaN in bad rows. The spike guard is off."""
    good = ~np.isnan(inputs[:, 0])
    summaries = [(c.mean(), c.std(), c.min(), c.max()) for c in (column[good] for column in inputs.T)]
    means, deviations, lows, highs = np.array(summaries).T.copy()
    deviations[deviations <= np.maximum(1e-13 * np.abs(means), 1e-40)] = 1.0
    lows, highs = (lows - means) / deviations, (highs - means) / deviations
    margins = _CLIP_SPANS * (highs - lows)
    if twins is not None and (twins == np.arange(len(twins))).all():
        twins = None
    return Scaling(means, deviations, lows - margins, highs + margins, np.full(len(means), NO_SPIKE_LIMIT), twins)


def signals_of(scaling: Scaling, inputs: Floats, starts: Flags, out: Singles | None = None) -> Singles:
    """What the networks are given live, for each row."""
    signals = np.full(inputs.shape, np.nan, np.float32) if out is None else out
    _scale_rows(scaling.packed(), inputs, starts, np.zeros(scaling.state_size), np.empty(inputs.shape[1]), signals)
    return signals


def with_spike_guard(scaling: Scaling, inputs: Floats, record: Record) -> Scaling:
    """Put each input's spike limit above every step that it is seen to take and keep. The record's signals follow.

    So a record with real steps, or with gaps that it does not declare, raises the limit by itself. If holding back
    what is left above the limits would still spoil a linear fit, they go above every step in the record.
    """

    def applied(limits: Floats) -> Scaling:
        guarded = replace(scaling, spike_limits=limits)
        signals_of(guarded, inputs, record.starts, out=record.signals)
        return guarded

    # Where the medians of two ticks running lie within one segment.
    firsts, span = record.segment_firsts, _MEDIAN_TICKS
    unbroken = (firsts[span:] == firsts[:-span]) & ~np.isnan(inputs[span:, 0])
    if unbroken.sum() < _FEWEST_STEPS:
        return scaling
    tight, loose = np.zeros((2, record.signal_count))
    for j, column in enumerate(inputs.T):
        # The guard comes before twins are pooled.
        signal = (column - scaling.means[j]) / scaling.deviations[j]
        # A running median keeps each lasting step whole and drops the spikes.
        medians = median_filter(np.nan_to_num(signal), span)[span // 2 : -(span // 2)]
        steps = np.abs(np.diff(signal))[~record.starts[1:]]
        noise = _NOISE_STEPS * np.nanquantile(steps, 0.9)
        tight[j] = max(1.5 * np.abs(np.diff(medians))[unbroken].max(), noise, _SMALLEST_SPIKE_SD)
        loose[j] = max(1.5 * np.nanmax(steps), tight[j])

    unguarded_error, guarded = _linear_error(record), applied(tight)
    return guarded if _linear_error(record) <= 1.002 * unguarded_error else applied(loose)


def _linear_error(record: Record) -> float:
    signals, rows = np.arange(record.signal_count), record.sample()
    taps = Taps(np.tile(signals, 2), np.zeros(2 * len(signals), dtype=np.int64), np.repeat([0, 0.9], len(signals)))
    moments = moments_of(record.features(taps, rows), record.target[rows])
    return float(squared_errors(moments, solve_path(moments, np.array([1e-6])))[0])


@kernel
def _scale_rows(packed: Floats, inputs: Floats, starts: Flags, state: Floats, row: Floats, signals: Singles) -> None:
    running = False
    for t in range(len(inputs)):
        whole = not np.isnan(inputs[t, 0])
        if whole:
            scale(packed, inputs[t], state, row, starts[t] or not running)
            for j in range(len(row)):
                signals[t, j] = row[j]
        running = whole
