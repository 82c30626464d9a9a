"""The RBF paper's networks: k-means centres on min-max scaled inputs, and its three rules for their spreads.

With L centres at most dmax apart, and pₙ the mean squared distance within cluster n:

    RI   σ uniform in 0.1 to 1
    EF   σ = dmax / √(2L)
    SA   σₙ = K · dmax^i · L^j · pₙ^h, with the four constants from a genetic search

K, i and j cannot be told apart on one clustering, so the default search has two genes: σₙ = s · dmax · (pₙ/g)^h,
where g is the geometric mean of p.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Member, Term
from edge_agent.networks.rbf import Rbf
from edge_agent.networks.taps import Taps
from edge_agent.training.learners import genetic
from edge_agent.training.learners.clusters import k_means, squared_distances
from edge_agent.training.learners.guide import Guidance, Guide
from edge_agent.training.learners.learner import Learner
from edge_agent.training.learners.rbf_outputs import activations, solve_outputs
from edge_agent.training.learners.ridge import PENALTIES, moments_of, squared_errors
from edge_agent.training.options import Method, Spreads, TrainOptions
from edge_agent.training.prepare.record import Fold, Record, chunks, recency_weights, thinned

CENTRE_COUNTS = (15, 25, 40)
PUBLISHED_GENES = np.array([1.5086, -2.94, 0.2918, 0.0674])  # K, i, j and h of the paper's Eq. 15.

_TWO_GENE_BOUNDS = np.array([[-1.3, 0], [0, 1]])  # log₁₀ s and h.
_FOUR_GENE_BOUNDS = np.array([[0.01, 3], [-3, 3], [-1, 1], [0, 1]])
_SEARCH_ROWS = 2000
_CLUSTERED_ROWS = 10_000
_RECENCY = 1.0


@dataclass(frozen=True, eq=False)
class Clustering:
    scales: Floats  # 1 / each input's range. Distances do not depend on the range's origin.
    centres: Floats
    scatter: Floats  # p
    widest: float  # dmax

    @classmethod
    def of(cls, inputs: Floats, count: int, seed: int, guided: bool) -> "Clustering":
        """If `guided`, the last input is the guide, which counts as much as all the others together."""
        ranges = np.ptp(inputs, axis=0)
        scales = np.divide(1, ranges, out=np.zeros_like(ranges), where=ranges > 1e-6)
        if guided and scales[-1]:
            variances = (inputs * scales).var(axis=0)
            scales[-1] *= np.sqrt(variances[:-1].sum() / variances[-1]) or 1.0
        centres = k_means(inputs * scales, count, np.random.default_rng(seed))
        distances = squared_distances(inputs * scales, centres)
        nearest = distances.argmin(axis=1)
        members = np.bincount(nearest, minlength=len(centres)).clip(1)
        scatter = np.bincount(nearest, distances.min(axis=1), len(centres)) / members
        widest = float(np.sqrt(squared_distances(centres, centres).max())) or 1.0
        return cls(scales, centres, scatter.clip(max(0.01 * np.median(scatter), 1e-12)), widest)

    def distances(self, inputs: Floats) -> Floats:
        return squared_distances(inputs * self.scales, self.centres)


SpreadRule = Callable[[Clustering], Floats]


def random_spreads(spread: float, clustering: Clustering) -> Floats:
    return np.full(len(clustering.centres), spread)


def empirical_spreads(clustering: Clustering) -> Floats:
    return np.full(len(clustering.centres), clustering.widest / np.sqrt(2 * len(clustering.centres)))


def adaptive_spreads(genes: Floats, clustering: Clustering) -> Floats:
    scatter, widest = clustering.scatter, clustering.widest
    if len(genes) == 2:
        spreads = 10 ** genes[0] * widest * (scatter / np.exp(np.log(scatter).mean())) ** genes[1]
    else:
        spreads = genes[0] * widest ** genes[1] * len(scatter) ** genes[2] * scatter ** genes[3]
    return np.asarray(spreads).clip(1e-6, 1e6)


class _Trial(NamedTuple):
    """One fold, clustered once so that each rule for the spreads costs only an output fit."""

    clustering: Clustering
    distances: Floats  # Of the fitted rows, then the scored ones.
    target: Floats
    weights: Floats  # Of the fitted rows.


class _Choice(NamedTuple):
    error: float
    centres: int
    rule: SpreadRule
    penalty: float
    wording: str


def rbf_learner(record: Record, guide: Guide, options: TrainOptions) -> Learner:
    """With `options.linear_term`, the network is fitted to what the guide leaves, and the member is their sum."""
    taps = Taps.current(np.arange(record.signal_count))
    # Eq. 15 depends on scale: with one more input, its units are too narrow to fire.
    guided = not options.current_inputs and options.spreads is not Spreads.PUBLISHED

    def guidance_of(rows: Ints) -> Guidance | None:
        return guide.fitted_on(rows) if guided or options.linear_term else None

    def inputs(guidance: Guidance | None, rows: Ints) -> Floats:
        signals = record.signals[rows].astype(float)
        return np.column_stack([signals, guidance.outputs[rows]]) if guidance and guided else signals

    def target(guidance: Guidance | None, rows: Ints) -> Floats:
        return record.target[rows] - (guidance.outputs[rows] if guidance and options.linear_term else 0)

    sample = thinned(record.rows, _SEARCH_ROWS)
    blocks = record.blocks_of(sample)

    def trial_of(fold: Fold, count: int) -> _Trial:
        guidance, sampled = guidance_of(record.fitted_in(fold)), sample[np.isin(blocks, fold.fitted_blocks)]
        clustering = Clustering.of(inputs(guidance, sampled), count, options.seed, guided)
        rows, weights = np.append(sampled, sample[blocks == fold.block]), recency_weights(len(sampled), _RECENCY)
        return _Trial(clustering, clustering.distances(inputs(guidance, rows)), target(guidance, rows), weights)

    def trials_of(count: int) -> list[_Trial]:
        return [trial_of(fold, count) for fold in record.folds]

    counts = (options.centres,) if options.centres else CENTRE_COUNTS
    if options.spreads is Spreads.FOUR_GENE and len(counts) > 1:
        # Ten thousand networks are searched for one number of centres only.
        quick = replace(options, spreads=Spreads.TWO_GENE)
        counts = (min(counts, key=lambda count: _choose(trials_of(count), count, quick).error),)
    best = min((_choose(trials_of(count), count, options) for count in counts), key=lambda choice: choice.error)

    def fit(rows: Ints) -> tuple[Member, ...]:
        guidance = guidance_of(rows)
        clustering = Clustering.of(inputs(guidance, thinned(rows, _CLUSTERED_ROWS)), best.centres, options.seed, guided)
        spreads, weights = best.rule(clustering), recency_weights(len(rows), _RECENCY)
        moments = np.zeros((len(spreads) + 2, len(spreads) + 2))
        for places in chunks(np.arange(len(rows))):
            fired = activations(clustering.distances(inputs(guidance, rows[places])), spreads)
            moments += moments_of(fired, target(guidance, rows[places]), weights[places])
        solution = solve_outputs(moments, clustering.centres, spreads, np.array([best.penalty]))[:, 0]
        network = Rbf(clustering.scales, clustering.centres, spreads, solution[1:])
        term = Term(taps, network, guidance.term if guidance and guided else None)
        return (Member((guidance.term, term) if guidance and options.linear_term else (term,), float(solution[0])),)

    settings = f"{best.centres} centres, {best.wording}, penalty {best.penalty:g}"
    return Learner(settings + (", on top of linear" if options.linear_term else ""), record, fit)


def _choose(trials: list[_Trial], count: int, options: TrainOptions) -> _Choice:
    rng = np.random.default_rng(options.seed)
    rule: SpreadRule
    if options.method is Method.RI_RBF:
        spread = rng.uniform(0.1, 1)
        rule, wording = partial(random_spreads, spread), f"random spread {spread:.3g}"
    elif options.method is Method.EF_RBF:
        rule, wording = empirical_spreads, "spread dmax/√(2L)"
    elif options.spreads is Spreads.PUBLISHED:
        rule, wording = partial(adaptive_spreads, PUBLISHED_GENES), "the published spreads"
    else:
        four = options.spreads is Spreads.FOUR_GENE
        bounds, population, generations = (_FOUR_GENE_BOUNDS, 100, 100) if four else (_TWO_GENE_BOUNDS, 14, 10)
        genes, _ = genetic.minimise(
            lambda genes: _errors(trials, partial(adaptive_spreads, genes)).min(), bounds, population, generations, rng
        )
        shown = zip("Kijh", genes, strict=True) if four else (("s", 10 ** genes[0]), ("h", genes[1]))
        rule, wording = partial(adaptive_spreads, genes), ", ".join(f"{name} = {gene:.3g}" for name, gene in shown)
    errors = _errors(trials, rule)
    return _Choice(errors.min(), count, rule, PENALTIES[errors.argmin()], wording)


def _errors(trials: list[_Trial], rule: SpreadRule) -> Floats:
    """The squared error of each penalty, summed over the folds."""
    errors = np.zeros(len(PENALTIES))
    for clustering, distances, target, weights in trials:
        spreads, fitted = rule(clustering), len(weights)
        fired = activations(distances, spreads)
        moments = moments_of(fired[:fitted], target[:fitted], weights)
        path = solve_outputs(moments, clustering.centres, spreads, PENALTIES)
        errors += squared_errors(moments_of(fired[fitted:], target[fitted:]), path)
    return errors
