"""The time and memory that a large config takes: `python -m benchmarks.large_config [--baseline CHECKOUT]`.

Each sensor reads two tags of its own. Every figure is the CPU time or the peak memory of a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_agent.phrases import columns
from edge_agent.storage.model_file import load_model, save_model

PROJECT = Path(__file__).parents[2]
HEAD = 'connections:\n  dcs: {url: "opc.tcp://127.0.0.1:4840"}\n'
TAG = '"u{unit}_NAME": {from: dcs, node: "nsu=urn:plant;s=Unit{unit}.NAME"}\n'
# It runs in either checkout, with what both have.
MEASURE = """
import json, resource, sys, time
from pathlib import Path
from edge_agent.config.load import load_setup
from edge_agent.storage.model_file import load_model

def seconds(work):
    start = time.process_time()
    return work(), time.process_time() - start

def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20

config, before = Path(sys.argv[1]), megabytes()
first, load_s = seconds(lambda: load_setup(config, load_model))
held = megabytes() - before
_, again_s = seconds(lambda: load_setup(config, load_model))
print(json.dumps([load_s, held, again_s]))
"""


def write_config(folder: Path, count: int, templated: bool, own_models: bool) -> Path:
    inputs = load_model(PROJECT / "models/mill.npz").inputs
    mapping = ", ".join(f'{name}: "u{{unit}}_in"' for name in inputs[:1])
    model = "{unit}.npz" if own_models else "1.npz"
    sensor = f'"u{{unit}}": {{model: "{model}", inputs: {{{mapping}}}, hard_sensor: "u{{unit}}_hard"}}\n'
    shared = "".join(f'  {name}: {{from: dcs, node: "nsu=urn:plant;s={name}"}}\n' for name in inputs[1:])
    tags = [TAG.replace("NAME", name) for name in ("in", "hard")]
    if templated:
        rest = f"for_each:\n- unit: 1..{count}\n  tags:\n    {'    '.join(tags)}  sensors:\n    {sensor}"
    else:
        units = list(map(str, range(1, count + 1)))
        rest = "".join(f"  {tag.replace('{unit}', unit)}" for unit in units for tag in tags)
        rest += "sensors:\n" + "".join(f"  {sensor.replace('{unit}', unit)}" for unit in units)
    (path := folder / "plant.yaml").write_text(f"state_dir: state\n{HEAD}tags:\n{shared}{rest}")
    return path


def write_models(folder: Path, count: int) -> None:
    """The simulated mill's, each with a limit of its own and so an id of its own."""
    model = load_model(PROJECT / "models/mill.npz")
    for number, limit in enumerate(model.calibration.drift_limit * np.linspace(1, 1.1, count), 1):
        calibration = replace(model.calibration, drift_limit=float(limit))
        save_model(replace(model, calibration=calibration), folder / f"{number}.npz")


def measure(checkout: Path, config: Path) -> list[str]:
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.check_output([sys.executable, "-c", MEASURE, config], cwd=checkout, env=environment)
    load_s, held_mb, again_s = json.loads(output)
    return [f"{load_s:.2f} s", f"{held_mb:.0f} MB", f"{again_s:.2f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="Another checkout, measured on the configs that are written out.")
    parser.add_argument("--sensors", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--most-models", type=int, default=10_000, help="Larger plants only share one model.")
    given = parser.parse_args()
    rows = [("Sensors", "Models", "Config", "Load", "Held", "Load again")]
    with tempfile.TemporaryDirectory() as name:
        write_models(folder := Path(name), min(max(given.sensors), given.most_models))
        for count in given.sensors:
            for own_models in (False, True) if count <= given.most_models else (False,):
                for label, checkout in {
                    "baseline": given.baseline,
                    "written out": PROJECT,
                    "for_each": PROJECT,
                }.items():
                    if checkout:
                        config = write_config(folder, count, label == "for_each", own_models)
                        rows.append(
                            (f"{count:,}", f"{count if own_models else 1:,}", label, *measure(checkout, config))
                        )
    print(*columns(rows), sep="\n")


if __name__ == "__main__":
    main()
