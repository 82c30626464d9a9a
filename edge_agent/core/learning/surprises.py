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


def settle(last: Sample, error: float, state: AdaptationState) -> float:
    """`error` is that of the sample after `last`, against the present correction. Returns what is new in it."""
    if not last.surprise:
        return error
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


def split(sample: Sample, error: float, hard_error: float, state: AdaptationState) -> float:
    """`hard_error` is the hard sensor's against this sample, or NaN. Returns the variance that is left open."""
    excess = max(error**2 - (_SURPRISING * sample.deviation) ** 2, 0.0)
    # The hard sensor only says whether the sample was mistyped. Its own value is never learnt.
    unwitnessed = 1 / (1 + (error / (_SUSPICIOUS * sample.deviation)) ** 4)
    sample.belief = unwitnessed if math.isnan(hard_error) else float(abs(hard_error) < abs(error) / 2)
    share = sample.belief * (state.lasted + _USUALLY_LASTING * _USUAL_COUNT) / (state.surprises + _USUAL_COUNT)
    sample.step, sample.noise, sample.surprise = share * excess, (1 - share) * excess, error if excess else 0.0
    return share * (1 - share) * excess


def doubt(sample: Sample, error: float) -> None:
    """For a sample that comes after later ones, which have shown any step already."""
    sample.noise = max(error**2 - (_SURPRISING * sample.deviation) ** 2, 0.0)
