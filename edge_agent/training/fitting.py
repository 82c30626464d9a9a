"""From a dataset to an ensemble, with estimates for every row from fits that did not see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Embedding, Ensemble, Member
from edge_agent.training.conditioning import fit_scaling, signals_of, with_spike_guard
from edge_agent.training.dataset import Dataset
from edge_agent.training.learner import validate
from edge_agent.training.linear import ridge_learner
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.record import FIRST_ROLLING_BLOCK, Record
from edge_agent.training.selection import learners_of, shares_of

# Told what is about to be done, and the share of the work that is done already.
Progress = Callable[[str, float], None]


class Candidate(NamedTuple):
    name: str
    settings: str
    share: float  # 0 if it was left out.
    estimates: Floats  # On the validation rows.


@dataclass(frozen=True, eq=False)
class Fitted:
    """In engineering units."""

    ensemble: Ensemble
    out_of_fold: Floats  # [T], NaN where a row is bad or its segment has just begun.
    spreads: Floats  # [T]
    rows: Ints  # Those fitted.
    validation_rows: Ints  # Those of the rolling validation, each estimated from earlier rows alone.
    candidates: tuple[Candidate, ...]
    baselines: Mapping[str, Floats]  # Their estimates on the validation rows.


def fit_ensemble(dataset: Dataset, options: TrainOptions, progress: Progress) -> Fitted:
    progress("Scaling the inputs", 0.02)
    mean, deviation = float(np.nanmean(dataset.target)), float(np.nanstd(dataset.target))
    scaling = fit_scaling(dataset.inputs)
    signals = signals_of(scaling, dataset.inputs, dataset.starts)
    record = Record.of(signals, (dataset.target - mean) / deviation, dataset.starts)
    if options.spike_guard:
        scaling = with_spike_guard(scaling, dataset.inputs, record)
        record = replace(record, signals=signals_of(scaling, dataset.inputs, dataset.starts))
    del signals

    progress("Fitting the baselines", 0.05)
    validation_rows = record.rows[record.rows >= record.edges[FIRST_ROLLING_BLOCK]]
    linear = ridge_learner(record)
    baselines = {
        "training mean": _earlier_means(record)[validation_rows],
        "ridge, current values": validate(ridge_learner(record, ["current values"]), record).estimates[validation_rows],
        "ridge, lags or filters": validate(linear, record).estimates[validation_rows],
    }

    embedding = None
    if options.method is Method.MANIFOLD_ELMAN:
        progress("Finding the manifold", 0.08)
        record, embedding = _embedded(record, options.seed)

    learners = learners_of(record, options, linear)
    validated = []
    for done, (name, search) in enumerate(learners.items()):
        progress(f"Validating {name}", 0.1 + 0.7 * done / len(learners))
        validated.append(validate(search(), record))
    shares = shares_of(validated, record)
    kept = [(one, share) for one, share in zip(validated, shares, strict=True) if share]

    progress("Fitting on all rows", 0.8)
    members: list[Member] = []
    for one, share in kept:
        fitted = one.learner.fit(record.rows)
        members += [replace(member, share=float(share) / len(fitted)) for member in fitted]

    estimates = np.sum([share * one.estimates for one, share in kept], axis=0)
    variances = np.sum([share * (one.spreads**2 + (one.estimates - estimates) ** 2) for one, share in kept], axis=0)
    ages = np.arange(len(estimates)) - record.segment_firsts
    estimates[ages < min(ages[record.rows].min(), 50)] = np.nan
    candidates = tuple(
        Candidate(
            one.learner.name, one.learner.settings, float(share), mean + deviation * one.estimates[validation_rows]
        )
        for one, share in zip(validated, shares, strict=True)
    )
    return Fitted(
        Ensemble(scaling, tuple(members), mean, deviation, embedding),
        mean + deviation * estimates,
        deviation * np.sqrt(variances),
        record.rows,
        validation_rows,
        candidates,
        {name: mean + deviation * baseline for name, baseline in baselines.items()},
    )


def _earlier_means(record: Record) -> Floats:
    means = np.empty(len(record.target))
    for fold in record.folds:
        means[fold.ticks] = record.target[record.fitted_in(fold, record.rows)].mean()
    return means


def _embedded(record: Record, seed: int) -> tuple[Record, Embedding]:
    """The record with its manifold coordinates as further signals, and its abnormal rows not to be fitted."""
    from edge_agent.training.manifold import fit_manifold  # SciPy and scikit-learn take a second to import.

    manifold = fit_manifold(record.signals, record.target, record.starts, seed)
    signals = np.hstack([record.signals, manifold.embed(record.signals)])
    rows = record.rows[~manifold.abnormal(record.signals)[record.rows]]
    return replace(record, signals=signals, rows=rows), Embedding(manifold.landmarks, manifold.coordinates)
