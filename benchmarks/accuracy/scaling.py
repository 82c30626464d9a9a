"""What training costs with no options, from the start of the process to the model file and the report.

Each large record has another a tenth as long, to show how the cost grows. With `--released`, that checkout trains on
the same files in turn. Run it on an idle machine. The wide year needs 2 GB in the temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import records
from benchmarks.accuracy.tables import print_table
from benchmarks.speed.processes import environment_of
from edge_agent.simulation.history import simulate
from edge_agent.storage.model_file import load_model

WIDE_TAGS = 500
YEAR_MINUTES = 525_600
_MADE_UP = "tag_"
_PIECE_ROWS = 20_000
_FIT = "import sys, edge_agent; edge_agent.SoftSensor.fit(sys.argv[1], 'air_flow', out=sys.argv[2])"


def real_mill(path: Path, rows: int | None = None) -> None:
    header, *lines = (records.data_folder() / "coal_mill.csv").read_text().splitlines(keepends=True)
    path.write_text("".join([header, *lines[:rows]]))


def simulated_mill(path: Path, rows: int) -> None:
    arguments = ["simulate", "mill", "--duration", f"{rows}s", "--out", path]
    subprocess.run([sys.executable, "-m", "edge_agent", *arguments], check=True, stdout=subprocess.DEVNULL)


def wide_export(path: Path, rows: int, tags: int = WIDE_TAGS) -> None:
    """The simulated mill, its ticks labelled as minutes, among made-up tags.

    These wander, some for minutes and some for days. One in ten also follows the coal feed, and each has outages.
    """
    import polars as pl
    from scipy.signal import lfilter

    mill, rng = simulate("mill", rows, seed=0), np.random.default_rng(0)
    count, feed = tags - len(mill.tags), mill.values[:, mill.tags.index("coal_feed")]
    keeps, levels = 1 - 1 / np.geomspace(5, 5000, count), rng.normal(size=count)
    with path.open("wb") as file:
        for first in range(0, rows, _PIECE_ROWS):
            piece = np.arange(first, min(first + _PIECE_ROWS, rows))
            columns = {"time": np.datetime64("2025-01-01", "ms") + piece.astype("m8[m]")}
            columns |= dict(zip(mill.tags, mill.values[piece].T, strict=True))
            for j, keep in enumerate(keeps):
                shocks = rng.normal(0, np.sqrt(1 - keep**2), len(piece))
                values = lfilter([1], [1, -keep], shocks, zi=[keep * levels[j]])[0]
                levels[j] = values[-1]
                values += 50 + j + rng.normal(0, 0.1, len(piece)) + (j % 10 == 0) * feed[piece] / feed.std()
                values[rng.integers(len(piece)) :][:20] = np.nan
                columns[f"{_MADE_UP}{j}"] = values
            frame = pl.DataFrame(columns).fill_nan(None)
            frame.write_csv(file, include_header=not first, float_precision=3, datetime_format="%F %T")


RECORDS: Mapping[str, Callable[[Path], None]] = {
    "short": partial(real_mill, rows=400),
    "mill": real_mill,
    "100,000": partial(simulated_mill, rows=100_000),
    "million": partial(simulated_mill, rows=1_000_000),
    "wide-tenth": partial(wide_export, rows=YEAR_MINUTES // 10),
    "wide-year": partial(wide_export, rows=YEAR_MINUTES),
}


def run(names: Sequence[str] = tuple(RECORDS), released: Path | None = None) -> None:
    checkouts = {"now": Path(__file__).parents[2], **({"released": released.resolve()} if released else {})}
    rows: dict[str, list[float | str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        history, model, report = (Path(folder, name) for name in ("history.csv", "model.npz", "report.html"))
        command = ["-m", "edge_agent", "train", history, "--target", "air_flow", "--out", model, "--report", report]

        def measure(checkout: Path, arguments: Sequence[str | Path] = command) -> list[float | str]:
            model.unlink(missing_ok=True)
            report.unlink(missing_ok=True)
            costs = _costs(checkout, arguments)
            if not model.exists():
                return [*costs, "refused", ""]
            trained = load_model(model)
            made_up = sum(tag.startswith(_MADE_UP) for tag in trained.inputs)
            inputs = f"{len(trained.inputs)}" + f" ({made_up} made up)" * bool(made_up)
            return [*costs, f"{trained.card['validation']['rmse']:.4g}", inputs]

        real_mill(history, 2000)
        for checkout in checkouts.values():
            measure(checkout)  # It compiles any kernel that is not cached yet.
        for name in names:
            history.unlink()
            # A child's peak memory is never reported as less than its parent's.
            with ProcessPoolExecutor(1) as apart:
                apart.submit(RECORDS[name], history).result()
            rows |= {f"{name}, {version}": measure(checkout) for version, checkout in checkouts.items()}
            if name == "mill":
                rows["mill, SoftSensor.fit with no report"] = measure(checkouts["now"], ["-c", _FIT, history, model])
    print_table("Cost of training auto", ["Record", "Wall s", "CPU s", "Peak MB", "RMSE", "Inputs"], rows, ".1f")


def _costs(checkout: Path, arguments: Sequence[str | Path]) -> tuple[float, float, float]:
    """Run Python on that checkout; give its wall time, CPU time and peak resident memory in MB."""
    began, environment = time.monotonic(), environment_of(checkout)
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=checkout, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 2):
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
