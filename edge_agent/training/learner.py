"""A way to fit members whose settings are already chosen, and its estimates for rows it was not fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Member
from edge_agent.training.record import Record


class Learner(NamedTuple):
    name: str
    settings: str  # What was chosen, in words.
    fit: Callable[[Ints], tuple[Member, ...]]  # From rows to members of equal standing.


@dataclass(frozen=True, eq=False)
class Validated:
    learner: Learner
    estimates: Floats  # [T], standardised, each by the fold that left its tick out.
    spreads: Floats  # [T], among the learner's own members.


def validate(learner: Learner, record: Record) -> Validated:
    estimates, spreads = np.empty(len(record.target)), np.empty(len(record.target))
    for fold in record.folds:
        members = learner.fit(record.fitted_in(fold, record.rows))
        estimates[fold.ticks], spreads[fold.ticks] = record.estimates(members, fold.ticks)
    return Validated(learner, estimates, spreads)


def rmse(estimates: Floats, target: Floats, rows: Ints) -> float:
    return float(np.sqrt(np.mean((estimates[rows] - target[rows]) ** 2)))
