"""Golden replays: a stored history, config and models, and everything that a release made of them.

`python -m tests.stored.goldens FOLDER OUT` records in OUT what this release makes of each history in FOLDER.
"""

import csv
import json
import lzma
import sys
import tempfile
from pathlib import Path

import pytest

from edge_agent.config.load import load_setup
from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.core.result import FIELDS, Kind
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.read import read_history
from edge_agent.storage.model_file import load_model
from tests.core.plant import shadows
from tests.peers.command import invoke

RELEASED = Path(__file__).with_name("0.1.0")
CURRENT = Path(__file__).with_name("current")
LAB_SENSORS = ("strength",)
NUMBERS = tuple(field.name for field in FIELDS if field.kind is Kind.NUMBER)


def read_packed(path):
    return json.loads(lzma.decompress(path.read_bytes()))


def write_packed(path, content):
    """Eleven digits are a hundred times finer than the comparison."""
    rounded = json.loads(json.dumps(content), parse_float=lambda text: float(f"{float(text):.11g}"))
    path.write_bytes(lzma.compress(json.dumps(rounded).encode(), preset=9))


def pack_results(rows):
    """By column, which compresses best."""
    return {name: [row[name] for row in rows] for name in rows[0]}


def unpack_results(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def expected_results(columns):
    """The stored results, as this release should give them. Each intended change since then is a rule here."""
    rows = unpack_results(columns)
    for row in rows:
        # An error is no longer published while a reading that it is made from is missing.
        if row["hard"] is None and row["sensor"] not in LAB_SENSORS:
            if row["suspect_error"] == row["residual"]:
                row["suspect_error"] = None
            row["residual"] = row["limit"] = None
        if row["value"] is None:
            row["suspect_error"] = None
    return rows


def until_learning(rows, notices):
    """A new sample teaches more than the release's bias, so from then on only these fields of its sensor must hold."""
    since = {one["sensor"]: one["taken"] for one in reversed(notices) if one["event"] == "sample_accepted"}
    kept = ("time", "sensor", "model", "hard")  # Even `raw` can move, since the residual helps to choose a stand-in.
    return [{name: row[name] for name in kept} if row["time"] > since.get(row["sensor"], "9") else row for row in rows]


def assert_same(found, expected):
    """Two lists of records. Words are exact and numbers agree to 1e-9. A later release may add fields."""
    for index, (record, wanted) in enumerate(zip(found, expected, strict=False)):
        for name, value in wanted.items():
            if isinstance(value, float) and isinstance(record[name], float):
                # The floor is for a residual near zero, which is the difference of two large numbers.
                same = abs(record[name] - value) <= max(1e-9 * abs(value), 1e-11)
            else:
                same = record[name] == value
            if not same:
                pytest.fail(f"{name} of record {index} is {record[name]!r}, not {value!r}\n{record}\n{wanted}")
    assert len(found) == len(expected)


def replayed(config, scratch):
    """The rows that the `replay` command writes, and its summary."""
    out = scratch / "results.csv"
    ran = invoke("replay", _history(config, scratch), "--config", config, "--out", out)
    with out.open(encoding="utf-8", newline="") as file:
        rows = [
            {name: (float(text) if name in NUMBERS else text) if text else None for name, text in row.items()}
            for row in csv.DictReader(file)
        ]
    return rows, ran.stderr[ran.stderr.index(f"{rows[0]['sensor']}: ") :]


def stepped(config, scratch):
    """The same history through the engine, one tick at a time."""
    sensors = load_setup(config, load_model, live=False).sensors
    period_ns = sensors[0].model.period_ns
    table = read_history([_history(config, scratch)], ReadOptions(period_ns=period_ns))
    frames = (
        Frame(time_ns, time_ns, period_ns, table.tags, values.copy(), qualities.copy(), {})
        for time_ns, values, qualities in zip(table.time_ns.tolist(), table.values, table.qualities, strict=True)
    )
    return outcome(Engine(sensors), frames)


def outcome(engine, frames):
    """All that the engine made of these frames, in the published form."""
    said = {"results": [], "shadows": [], "alarms": [], "notices": []}
    for tick in map(engine.step, frames):
        said["results"] += [result.fields() for result in tick.results]
        said["shadows"] += [result.fields() for result in shadows(engine, tick)]
        said["alarms"] += [alarm.fields() for alarm in tick.alarms]
        said["notices"] += [{"event": one.event, "sensor": one.sensor, **one.details} for one in tick.notices]
    return said


def _history(config, scratch):
    path = scratch / "history.csv"
    path.write_bytes(lzma.decompress(config.with_suffix(".csv.xz").read_bytes()))
    return path


def record(config, folder):
    with tempfile.TemporaryDirectory() as scratch:
        rows, summary = replayed(config, Path(scratch))
        said = stepped(config, Path(scratch))
    golden = {"results": pack_results(rows), "summary": summary, "alarms": said["alarms"], "notices": said["notices"]}
    write_packed(folder / f"{config.stem}.json.xz", golden)


if __name__ == "__main__":
    for found in sorted(Path(sys.argv[1]).glob("*.yaml")):
        record(found, Path(sys.argv[2]))
