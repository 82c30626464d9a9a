"""`edge-agent replay` from file to file, beside another checkout and a NumPy loop of the same networks."""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.speed.figures import Figure, require_same
from benchmarks.speed.models import default_model, mill
from benchmarks.speed.processes import ROOT, environment_of
from edge_agent.core.model.model import Model
from edge_agent.durations import SECOND_NS
from edge_agent.kernels import Floats
from edge_agent.networks.elman import Elman
from edge_agent.networks.ensemble import Ensemble, Term
from edge_agent.networks.linear import Linear
from edge_agent.networks.rbf import Rbf
from edge_agent.storage.model_file import load_model

SIZES = 100_000, 1_000_000
REPEATS = 3
_SETTLED = slice(10_000, 20_000)  # The loop starts from a blank memory.


def replay(baseline: Path | None) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        history, out, models = Path(folder, "history.csv"), Path(folder, "results.csv"), {ROOT: default_model()}
        if baseline:
            models[baseline] = Path(folder, "baseline.npz")
            _write_history(history, len(mill().values))
            _wait_s(baseline, "train", history, "--target", mill().hard_sensor, "--out", models[baseline])
        for rows in SIZES:
            table, waits_s, loops_s = _write_history(history, rows), defaultdict(list), defaultdict(list)
            for checkout, model in [*models.items()] * REPEATS:
                out.unlink(missing_ok=True)
                waits_s[checkout].append(_wait_s(checkout, "replay", history, "--model", model, "--out", out))
                loops_s[checkout].append(_loop_s(load_model(model), table, out))
            ours, theirs = median(waits_s[ROOT]), median(waits_s[baseline] if baseline else loops_s[ROOT])
            yield Figure(
                f"`replay` of {rows:,} rows, file to file",
                f"{ours:.1f} s",
                f"baseline: {theirs:.1f} s; " * bool(baseline) + f"NumPy loop: {median(loops_s[ROOT]):.1f} s",
                f"{ours / theirs:.2f}× its time",
                "≤ half",
                ours <= theirs / 2,
            )


def _wait_s(checkout: Path, *arguments: object) -> float:
    """For the command as a user runs it, with all the threads that it likes."""
    env = {name: value for name, value in environment_of(checkout).items() if not name.endswith("_THREADS")}
    command, began_s = [sys.executable, "-m", "edge_agent", *map(str, arguments)], time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=checkout, env=env)
    return time.perf_counter() - began_s


def _loop_s(model: Model, table: pl.DataFrame, results: Path) -> float:
    """The loop costs the same for each row, so the first rows give its time. The results must agree with it."""
    inputs, began_s = table.select(model.inputs).head(_SETTLED.stop).to_numpy(order="c"), time.process_time()
    expected = numpy_loop(model.ensemble, inputs)
    loop_s = (time.process_time() - began_s) * len(table) / len(inputs)
    estimates = pl.read_csv(results, columns=["value"])["value"].to_numpy()
    require_same("the rows of the replay", len(estimates), len(table), 0)
    require_same("the replay", estimates[_SETTLED], expected[_SETTLED], 1e-6)
    return loop_s


def _write_history(path: Path, rows: int) -> pl.DataFrame:
    """The mill's record, forward and backward in turn so that it has no seam."""
    values = np.resize(np.vstack([mill().values, mill().values[::-1]]), (rows, len(mill().tags)))
    times = pl.Series("time", (1_767_225_600 + np.arange(rows)) * SECOND_NS).cast(pl.Datetime("ns"))
    table = pl.DataFrame(values, mill().tags).insert_column(0, times)
    table.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return table


def numpy_loop(ensemble: Ensemble, inputs: Floats) -> Floats:
    """Only the features and the networks go row by row. Scaling is done beforehand and averaging afterwards."""
    assert ensemble.embedding is None
    scaling = ensemble.scaling
    signals = ((inputs - scaling.means) / scaling.deviations).clip(scaling.lows, scaling.highs)
    if scaling.twins is not None:
        together = scaling.twins[:, None] == scaling.twins
        signals = signals @ (together / together.sum(axis=0))
    depth = max(int(term.taps.delays.max()) for term in ensemble.terms)
    flat = np.vstack([signals[:1].repeat(depth, axis=0), signals]).ravel()
    width = ensemble.input_count
    guide = np.zeros(1)
    steps = [_stepper(term, depth, width, guide, term is ensemble.guide) for term in ensemble.terms]
    outputs = np.empty((len(inputs), len(steps)))
    for t in range(len(inputs)):
        window = flat[t * width :]
        outputs[t] = [step(window) for step in steps]
    opinions, columns = [], dict(zip(ensemble.terms, outputs.T, strict=True))
    for member in ensemble.members:
        z = member.bias + sum(columns[term] for term in member.terms)
        opinions.append(member.offset + z + member.bend * (np.sqrt(1 + z * z) - 1))
    mean = np.average(opinions, axis=0, weights=[member.share for member in ensemble.members])
    return ensemble.target_mean + ensemble.target_deviation * mean


def _stepper(term: Term, depth: int, width: int, guide: Floats, guides: bool) -> Callable[[Floats], float]:
    """The term that `guides` leaves its output in `guide` for the others."""
    places, kept = (depth - term.taps.delays) * width + term.taps.signals, term.taps.retention
    features, filtered, network = np.zeros(len(places)), kept.any(), _network(term.network)

    def step(window: Floats) -> float:
        nonlocal features
        taken = window[places]
        features = taken + kept * (features - taken) if filtered else taken
        output = network(np.concatenate((features, guide)) if term.guide else features)
        if guides:
            guide[0] = output
        return output

    return step


def _network(network: Linear | Rbf | Elman) -> Callable[[Floats], float]:
    if isinstance(network, Linear):
        return network.weights.dot
    if isinstance(network, Rbf):
        falloff, ones = -0.5 / network.spreads**2, np.ones(network.features)
        return lambda x: network.weights.dot(
            np.exp(np.square(network.scales * x - network.centres).dot(ones) * falloff)
        )
    hidden = context = np.zeros(network.biases.size)

    def elman(x: Floats) -> float:
        nonlocal hidden, context
        context = hidden + network.retention * (context - hidden)
        hidden = np.tanh(x.dot(network.from_inputs) + context.dot(network.from_context) + network.biases)
        return network.hidden_weights.dot(hidden) + network.context_weights.dot(context)

    def perceptron(x: Floats) -> float:
        return network.hidden_weights.dot(np.tanh(x.dot(network.from_inputs) + network.biases))

    return elman if network.from_context.any() or network.context_weights.any() else perceptron
