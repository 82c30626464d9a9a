"""Weighing the trusted samples, as kernels. `tick.adaptation` gives the Gaussian process.

With K its covariance among the samples, plus their noise, and y their errors, the weights are α = K⁻¹y. The same
inverse tells how well the others predict each sample, and which way each variance θ should move (MacKay's fixed point
for the marginal likelihood).
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.records import Records, record
from edge_agent.core.tick.adaptation import LIKENESSES, PULLED, RATES, WEIGHTS, liken
from edge_agent.durations import DAY_NS
from edge_agent.kernels import Floats, kernel
from edge_agent.networks.activation import decay

# In units of training's squared error. A row for each rate and a column for each likeness, and then the noise.
USUAL_VARIANCES = (
    *(0.03, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
    *(0.05, 0.015, 0.005, 0.03, 0.03, 0.005, 0.01),
    *(0.8, 0.08, 0.03, 0.06, 0.03, 0.05, 0.1),
    0.6,
)
# A step moves the bias. It may be an input's, so by this share it also moves the gain on the inputs' disagreement.
_STEP_IN_PULL = 0.03
# The starting variances count as so many samples, and a variance goes this share of its way at each step.
_PRIOR_SAMPLES, _STEP = 4.0, 0.7
_RECENT = 16


@record
class Sample:
    taken_ns: int  # Steady time.
    value: float
    # These seven are from when it was taken.
    raw: float
    level: float  # See `adaptation.LEVEL`.
    estimate: float
    hard: float  # NaN if it was not known.
    half: float  # Of the interval.
    abnormal: bool  # The inputs were not those of training, or of a normal that was accepted since.
    convicted: bool  # One of them was held to read wrong.
    is_reference: bool  # And not the hard sensor's.
    vouched: bool  # Its inputs are part of what is normal.
    error: float  # Of the raw estimate, in training's RMSEs.
    # The rest is set by `surprises`, in the same unit.
    noise: float  # Beyond the usual, as a variance.
    step: float  # The variance of a step in the plant just before it.
    deviation: float  # How far off the estimate was expected to be.
    surprise: float  # How far off it was, if that was far and no later sample has settled why.
    belief: float  # That it was not mistyped.


def memories_ns(spacing_ns: float) -> Floats:
    """The three τ, for samples that are so far apart. Wear and the seasons have their own pace, whatever that is."""
    fast_ns, medium_ns = min(2 * spacing_ns, 2 * DAY_NS), min(30 * spacing_ns, 60 * DAY_NS)
    return np.array([fast_ns, medium_ns, 600 * DAY_NS], float)


class Better(NamedTuple):
    """What one weighing suggests for the next."""

    variances: Floats
    doubt: float  # The variance of the process at a typical sample, given the others.
    left_out_error: Floats  # Of each sample, against what the others imply,
    left_out_variance: Floats  # and the variance that was expected of it.
    passing: float  # What of the newest sample's error is put down to noise.


def weigh(samples: Records, known: Floats, lasts_ns: Floats, variances: Floats, prior: Floats) -> Better:
    """Put the weights into `known`, in training's RMSEs."""
    count = len(samples)
    ages = (samples["taken_ns"].max(initial=0) - samples["taken_ns"]) / lasts_ns[:, None]
    inverse, alpha, sums = np.empty((count, count)), np.empty(count), np.zeros((2, RATES * LIKENESSES))
    order = np.argsort(samples["taken_ns"], kind="stable")
    stepped, excess = samples["step"][order].cumsum()[np.argsort(order)], samples["noise"]
    solve(known, ages, variances, stepped, variances[-1] + excess, samples["error"].copy(), inverse, alpha, sums)
    by_rate = variances[:-1].reshape(RATES, LIKENESSES, 1) * (alpha * np.exp(-ages))[:, None]
    by_rate[-1, 0] += stepped * alpha
    by_rate[-1, PULLED] += _STEP_IN_PULL * stepped * alpha
    known[WEIGHTS : WEIGHTS + RATES * LIKENESSES, :count] = by_rate.reshape(RATES * LIKENESSES, count)

    diagonal = inverse.diagonal()
    fit, size = (np.append(part, last.sum()) * variances for part, last in zip(sums, (alpha**2, diagonal), strict=True))
    wanted = (fit + _PRIOR_SAMPLES * prior / np.maximum(variances, 1e-12)) / (size + _PRIOR_SAMPLES)
    left_out_error, left_out_variance = alpha / diagonal, 1 / diagonal - excess
    doubt = float(np.median(left_out_variance[-_RECENT:]) - variances[-1]) if count else 0.0
    newest = order[-1:]
    passing = float((min(variances[-1], prior[-1]) + excess[newest] * samples["belief"][newest]) @ alpha[newest])
    return Better(variances * wanted.clip(0.25, 4) ** _STEP, doubt, left_out_error, left_out_variance, passing)


@kernel
def solve(
    known: Floats,
    ages: Floats,
    variances: Floats,
    stepped: Floats,
    noise: Floats,
    y: Floats,
    k: Floats,
    alpha: Floats,
    sums: Floats,
) -> None:
    """Leaves K⁻¹ in k, and αᵀKⱼα and tr(K⁻¹Kⱼ) for each part Kⱼ of the covariance in the two rows of `sums`."""
    count = len(y)
    for i in range(count):
        liken(known, i, count)
        row, pulled = k[i], known[PULLED]
        for j in range(count):
            row[j] = min(stepped[i], stepped[j]) * (1 + _STEP_IN_PULL * pulled[j]) + (noise[i] if j == i else 0.0)
        for rate in range(RATES):
            _fade(ages[rate], i, alpha)
            for kind in range(LIKENESSES):
                variance, likeness = variances[rate * LIKENESSES + kind], known[kind]
                for j in range(count):
                    row[j] += variance * alpha[j] * likeness[j]
    _invert(k)
    for i in range(count):
        total = 0.0
        for j in range(count):
            total += k[i, j] * y[j]
        alpha[i] = total
    for i in range(count):
        liken(known, i, count)
        row = k[i]
        for rate in range(RATES):
            _fade(ages[rate], i, y)
            for kind in range(LIKENESSES):
                likeness, fit, size = known[kind], 0.0, 0.0
                for j in range(count):
                    fit += y[j] * likeness[j] * alpha[j]
                    size += y[j] * likeness[j] * row[j]
                sums[0, rate * LIKENESSES + kind] += alpha[i] * fit
                sums[1, rate * LIKENESSES + kind] += size


@kernel
def _fade(ages: Floats, i: int, out: Floats) -> None:
    age = ages[i]
    for j in range(len(out)):
        out[j] = decay(abs(ages[j] - age))


@kernel
def _invert(k: Floats) -> None:
    """In place, by Gauss and Jordan. The matrix is positive definite, so it needs no pivoting."""
    for i in range(len(k)):
        pivot = k[i]
        scale, pivot[i] = 1 / pivot[i], 1.0
        for j in range(len(k)):
            pivot[j] *= scale
        for other in range(len(k)):
            if other != i:
                row = k[other]
                factor, row[i] = row[i], 0.0
                for j in range(len(k)):
                    row[j] -= factor * pivot[j]
