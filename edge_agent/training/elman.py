"""Fitting Elman networks: truncated backpropagation through time with AdamW, keeping a moving average of weights."""

from dataclasses import dataclass

import numpy as np

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.elman import Elman
from edge_agent.networks.ensemble import Member, Term
from edge_agent.networks.taps import Taps
from edge_agent.training.bptt import Parameters, Windows
from edge_agent.training.learner import Learner
from edge_agent.training.record import Record

NODES = 36


@dataclass(frozen=True, slots=True)
class ElmanDesign:
    nodes: int = NODES
    improved: bool = True  # The context remembers, and feeds the output.
    longest_memory_ticks: float = 20
    lead_in_ticks: int = 32  # Of each window, in which the context fills and nothing is scored.
    scored_ticks: int = 64
    windows: int = 4
    steps: int = 1000
    rate: float = 0.01
    decay: float = 0.3
    networks: int = 3


def elman_learner(name: str, record: Record, taps: Taps, design: ElmanDesign, seed: int) -> Learner:
    def fit(rows: Ints) -> tuple[Member, ...]:
        return tuple(
            fit_elman(record, taps, rows, design, np.random.default_rng([seed, n])) for n in range(design.networks)
        )

    return Learner(name, f"{design.networks} networks of {design.nodes} nodes", fit)


def fit_elman(record: Record, taps: Taps, rows: Ints, design: ElmanDesign, rng: np.random.Generator) -> Member:
    """`taps` may delay but not filter."""
    nodes, ticks = design.nodes, design.lead_in_ticks + design.scored_ticks
    retention = np.exp(-1 / np.geomspace(1, design.longest_memory_ticks, nodes)) * design.improved
    vector = _initial(len(taps), nodes, rng)
    slope, momentum, power, average = np.zeros((4, len(vector)))
    parameters, gradient = Parameters.within(vector, nodes), Parameters.within(slope, nodes)
    decayed = slice(0, -nodes - 1)  # All but the biases.
    target = np.full(len(record.target), np.nan)
    target[rows] = record.target[rows]
    windows = Windows(ticks, design.windows, retention)

    for step in range(1, design.steps + 1):
        inputs, wanted = _draw_windows(record, taps, target, rows, design, rng)
        errors = windows.forward(parameters, inputs) - wanted
        scored = np.isfinite(wanted)
        windows.backward(parameters, inputs, np.where(scored, errors, 0) * (2 / scored.sum()), gradient)
        gradient.context_weights[:] *= design.improved
        slope /= max(1.0, np.sqrt(slope @ slope))
        momentum += 0.1 * (slope - momentum)
        power += 0.001 * (slope**2 - power)
        vector[decayed] *= 1 - design.rate * design.decay
        vector -= design.rate / (1 - 0.9**step) * momentum / (np.sqrt(power / (1 - 0.999**step)) + 1e-8)
        average += max(0.02, 1 / step) * (vector - average)

    final = Parameters.within(average, nodes)
    network = Elman(
        final.from_inputs, final.from_context, final.biases, retention, final.hidden_weights, final.context_weights
    )
    return Member((Term(taps, network),), float(final.output_bias[0]))


def _initial(features: int, nodes: int, rng: np.random.Generator) -> Floats:
    vector = np.zeros(Parameters.size(features, nodes))
    parameters = Parameters.within(vector, nodes)
    parameters.from_inputs[:] = rng.normal(0, 0.5 / np.sqrt(features), (features, nodes))
    # A random matrix with entries of this size has a spectral radius near 0.5, so the context fades.
    parameters.from_context[:] = rng.normal(0, 0.5 / np.sqrt(nodes), (nodes, nodes))
    parameters.biases[:] = rng.normal(0, 0.2, nodes)
    parameters.hidden_weights[:] = rng.normal(0, 0.05, nodes)
    return vector


def _draw_windows(
    record: Record, taps: Taps, target: Floats, rows: Ints, design: ElmanDesign, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Inputs [tick, window, feature] and the target [tick, window], NaN where a tick is not scored.

    Each window is laid round one of the rows and sees only that row's segment: before it, its first tick repeated.
    """
    anchors = rows[rng.integers(len(rows), size=design.windows)]
    firsts = record.segment_firsts[anchors]
    begins = anchors - rng.integers(design.scored_ticks, size=design.windows)
    ticks = begins + np.arange(-design.lead_in_ticks, design.scored_ticks)[:, None]
    inside = ticks.clip(firsts, len(target) - 1)
    valid = (inside == ticks) & (record.segment_firsts[inside] == firsts) & ~np.isnan(record.signals[inside, 0])
    inside = np.where(valid | (ticks < firsts), inside, anchors)
    valid[: design.lead_in_ticks] = False
    inputs = record.signals[np.maximum(inside[..., None] - taps.delays, firsts[:, None]), taps.signals]
    return inputs, np.where(valid, target[inside], np.nan)
