"""A way to fit members whose settings are already chosen, and its estimates for rows it was not fitted on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Embedding, Member
from edge_agent.training.cores import side_by_side
from edge_agent.training.prepare.record import Fold, Record, pieces


class Learner(NamedTuple):
    settings: str  # What was chosen, in words.
    record: Record
    fit: Callable[[Ints], tuple[Member, ...]]  # From rows of the record to members of equal standing.
    embedding: Embedding | None = None  # What the record's signals after the inputs come from.


class Validated(NamedTuple):
    members: list[tuple[Member, ...]]  # Of each fold.
    estimates: Floats  # [T], standardised, each by the fold that left its tick out.


def validate(learner: Learner) -> Validated:
    record = learner.record
    members = side_by_side(learner.fit, map(record.fitted_in, record.folds))
    return Validated(members, out_of_fold(record, members)[0])


def out_of_fold(record: Record, members: Sequence[tuple[Member, ...]]) -> tuple[Floats, Floats]:
    """[T]: the mean and the spread of each fold's members, over that fold's own ticks."""
    estimates, spreads = np.empty(len(record.target)), np.empty(len(record.target))

    def score(fold: Fold) -> None:
        for ticks in pieces(fold.ticks):
            estimates[ticks], spreads[ticks] = record.estimates(members[fold.block], ticks)

    side_by_side(score, record.folds)
    return estimates, spreads


def merits(errors: Floats, softness: float) -> Floats:
    """1 for the least of these squared errors, and 1/e for one that is above it by the share `softness`."""
    return np.asarray(np.exp((1 - errors / errors.min()) / softness))
