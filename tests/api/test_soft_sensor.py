"""The Python API gives what the commands give, on frames as users have them."""

import json
import re
import runpy
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from edge_agent import InputError, SoftSensor
from edge_agent.cli.main import build_app
from tests.peers.command import invoke

ROOT = Path(__file__).parents[2]
ROWS = 1500
START = datetime(2026, 3, 14, 8)


def plant(seed=0):
    rng = np.random.default_rng(seed)
    feed, dp = (np.convolve(rng.normal(size=ROWS + 29), np.ones(30) / 6, "valid") for _ in range(2))
    flow = 70 + 3 * feed - 2 * dp + rng.normal(0, 0.05, ROWS)
    return pd.DataFrame({"feed": 40 + feed, "dp": 9 + dp, "flow": flow}, pd.date_range(START, periods=ROWS, freq="s"))


def polars_of(frame):
    return pl.DataFrame({"time": frame.index.to_numpy(), **{name: frame[name].to_numpy() for name in frame}})


def fit(history, target="flow", **options):
    return SoftSensor.fit(history, target=target, **{"method": "linear", **options})


@pytest.fixture(scope="module")
def sensor():
    return fit(plant())


@pytest.fixture
def later():
    frame = plant(1)
    frame.iloc[300:320, 0] = np.nan
    frame.iloc[700:, 2] += 8
    return frame


def untidy(frame):
    """With a gap, jitter and repeats, out of order."""
    frame = frame.drop(frame.index[400:600])
    frame.index += pd.to_timedelta(np.random.default_rng(0).integers(0, 200, len(frame)), "ms")
    return pd.concat([frame, frame[:5]]).sample(frac=1, random_state=0)


SHAPES = {
    "index": lambda frame: frame,
    "column": lambda frame: frame.reset_index(names="stamp"),
    "no time": lambda frame: frame.reset_index(drop=True),
    "zoned": lambda frame: frame.tz_localize("Europe/Berlin"),
    "untidy": untidy,
    "float32": lambda frame: frame.astype("float32"),
    "nullable": lambda frame: frame.assign(feed=(frame.feed * 100).round().astype("Int64")).convert_dtypes(),
    "text": lambda frame: frame.astype(object).assign(dp=frame.dp.map(str).mask(frame.dp > 11, "Bad Input")),
    "extras": lambda frame: frame.assign(on=frame.dp > 7, shift=pd.Categorical(["day", "night"] * (ROWS // 2))),
    "infinite": lambda frame: frame.assign(dp=frame.dp.mask(frame.dp > 11, np.inf)),
    "units": lambda frame: frame.rename(columns={"flow": "flow [t/h]"}),
    "quality": lambda frame: frame.assign(**{"dp.quality": np.where(frame.dp > 11, 0, 192)}),
    "long": lambda frame: frame.rename_axis("time").melt(var_name="tag", ignore_index=False).sort_index(),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_frame_gives_the_model_and_results_that_its_file_gives_the_commands(shape, later, tmp_path):
    history, later = SHAPES[shape](plant()), SHAPES[shape](later)
    data, model, out = tmp_path / "data.csv", tmp_path / "model.npz", tmp_path / "out.csv"
    history.to_csv(data, index=not isinstance(history.index, pd.RangeIndex))
    invoke("train", data, "--target", "flow", "--method", "linear", "--out", model)
    later.to_csv(data, index=not isinstance(later.index, pd.RangeIndex))
    invoke("replay", data, "--model", model, "--out", out)

    sensor = fit(history)
    assert sensor.model.id == SoftSensor.load(model).model.id
    results = sensor.replay(str(data))
    assert_frame_equal(results, pl.read_csv(out, schema=results.schema), check_exact=True)
    assert (results["quality"] == "good").mean() > 0.5
    assert_array_equal(sensor.predict(later), results["value"].to_numpy())
    in_pandas = sensor.replay(later)
    assert list(in_pandas) == results.columns
    for name in ("time", "quality", "drift"):
        assert in_pandas[name].tolist() == results[name].to_list()


def test_polars_frames_paths_and_lists_give_one_model(sensor, tmp_path):
    frame = polars_of(plant())
    frame[:700].write_csv(tmp_path / "a.csv")
    frame[700:].write_parquet(tmp_path / "b.parquet")
    text_index, periods = plant().set_axis(plant().index.map(str)), plant().to_period()
    files = [str(tmp_path / "a.csv"), tmp_path / "b.parquet"]
    for history in (frame, frame.lazy(), [frame[:700], plant()[700:]], files, text_index, periods):
        assert fit(history).model.id == sensor.model.id
    odd = pl.DataFrame({**frame.to_dict(), "*": [1.0] * ROWS})
    assert_frame_equal(sensor.replay(odd), sensor.replay(frame))
    assert odd.columns == ["time", "feed", "dp", "flow", "*"]


def test_nan_between_lab_samples_is_an_empty_cell():
    frame = polars_of(plant().assign(flow=lambda frame: frame.flow.where(np.arange(ROWS) % 10 == 0)))
    model = fit(frame).model
    assert model.calibration.sparse_target
    assert model.id == fit(frame.fill_nan(None)).model.id


def test_columns_may_be_named_by_numbers(sensor, later):
    numbered = fit(pd.DataFrame(plant().to_numpy()), target=2, inputs=[0, 1])
    assert_array_equal(numbered.predict(pd.DataFrame(later.to_numpy())), sensor.predict(later))
    assert numbered.stream().step({0: 40, 1: 9, 2: 70}).hard == 70


def test_every_option_of_train_is_a_keyword():
    from typer.main import get_command

    names = {one.name for one in get_command(build_app("train")).commands["train"].params}
    names -= {"data", "target", "jobs"}  # The last is for a folder of units, and `fit` makes one model.
    assert {"time_zone", "spike_guard", "out"} < names
    with pytest.raises(InputError, match='no tag "nothing"'):
        SoftSensor.fit(plant(), target="nothing", **dict.fromkeys(names))


def test_options_in_pythons_own_types_mean_what_they_mean_as_text(tmp_path):
    plant().to_csv(tmp_path / "data.csv")
    typed = "--inputs feed,dp --period 2s --unit flow=t/h --missing=-9999 --no-spike-guard --running-when dp>7 --seed 3"
    span = START + timedelta(minutes=1), START + timedelta(minutes=2)
    arguments = [*typed.split(), "--exclude", f"{span[0]}..{span[1]}", "--out", tmp_path / "typed.npz"]
    invoke("train", tmp_path / "data.csv", "--target", "flow", "--method", "linear", *arguments)
    shared = {"unit": {"flow": "t/h"}, "missing": -9999, "spike_guard": False, "running_when": "dp>7", "seed": 3}
    fit(plant(), inputs="feed,dp", period=timedelta(seconds=2), exclude=span, **shared).save(tmp_path / "a.npz")
    files = {"out": tmp_path / "b.npz", "report": tmp_path / "b.html"}
    fit(plant(), inputs=plant().columns[:2], period=np.timedelta64(2, "s"), exclude=[span], **shared, **files)
    assert len({(tmp_path / f"{name}.npz").read_bytes() for name in ("typed", "a", "b")}) == 1
    assert "flow" in files["report"].read_text()


@pytest.mark.parametrize(
    ("history", "options", "message"),
    [
        (plant(), {"perod": "1s"}, 'no option "perod". Did you mean "period"?'),
        (plant(), {"target": None}, "Give `target`."),
        (plant(), {"target": ["flow", "dp"]}, "`target` takes one value"),
        (plant(), {"target": "Flow"}, 'Did you mean "flow"?'),
        (plant(), {"period": 1}, "`period` needs a unit"),
        (plant(), {"period": timedelta(seconds=-1)}, "not a duration"),
        (plant(), {"method": "ridge"}, "Choose from: auto,"),
        (plant(), {"seed": 1.5}, "`seed` is a whole number"),
        (plant(), {"spike_guard": "no"}, "True or False"),
        (plant(), {"hidden": 4}, '`hidden` has no meaning for method="linear".'),
        (plant(), {"inputs": []}, 'no tag besides "flow"'),
        (plant().set_axis([START] * ROWS), {}, 'time_column="none".'),
        (plant()[:0], {}, "has no rows"),
        (plant().set_axis(["a", "a", "flow"], axis=1), {}, 'two columns are named "a"'),
        (pd.concat({"mill": plant()}, axis=1), {}, "several levels"),
        (plant().to_numpy(), {}, "not ndarray"),
        (plant().flow, {}, "not Series"),
        ([], {}, "is empty"),
        ("nowhere.csv", {}, "Cannot read nowhere.csv"),
        ("~$export.xlsx", {}, "Cannot read ~$export.xlsx"),
    ],
)
def test_a_slip_is_explained_in_pythons_terms(history, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        fit(history, **options)


def test_predict_needs_the_inputs_and_nothing_else(sensor, later):
    assert_array_equal(sensor.predict(later[["dp", "feed"]].assign(other="x")), sensor.predict(later))
    sensor.predict(later[["dp", "feed"]])
    assert 'The data has no "flow", so drift is not judged.' in sensor.notes
    with pytest.raises(InputError, match='no tag "dp"'):
        sensor.predict(later[["feed", "flow"]])


def test_rows_without_time_each_keep_their_tick(sensor, later):
    rows = later.reset_index(drop=True)
    rows.iloc[[0, 1, 900, -2, -1]] = np.nan
    assert_array_equal(np.isnan(sensor.predict(rows))[[0, 899, 900, ROWS - 3, ROWS - 1]], [1, 0, 1, 0, 1])
    assert len(sensor.predict(rows[5:6])) == 1


def test_per_row_lines_up_with_the_rows_as_given(sensor, later):
    rows = untidy(later).tz_localize("Asia/Tokyo")
    rows.index = rows.index.where(np.arange(len(rows)) != 7)
    shown = sensor.replay(rows).set_index("time")["value"]
    assert_array_equal(sensor.predict(rows, per_row=True), shown.reindex(rows.index.floor("s")))


@pytest.mark.parametrize("timed", [True, False])
def test_a_stream_says_what_a_replay_says(sensor, later, timed):
    frame = polars_of(later.drop(later.index[400:500])) if timed else polars_of(later).drop("time")
    live, replayed = sensor.stream(tolerance="2%"), sensor.replay(frame, tolerance="2%")
    assert [vars(live.step(row, row.get("time"))) for row in frame.iter_rows(named=True)] == replayed.to_dicts()
    assert "alarm" in replayed["drift"]


@pytest.mark.parametrize("dp", [{}, *({"dp": value} for value in (None, np.nan, np.inf, pd.NA, "Bad Input", [9, 9]))])
def test_a_tag_with_no_number_is_bad_and_never_its_old_value(sensor, dp):
    live = sensor.stream()
    for _, row in plant()[:200].iterrows():
        result = live.step(row)
    assert (result.quality, str(result.quality)) == ("good", "good")
    result = live.step({"feed": 40, "flow": 70, **dp})
    assert (result.value, result.quality) == (None, "bad")
    assert "dp" in result.reason
    assert json.loads(json.dumps(vars(result)))["quality"] == "bad"


def test_a_stream_takes_times_only_in_order_and_at_its_period(sensor):
    live, row = sensor.stream(), {"feed": 40, "dp": 9, "flow [t/h]": "70"}
    assert live.step(row, np.datetime64(START, "ns")).time == START.replace(tzinfo=UTC)
    for time in (START, START - timedelta(hours=1), START + timedelta(seconds=0.1)):
        with pytest.raises(InputError, match="Step once every 1s"):
            live.step(row, time)
    for time in ("noon", pd.NaT, np.nan, 1e18):
        with pytest.raises(InputError, match="not a time"):
            live.step(row, time)
    with pytest.raises(InputError, match="each tag by name"):
        live.step([40, 9])
    assert live.step(row, "2026-03-14T09:00:01+01:00").hard == 70


def run_without(packages, code):
    hide = f"import sys; sys.modules.update(dict.fromkeys({packages.split()}))\n"
    subprocess.run([sys.executable, "-c", hide + code], check=True, cwd=ROOT)


def test_importing_the_package_loads_nothing():
    run_without("numpy numba typer pydantic", "import edge_agent")


def test_a_stream_needs_nothing_of_the_train_extra(sensor, tmp_path):
    sensor.save(path := tmp_path / "model.npz")
    run_without(
        "pandas polars scipy sklearn matplotlib jinja2 fastexcel threadpoolctl chardet",
        f"from edge_agent import SoftSensor; assert SoftSensor.load('{path}').stream().step({{'flow': 7}}).hard == 7",
    )


def test_polars_frames_need_no_pandas(sensor, tmp_path):
    sensor.save(path := tmp_path / "model.npz")
    run_without(
        "pandas pyarrow",
        "import polars as pl; from edge_agent import SoftSensor\n"
        f"assert len(SoftSensor.load('{path}').replay(pl.DataFrame({{'feed': [40, 41], 'dp': [9, 9]}}))) == 2",
    )


def test_the_example_catches_the_drift(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples" / "mill.py")
    alarm = re.search(r"came at (\d+) s, and the suspect is air_flow\.", capsys.readouterr().out)
    assert 3600 < int(alarm[1]) < 5400


def test_the_imports_of_the_first_manual_still_work(sensor, tmp_path):
    from edge_agent.historian.options import ReadOptions
    from edge_agent.historian.read import read_history
    from edge_agent.simulation.faults import parse_fault
    from edge_agent.simulation.history import simulate
    from edge_agent.storage.model_file import save_model
    from edge_agent.training.options import Method, TrainOptions
    from edge_agent.training.train import train

    plant().to_csv(path := tmp_path / "mill.csv")
    trained = train(read_history([path], ReadOptions()), TrainOptions(target="flow", method=Method.LINEAR))
    assert save_model(trained.model, tmp_path / "mill.npz").id == sensor.model.id
    history = simulate("mill", rows=3600, seed=1, faults=[parse_fault("sensor_drift,at=10min")])
    error = np.abs(history.column("air_flow") - history.truth)
    assert error[-600:].mean() > error[:600].mean()
