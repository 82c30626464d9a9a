"""Reference samples and calibrations in a replay, from files, frames and streams."""

import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from edge_agent import SoftSensor
from edge_agent.api.history import read_for_replay, settings_of
from edge_agent.durations import SECOND_NS, format_time
from edge_agent.errors import InputError
from edge_agent.historian.options import ReadOptions
from edge_agent.replay import traces
from edge_agent.replay.backtest import BackTest
from edge_agent.replay.options import ReplayOptions
from edge_agent.storage.model_file import save_model
from tests.core.plant import START_NS, history, model, train_on
from tests.peers.command import invoke

ROWS = 1200
TAKEN = np.arange(100, ROWS - 100, 40)


def aged(delay=10):
    """The true flow has moved by 1.0, and the lab reports it late."""
    columns = history(ROWS)
    columns["flow"] += 1.0
    columns["lab"] = np.full(ROWS, np.nan)
    columns["lab"][TAKEN + delay] = columns["flow"][TAKEN]
    return columns


def frame(columns, has_time=True):
    time = {"time": (START_NS + np.arange(ROWS) * SECOND_NS).astype("datetime64[ns]")} if has_time else {}
    return pl.DataFrame(time | columns, nan_to_null=True)


def run(data, *arguments):
    data.write_csv("in.csv")
    source = () if "--config" in arguments or "--model" in arguments else ("--model", "mill.npz")
    return invoke("replay", "in.csv", *source, "--out", "out.csv", *arguments).stderr, pl.read_csv("out.csv")


def offered(source, **options):
    """The tick and value of each sample that the engine accepted or refused."""
    chosen = ReplayOptions(reference="lab", **options)
    (settings,), (table,) = read_for_replay([source], [settings_of(model())], chosen, ReadOptions(), print)
    back_test = BackTest(settings)
    back_test.add(traces.replay(settings, table))
    found = back_test.samples[["taken_ns", "sample"]].tolist() + [one[:2] for one in back_test.refusals]
    return sorted(((taken_ns - table.time_ns[0]) // SECOND_NS, value) for taken_ns, value in found)


def rmse(said, name):
    return float(re.search(rf"{name}: (\S+) t/h", said)[1])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(traces, "_ROWS_PER_STRETCH", 350)
    save_model(model(), tmp_path / "mill.npz")


@pytest.mark.parametrize("delay", [0, 10, 90])
def test_each_sample_is_scored_by_what_was_published_and_on_hand_when_it_was_taken(delay):
    columns = aged(delay)
    said, out = run(frame(columns), "--reference", "lab", "--reference-delay", f"{delay}s")
    behind = delay // 40 + 1
    scored, true = TAKEN[behind:], columns["flow"]
    expected = {
        "the estimate": out["value"].to_numpy()[scored],
        "holding the last sample": true[TAKEN[:-behind]],
        "the unadapted model": out["raw"].to_numpy()[scored],
    }
    for name, values in expected.items():
        assert rmse(said, name) == pytest.approx(np.sqrt(np.mean((values - true[scored]) ** 2)), rel=0.001)
    assert rmse(said, "the estimate") < 0.6 * rmse(said, "the unadapted model")
    assert f"{len(TAKEN)} accepted, 0 refused" in said and "Too few" not in said
    inside = ((out["low"].to_numpy() <= true) & (true <= out["high"].to_numpy()))[TAKEN].mean()
    assert float(re.search(r"interval held (\S+)%", said)[1]) == pytest.approx(100 * inside, abs=0.06)


def test_refusals_are_counted_by_kind_and_few_samples_are_called_few():
    columns = aged()
    columns["lab"][400:] = np.nan
    columns["lab"][[0, 150, 230]] = 61, 610.5, 6.1
    said, _ = run(frame(columns), "--reference", "lab", "--reference-delay", "10s")
    assert "6 accepted, 3 refused" in said and "2 refused: the sample is implausible\n" in said
    assert "1 refused: no good estimate" in said and "Too few samples" in said


@pytest.mark.parametrize("has_time", [True, False])
@pytest.mark.parametrize("kind", ["csv", "polars", "pandas", "text", "long"])
def test_every_cell_of_a_sparse_column_reaches_the_engine_once(tmp_path, kind, has_time):
    samples = {0: 60.0, 100: 61.0, 200: 61.0, 300: 59.5, 301: 59.7, 349: 61.0, 350: 60.2, 700: 60.2, ROWS - 1: 62.0}
    columns = history(ROWS) | {"lab": np.array([samples.get(tick, np.nan) for tick in range(ROWS)])}
    data = frame(columns, has_time)
    if kind == "text":
        data = data.with_columns(data["lab"].cast(str).scatter([150, 250], ["pending", "n/a"]))
    if kind == "long" and has_time:
        data = data.unpivot(index="time", variable_name="tag").drop_nulls()
    data.write_csv(source := tmp_path / "in.csv")
    if kind in ("polars", "pandas"):
        source = data if kind == "polars" else pytest.importorskip("pandas").DataFrame(data.to_dict(as_series=False))
    assert offered(source) == list(samples.items())


def test_a_sample_that_arrived_in_a_gap_is_not_moved_to_its_end():
    data = frame(aged(0)).unpivot(index="time", variable_name="tag").drop_nulls()
    second = (pl.col("time").cast(pl.Int64) - START_NS) // SECOND_NS
    found = offered(data.filter(~second.is_between(490, 520) | (pl.col("tag") == "lab")))
    assert [tick for tick, _ in found] == [tick for tick in TAKEN if tick != 500]


@pytest.mark.parametrize("padding", ["held", "zeros", "lines"])
def test_what_an_export_writes_between_samples_is_no_sample(padding):
    columns = aged(0)
    values = columns["lab"][TAKEN]
    if padding == "held":  # For under half of the record.
        columns["lab"][:420] = np.append(60, values)[np.searchsorted(TAKEN, np.arange(420), "right")]
        columns["lab"][420:] = np.nan
    elif padding == "zeros":
        columns["lab"] = np.nan_to_num(columns["lab"])
    else:
        columns["lab"] = np.interp(np.arange(ROWS), TAKEN, values)
    assert [tick for tick, _ in offered(frame(columns))] == TAKEN[: 8 if padding == "held" else None].tolist()


@pytest.mark.parametrize("filler", [None, "-", "No Data", "NaN", "0"])
def test_a_sample_between_two_ticks_arrives_at_the_second(tmp_path, filler):
    data = frame(aged(0)).upsample("time", every="250ms").with_columns(pl.exclude("lab").forward_fill())
    lab = data["lab"].shift(1).cast(str)
    data.with_columns(lab.fill_null(filler) if filler else lab).write_csv(tmp_path / "in.csv")
    assert offered(tmp_path / "in.csv") == list(zip(TAKEN + 1, aged(0)["lab"][TAKEN], strict=True))


def test_the_command_a_config_predict_and_a_stream_agree(tmp_path):
    columns = aged()
    columns["lab"][190] = columns["lab"][150]
    columns["lab"][390] = 600
    expected = run(data := frame(columns), "--reference", "lab", "--reference-delay", "10s")[1]["value"].to_numpy()
    sensor = "model: mill.npz, hard_sensor: flow"
    for own, options in [
        ("", "--reference lab --reference-delay 10s"),
        (", reference: {tag: lab, delay: 10s}", "--reference lab"),
        (", reference: {tag: lab, delay: 1h}", "--reference-delay 10s"),
    ]:
        (tmp_path / "a.yaml").write_text(f"sensors:\n  a: {{{sensor}{own}}}\n")
        np.testing.assert_array_equal(run(data, "--config", "a.yaml", *options.split())[1]["value"], expected)
    soft, keywords = SoftSensor(model()), {"reference": "lab", "reference_delay": timedelta(seconds=10)}
    np.testing.assert_array_equal(soft.predict(data, **keywords), expected)
    np.testing.assert_array_equal(soft.replay(data, **keywords)["value"], expected)
    assert "holding the last sample" in soft.notes[-1]
    live, values, notes = soft.stream(**keywords), [], []
    for row in data.iter_rows(named=True):
        values.append(live.step(row, row["time"]).value)
        notes += live.notes
    np.testing.assert_array_equal(np.array(values, float), expected)
    assert notes and all("implausible" in note for note in notes)


def test_a_lab_models_target_is_its_reference_with_its_own_delay(tmp_path):
    columns = history(6000)
    columns["flow"] = np.where(np.arange(6000) % 40 == 0, np.roll(columns["flow"], 10), np.nan)
    save_model(lab_model := train_on(columns, target_delay_ns=10 * SECOND_NS), tmp_path / "lab.npz")
    later = aged()
    said, out = run(frame(later | {"flow": later["lab"]}), "--model", "lab.npz", "--reference", "flow")
    assert f"{len(TAKEN)} accepted, 0 refused, with a delay of 10s" in said and out["hard"].is_null().all()
    assert rmse(said, "the estimate") < 0.6 * rmse(said, "the unadapted model")
    assert SoftSensor(lab_model).stream(reference="flow").step({"flow": 60}).hard is None


def test_an_occasional_target_column_may_be_the_reference_of_any_model():
    columns = aged(0)
    said, out = run(frame(columns | {"flow": columns["lab"]}), "--reference", "flow")
    assert f"{len(TAKEN)} accepted" in said and "no hard sensor" in said and out["hard"].is_null().all()
    with pytest.raises(InputError, match="follow the drift"):
        SoftSensor(model()).stream(reference="flow")


@pytest.mark.parametrize("has_time", [True, False])
def test_the_hard_sensor_is_learnt_from_only_after_a_calibration(has_time):
    when = [format_time(START_NS + tick * SECOND_NS) if has_time else str(tick) for tick in (400, -5000)]
    data = frame(aged(), has_time)
    said, out = run(data, *(f"--calibrated={text}" for text in when))
    bias = (out["value"] - out["raw"]).to_numpy()
    assert (bias[100:400] == 0).all() and bias[-1] == pytest.approx(1.0, abs=0.3)
    assert "That leaves 1 calibration." in said and out["drift"][399] == "alarm" != out["drift"][-1]
    np.testing.assert_array_equal(SoftSensor(model()).predict(data, calibrated=when[0]), out["value"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--reference flow", "follow the drift"),
        ("--reference feed", "is an input"),
        ("--reference lap", 'Did you mean "lab"'),
        ("--reference-delay 2h", "no meaning without --reference"),
        ("--reference lab --reference-delay soon", "--reference-delay: .* not a duration"),
        ("--calibrated 400", "in ISO order"),
        ("--calibrated 2020-01-01", "outside the data"),
        ("--config two.yaml --reference lab", "measure different things"),
        ("--config none.yaml --calibrated 2027-01-15T08:05", "there is none here"),
    ],
)
def test_a_slip_is_explained(tmp_path, arguments, message):
    (tmp_path / "none.yaml").write_text("sensors:\n  a: {model: mill.npz}\n")
    (tmp_path / "two.yaml").write_text("sensors:\n  a: {model: mill.npz}\n  b: {model: mill.npz, hard_sensor: flow}\n")
    with pytest.raises(InputError, match=message):
        run(frame(aged()), *arguments.split())
