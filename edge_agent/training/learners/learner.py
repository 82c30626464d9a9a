"""A way to fit members whose settings are already chosen, and its estimates for rows it was not fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Embedding, Member
from edge_agent.training.cores import side_by_side
from edge_agent.training.prepare.record import Fold, Record


class Learner(NamedTuple):
    settings: str  # What was chosen, in words.
    record: Record
    fit: Callable[[Ints], tuple[Member, ...]]  # From rows of the record to members of equal standing.
    embedding: Embedding | None = None  # What the record's signals after the inputs come from.


@dataclass(frozen=True, eq=False)
class Validated:
    learner: Learner
    estimates: Floats  # [T], standardised, each by the fold that left its tick out.
    spreads: Floats  # [T], among the learner's own members.

    @property
    def errors(self) -> Floats:
        """At each of the record's rows."""
        record = self.learner.record
        return self.estimates[record.rows] - record.target[record.rows]


def validate(learner: Learner) -> Validated:
    record = learner.record
    estimates, spreads = np.empty(len(record.target)), np.empty(len(record.target))

    def score(fold: Fold) -> None:
        members = learner.fit(record.fitted_in(fold))
        estimates[fold.ticks], spreads[fold.ticks] = record.estimates(members, fold.ticks)

    side_by_side(score, record.folds)
    return Validated(learner, estimates, spreads)


def merits(errors: Floats, softness: float) -> Floats:
    """1 for the least of these squared errors, and 1/e for one that is above it by the share `softness`."""
    return np.asarray(np.exp((1 - errors / errors.min()) / softness))
