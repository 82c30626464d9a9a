"""The networks, and a sensor's whole step, beside ONNX Runtime."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat
from statistics import median

import numpy as np

from benchmarks.speed.figures import Figure, Mismatch, require_same
from benchmarks.speed.models import CENTRES, INPUTS, NODES, elman_model, rbf_model, unit_rows
from benchmarks.speed.onnx_peer import Graph, elman_graph, rbf_graph
from edge_agent.api import SoftSensor
from edge_agent.api.stream import Stream
from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.core.learning.learner import MOST_SAMPLES
from edge_agent.core.model.model import Model
from edge_agent.core.result import Drift
from edge_agent.core.settings import ReferenceTag, SensorSettings
from edge_agent.durations import SECOND_NS
from edge_agent.kernels import Floats
from edge_agent.networks.elman import Elman, elman_forward
from edge_agent.networks.rbf import Rbf, rbf_forward

REPEATS = 31
CALLS = 3000
_FLOAT32_ERROR = 1e-4  # In standard deviations of the target.


def forward() -> Iterator[Figure]:
    for name, model in _models().items():
        network, rows = model.ensemble.terms[0].network, _standardised(model)[:200]
        x, state = np.zeros(INPUTS), np.zeros(network.state_size)
        ours = partial(rbf_forward if isinstance(network, Rbf) else elman_forward, network.packed(), x, state)
        estimates = []
        for x[:] in rows:
            estimates.append(ours())
        graph, expected = _onnx(model, rows)
        require_same(name, estimates, expected, _FLOAT32_ERROR)
        ours_us, theirs_us = _in_turns(_calls(ours, CALLS), _calls(graph.run, CALLS))
        yield Figure(
            f"One forward pass from Python, {name}",
            f"{ours_us:.2f} µs",
            f"ONNX Runtime: {theirs_us:.2f} µs",
            f"{theirs_us / ours_us:.1f}× faster",
            "≥ 8× faster",
            theirs_us >= 8 * ours_us,
        )


def step() -> Iterator[Figure]:
    """`Engine.step` with one sensor, so that no other shares its overhead, from a frame to its value and quality."""
    for name, model in _models().items():
        plain = SensorSettings("mill", model, hard_sensor=model.target)
        frames, engine, ensemble = _frames(model), Engine([plain]), model.ensemble
        # ONNX starts from a blank context and the sensor from a settled one.
        results = [engine.step(frame).results[0] for frame in frames][100:]
        graph, expected = _onnx(model, _standardised(model)[:CALLS])
        estimates = [(result.value - ensemble.target_mean) / ensemble.target_deviation for result in results]
        require_same(f"a step of the {name}", estimates, expected[100:], _FLOAT32_ERROR)
        if sum(result.drift is Drift.OK for result in results) < 0.95 * len(results):
            raise Mismatch(f"{name}: too few steps went all the way to a drift judgement")
        stream = SoftSensor(model).stream()
        rows = [dict(zip(frame.tags[:-1], frame.values[:-1].tolist(), strict=True)) for frame in frames]
        sides = {
            "A whole sensor step": (partial(_steps, engine, frames), 1.0),
            f"A step that adapts by {MOST_SAMPLES} samples": (partial(_steps, _taught(plain), frames), 1.3),
            "`stream().step`, from a dictionary to every field": (partial(_stream_steps, stream, rows), None),
        }
        *times_us, theirs_us = _in_turns(*(side for side, _ in sides.values()), _calls(graph.run, CALLS))
        for (work, (_, most)), ours_us in zip(sides.items(), times_us, strict=True):
            yield Figure(
                f"{work}, {name}",
                f"{ours_us:.2f} µs",
                f"ONNX Runtime's forward pass: {theirs_us:.2f} µs",
                f"{ours_us / theirs_us:.2f}× its time",
                *((f"≤ {most}×", ours_us <= most * theirs_us) if most else ("none", True)),
            )


def _frames(model: Model, lab: Floats | None = None) -> list[Frame]:
    """Without `lab`, the reference tag holds one value."""
    tags, qualities = (*model.inputs, model.target, "lab"), np.zeros(INPUTS + 2, np.int8)
    rows = unit_rows()[: CALLS if lab is None else len(lab)]
    rows = np.column_stack([rows, np.full(CALLS, rows[0, -1]) if lab is None else lab])
    return [Frame(t * SECOND_NS, t * SECOND_NS, SECOND_NS, tags, row, qualities, {}) for t, row in enumerate(rows, 1)]


def _taught(plain: SensorSettings) -> Engine:
    """A sensor with a reference tag, which has learnt from as many samples as it can keep."""
    engine = Engine([replace(plain, reference=ReferenceTag("lab"))])
    for frame in _frames(plain.model, unit_rows()[::120, -1].repeat(120)):
        engine.step(frame)
    if len(engine.point(None).estimator.learning().samples) < MOST_SAMPLES:
        raise Mismatch("too few samples were learnt from")
    return engine


def _models() -> dict[str, Model]:
    return {f"RBF {INPUTS}×{CENTRES}": rbf_model(), f"Elman {INPUTS}×{NODES}": elman_model()}


def _standardised(model: Model) -> Floats:
    return (unit_rows()[:, :-1] - model.ensemble.scaling.means) / model.ensemble.scaling.deviations


def _onnx(model: Model, rows: Floats) -> tuple[Graph, list[float]]:
    """The graph for one row, and its estimates. The copies made here are left out of its time."""
    network = model.ensemble.terms[0].network
    graph = elman_graph(network) if isinstance(network, Elman) else rbf_graph(network, 1)
    x, y, estimates = graph.buffers["x"][0], graph.buffers["y"][0], []
    for x[:INPUTS] in rows:
        graph.run()
        estimates.append(float(y[0]))
        x[INPUTS:] = y[1:]
    return graph, estimates


def _steps(engine: Engine, frames: list[Frame]) -> int:
    for frame in frames:
        result = engine.step(frame).results[0]
        _ = result.value, result.quality
    return len(frames)


def _stream_steps(stream: Stream, rows: list[dict[str, float]]) -> int:
    for row in rows:
        result = stream.step(row)
        _ = result.value, result.quality
    return len(rows)


def _calls(function: Callable[[], object], count: int) -> Callable[[], int]:
    def run() -> int:
        for _ in repeat(None, count):
            function()
        return count

    return run


def _in_turns(*sides: Callable[[], int]) -> list[float]:
    """Each side's median CPU time per call in µs. They take turns, so a change in the machine's pace meets both."""
    times_us: list[list[float]] = [[] for _ in sides]
    for _ in range(REPEATS):
        for side, taken in zip(sides, times_us, strict=True):
            began_ns = time.process_time_ns()
            calls = side()
            taken.append((time.process_time_ns() - began_ns) / calls / 1000)
    return [median(taken) for taken in times_us]
