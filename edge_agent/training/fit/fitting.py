"""From a dataset to an ensemble, with estimates for every row from fits that did not see it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from edge_agent.heap import return_memory
from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Ensemble, Member
from edge_agent.training.cores import done_ahead, side_by_side
from edge_agent.training.fit.episodes import Episode, find_episodes
from edge_agent.training.fit.selection import searches_of, shares_of
from edge_agent.training.fit.skill import beats_the_mean, follows_the_target
from edge_agent.training.learners.learner import Learner, out_of_fold, validate
from edge_agent.training.learners.linear import ridge_learner, usual_feature_sets
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.prepare.conditioning import fit_scaling, signals_of, with_spike_guard
from edge_agent.training.prepare.dataset import Dataset
from edge_agent.training.prepare.record import Record

_MOST_DOUBTED_SHARE = 0.05
_MOST_ROWS_SIDE_BY_SIDE = 300_000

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
    doubted_rows: int  # How many were validated on, but not fitted, as they lie in episodes.
    validation_rows: Ints  # Those of the rolling validation, each estimated from earlier rows alone.
    candidates: tuple[Candidate, ...]
    baselines: Mapping[str, Floats]  # Their estimates on the validation rows.
    episodes: list[Episode]
    beats_the_mean: bool  # By more than chance would.
    skilful: bool  # And R² is not clearly below 0. Otherwise its estimate is never good.


def fit_ensemble(dataset: Dataset, options: TrainOptions, progress: Progress) -> Fitted:
    progress("Scaling the inputs", 0.02)
    mean, deviation = float(np.nanmean(dataset.target)), float(np.nanstd(dataset.target))
    scaling = fit_scaling(dataset.inputs, dataset.twins)
    record = Record.of(
        signals_of(scaling, dataset.inputs, dataset.starts), (dataset.target - mean) / deviation, dataset.starts
    )
    if options.spike_guard:
        scaling = with_spike_guard(scaling, dataset.inputs, record)

    progress("Fitting the baselines", 0.05)
    validation_rows = record.rolling_rows
    feature_sets = usual_feature_sets(record.signal_count)
    current = {"current values": feature_sets["current values"]}
    baselines = {
        "training mean": _fold_means(record)[validation_rows],
        "ridge, current values": validate(ridge_learner(record, current)).estimates[validation_rows],
        "ridge, lags or filters": validate(ridge_learner(record, feature_sets)).estimates[validation_rows],
    }

    progress("Finding the dead times", 0.08)
    learners, candidates, estimates, spreads = _validated(record, options, progress)
    return_memory()
    embedding = next((learner.embedding for learner in learners if learner.embedding), None)
    settling = min((record.rows - record.segment_firsts[record.rows]).min(), 50)
    estimates[np.arange(len(estimates)) - record.segment_firsts < settling] = np.nan
    episodes = find_episodes(record, deviation * (record.target - estimates))
    rows = _without_episodes(record.rows, episodes) if options.method is Method.AUTO else record.rows

    progress("Fitting on all rows", 0.8)
    return_memory()
    # Side by side, a long record's fits would set the peak of the memory.
    if len(rows) > _MOST_ROWS_SIDE_BY_SIDE:
        fits = [learner.fit(rows) for learner in learners]
    else:
        fits = side_by_side(lambda learner: learner.fit(rows), learners)
    members = _sharing(fits, candidates)
    # What is left to judge needs no signals, which are most of the memory.
    del learners
    record = replace(record, signals=np.empty((len(record.target), 0), np.float32))
    return_memory()

    means = _fold_means(record)
    better = beats_the_mean(record, estimates, means)
    return Fitted(
        Ensemble(scaling, members, mean, deviation, embedding),
        mean + deviation * estimates,
        deviation * spreads,
        rows,
        len(record.rows) - len(rows),
        validation_rows,
        tuple(one._replace(estimates=mean + deviation * one.estimates) for one in candidates),
        {name: mean + deviation * baseline for name, baseline in baselines.items()},
        episodes,
        better,
        better and follows_the_target(record, estimates, means),
    )


def _validated(
    record: Record, options: TrainOptions, progress: Progress
) -> tuple[list[Learner], list[Candidate], Floats, Floats]:
    """The learners that earn a share, all that were tried, and the former's estimates and spreads [T]."""
    searches, learners, folds, errors, candidates = searches_of(record, options), [], [], [], []
    # The RBF searches, which come first, are Python on one core. They are done while the networks descend.
    found = done_ahead([*reversed(searches.values())])
    for done, name in enumerate(reversed(searches)):
        progress(f"Validating {name}", 0.15 + 0.65 * done / len(searches))
        learners.append(learner := next(found))
        members, estimates = validate(learner)
        folds.append(members)
        errors.append(float(np.mean((estimates - record.target)[record.rows] ** 2)))
        candidates.append(Candidate(name, learner.settings, 0.0, estimates[record.rolling_rows]))
        del estimates
        return_memory()
    for column in (learners, folds, errors, candidates):
        column.reverse()
    shares = shares_of(errors)
    candidates = [one._replace(share=float(share)) for one, share in zip(candidates, shares, strict=True)]
    learners = list(compress(learners, shares))
    together = [_sharing(fits, candidates) for fits in zip(*compress(folds, shares), strict=True)]
    return learners, candidates, *out_of_fold(learners[0].record, together)


def _sharing(fits: Sequence[tuple[Member, ...]], candidates: Sequence[Candidate]) -> tuple[Member, ...]:
    """The members of the candidates that have a share, each with its part of it."""
    pairs = zip(fits, (one.share for one in candidates if one.share), strict=True)
    return tuple(replace(member, share=share / len(members)) for members, share in pairs for member in members)


def _without_episodes(rows: Ints, episodes: Sequence[Episode]) -> Ints:
    """A network learns a short episode by heart, and gives that error whenever the inputs are alike again.

    One that fades may be the only time when the sensor was right, and long ones cannot be told from the rest.
    """
    kept = rows
    for one in episodes:
        outside = kept[(kept < one.first) | (kept > one.last)]
        if not one.fades and len(outside) >= (1 - _MOST_DOUBTED_SHARE) * len(rows):
            kept = outside
    return kept


def _fold_means(record: Record) -> Floats:
    means = np.empty(len(record.target))
    for fold in record.folds:
        means[fold.ticks] = record.target[record.fitted_in(fold)].mean()
    return means
