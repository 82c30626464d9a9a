"""Training on a history in which the hard sensor drifted."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import records
from benchmarks.history._fouling import sawtooth, traverse_column
from edge_agent import SoftSensor
from edge_agent.errors import InputError
from edge_agent.historian.table import table_of
from edge_agent.reports import card
from edge_agent.simulation.faults import parse_fault
from edge_agent.simulation.history import simulate
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.dataset import build_dataset
from tests.training.records import estimates, fit, mill, table, wander

ROWS = 3000
CLEANINGS = (700, 1500, 2300)
TIMES = tuple(map(str, CLEANINGS))
AGES = np.arange(ROWS) - np.repeat([0, *CLEANINGS], np.diff([0, *CLEANINGS, ROWS]))
FOULING = -0.08 * AGES / 800
TRUE = mill(ROWS)["flow"]
START = datetime(2026, 3, 1, tzinfo=UTC)


def history(error=FOULING, traverses=0, **columns):
    pitot = {"pitot": traverse_column(TRUE, traverses, np.random.default_rng(1))} if traverses else {}
    return mill(ROWS) | {"flow": TRUE * (1 + error)} | pitot | columns


def learned(columns, **options):
    return build_dataset(table(columns), TrainOptions("flow", **options))


def miss(dataset, true=TRUE):
    """The RMS error of what would be learned, as a share of 60 t/h."""
    return np.sqrt(np.nanmean((dataset.target - true) ** 2)) / 60


def changes(dataset):
    return [(pytest.approx(change.tick, abs=3), change.kind) for change in dataset.sensor_error.changes]


def hourly(columns):
    return pl.DataFrame({"time": [START + timedelta(hours=hour) for hour in range(ROWS)], **columns}).fill_nan(None)


@pytest.mark.parametrize("options", [{"reference": "pitot"}, {"calibrated": TIMES}, {}], ids=str)
def test_the_model_and_its_limits_are_those_of_the_true_value(options):
    model, clean, later = fit(history(traverses=15), **options), fit(mill(ROWS)), mill(seed=1)
    errors = estimates(model, later) - later["flow"]
    assert "pitot" not in model.inputs
    assert abs(errors.mean()) < 0.1 and errors.std() < 0.22
    assert clean.calibration.drift_limit <= model.calibration.drift_limit < 0.01 * 60
    assert [float(one["time"]) for one in model.card["sensor_error"]["changes"]] == pytest.approx(CLEANINGS, abs=3)
    assert model.card["sensor_error"]["lowest"] == pytest.approx(-0.08, abs=0.004)
    assert not any("--exclude" in warning for warning in model.card["warnings"])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 20), st.sampled_from([1, -1]))
def test_any_sawtooth_is_found_unaided(seed, teeth, sign):
    errors, cleanings = sawtooth(ROWS, teeth, np.random.default_rng(seed))
    dataset = learned(history(sign * errors))
    assert changes(dataset) == [(row, "reset") for row in cleanings]
    assert f"one level at {dataset.sensor_error.changes[0].tick}" in dataset.warnings[-1]
    assert miss(dataset) < 0.003


def test_fouling_that_levels_off_is_followed():
    assert miss(learned(history(-0.08 * (1 - np.exp(-AGES / 250))), calibrated=TIMES)) < 0.003


def test_a_deep_sawtooth_and_one_in_a_seldom_sampled_target_are_corrected():
    assert miss(learned(history(4 * FOULING))) < 0.003
    seldom = np.where(np.arange(ROWS) % 15, np.nan, TRUE * (1 + FOULING))
    assert miss(learned(history(flow=seldom))) < 0.004


def test_a_change_of_load_in_a_short_record_is_no_drift():
    plant = simulate("mill", 2760, seed=2)
    assert build_dataset(table_of(plant.tags, plant.values[1860:]), TrainOptions("air_flow")).sensor_error is None


def test_a_slip_between_cleanings_is_a_step_and_no_cleaning():
    slip = -0.05 * ((np.arange(ROWS) >= 1100) & (np.arange(ROWS) < 1500))
    dataset = learned(history(FOULING + slip))
    assert changes(dataset) == [(700, "reset"), (1100, "step"), (1500, "reset"), (2300, "reset")]
    assert miss(dataset) < 0.002


def test_a_step_that_is_later_undone_is_taken_out():
    assert miss(learned(history(0.05 * (np.arange(ROWS) // 700 == 1)))) < 0.002


@pytest.mark.parametrize(
    ("error", "seen"),
    [
        (0.05 * (np.arange(ROWS) >= 1800), r"jumps up by (4\.9|5\.0)% at 1800"),
        (0.05 * (np.arange(ROWS) // 750 % 2), "jumps up by .* at 750, down"),
        (np.linspace(0, -0.08, ROWS), "sinks by 8"),
        (FOULING - 0.03 * (np.arange(ROWS) - AGES) / 750, "jumps up"),
    ],
    ids=["one step", "two levels", "never cleaned", "cleanings that restore less and less"],
)
def test_a_history_that_does_not_show_when_it_was_right_is_refused_until_told(error, seen):
    columns = history(error, traverses=15)
    with pytest.raises(InputError, match=f'{seen}.*--reference "pitot".*--calibrated.*--as-read'):
        learned(columns)
    assert miss(learned(columns, reference="pitot")) < 0.005
    assert miss(learned(columns, calibrated=("0",))) < 0.005
    assert miss(learned(columns, as_read=True), columns["flow"]) == 0


@pytest.mark.parametrize("error", [FOULING, 0.05 * (np.arange(ROWS) >= 1800)], ids=["sawtooth", "step"])
def test_an_input_that_drifts_is_not_held_against_the_target(error):
    columns = history(0.0)
    columns["feed"] = columns["feed"] * (1 + error)
    columns["belt"] = mill(ROWS)["feed"] + 0.3 * np.random.default_rng(2).normal(size=ROWS)
    assert learned(columns, inputs=("feed", "dp", "belt")).sensor_error is None


def test_the_transient_after_each_start_is_no_sawtooth():
    assert learned(history(-0.06 * np.exp(-AGES / 15))).sensor_error is None


def test_references_overrule_cleanings_that_leave_the_sensor_wrong():
    for calibrated in ((), TIMES):
        assert miss(learned(history(FOULING - 0.03, 15), reference="pitot", calibrated=calibrated)) < 0.005


def test_references_that_agree_with_a_sound_sensor_leave_it_alone():
    assert miss(learned(history(0.0, 15), reference="pitot")) < 0.001
    assert miss(learned(history(0.0), calibrated=TIMES)) < 0.001


@pytest.mark.parametrize("factor", [10, 0.1, 0, 1.12])
@pytest.mark.parametrize("count", [4, 15])
def test_a_slip_among_the_references_is_named_and_left_out(factor, count):
    columns = history(FOULING - 0.03, count)
    row = np.flatnonzero(np.isfinite(columns["pitot"]))[2]
    columns["pitot"][row] *= factor
    dataset = learned(columns, reference="pitot")
    assert miss(dataset) < 0.007
    assert any(f"at {row}. That was taken for a slip" in warning for warning in dataset.warnings)


def test_a_single_reference_is_followed_and_widens_the_limits():
    one, many = (fit(history(-0.04, count), reference="pitot") for count in (1, 60))
    assert one.card["target"]["mean"] == pytest.approx(TRUE.mean(), rel=0.02)
    assert one.calibration.drift_limit > 0.025 * 60 > 2 * many.calibration.drift_limit
    assert one.calibration.interval_floor > many.calibration.interval_floor + 0.5
    assert "More samples in --reference" in one.card["warnings"][0]


@pytest.mark.parametrize("running_when", [(), ("feed above 10",)])
def test_a_reference_taken_during_a_stop_is_left_out(running_when):
    columns = history(traverses=15)
    for tag in ("feed", "dp", "flow"):
        columns[tag][1000:1200] = np.random.default_rng(3).normal(0, 0.05, 200)
    columns["pitot"][1000:1200] = np.nan
    columns["pitot"][1100] = 3.0
    dataset = learned(columns, reference="pitot", running_when=running_when)
    assert miss(dataset, np.where(columns["feed"] > 10, TRUE, np.nan)) < 0.004
    assert any('"pitot" was not used at 1100' in warning for warning in dataset.warnings)


@pytest.mark.parametrize("between", ["held", "zero"])
def test_a_reference_counts_once_however_the_export_fills_the_gaps(between):
    columns = history(FOULING - 0.03, 15)
    pitot = pl.Series(columns["pitot"]).fill_nan(None)
    columns["pitot"] = pitot.fill_null(strategy="forward" if between == "held" else "zero").to_numpy()
    assert len(learned(columns, reference="pitot").sensor_error.references.ticks) == 15
    assert "pitot" not in learned(columns).tags


@pytest.mark.parametrize("every", [1, 10])
def test_a_reference_that_holds_one_or_two_values_is_not_true_in_every_row(every):
    pitot, logged = np.full(ROWS, np.nan), np.arange(every // 2, ROWS, every)
    pitot[logged] = TRUE.mean()
    with pytest.raises(InputError, match="only holds one from before"):
        learned(history(0, pitot=pitot), reference="pitot")
    pitot[logged[logged >= 605]] = TRUE[605]
    dataset = learned(history(0, pitot=pitot), reference="pitot")
    assert dataset.sensor_error.references.taken.tolist() == [605] and miss(dataset) < 0.004


@pytest.mark.parametrize(("traverses", "digits"), [(5, 9), (15, 2)])
def test_lines_between_a_references_samples_are_not_taken_for_measurements(traverses, digits):
    rows = np.linspace(0, ROWS - 1, traverses).astype(int)
    with pytest.raises(InputError, match="export its raw values"):
        learned(history(0, pitot=np.interp(np.arange(ROWS), rows, TRUE[rows]).round(digits)), reference="pitot")
    assert miss(learned(history(pitot=TRUE.round(digits)), reference="pitot")) < 0.004


def test_a_reference_is_moved_back_by_its_delay_and_converted_to_the_targets_unit():
    columns = history(FOULING - 0.03, 15)
    columns["pitot"] = np.roll(columns["pitot"], 20) / 3.6
    with pytest.raises(InputError, match=r"too far from.*--unit"):
        learned(columns, reference="pitot")
    dataset = learned(columns, reference="pitot", reference_delay_ns=20 * 10**9, units={"flow": "t/h", "pitot": "kg/s"})
    assert miss(dataset) < 0.005


def test_many_references_correct_a_target_that_its_inputs_explain_poorly():
    true = TRUE + 3 * wander(np.random.default_rng(4), ROWS, 100)
    error = 0.04 * np.sin(np.arange(ROWS) / 200)
    columns = history(flow=true * (1 + error), pitot=traverse_column(true, 120, np.random.default_rng(5)))
    assert miss(learned(columns, reference="pitot"), true) < 0.006


@pytest.mark.parametrize(("level", "unit"), [(0, ""), (5, ""), (60, "°C")])
def test_a_temperature_or_a_target_near_zero_is_given_an_offset(level, unit):
    true = TRUE - 60 + level
    dataset = learned(history(flow=true + 40 * FOULING), units={"flow": unit})
    assert dataset.sensor_error.form == "offset" and miss(dataset, true) < 0.002


def test_the_rows_overrule_the_usual_form():
    wide = 60 + 4 * (TRUE - 60)
    assert learned(history(flow=wide + 60 * FOULING)).sensor_error.form == "offset"
    assert learned(history(flow=wide * (1 + FOULING)), units={"flow": "°C"}).sensor_error.form == "gain"


def test_a_cleaning_logged_a_little_late_or_not_at_all_is_placed_by_its_jump():
    dataset = learned(history(), calibrated=("730", "2290"))
    assert changes(dataset) == [(700, "given"), (1500, "reset"), (2300, "given")] and miss(dataset) < 0.002


def test_a_time_at_which_it_was_plainly_fouled_is_not_believed():
    dataset = learned(history(), calibrated=(*TIMES, "2000"))
    assert miss(dataset) < 0.002 and any("--calibrated 2000 (5" in warning for warning in dataset.warnings)
    with pytest.raises(InputError, match=r"--calibrated 2000 .* jumps up"):
        learned(history(), calibrated=("2000",))


def test_a_cleaning_before_the_export_is_traced_back_to():
    assert miss(learned(history(np.linspace(-0.02, -0.08, ROWS)), calibrated=("-1000",))) < 0.003


def test_dates_and_zones_are_read_as_in_exclude_and_the_result_is_shown(tmp_path):
    dates = ["2026-03-30", datetime(2026, 5, 2, 14), "2026-06-04T20:00Z", "2031-01-01"]
    options = {
        "method": "linear",
        "time_zone": "Europe/Berlin",
        "inputs": ["feed", "dp"],
        "report": tmp_path / "r.html",
    }
    sensor = SoftSensor.fit(hourly(history(traverses=15)), "flow", calibrated=dates, reference="pitot", **options)
    shown = card.sensor_changes(sensor.model).rows
    assert [row[0][:13] for row in shown] == ["2026-03-30T04", "2026-05-02T12", "2026-06-04T20"]
    assert '15 samples of "pitot" and 3 given cleanings' in dict(card.facts(sensor.model))["Corrected"]
    assert any("2031-01-01 was not used" in note for note in sensor.notes)
    assert "Chart: Reading less true value" in (page := options["report"].read_text()) and shown[0][0] in page


def test_a_coarse_sensor_is_not_taken_for_frozen_once_corrected():
    rng = np.random.default_rng(6)
    feed = wander(rng, ROWS, 200)
    columns = {"feed": feed, "flow": np.round((60 + 3 * feed) * (1 + FOULING))}
    corrected, as_read = fit(columns, calibrated=TIMES), fit(columns, as_read=True)
    assert corrected.calibration.target_frozen_ticks == as_read.calibration.target_frozen_ticks > 30


def test_the_hours_after_a_cleaning_are_never_advised_away():
    warnings = fit(history(-0.08 * (1 - np.exp(-AGES / 60))), as_read=True).card["warnings"]
    assert "--calibrated" in warnings[-1] and not any("--exclude" in warning for warning in warnings)


def test_traverses_as_the_target_are_refused_with_the_way_out_or_kept_from_the_hard_sensor():
    with pytest.raises(InputError, match='--target "flow" --reference "pitot"'):
        build_dataset(table(history(traverses=15)), TrainOptions("pitot"))
    dataset = build_dataset(table(history(traverses=100)), TrainOptions("pitot"))
    assert "flow" not in dataset.tags and any('--reference "pitot"' in warning for warning in dataset.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "pitto"}, 'Did you mean "pitot"'),
        ({"reference": "flow"}, "its own"),
        ({"reference": "pitot", "inputs": ["feed", "pitot"]}, "cannot also be an input"),
        ({"reference": "pitot", "calc": "ratio = pitot / feed"}, "cannot also be an input"),
        ({"reference": "dp"}, "too far from"),
        ({"reference": "pitot", "as_read": True}, "turns off"),
        ({"reference_delay": "2h"}, "no meaning"),
        ({"calibrated": "last week"}, "write one time in ISO order"),
        ({"calibrated": "2026-03-05..2026-03-06"}, "write one time"),
        ({"calibrated": "9999-01-01"}, "write one time"),
        ({"calibrated": "2025-03-05"}, "too far from any row"),
        ({"calibrated": "2026-07-03T22:00"}, "no usable readings after"),
        ({"calibrated": ["2026-03-05"] * 201}, "the limit is 200"),
    ],
)
def test_a_slip_in_the_options_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        SoftSensor.fit(hourly(history(traverses=15)), "flow", method="linear", **options)


def test_a_fouling_mill_in_closed_loop_is_corrected_to_its_true_flow():
    plant = simulate("mill", 14_400, seed=3, faults=[parse_fault("fouling,ramp=70min")])
    dataset = build_dataset(table_of(plant.tags, plant.values), TrainOptions("air_flow"))
    assert changes(dataset) == [(4200, "reset"), (8400, "reset"), (12_600, "reset")]
    assert abs(np.nanmean(dataset.target / plant.truth) - 1) < 0.01
    assert np.mean(plant.column("air_flow") / plant.truth) < 0.97


def test_no_untouched_real_record_is_corrected_or_refused():
    try:
        real = [records.coal_mill(), records.debutanizer(), records.sru("y1"), records.sru("y2")]
    except InputError as error:
        pytest.skip(str(error))
    real += [records.gas_turbine(year, tag) for year in (2011, 2014) for tag in ("CDP", "TEY", "GTEP", "NOX", "CO")]
    for record in real:
        whole = table_of((*record.input_tags, "flow"), np.column_stack([record.inputs, record.target]))
        dataset = build_dataset(whole, TrainOptions("flow", inputs=record.input_tags))
        assert dataset.sensor_error is None, record.target_tag
