"""`--like`: a parent's model carried over to a sister with a few rows."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from edge_agent import SoftSensor
from edge_agent.cli.main import main
from edge_agent.errors import InputError
from edge_agent.simulation.history import simulate

NOISE = 0.3


def unit(rows, seed, *, sister=False, load=None):
    """The flow follows the load 6 ticks late. A sister's dp reads 10% high, and it passes 3% more air."""
    rng = np.random.default_rng(seed)
    swing, trim, weather = lfilter([0.2], [1, -0.98], rng.normal(size=(3, rows)))
    load = swing if load is None else load + 0.3 * swing
    noise = rng.normal(size=(5, rows))
    flow = 60 + 6 * np.concatenate([np.full(6, load[0]), load[:-6]]) + trim
    return pl.DataFrame(
        {
            "a_feed": 40 + 5 * load + 0.1 * noise[0],
            "a_dp": (4 + 0.5 * load + 0.1 * trim) * (1.1 if sister else 1) + 0.01 * noise[1],
            "a_amps": 50 + 4 * load + 0.2 * weather + 0.2 * noise[2] + 3 * sister,
            "a_flow": flow * (1.03 if sister else 1) + NOISE * noise[4],
        }
    )


@pytest.fixture(scope="module")
def parent():
    options = {"inputs": "a_feed,a_dp,a_amps", "calc": "head = sqrt(a_dp)", "running_when": "a_amps above 10"}
    return SoftSensor.fit(unit(5000, 0), "a_flow", method="linear", period="10s", limits=(0, 200), **options)


FEW, LATER = unit(300, 1, sister=True, load=1.2), unit(3000, 2, sister=True)


@pytest.fixture(scope="module")
def sister(parent):
    return SoftSensor.fit(FEW, like=parent)


def rmse(sensor, history=LATER):
    return np.sqrt(np.nanmean((sensor.predict(history) - history["a_flow"].to_numpy())[50:] ** 2))


def test_rows_at_high_load_give_a_model_for_all_loads(parent, sister):
    assert rmse(parent) > 3 * NOISE
    assert rmse(sister) < 1.15 * rmse(parent, unit(3000, 2))
    results = sister.replay(LATER)
    good = (results["quality"] == "good").to_numpy()
    covered = ((results["low"] <= LATER["a_flow"]) & (LATER["a_flow"] <= results["high"])).to_numpy()
    assert good.mean() > 0.95
    assert covered[good].mean() > 0.94
    # Wider than the errors need, for the loads that the rows did not reach, but by less than twice.
    assert (results["high"] - results["low"]).median() < 2 * (4 * rmse(sister))
    assert "alarm" not in set(results["drift"])
    assert (parent.replay(LATER)["quality"] == "good").mean() < 0.5


def test_a_drift_is_still_caught(sister):
    drifted = LATER.with_columns(pl.col("a_flow") * np.linspace(1, 1.05, len(LATER)))
    assert sister.replay(drifted)["drift"][-1] == "alarm"


def test_the_options_are_the_parents_and_the_card_names_it(parent, sister):
    model = sister.model
    assert (model.target, model.inputs, model.period_ns) == ("a_flow", parent.model.inputs, parent.model.period_ns)
    assert (model.calibration.lowest, model.calibration.highest) == (0, 200)
    assert model.card["data"]["running_when"] == ["a_amps above 10"]
    assert model.card["like"]["id"] == parent.model.id != model.id


def test_only_what_may_hide_a_drift_is_repeated_from_the_parent_and_a_still_input_is_no_news():
    def with_copy(rows):
        return rows.with_columns(copy=2 * pl.col("a_flow"), mode=pl.lit(1.0))

    inputs = "a_feed,a_dp,copy,mode"
    parent = SoftSensor.fit(with_copy(unit(280, 0)), "a_flow", method="linear", inputs=inputs)
    assert "is constant" in str(parent.notes) and "has only" in str(parent.notes)

    sister = SoftSensor.fit(with_copy(unit(400, 1)), like=parent)
    niece = SoftSensor.fit(with_copy(unit(400, 2)), like=sister)

    repeated = [note.removeprefix("Of the parent: ") for note in sister.notes if note.startswith("Of the parent")]
    assert repeated == [note for note in parent.notes if "is constant" not in note and "has only" not in note] != []
    assert "is constant" not in str(sister.notes)
    assert sorted(niece.notes) == sorted(set(niece.notes)) and set(sister.notes[-len(repeated) :]) <= set(niece.notes)


def test_a_steady_hour_is_said_to_prove_little(parent):
    steady = SoftSensor.fit(FEW.head(60), like=parent)
    assert any("unproven at other loads" in note for note in steady.notes)
    assert steady.model.typical_error > parent.model.typical_error


@pytest.mark.parametrize(
    "naming",
    [
        {"rename": "a_*=B *"},
        {"rename": {"a_dp": "B dp", "a_feed": "B feed", "a_amps": "B amps"}, "target": "B flow"},
        {"inputs": ["B feed", "B dp", "B amps"], "target": "B flow"},
    ],
)
def test_tags_may_have_other_names(parent, sister, naming):
    def named(frame):
        return frame.rename(lambda name: name.replace("a_", "B "))

    other = SoftSensor.fit(named(FEW), like=parent, **naming)
    assert other.model.derived[0].expression == "sqrt('B dp')"
    np.testing.assert_array_equal(other.predict(named(LATER)), sister.predict(LATER))


def test_the_command_gives_the_same_model_which_can_be_a_parent(parent, sister, tmp_path, capsys, monkeypatch):
    parent.save(tmp_path / "a.npz")
    FEW.write_parquet(tmp_path / "b.parquet")
    arguments = ["train", "b.parquet", "--like", "a.npz", "--out", "b.npz", "--report", "b.html"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["edge-agent", *arguments])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert parent.model.id in capsys.readouterr().out
    assert SoftSensor.load(tmp_path / "b.npz").model.id == sister.model.id
    assert rmse(SoftSensor.fit(unit(300, 3, sister=True), like=tmp_path / "b.npz")) < 1.15 * rmse(sister)


WIDE = unit(300, 4, sister=True)


@pytest.mark.parametrize(
    ("history", "options", "message"),
    [
        (FEW.rename({"a_dp": "b_dp"}), {}, 'no tag "a_dp".*Did you mean "b_dp"'),
        (FEW, {"rename": "a_pd=b_dp"}, 'parent has no tag "a_pd". Did you mean "a_dp"'),
        (FEW, {"rename": "a_dp=a_feed"}, "would both be"),
        (FEW, {"rename": "a_*=b"}, "on each side"),
        (FEW, {"period": "1s"}, "ticks of 10"),
        (FEW, {"method": "elman"}, "keeps the parent's networks"),
        (FEW, {"drop": "a_dp"}, "cannot be added or left out"),
        (FEW, {"calc": "head = log(a_dp)"}, '"head" is not one as given'),
        (FEW.head(30), {}, "Too few rows"),
        (FEW.with_columns(pl.col("a_dp") * 10), {}, 'does not fit.*"a_dp" reads about'),
        (WIDE.with_columns(pl.col("a_amps").reverse()), {}, "does not fit.*do not move together"),
        (WIDE.with_columns(-pl.col("a_flow") + 120), {}, "does not fit.*moves -1.0"),
        (WIDE.with_columns(pl.col("a_flow") + 3 * np.sin(np.arange(300) / 3)), {}, "does not fit.*even corrected"),
    ],
)
def test_refusals(parent, history, options, message):
    with pytest.raises(InputError, match=message):
        SoftSensor.fit(history, like=parent, **options)


def test_sister_mills_differ_in_their_readings_and_not_in_their_duty():
    first, second = (simulate("mill", 60, sister=sister) for sister in (0, 1))
    assert abs(second.column("mill_dp").mean() / first.column("mill_dp").mean() - 1) > 0.01
    assert second.truth.mean() == pytest.approx(first.truth.mean(), rel=0.05)
