"""The linear model as a guide: networks read its estimate, and learn how the plant bends away from it.

Ridge finds a plant's dynamics far more surely than a network does, and a network is then left a simpler task.
"""

from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from threading import Lock
from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Ints
from edge_agent.networks.ensemble import Member, Term
from edge_agent.training.learners.learner import Learner
from edge_agent.training.prepare.record import Singles, pieces


class Guidance(NamedTuple):
    term: Term
    outputs: Singles  # [T], without the linear model's bias.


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
        key = sha256(np.ascontiguousarray(rows).data).digest()
        with self._fitting:
            if key not in self._fitted:
                record, (member,) = self._linear.record, self._linear.fit(rows)
                outputs = np.empty(len(record.target), np.float32)
                for ticks in pieces(slice(0, len(outputs))):
                    outputs[ticks] = record.estimates((Member(member.terms),), ticks)[0]
                self._fitted[key] = Guidance(member.terms[0], outputs)
        return self._fitted[key]
