"""python -m benchmarks.speed [ROW …]: a Markdown table on standard output, a line as each figure is measured."""

import argparse
import os
import platform
import re
from functools import partial
from importlib.metadata import version
from pathlib import Path

# Before NumPy and Polars load. The processes that are started inherit it.
os.environ.update(dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1"))

from benchmarks.speed import live, networks, node_red, one_sensor, replay, scale
from benchmarks.speed.figures import Mismatch
from edge_agent.errors import did_you_mean

ROWS = {
    "forward": networks.forward,
    "step": networks.step,
    "plant": scale.plant,
    "node-red": node_red.node_red,
    "latency": one_sensor.latency,
    "start": one_sensor.start,
    "growth": scale.growth,
    "overload": scale.overload,
}
# These take the checkout to run beside, if any.
PAIRED_ROWS = {
    "replay": replay.replay,
    "tick": live.tick,
    "shared": live.shared_tags,
    "own-tags": live.own_tags,
    **{name: partial(live.interface, name) for name in live.INTERFACES},
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
    names = [*ROWS, *PAIRED_ROWS]
    parser.add_argument("rows", nargs="*", default=names, help=f"{', '.join(names)}; all if none is named")
    parser.add_argument("--baseline", type=Path, help=f"another checkout, to run beside in {', '.join(PAIRED_ROWS)}")
    arguments = parser.parse_args()
    rows, baseline = arguments.rows, arguments.baseline and arguments.baseline.resolve()
    for name in set(rows) - set(names):
        parser.error(f'There is no row "{name}". {did_you_mean(name, names)}')
    if baseline and not (baseline / "edge_agent").is_dir():
        parser.error(f"{baseline} is no checkout of edge-agent.")

    print(f"{_machine()}\n\n| Work | edge-agent | Beside | Measured | Target | |\n|---|---|---|---|---|---|")
    loads = [os.getloadavg()[0]]
    try:
        for name in rows:
            for figure in ROWS[name]() if name in ROWS else PAIRED_ROWS[name](baseline):
                verdict = figure.target and ("met" if figure.met else "**missed**")
                print(f"| {' | '.join(figure[:-1])} | {verdict} |", flush=True)
            loads.append(os.getloadavg()[0])
    except Mismatch as error:
        parser.exit(1, f"No figure for `{name}`, since {error}.\n")
    print(f"\nLoad average, the benchmark included: {min(loads):.1f} to {max(loads):.1f}")


def _machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    named = re.search(r"model name\s*: (.*)", cpu)
    vectors = next((f" ({name})" for flag, name in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in cpu), "")
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "numba", "asyncua", "paho-mqtt", "onnxruntime")
    )
    processor = named[1] if named else platform.machine()
    return f"{processor}{vectors}, {os.cpu_count()} cores; Python {platform.python_version()}, {libraries}"


if __name__ == "__main__":
    main()
