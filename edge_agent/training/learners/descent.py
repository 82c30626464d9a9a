"""AdamW on an Elman network's weights, over windows drawn from the record, keeping a moving average of the weights."""

from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Ints, allocating_kernel, kernel
from edge_agent.training.learners.bptt import Parameters, Windows, backward, forward
from edge_agent.training.prepare.record import Singles

_RATE = 0.01
_LARGEST_BEND = 0.9


class Lessons(NamedTuple):
    """By tick."""

    features: Singles
    added: Singles  # The guide.
    wanted: Singles  # NaN where the tick is not fitted.
    segments: Ints  # The first tick of its segment, or -1 where it is bad.


class Rules(NamedTuple):
    lead_in_ticks: int
    decay: float
    largest_pull: float
    level_discount: float


def descend(
    start: Parameters,
    learned: Parameters,
    windows: Windows,
    lessons: Lessons,
    anchors: Ints,
    firsts: Ints,
    rules: Rules,
) -> Parameters:
    """`learned` is 1 or 0 for each parameter.

    Each [step, window] begins at the tick in `firsts` and sees only the segment of the tick in `anchors`, which is
    fitted: before that segment, its first tick repeated.
    """
    gradient, average = (Parameters.zeros(lessons.features.shape[1], len(start.hidden_weights)) for _ in range(2))
    moments, wanted = np.zeros((2, len(start.flat)), np.float32), np.empty_like(windows.errors)
    _descend(start, gradient, learned.flat, moments, average.flat, windows, wanted, lessons, anchors, firsts, rules)
    return average


@allocating_kernel
def _descend(
    parameters: Parameters,
    gradient: Parameters,
    learned: Singles,
    moments: Singles,
    average: Singles,
    windows: Windows,
    wanted: Singles,
    lessons: Lessons,
    anchors: Ints,
    firsts: Ints,
    rules: Rules,
) -> None:
    for step in range(len(anchors)):
        _gather(lessons, anchors[step], firsts[step], rules.lead_in_ticks, windows, wanted)
        forward(parameters, windows)
        _pulls(windows.errors, wanted, anchors.shape[1], rules)
        backward(parameters, windows, gradient)
        _step(parameters, gradient.flat, learned, moments, average, step + 1, rules.decay)


@kernel
def _gather(lessons: Lessons, anchors: Ints, firsts: Ints, lead_in: int, windows: Windows, wanted: Singles) -> None:
    features, added, targets, segments = lessons
    for window, anchor in enumerate(anchors):
        segment = segments[anchor]
        for age, row in enumerate(range(window, len(wanted), len(anchors))):
            tick = firsts[window] + age
            seen = min(max(tick, segment), len(features) - 1)
            seen = seen if segments[seen] == segment else anchor
            source, inputs = features[seen], windows.inputs[row, 1:]
            for j in range(len(source)):
                inputs[j] = source[j]
            windows.added[row] = added[seen]
            wanted[row] = targets[seen] if seen == tick and age >= lead_in else np.nan


@kernel
def _pulls(estimates: Singles, wanted: Singles, windows: int, rules: Rules) -> None:
    """Turn each estimate into the loss's derivative by it."""
    scored = 0
    for window in range(windows):
        total, count = 0.0, 0
        for row in range(window, len(wanted), windows):
            if not np.isnan(wanted[row]):
                estimates[row] = min(max(estimates[row] - wanted[row], -rules.largest_pull), rules.largest_pull)
                total, count = total + estimates[row], count + 1
        level, scored = rules.level_discount * total / count, scored + count
        for row in range(window, len(wanted), windows):
            estimates[row] = 0.0 if np.isnan(wanted[row]) else estimates[row] - level
    for row in range(len(wanted)):
        estimates[row] *= np.float32(2 / scored)


@kernel
def _step(
    parameters: Parameters,
    slope: Singles,
    learned: Singles,
    moments: Singles,
    average: Singles,
    step: int,
    decay: float,
) -> None:
    vector, momentum, power, single = parameters.flat, moments[0], moments[1], np.float32
    size = single(0)
    for i in range(len(slope)):
        slope[i] *= learned[i]
        size += slope[i] * slope[i]
    weights = vector[len(parameters.hidden_weights) : -2]  # All but the biases and the bend.
    for i in range(len(weights)):
        weights[i] *= single(1 - _RATE * decay)
    clip, rate, unbias = single(1 / max(1.0, np.sqrt(size))), single(_RATE / (1 - 0.9**step)), single(1 - 0.999**step)
    for i in range(len(slope)):
        momentum[i] += single(0.1) * (clip * slope[i] - momentum[i])
        power[i] += single(0.001) * (clip * slope[i] * clip * slope[i] - power[i])
        vector[i] -= rate * momentum[i] / (np.sqrt(power[i] / unbias) + single(1e-8))
    vector[-1] = min(max(vector[-1], -_LARGEST_BEND), _LARGEST_BEND)
    for i in range(len(vector)):
        average[i] += single(max(0.02, 1 / step)) * (vector[i] - average[i])
