import csv
import math
import re

import numpy as np
import pytest

from edge_agent.demo.site import shipped_model
from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.historian.writing.write import Row, table_writer
from edge_agent.replay import traces
from edge_agent.storage.model_file import save_model
from tests.core.plant import INPUTS, START_NS, TAGS, Watch, history, model, spoiled, train_on
from tests.peers.command import invoke


def replay(*arguments):
    return invoke("replay", *arguments).stderr


def write(path, columns, tags=TAGS, has_time=True):
    with table_writer(path, tags, has_time=has_time) as add:
        for tick, values in enumerate(zip(*columns.values(), strict=True)):
            add(Row(has_time * START_NS + tick * SECOND_NS, values[: len(tags)]))


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model(), tmp_path / "mill.npz")


def test_the_file_holds_what_the_live_engine_publishes(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "_ROWS_PER_STRETCH", 170)
    columns = spoiled(700, "flow", 200, 0.05)
    columns["dp"][400:403] = columns["flow"][500] = math.nan
    write(tmp_path / "in.csv", columns)
    said = replay("in.csv", "--model", "mill.npz", "--out", "out.csv")
    rows, live = read(tmp_path / "out.csv"), [result.fields() for result in Watch(columns, name="flow").results]
    assert list(rows[0]) == list(live[0]) and "Alarms raised: 1" in said
    for row, fields in zip(rows, live, strict=True):
        assert {key: type(fields[key])(cell) if cell else None for key, cell in row.items()} == fields


def test_without_time_or_target_it_counts_seconds_and_judges_nothing(tmp_path):
    columns = history(100)
    (tmp_path / "in.csv").write_text(
        "\n".join([",".join(INPUTS), *(",".join(str(columns[tag][tick]) for tag in INPUTS) for tick in range(100))])
    )
    assert "drift is not judged" in replay("in.csv", "--model", "mill.npz", "--out", "out.csv")
    rows = read(tmp_path / "out.csv")
    assert [row["time"] for row in rows] == list(map(str, range(100)))
    assert (rows[-1]["quality"], rows[-1]["hard"], rows[-1]["drift"]) == ("good", "", "suspended")


def test_a_config_gives_a_row_per_tick_and_sensor_and_names_stay_text(tmp_path):
    columns = spoiled(600, "flow", 100, 0.02)
    columns["dp"][-1] = math.nan
    write(tmp_path / "in.csv", columns, ("feed", "speed", "current", "=1+1", "flow"))
    common = "model: mill.npz, hard_sensor: flow, inputs: {dp: =1+1}"
    (tmp_path / "a.yaml").write_text(
        f"sensors:\n  strict: {{{common}}}\n  lax: {{{common}, drift: {{tolerance: 3%}}}}\n"
    )
    replay("in.csv", "--config", "a.yaml", "--out", "out.csv")
    rows = read(tmp_path / "out.csv")
    assert [row["sensor"] for row in rows] == ["strict", "lax"] * 600
    assert [row["drift"] for row in rows[-4:-2]] == ["alarm", "ok"] and rows[-1]["reason"] == "'=1+1 has no value"


def test_the_summary_names_a_culprit_that_became_known_after_the_alarm(tmp_path):
    drifting = "sensor_drift,at=10min,size=10%,ramp=20min"
    invoke("simulate", "mill", "--duration", "30min", "--seed", "11", "--fault", drifting, "--out", "in.csv")
    said = replay("in.csv", "--model", shipped_model("mill"), "--out", "out.csv")
    assert next(row["suspect"] for row in read(tmp_path / "out.csv") if row["drift"] == "alarm") == "unknown"
    assert "Alarms raised: 1" in said and "Inspect and calibrate it" in said


@pytest.mark.parametrize("delay_s", [0, 90])
def test_a_held_lab_value_is_scored_once_and_for_the_time_of_its_sample(tmp_path, monkeypatch, delay_s):
    monkeypatch.setattr(traces, "_ROWS_PER_STRETCH", 70)
    columns = history(6000)
    columns["flow"] = np.roll(columns["flow"], delay_s)[np.arange(6000) // 40 * 40]
    columns = {tag: values[120:] for tag, values in columns.items()}
    save_model(train_on(columns, target_delay_ns=delay_s * SECOND_NS), tmp_path / "lab.npz")
    write(tmp_path / "in.csv", columns)
    said = replay("in.csv", "--model", "lab.npz", "--out", "out.csv", "--report", "replay.html")
    rmse = float(re.search(r"RMSE against flow on good ticks: (\S+)", said)[1])
    assert rmse == pytest.approx(0.004 * 60, rel=0.3)  # The lab's own noise.
    shown = re.findall(r"([\d.]+) t/h", (tmp_path / "replay.html").read_text())
    assert pytest.approx(rmse, abs=0.0006) in map(float, shown)


@pytest.mark.parametrize("condition", ["motor above 0.5", "motor >= 1"])
def test_a_stop_that_training_left_out_raises_no_alarm(tmp_path, condition):
    columns = history(2500)
    for values in columns.values():
        values[1200:1700] = 0
    save_model(train_on(columns, running_when=(condition,)), tmp_path / "mill.npz")
    write(tmp_path / "in.csv", columns)
    assert "Alarms raised: none" in replay("in.csv", "--model", "mill.npz", "--out", "out.csv")
    assert [read(tmp_path / "out.csv")[tick]["quality"] for tick in (1100, 1400, 2400)] == ["good", "bad", "good"]
    write(tmp_path / "in.csv", columns, TAGS[:5])
    assert 'no "motor"' in replay("in.csv", "--model", "mill.npz", "--out", "out.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv --out out.csv", "either --model or --config"),
        ("in.csv --model mill.npz --out in.csv", "would be lost"),
        ("in.csv --model mill.npz --out mill.npz", "would be lost"),
        ("in.csv --model mill.npz --out out.xlsx", "written as CSV"),
        ("in.csv --model mill.npz --out a.csv --report out.csv", "written as HTML"),
        ("in.csv --model mill.npz --out out.csv --report nowhere/a.html", "no folder"),
        ("in.csv --model mill.npz --out out.csv --period 5s", "trained for, here 1s"),
        ("in.csv --model mill.npz --out out.csv --tolerance lots", "not a tolerance"),
        ("in.csv --model in.csv --out out.csv", "not a model file"),
        ("typo.csv --model mill.npz --out out.csv", 'Did you mean "d_p"'),
    ],
)
def test_a_slip_is_explained_and_nothing_is_lost(tmp_path, arguments, message):
    write(tmp_path / "in.csv", history(50))
    write(tmp_path / "typo.csv", history(50), ("feed", "speed", "current", "d_p"))
    (tmp_path / "out.csv").write_text("earlier results")
    with pytest.raises(InputError, match=message):
        replay(*arguments.split())
    assert (tmp_path / "out.csv").read_text() == "earlier results"


def test_a_full_disk_is_named_whichever_stretch_meets_it(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "_ROWS_PER_STRETCH", 70)
    write(tmp_path / "in.csv", history(200))
    with pytest.raises(InputError, match="Cannot write /dev/full: No space left on device"):
        replay("in.csv", "--model", "mill.npz", "--out", "/dev/full")
