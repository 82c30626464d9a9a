"""A sample far from what the others imply: a step in the plant, something passing, or a mistake.

Waiting for a second sample leaves the whole step uncorrected until then. So its excess variance is split at once
between a step and noise, by the share of this sensor's surprises that have lasted, and the next sample settles the
split. Errors are in training's RMSEs.
"""

import math

from edge_agent.core.learning.solver import Sample
from edge_agent.core.tick.adaptation import AdaptationState

_SURPRISING = 3.5  # In standard deviations.
# With no hard sensor as a witness, a sample so many standard deviations off is as likely mistyped as not.
_SUSPICIOUS = 10.0
# Before any has been seen, this share of surprises is expected to last. It counts as so many.
_USUALLY_LASTING, _USUAL_COUNT = 0.6, 2.0
_KEPT = 0.95  # Of the count, at each surprise.
_CHANGE = 0.05  # The share of a surprise's square by which the error may change until the next sample.


def judge(sample: Sample, last: Sample | None, error: float, typical_error: float, state: AdaptationState) -> None:
    """`error` is against the correction that the samples up to `last` give."""
    sample.deviation = sample.half / 2 / typical_error
    if last is not None and last.surprise:
        sample.deviation = min(sample.deviation, last.deviation)  # The interval has been wide on that one's account.
        error = _settle(last, error, state)
    excess = max(error**2 - (_SURPRISING * sample.deviation) ** 2, 0.0)
    # The hard sensor only says whether a reference was mistyped. Its own value is not learnt.
    if sample.is_reference and not math.isnan(sample.hard):
        sample.belief = abs(sample.hard - state.hard_error - sample.value) < abs(error) * typical_error / 2
    else:
        sample.belief = 1 / (1 + (error / (_SUSPICIOUS * sample.deviation)) ** 4)
    share = sample.belief * (state.lasted + _USUALLY_LASTING * _USUAL_COUNT) / (state.surprises + _USUAL_COUNT)
    sample.step, sample.noise, sample.surprise = share * excess, (1 - share) * excess, error if excess else 0.0
    state.unsettled = share * (1 - share) * excess * typical_error**2


def _settle(last: Sample, error: float, state: AdaptationState) -> float:
    """Returns what is new in the error of the sample after it."""
    excess, usual = last.step + last.noise, last.deviation**2
    without = error + last.surprise * last.step / (excess + usual)
    if_passed = usual + _CHANGE * last.surprise**2
    if_lasted = usual + if_passed
    log_odds = without**2 / if_passed - (without - last.surprise) ** 2 / if_lasted + math.log(if_passed / if_lasted)
    lasted = (1 + math.tanh(log_odds / 4)) / 2
    state.surprises = _KEPT * state.surprises + last.belief
    state.lasted = _KEPT * state.lasted + last.belief * lasted
    last.step, last.noise = lasted * excess, (1 - lasted) * excess
    new, last.surprise = without - last.surprise * last.step / (excess + usual), 0.0
    return new
