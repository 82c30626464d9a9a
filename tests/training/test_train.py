"""Training from table to model, and the command."""

import numpy as np
import pytest

from edge_agent.errors import InputError
from edge_agent.networks.ensemble import Ensemble
from edge_agent.storage.model_file import identify, load_model
from edge_agent.training import cores
from edge_agent.training.calibrate.probing import warm_up_ticks
from edge_agent.training.options import Method, Spreads
from tests.peers.command import invoke
from tests.training.records import estimates, fit, lagged, mill, rmse, wander


def reactor(rows, seed):
    """An emission that peaks steeply, some ticks after the feed outruns the air."""
    rng = np.random.default_rng(seed)
    feed, air = wander(rng, rows), wander(rng, rows)
    excess = lagged(feed, 5, 3) - lagged(air, 2, 6)
    return {"feed": feed, "air": air, "flow": np.logaddexp(0, 3 * excess) + 0.1 * rng.normal(size=rows)}


def run(*arguments):
    return invoke("train", *arguments)


@pytest.fixture
def history(tmp_path):
    columns = mill()
    path = tmp_path / "mill.csv"
    np.savetxt(path, np.column_stack(list(columns.values())), "%.5f", ",", header=",".join(columns), comments="")
    return path


def test_the_number_of_cores_does_not_change_the_model(monkeypatch):
    def model_id(count):
        monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(count))
        return identify(fit(reactor(600, 0), Method.AUTO)).id

    assert model_id(1) == model_id(3)


def test_auto_beats_ridge_on_a_lagging_nonlinear_plant():
    model, later = fit(reactor(2500, 0), Method.AUTO), reactor(1500, 1)
    card = model.card
    assert rmse(model, later) < 0.4 * rmse(fit(reactor(2500, 0)), later)
    assert rmse(model, later) == pytest.approx(card["validation"]["rmse"], rel=0.35)
    assert sum(member["share"] for member in card["members"]) == pytest.approx(1)
    assert [one["delay_ticks"] for one in card["inputs"]] == pytest.approx([5, 2], abs=1)
    assert 5 <= model.warm_up_ticks <= 200


def test_a_plant_without_memory_gives_its_gains_and_needs_no_warm_up():
    model = fit(mill(), inputs=("feed", "dp", "other"))
    feed, dp, other = model.card["inputs"]
    assert (feed["gain"], dp["gain"]) == pytest.approx((1.5, -4), rel=0.02)
    assert feed["influence"] > dp["influence"] > 0.3 and other["influence"] < 0.01
    assert model.warm_up_ticks <= 2 and model.card["warnings"] == []


def test_after_its_warm_up_a_restarted_model_agrees_with_an_unbroken_run():
    columns = mill(4000)
    columns["flow"] += 10 * lagged(columns["other"] - 20, 20, 12)
    model = fit(columns)
    unbroken = estimates(model, columns)
    errors = np.array(
        [
            estimates(model, {tag: values[first : first + 200] for tag, values in columns.items()})
            - unbroken[first : first + 200]
            for first in range(500, 3500, 71)
        ]
    )
    typical = np.sqrt(np.mean(errors**2, axis=0)) / model.card["validation"]["rmse"]
    assert typical[model.warm_up_ticks :].max() < 0.25 < typical[model.warm_up_ticks // 2]


def test_a_slow_plant_that_often_stops_is_not_left_warming_up():
    columns = mill(4000, noise=1.0)
    columns["flow"] += 3 * lagged(columns["other"] - 20, ticks=30)
    model = fit(columns)
    inputs, rmse = np.column_stack([columns[tag] for tag in model.inputs]), model.card["validation"]["rmse"]
    seldom, often = (
        warm_up_ticks(model.ensemble, inputs, np.arange(4000) % run == 0, rmse, 3600 * 10**9) for run in (4000, 150)
    )
    assert 15 <= often < 0.8 * seldom


@pytest.mark.parametrize(
    ("method", "options", "most"),
    [
        (Method.SA_RBF, {"centres": 20}, 0.3),
        (Method.SA_RBF, {"centres": 20, "current_inputs": True}, 0.4),
        (Method.SA_RBF, {"centres": 20, "spreads": Spreads.PUBLISHED}, 3),
        (Method.EF_RBF, {}, 3),
        (Method.RI_RBF, {"linear_term": True}, 0.22),
    ],
)
def test_each_rbf_method_learns_the_mill(method, options, most):
    """Guessing the mean scores 3.6. The fixed rules give spreads too narrow to do much better."""
    assert rmse(fit(mill(800), method, **options), mill(seed=1)) < most


@pytest.mark.parametrize("options", [{}, {"current_inputs": True}, {"linear_term": True}])
def test_far_from_its_centres_an_rbf_network_adds_nothing(options):
    """An upset at the edge of the inputs' range must not be taken for what all unseen conditions give."""
    columns = mill(800)
    columns["flow"] += 4 * (columns["other"] - 20) ** 2
    model = fit(columns, Method.SA_RBF, centres=15, **options)
    far = {"feed": np.full(300, 40.0), "dp": np.full(300, 4.0), "other": np.full(300, 75.0)}
    fallback = estimates(fit(columns), far)[-1] if options.get("linear_term") else columns["flow"].mean()
    assert estimates(model, far)[-1] == pytest.approx(fallback, abs=0.2 * columns["flow"].std())


def test_sa_rbf_follows_a_plant_that_answers_only_to_changes():
    def trimmed(seed):
        columns = mill(2000, seed)
        moves = lagged(columns["feed"] - 40, 2) - lagged(columns["feed"] - 40, 9)
        return columns | {"flow": np.logaddexp(0, moves) + 0.1 * np.random.default_rng(seed).normal(size=2000)}

    adaptive, fixed = (
        rmse(fit(trimmed(0), method, centres=25), trimmed(1)) for method in (Method.SA_RBF, Method.EF_RBF)
    )
    assert adaptive < min(0.2 * trimmed(1)["flow"].std(), 0.908 * fixed)


def test_the_improved_elman_network_learns_a_lag_that_the_plain_one_cannot():
    def slow(seed):
        columns = mill(1500, seed)
        return columns | {"flow": 5 * lagged(columns["feed"] - 40, 4, 10) + 0.1 * columns["other"]}

    plain, improved = (
        rmse(fit(slow(0), method, hidden=8), slow(1)) for method in (Method.ELMAN, Method.IMPROVED_ELMAN)
    )
    assert improved < 0.9 * plain


def test_a_manifold_model_embeds_live_samples_after_it_is_stored():
    model, later = fit(mill(600), Method.MANIFOLD_ELMAN, hidden=6), mill(seed=1)
    inputs = np.column_stack([later[tag] for tag in model.inputs])
    restored = Ensemble.from_stored(*model.ensemble.stored())
    assert restored.signal_count > restored.input_count
    assert np.array_equal(restored.run(inputs, np.zeros(1500, bool))[0], estimates(model, later))
    assert rmse(model, later) < 0.6


def test_a_target_that_nothing_explains_is_refused_unless_the_method_is_named():
    columns = mill(400) | {"flow": np.random.default_rng(9).normal(size=400)}
    with pytest.raises(InputError, match="no better than the mean"):
        fit(columns, Method.AUTO, hidden=4, centres=5)
    assert "mean" in fit(columns).card["warnings"][0]


def test_a_slow_target_that_nothing_explains_is_refused_too():
    rng = np.random.default_rng(1)
    with pytest.raises(InputError, match="beyond what chance would give"):
        fit({tag: wander(rng, 300, 30) for tag in ("feed", "dp", "flow")}, Method.AUTO, hidden=4, centres=5)


def test_sixty_lab_samples_beside_dense_inputs_find_the_dead_time():
    def kiln(seed):
        columns = mill(12_000, seed)
        return columns | {"flow": columns["flow"] + 6 * lagged(columns["other"] - 20, 28, 12)}

    sampled = kiln(0)
    sampled["flow"] = np.repeat(sampled["flow"][::200], 200)
    model = fit(sampled)
    assert model.card["data"]["fitted_rows"] == 59 and model.calibration.sparse_target
    assert rmse(model, kiln(1)) < 0.4


def test_a_record_in_many_short_pieces_trains_as_well_as_a_whole_one():
    columns = mill(3000)
    columns["dp"][::17] = np.nan
    assert rmse(fit(columns), mill(seed=1)) < 0.21


@pytest.mark.parametrize("spiked_in_training", [False, True])
def test_the_spike_guard_removes_spikes_and_leaves_clean_data_alone(spiked_in_training):
    def smooth(seed, spiked):
        columns = {tag: values[0] + lagged(values - values[0], ticks=15) for tag, values in mill(3000, seed).items()}
        columns["flow"] += 0.1 * np.random.default_rng(seed).normal(size=3000)
        columns["feed"][25::50] += 5 * columns["feed"].std() * spiked
        return columns

    guarded, bare = (fit(smooth(0, spiked_in_training), spike_guard=guard) for guard in (True, False))
    assert rmse(guarded, smooth(1, True)) < min(0.11, 0.8 * rmse(bare, smooth(1, True)))
    assert rmse(guarded, smooth(1, False)) <= 1.001 * rmse(bare, smooth(1, False))


def test_the_spike_guard_does_not_delay_the_jumps_of_a_record_with_undeclared_gaps():
    columns = {tag: values[np.arange(30_000) % 500 < 50] for tag, values in mill(30_000).items()}
    assert np.array_equal(estimates(fit(columns), columns), estimates(fit(columns, spike_guard=False), columns))


def test_stops_that_were_not_declared_are_warned_of():
    running = np.arange(1500) % 500 < 400
    model = fit({tag: values * running for tag, values in mill().items()})
    assert any("--running-when" in warning for warning in model.card["warnings"])


@pytest.mark.parametrize("delay_s", [0, 120])
def test_a_period_in_which_the_hard_sensor_drifted_is_named_as_exclude_takes_it(delay_s):
    columns, options = mill(3000), {"target_delay_ns": delay_s * 10**9}
    columns["flow"] = np.roll(columns["flow"], delay_s)
    columns["flow"][1200:1400] += np.linspace(0, 4, 200)
    warning = fit(columns, as_read=True, **options).card["warnings"][-1]
    period = warning.partition("--exclude ")[2]
    assert "above what the inputs explain" in warning
    assert [float(end) for end in period.split("..")] == pytest.approx([1240, 1400], abs=25)
    assert fit(columns, exclude=(period,), **options).card["warnings"] == []
    (reset,) = fit(columns, **options).card["sensor_error"]["changes"]
    assert float(reset["time"]) == 1400


def test_auto_does_not_learn_a_short_period_of_wrong_readings():
    columns = mill(3000)
    columns["flow"][1200:1320] += 3
    model = fit(columns, Method.AUTO, as_read=True)
    doubted = model.card["data"]["left_out"]["the target kept far from what the inputs explain"]
    assert doubted == pytest.approx(120, abs=25)
    # Learnt, the period would lift every estimate by about 0.1.
    assert abs(np.mean(estimates(model, mill(seed=1)) - mill(seed=1)["flow"])) < 0.04


def test_a_period_of_unusual_inputs_is_not_blamed_on_the_hard_sensor():
    columns = mill(3000)
    columns["other"][1200:1400] += 4.5
    columns["flow"][1200:1400] += 4
    model = fit(columns, inputs=("feed", "dp", "other"))
    assert not any("what the inputs explain, though" in warning for warning in model.card["warnings"])


def test_a_mode_that_begins_late_is_not_blamed_on_the_hard_sensor():
    columns = mill(3000) | {"pump": np.zeros(3000)}
    columns["pump"][2600:2750] = columns["pump"][2800:2980] = 1
    columns["flow"] += 4 * columns["pump"]
    assert not any("what the inputs explain, though" in warning for warning in fit(columns).card["warnings"])


def test_the_seed_alone_decides_the_id():
    first, again, other = (identify(fit(mill(400), Method.SA_RBF, centres=8, seed=seed)) for seed in (1, 1, 2))
    assert first.id == again.id != other.id
    assert not np.array_equal(first.ensemble.weights.numbers, other.ensemble.weights.numbers)


def test_the_command_writes_a_model_and_a_report_and_says_how_good_it_is(history, tmp_path):
    out, report = tmp_path / "mill.npz", tmp_path / "mill.html"
    options = ["--inputs", "feed, dp", "--unit", "flow=t/h", "--running-when", "other above 17", "--exclude", "0..99"]
    result = run(history, "--target", "flow", "--out", out, "--method", "linear", "--report", report, *options)
    model = load_model(out)
    assert model.inputs == ("feed", "dp") and model.units == {"flow": "t/h"}
    assert model.id in result.output and "RMSE" in result.output and "t/h" in result.output
    assert model.id in report.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "mill.csv"], "would be lost"),
        (["--out", "m.npz", "--report", "mill.csv"], "would be lost"),
        (["--out", "m.npz", "--report", "./m.npz"], "both name"),
        (["--out", "march.csv"], "Name the file march.npz"),
        (["--out", "m.npz", "--report", "unit3.yaml"], "written as HTML"),
        (["--out", "m.npz", "--inputs", "feed,", "dp"], "commas alone"),
        (["--out", "."], "is a folder"),
        (["--out", "nowhere/m.npz"], "no folder"),
        (["--out", "m.npz", "--unit", "t/h"], "TAG=UNIT"),
        (["--out", "m.npz", "--inputs", "feed,dpp"], 'Did you mean "dp"'),
        (["--out", "m.npz", "--method", "elman", "--centres", "9"], "no meaning"),
        (["--out", "m.npz", "--current-inputs"], "no meaning"),
    ],
)
def test_a_slip_on_the_command_line_costs_nothing(history, monkeypatch, options, message):
    monkeypatch.chdir(history.parent)
    before = history.read_bytes()
    with pytest.raises(InputError, match=message):
        run("mill.csv", "--target", "flow", *options)
    assert list(history.parent.iterdir()) == [history] and history.read_bytes() == before
