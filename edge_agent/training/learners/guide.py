"""The linear model as a guide: networks read its estimate, and learn how the plant bends away from it.

Ridge finds a plant's dynamics far more surely than a network does, and a network is then left a simpler task.
"""

from collections.abc import Callable
from functools import cached_property
from threading import Lock
from typing import NamedTuple

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Member, Term
from edge_agent.training.learners.learner import Learner


class Guidance(NamedTuple):
    term: Term
    outputs: Floats  # [T], without the linear model's bias.


class Guide:
    """Fitted once for each set of rows, so that the members fitted on them share one term."""

    def __init__(self, search: Callable[[], Learner]) -> None:
        self._search = search
        self._fitted: dict[bytes, Guidance] = {}
        self._fitting = Lock()

    @cached_property
    def _linear(self) -> Learner:
        return self._search()

    def fitted_on(self, rows: Ints) -> Guidance:
        key = rows.tobytes()
        with self._fitting:
            if key not in self._fitted:
                record, (member,) = self._linear.record, self._linear.fit(rows)
                outputs, _ = record.estimates((Member(member.terms),), slice(0, len(record.target)))
                self._fitted[key] = Guidance(member.terms[0], outputs)
        return self._fitted[key]
