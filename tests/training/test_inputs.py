"""Which tags become inputs, and what is said of the others."""

import numpy as np
import pytest

from benchmarks.history._exports import useless_tags, wandering, whole_export, with_twin
from edge_agent import SoftSensor
from edge_agent.errors import InputError
from edge_agent.networks.scaling import Scaling
from edge_agent.reports import card
from edge_agent.simulation.faults import parse_fault
from edge_agent.simulation.history import simulate
from edge_agent.storage.model_file import load_model, save_model
from edge_agent.training.options import Method
from edge_agent.training.prepare.conditioning import signals_of
from edge_agent.training.prepare.leaks.ties import find_ties
from tests.training.records import estimates, fit, lagged, mill, rmse, wander
from tests.training.test_dataset import dataset

ROWS = 3000


def duct(seed=0):
    """A slow flow behind a noisy instrument, which two tags explain."""
    rng = np.random.default_rng(seed)
    feed, fan = wandering(rng, ROWS, 100), wandering(rng, ROWS, 100)
    truth = 60 + 3 * feed + 2 * fan + 0.3 * wandering(rng, ROWS, 50)
    noise = rng.normal(size=(3, ROWS))
    columns = {"feed": 40 + 2 * feed + 0.05 * noise[0], "fan": 900 + 30 * fan + noise[1], "flow": truth + noise[2]}
    return columns, truth


def late(values):
    return np.append(values[0], values[:-1])


def read(path, rows):
    record = np.genfromtxt(path, delimiter=",", names=True, max_rows=rows)
    return {tag: record[tag] for tag in record.dtype.names}


@pytest.mark.parametrize("seed", range(3))
def test_of_a_whole_export_only_what_drives_the_target_is_kept(seed):
    found = dataset(whole_export(duct(seed)[0], "flow", "feed", useless=150, seed=seed))
    assert found.tags == ("feed", "fan") and len(found.dropped) == 153
    assert found.dropped["FY_202"].startswith('is computed from "FT_201" and "flow"')
    assert found.dropped["FY_203"].startswith('is computed from "feed" and "flow"')


def test_a_sawtooth_in_the_target_is_not_put_down_to_random_walks():
    columns, _ = duct()
    columns["flow"] *= 1 - 0.08 * (np.arange(ROWS) % 700) / 700
    assert dataset(columns | useless_tags(ROWS, 150), exclude=("0..1",)).tags == ("feed", "fan")


@pytest.mark.parametrize("useless", [3, 60])
@pytest.mark.parametrize("effect", [lambda x: lagged(x, delay=70), lambda x: lagged(x, ticks=40) * 2, np.square])
def test_a_late_slow_or_curved_effect_earns_its_place(effect, useless):
    columns, cause = mill(ROWS), wander(np.random.default_rng(5), ROWS)
    columns |= {"cause": cause, "flow": columns["flow"] + effect(cause)} | useless_tags(ROWS, useless)
    assert dataset(columns).tags == ("feed", "dp", "cause")


def test_a_lab_value_finds_its_inputs_among_many():
    columns = mill(6000) | useless_tags(6000, 100)
    columns["flow"][np.arange(6000) % 60 > 0] = np.nan
    assert dataset(columns).tags == ("feed", "dp")


@pytest.mark.parametrize("useless", [0, 60])
def test_a_tag_that_vouches_for_an_input_is_kept_for_the_diagnosis(useless):
    columns = mill(ROWS)
    speed = 15 * columns["feed"] + 6 * np.random.default_rng(1).normal(size=ROWS)
    assert dataset(columns | {"speed": speed} | useless_tags(ROWS, useless)).tags == ("feed", "dp", "speed")


def test_a_tag_that_is_often_bad_gives_way_to_a_sound_one():
    columns, rng = mill(ROWS), np.random.default_rng(1)
    patchy = np.where(np.arange(ROWS) % 500 < 150, np.nan, columns["feed"])
    columns |= {"feed": columns["feed"] + 0.05 * rng.normal(size=ROWS), "patchy": patchy}
    assert dataset(columns | useless_tags(ROWS, 30)).tags == ("feed", "dp")


def test_an_export_with_nothing_in_it_is_refused():
    with pytest.raises(InputError, match=r'No tag is left.*and 195 more shows no link with "flow"'):
        dataset(useless_tags(ROWS, 200) | {"flow": duct()[0]["flow"]})


def test_the_real_mill_keeps_all_of_its_tags(plant_data):
    columns = read(plant_data / "coal_mill.csv", 10_920)
    columns["flow"] = columns.pop("air_flow")
    found = dataset(columns)
    assert len(found.tags) == 11 and not found.carriers


CALCULATED = {
    "sum": lambda flow, z, noise: flow + z,
    "rounded sum in other units": lambda flow, z, noise: np.round((flow + z) / 3.6, 1),
    "late noisy sum": lambda flow, z, noise: late(flow + z) + 0.2 * noise,
    "ratio": lambda flow, z, noise: np.round(flow / z, 3),
    "inverse ratio": lambda flow, z, noise: late(z / flow),
    "product": lambda flow, z, noise: flow * z * (1 + 0.002 * noise),
    "filtered ratio": lambda flow, z, noise: 0.5 + lagged(flow / z - 0.5, ticks=3),
}


@pytest.mark.parametrize("exported", [True, False])
@pytest.mark.parametrize("kind", CALCULATED)
def test_a_tag_computed_from_the_hard_sensor_is_dropped(kind, exported):
    (columns, _), rng = duct(), np.random.default_rng(7)
    z = 120 + 2 * wandering(rng, ROWS, 200) + 0.3 * rng.normal(size=ROWS)
    columns["x"] = CALCULATED[kind](columns["flow"], z, rng.normal(size=ROWS))
    found = dataset(columns | ({"z": z} if exported else {}))
    assert "computed from" in found.dropped["x"] and "computed" not in found.dropped.get("z", "")
    assert found.tags[:2] == ("feed", "fan")


@pytest.mark.parametrize(("target", "divisor"), [("CDP", "GTEP"), ("GTEP", "TEY"), ("TEY", "AFDP")])
def test_a_ratio_is_told_from_its_operand_where_the_process_hides_the_noise(plant_data, target, divisor):
    columns = dict(list(read(plant_data / "gas_turbine_2012.csv", 4400).items())[:9])
    columns["flow"] = columns.pop(target)
    found = dataset(columns | {"x": columns["flow"] / columns[divisor]})
    assert list(found.dropped) == ["x"]


@pytest.mark.parametrize("running_when", [(), ("mill_current above 10",)])
def test_a_ratio_is_found_though_it_has_no_value_in_a_stop(running_when):
    history = simulate("mill", 4000, seed=2, faults=[parse_fault("stop,at=20min,lasts=15min")])
    columns = {tag: history.column(tag) for tag in history.inputs} | {"flow": history.column(history.hard_sensor)}
    with np.errstate(all="ignore"):
        columns |= useless_tags(4000, 50) | {"x": late(columns["flow"] / columns["coal_feed"])}
    found = dataset(columns, running_when=running_when)
    assert found.dropped["x"].startswith('is computed from "coal_feed" and "flow"')


@pytest.mark.parametrize("noise", [0.1, 1.0])
def test_a_second_instrument_or_a_measured_total_is_no_leak(noise):
    (columns, truth), rng = duct(), np.random.default_rng(7)
    z = 120 + 2 * wandering(rng, ROWS, 200)
    second, total = np.array([truth, truth + z]) + noise * rng.normal(size=(2, ROWS))
    found = dataset(columns | {"second": second, "z": z, "total": total})
    assert {"second", "total"} <= set(found.tags) and not found.carriers


def test_the_mean_of_the_hard_sensor_and_another_is_a_leak():
    columns, truth = duct()
    mean = (columns["flow"] + truth + np.random.default_rng(7).normal(size=ROWS)) / 2
    assert "computed" in dataset(columns | {"x": mean}).dropped["x"]


def test_a_flickering_cause_is_no_leak():
    columns, _ = duct()
    flicker = np.random.default_rng(7).normal(size=ROWS)
    assert "x" in dataset(columns | {"x": 5 + flicker, "flow": columns["flow"] + 2 * flicker}).tags


def test_a_loops_setpoint_is_dropped_and_its_output_flagged():
    rng = np.random.default_rng(0)
    setpoint, upset = np.repeat(rng.uniform(50, 70, ROWS // 150), 150), wandering(rng, ROWS, 100)
    noise, flow, damper = 0.5 * rng.normal(size=ROWS), np.empty(ROWS), np.empty(ROWS)
    true, integral = 60.0, 30.0
    for t in range(ROWS):
        flow[t] = true + noise[t]
        integral += 0.05 * (setpoint[t] - flow[t])
        damper[t] = integral + 0.2 * (setpoint[t] - flow[t])
        true += 0.2 * (2 * damper[t] + upset[t] - true)
    found = dataset({"sp": setpoint, "damper": damper, "header": upset, "flow": flow})
    assert found.tags == ("damper", "header") and "setpoint" in found.dropped["sp"]
    assert any('"damper" looks like the output of a controller' in warning for warning in found.warnings)


def test_the_simulated_kilns_coal_is_flagged_as_a_controllers_output():
    history = simulate("kiln", ROWS, seed=1)
    columns = {tag: history.column(tag) for tag in history.inputs} | {"flow": history.column(history.hard_sensor)}
    assert [warning.split('"')[1] for warning in dataset(columns).warnings if "controller" in warning] == [
        "burner_coal"
    ]


def test_the_card_states_how_much_of_an_error_the_estimate_follows():
    columns, _ = duct()
    z = 120 + 1.5 * wandering(np.random.default_rng(7), ROWS, 20)
    sound, drifted = (columns | {"total": columns["flow"] + error + z} for error in (0, 3))
    model = fit(sound, inputs=("feed", "fan", "total"))
    followed = np.mean(estimates(model, drifted) - estimates(model, sound)) / 3
    assert followed > 0.05 and model.card["follows"]["share"] == pytest.approx(followed, rel=0.1)
    assert "through total" in dict(card.facts(model))["Follows"] and "may follow" in model.card["warnings"][-1]
    assert dict(card.facts(fit(sound)))["Follows"].startswith("0% ")


@pytest.mark.parametrize("method", [Method.LINEAR, Method.SA_RBF, Method.IMPROVED_ELMAN])
def test_twins_share_one_gain_so_their_parting_does_little(method, tmp_path):
    columns = mill(ROWS)
    columns["flow"] += 0.5 * wander(np.random.default_rng(3), ROWS, ticks=500)
    model = fit(with_twin(columns, "feed"), method, inputs=("feed", "dp", "feed_b"))
    model = load_model(save_model(model, tmp_path / "m.npz") and tmp_path / "m.npz")
    assert model.card["twins"] == [["feed", "feed_b"]]
    shift = estimates(model, with_twin(columns, "feed", 0.1)) - estimates(model, with_twin(columns, "feed"))
    assert shift.mean() == pytest.approx(0.1 * 3 / 2, rel=0.15)


def test_near_twins_whose_difference_drives_the_target_stay_apart():
    rng = np.random.default_rng(0)
    outlet, drop = 100 + 30 * wander(rng, ROWS, 50), 5 + wander(rng, ROWS)
    columns = {"inlet": outlet + drop, "outlet": outlet, "flow": 10 * drop + 0.5 * rng.normal(size=ROWS)}
    assert rmse(fit(columns), columns) < 0.6


def test_every_input_that_is_named_in_full_is_kept():
    columns = mill()
    columns |= {"same": columns["feed"] * 2, "still": np.full(1500, 3.0)}
    named = ("feed", "dp", "other", "same", "still")
    model = fit(columns, inputs=named)
    assert model.inputs == named and rmse(model, columns) < 0.22
    assert sum("only because you named it" in warning for warning in model.card["warnings"]) == 2


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"inputs": ("A.*",)}, ("A.feed[1]", "A.dp*")),
        ({"inputs": ("A.*", "B.other")}, ("A.feed[1]", "A.dp*", "B.other")),
        ({"inputs": ("A.dp*",)}, ("A.dp*",)),
        ({"inputs": ("A.feed[1]",)}, ("A.feed[1]",)),
        ({"inputs": ("A.feed[*]",)}, ("A.feed[1]",)),
        ({"inputs": ("[AB].d?[*]",)}, ("A.dp*",)),
        ({"inputs": ("*",), "drop": ("A.feed[1]",)}, ("A.dp*",)),
        ({"inputs": ("A.dp*", "*feed*"), "drop": ("A.*",)}, ("A.dp*",)),
    ],
)
def test_globs_offer_tags_and_a_tags_own_name_matches_itself(options, kept):
    feed, dp, other, flow = mill().values()
    spare = wander(np.random.default_rng(9), 1500)
    columns = {"A.feed[1]": feed, "A.dp*": dp, "A.dp2": spare, "B.other": other, "flow": flow}
    assert dataset(columns, **options).tags == kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ("fed*",)}, r'--inputs fed\*: no tag matches it. Did you mean "feed"'),
        ({"drop": ("othre",)}, 'Did you mean "other"'),
        ({"inputs": ("feed",), "drop": ("feed",)}, "both --inputs and --drop"),
        ({"calc": ("head = sqrt(dp)",), "drop": ("dp",)}, "both --calc and --drop"),
        ({"drop": ("*",)}, "Take some out of --drop"),
    ],
)
def test_a_name_or_glob_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        dataset(mill(), **options)


def test_too_many_tags_are_refused_until_they_are_narrowed():
    columns = mill(300) | useless_tags(300, 1998)
    with pytest.raises(InputError, match="2,001 tags to choose from; the limit is 2,000"):
        dataset(columns)
    assert dataset(columns, drop=("aux_*",)).tags == ("feed", "dp")


def test_a_file_is_read_for_globs_and_the_card_groups_what_went(tmp_path):
    columns = mill() | useless_tags(1500, 40)
    np.savetxt(
        tmp_path / "a.csv", np.column_stack([*columns.values()]), "%.6g", ",", header=",".join(columns), comments=""
    )
    options = {"inputs": "feed,d?,aux_*", "drop": "aux_003*,aux_0001", "method": "linear", "period": "1s"}
    model = SoftSensor.fit(tmp_path / "a.csv", "flow", **options).model
    assert model.inputs == ("feed", "dp")
    useless, unwanted = card.dropped(model)
    assert useless.startswith("29 tags are not used: each shows no link") and useless.count("aux_") == 29
    assert unwanted.startswith("11 tags are not used: each is in --drop")
    assert card.dropped(model, brief=True)[0].endswith(" and 24 more.")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(24))
def test_an_untidy_export_gives_inputs_or_a_refusal_and_a_reason_for_every_other_tag(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([41, 60, 250, 900]))
    columns, ticks = mill(rows, seed, noise=rng.choice([0, 0.2])), np.arange(rows)
    odd = {
        "empty": np.full(rows, np.nan),
        "zero": np.zeros(rows),
        "switch": (ticks % 37 < 5) * 1.0,
        "once": (ticks == rows // 2) * 1.0,
        "huge": 1e20 * columns["dp"] ** 2,
        "tiny": 1e-20 * columns["feed"] ** 3,
        "negative": -columns["flow"] * columns["feed"],
        "patchy": np.where(rng.random(rows) < 0.3, np.nan, columns["flow"] + columns["other"]),
        "late": np.where(ticks < rows // 3, np.nan, columns["other"]),
        "coarse": np.round(columns["feed"] / 5),
    }
    columns |= {tag: values for tag, values in odd.items() if rng.random() < 0.7}
    columns |= useless_tags(rows, int(rng.choice([0, 50])), seed)
    if rows > 200 and rng.random() < 0.4:
        columns["flow"][ticks % 5 > 0] = np.nan
    try:
        found = dataset(columns)
    except InputError:
        assert rows < 100
    else:
        assert sorted([*found.tags, *found.dropped, "flow"]) == sorted(columns)


def test_a_twin_does_not_make_a_move_of_the_plant_look_like_spikes():
    ones, inputs = np.ones(9), np.zeros((3, 9))
    inputs[1, 1:4] = 5  # Three of the eight separate inputs.
    scaling = Scaling(0 * ones, ones, -9 * ones, 9 * ones, ones, twins=np.arange(9) % 8)
    assert np.array_equal(signals_of(scaling, inputs, np.zeros(3, dtype=bool)), inputs)


def test_a_weak_link_that_the_drift_hid_is_found_once_that_is_taken_out():
    columns = mill(ROWS, noise=0.05)
    columns["flow"] += 0.03 * (columns["other"] - 20)
    columns["flow"] *= 1 - 0.1 * (np.arange(ROWS) % 700) / 700
    assert dataset(columns | useless_tags(ROWS, 20), calibrated=("700", "1400")).tags == ("feed", "dp", "other")


def test_a_trip_that_moves_every_tag_at_once_makes_none_a_copy():
    columns = {tag: 1000 + values for tag, values in mill().items()}
    for values in columns.values():
        values[700:705] = 0
    tags = ["feed", "dp", "other"]
    ties = find_ties(tags, np.column_stack([columns[tag] for tag in tags]), columns["flow"], "flow", snapshots=False)
    assert not any(tie.leaks for tie in ties.values())


@pytest.mark.parametrize("rows", [150, 2000])
@pytest.mark.parametrize("ticks", [0.01, 5, 100])
@pytest.mark.parametrize("noise", [0.03, 0.3, 1])
def test_the_causes_of_a_clean_reading_are_not_taken_for_computed_but_a_total_is(noise, ticks, rows):
    rng = np.random.default_rng(0)
    feed, dp, other = (mean + size * wander(rng, rows, ticks) for mean, size in [(40, 3), (20, 2), (30, 5)])
    for gains in [(2, 1), (5, 1), (2, 0.7), (1, 1)]:
        flow = np.dot(gains, [feed, dp]) + rng.normal(0, noise, rows)
        inputs = np.column_stack([feed, dp, other, np.round(flow + other, 2)])
        ties = find_ties(["feed", "dp", "other", "x"], inputs, flow, "flow", snapshots=False)
        assert {tag for tag, tie in ties.items() if tie.leaks} - {"other"} == {"x"}, gains
