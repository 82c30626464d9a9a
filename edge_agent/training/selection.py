"""Which learners a method tries, and which of them hold up in validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edge_agent.networks.taps import Taps
from edge_agent.training.elman import NODES, ElmanDesign, elman_learner
from edge_agent.training.learner import Learner, Validated, rmse
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.rbf import rbf_learner
from edge_agent.training.record import Record

WORST_KEPT = 1.5  # Times the best validation RMSE.


def learners_of(record: Record, options: TrainOptions, linear: Learner) -> dict[str, Callable[[], Learner]]:
    """By name. Calling one makes its search."""
    method, current = options.method, Taps.current(np.arange(record.signal_count))
    design = ElmanDesign(options.hidden or NODES, improved=method is not Method.ELMAN)
    if method is Method.LINEAR:
        return {method.value: lambda: linear}
    if method in (Method.SA_RBF, Method.EF_RBF, Method.RI_RBF):
        return {method.value: lambda: rbf_learner(record, options, linear if options.linear_term else None)}
    if method is not Method.AUTO:
        return {method.value: lambda: elman_learner(method.value, record, current, design, options.seed)}
    return {
        "linear": lambda: linear,
        "sa-rbf": lambda: rbf_learner(record, replace(options, method=Method.SA_RBF), linear),
        "improved-elman": lambda: elman_learner("improved-elman", record, current, design, options.seed),
    }


def shares_of(candidates: Sequence[Validated], record: Record) -> list[float]:
    """Equal shares for those near the best; none for the rest."""
    errors = np.array([rmse(candidate.estimates, record.target, record.rows) for candidate in candidates])
    kept = errors <= WORST_KEPT * errors.min()
    return list(kept / kept.sum())
