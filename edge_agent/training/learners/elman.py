"""Fitting Elman networks by truncated backpropagation through time."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.networks.elman import Elman
from edge_agent.networks.ensemble import Member, Term
from edge_agent.networks.taps import Taps
from edge_agent.training.learners.bptt import Parameters, Windows
from edge_agent.training.learners.descent import Lessons, Rules, descend
from edge_agent.training.learners.guide import Guidance
from edge_agent.training.learners.learner import Learner
from edge_agent.training.learners.views import View
from edge_agent.training.prepare.record import Record, estimates_of, in_runs, pieces, recency_weights

_LONGEST_MEMORY_TICKS = 20
_USUAL_ROWS = 15_000
_MOST_ROWS = 100_000  # Spread over the record, they teach so small a network all that it can learn.


class Context(Enum):
    NONE = auto()  # A perceptron.
    PLAIN = auto()  # The last tick's nodes.
    IMPROVED = auto()  # It also remembers, and feeds the output.


@dataclass(frozen=True, slots=True)
class ElmanDesign:
    context: Context = Context.IMPROVED
    nodes: int = 36
    networks: int = 3
    steps: int = 1000
    decay: float = 0.3
    bent: bool = False  # Whether the output learns a bend.
    largest_pull: float = np.inf  # Huber's loss: an error beyond this many standard deviations pulls no harder.
    recency: float = 0.0  # The last row is drawn e to this power times as often as the first.
    level_discount: float = 0.0  # The share of a window's mean error that is put down to a slow disturbance.
    windows: int = 4  # In each step.
    lead_in_ticks: int = 32  # Of each window, in which the context fills and nothing is scored.
    scored_ticks: int = 64


def elman_learner(record: Record, view: View, design: ElmanDesign, seed: int, abnormal: Flags | None = None) -> Learner:
    """With a guide in view, each network learns what to add to it. `abnormal` ticks are scored but not fitted."""

    def fit(rows: Ints) -> tuple[Member, ...]:
        guidance = view.guide.fitted_on(rows) if view.guide else None
        if abnormal is not None and not abnormal[rows].all():
            rows = rows[~abnormal[rows]]
        lessons = _lessons(record, view, guidance, in_runs(rows, _MOST_ROWS, run=500), design)
        # A long record has more to teach, but time must grow more slowly than it does.
        longer = replace(design, steps=round(design.steps * float(np.clip(np.sqrt(len(rows) / _USUAL_ROWS), 1, 4))))
        members = []
        for number in range(design.networks):
            network, bias, bend = _network(lessons, longer, np.random.default_rng([seed, number]))
            # Descent leaves the level a little off, and more so where it was discounted.
            errors = _errors(lessons, network, bias, bend)
            offset = float(recency_weights(len(errors), design.recency) @ errors)
            network = replace(network, from_inputs=view.mixing @ network.from_inputs)
            terms = (
                (guidance.term, Term(view.taps, network, guidance.term)) if guidance else (Term(view.taps, network),)
            )
            members.append(Member(terms, bias, bend=bend, offset=offset))
        return tuple(members)

    settings = f"{design.networks} × {design.nodes} nodes"
    return Learner(settings + (", on top of linear" if view.guide else ""), record, fit)


def _lessons(record: Record, view: View, guidance: Guidance | None, rows: Ints, design: ElmanDesign) -> Lessons:
    """Only the ticks that a window round one of the rows can reach, so that a long record costs no more."""
    reach = design.lead_in_ticks + design.scored_ticks - 1
    ends = np.minimum(rows + design.scored_ticks, rows[-1] + 1)
    lengths = ends - np.maximum(rows - reach, np.append(0, ends[:-1]))
    ticks = np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)
    added, wanted = np.zeros(len(ticks), np.float32), np.full(len(ticks), np.nan, np.float32)
    added[:], wanted[np.searchsorted(ticks, rows)] = guidance.outputs[ticks] if guidance else 0, record.target[rows]
    segments = np.where(np.isnan(record.signals[ticks, 0]), -1, np.searchsorted(ticks, record.segment_firsts[ticks]))
    return Lessons(view.features(record, ticks, guidance), added, wanted, segments)


def _errors(lessons: Lessons, network: Elman, bias: float, bend: float) -> Floats:
    """What is wanted less the estimate, at each fitted tick."""
    member = Member((Term(Taps.current(np.arange(network.features)), network),), bias)
    starts = np.diff(lessons.segments, prepend=-1) != 0
    parts = [estimates_of((member,), lessons.features, starts, ticks)[0] for ticks in pieces(slice(0, len(starts)))]
    sums = np.concatenate(parts) + lessons.added
    return np.asarray((lessons.wanted - sums - bend * (np.sqrt(1 + sums**2) - 1))[~np.isnan(lessons.wanted)])


def _network(lessons: Lessons, design: ElmanDesign, rng: np.random.Generator) -> tuple[Elman, float, float]:
    """The network, its output's bias and its bend."""
    features, nodes, improved = lessons.features.shape[1], design.nodes, design.context is Context.IMPROVED
    retention = np.exp(-1 / np.geomspace(1, _LONGEST_MEMORY_TICKS, nodes)) * improved
    learned = Parameters.zeros(features, nodes)
    learned.flat[:] = 1
    learned.from_context[:] = design.context is not Context.NONE
    learned.context_weights[:] = improved
    learned.bend[:] = design.bent
    start = _initial(features, nodes, rng)
    start.flat[:] *= learned.flat

    rows = np.flatnonzero(~np.isnan(lessons.wanted))
    anchors = _drawn(rows, (design.steps, design.windows), design.recency, rng)
    firsts = anchors - design.lead_in_ticks
    firsts -= rng.integers(design.scored_ticks, size=anchors.shape)
    windows = Windows.of(design.lead_in_ticks + design.scored_ticks, design.windows, features, retention)
    rules = Rules(design.lead_in_ticks, design.decay, design.largest_pull, design.level_discount)
    final = descend(start, learned, windows, lessons, anchors, firsts, rules)

    from_inputs, from_context, *outputs = (part.astype(np.float64) for part in final[1:5])
    network = Elman(from_inputs[1:], from_context, from_inputs[0], retention, *outputs)
    return network, float(final.output_bias[0]), float(final.bend[0])


def _drawn(rows: Ints, shape: tuple[int, int], recency: float, rng: np.random.Generator) -> Ints:
    """With the odds of `recency_weights`."""
    shares = np.log1p(rng.random(shape) * np.expm1(recency)) / recency if recency else rng.random(shape)
    return rows.take((shares * len(rows)).astype(np.int32), mode="clip")


def _initial(features: int, nodes: int, rng: np.random.Generator) -> Parameters:
    parameters = Parameters.zeros(features, nodes)
    parameters.from_inputs[1:] = rng.normal(0, 0.5 / np.sqrt(features), (features, nodes))
    # A random matrix with entries of this size has a spectral radius near 0.5, so the context fades.
    parameters.from_context[:] = rng.normal(0, 0.5 / np.sqrt(nodes), (nodes, nodes))
    parameters.from_inputs[0] = rng.normal(0, 0.2, nodes)
    parameters.hidden_weights[:] = rng.normal(0, 0.05, nodes)
    return parameters
