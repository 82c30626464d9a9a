"""The gain, the corrected value and the due date, and what becomes of the best value and its advice."""

import json
import math

import numpy as np
import pytest

from edge_agent.core.actions import BeginMaintenance, EndMaintenance
from edge_agent.core.engine import Engine
from edge_agent.core.settings import RunningWhen, Tolerance
from edge_agent.durations import SECOND_NS
from edge_agent.tags import Quality
from tests.core.plant import START_NS, Watch, frames, history, settings, spoiled, train_on

WIDE = Tolerance(0.06, relative=True)


def good_errors(watch, first=0):
    """Of each good corrected value, against the sensor as it would have read without its drift."""
    pairs = zip(watch.results[first:], history(len(watch.results))["flow"][first:], strict=True)
    return np.array([one.corrected / true - 1 for one, true in pairs if one.corrected_quality is Quality.GOOD])


def due_ticks(watch):
    return [None if one.due_ns is None else (one.due_ns - START_NS) // SECOND_NS for one in watch.results]


def test_a_sound_sensor_is_passed_on_as_it_is():
    watch = Watch(history(4000), tolerance=WIDE)
    assert all(one.corrected == one.hard for one in watch.results)
    assert watch.seen("corrected_quality", 100) == {Quality.GOOD} and watch.seen("due_ns") == {None}
    assert [one.gain for one in watch.results[100:]] == pytest.approx([1] * 3900, abs=0.004)
    assert (watch.results[0].gain, watch.results[0].corrected_quality) == (None, Quality.UNCERTAIN)


@pytest.mark.parametrize("tolerance", [None, WIDE])
@pytest.mark.parametrize("gain", [0.05, -0.05])
def test_the_drift_is_taken_out_and_the_fast_response_stays(gain, tolerance):
    columns = spoiled(1500, "flow", 200, gain, ramp=600)
    columns["flow"][1300] *= 1.01  # Which no input shows.
    watch = Watch(columns, tolerance=tolerance)
    assert watch.results[-1].gain == pytest.approx(1 + gain, abs=0.003)
    errors = good_errors(watch, 900)
    assert len(errors) == 600 and errors[400] == pytest.approx(0.01, abs=0.002)
    assert np.abs(np.delete(errors, 400)).max() < 0.003 and np.abs(good_errors(watch)).max() < 0.013


def test_a_target_around_zero_has_an_offset_and_no_gain_there():
    def centred(columns):
        return columns | {"flow": columns["flow"] - 60}

    columns = centred(history(1200))
    true = columns["flow"].copy()
    columns["flow"][200:] += 2
    results = Watch(columns, model=train_on(centred(history(4000, seed=0)))).results[600:]
    assert [one.corrected for one in results] == pytest.approx(true[600:], abs=0.2)
    assert {one.corrected_quality for one in results} == {Quality.GOOD}
    assert any(one.gain is None for one in results) and all(abs(one.gain or 0) < 5 for one in results)


def test_without_a_hard_sensor_there_is_nothing():
    watch = Watch(history(300), hard_sensor=None)
    assert watch.seen("gain") == watch.seen("corrected") == watch.seen("due_ns") == {None}
    assert watch.seen("corrected_quality") == {Quality.BAD}


@pytest.mark.parametrize(
    ("fail", "grace"),
    [
        (lambda flow: flow * math.nan, 0),
        (lambda flow: flow * 0.01, 0),
        (lambda flow: flow * 2, 0),
        (lambda flow: np.full(len(flow), flow[0]), 35),
        (lambda flow: 75 + 0.001 * np.sin(np.arange(len(flow))), 0),
    ],
    ids=["missing", "dropped", "doubled", "frozen", "railed"],
)
def test_a_failed_sensor_is_never_corrected_into_a_good_value(fail, grace):
    columns = spoiled(1500, "flow", 200, -0.05)
    columns["flow"][700:] = fail(columns["flow"][700:])
    watch = Watch(columns)
    assert watch.results[699].corrected_quality is Quality.GOOD
    assert Quality.GOOD not in watch.seen("corrected_quality", 700 + grace)


def test_a_cleaning_that_nobody_announced_is_not_corrected_for():
    watch = Watch(spoiled(2000, "flow", 200, -0.05, ramp=800, end=1200))
    assert np.abs(good_errors(watch, 1200)).max() < 0.015 and watch.results[1199].due_ns
    assert watch.seen("due_ns", 1300) == {None} and watch.results[-1].corrected == watch.results[-1].hard


@pytest.mark.parametrize(("tag", "value"), [("dp", math.nan), ("motor", 0)])
def test_a_correction_grows_old_and_is_learnt_again(tag, value):
    columns = spoiled(1500, "flow", 200, -0.05)
    columns[tag][600:1000] = value
    watch = Watch(columns, running_when=RunningWhen("motor", above=0.5))
    assert watch.seen("gain", 600, 1000) == {None}
    assert watch.seen("corrected_quality", 665, 1015) == {Quality.UNCERTAIN}
    assert watch.seen("corrected_quality", 1200) == {Quality.GOOD}


def test_nothing_is_corrected_while_the_blame_is_disputed():
    watch = Watch(spoiled(1500, "feed", 300, 0.02), model=train_on(history(4000, seed=0), inputs=("feed",)))
    assert "unknown" in watch.seen("suspect", 400) and watch.seen("corrected_quality", 400) == {Quality.UNCERTAIN}
    assert watch.seen("gain", 400) == watch.seen("due_ns", 400) == {None}
    assert all(one.corrected == one.hard for one in watch.results)


@pytest.mark.parametrize("drift", [0, -0.05, 0.05])
@pytest.mark.parametrize("ramp", [1, 1500])
@pytest.mark.parametrize("faults", [{"feed": 0.2}, {"feed": -0.2}, {"dp": 0.3, "current": 0.2, "speed": -0.1}])
def test_a_wrong_input_or_an_upset_is_kept_out_of_the_correction_and_the_best_value(drift, ramp, faults):
    columns = spoiled(2500, "flow", 200, drift)
    for tag, gain in faults.items():
        columns[tag] = spoiled(2500, tag, 800, gain, ramp)[tag]
    watch, true = Watch(columns), history(2500)["flow"]
    assert watch.seen("gain", 1500) == watch.seen("due_ns", 1500) == {None}
    for field in ("corrected", "best"):
        assert [getattr(one, field) for one in watch.results[1500:]] == pytest.approx(true[1500:], rel=0.006)
    assert np.abs(good_errors(watch, 500)).max() < 0.012
    if drift:
        assert watch.seen("best_source", 1500) == {"corrected"} and watch.seen("drift", 400) == {"alarm"}
        assert watch.seen("best_quality", 1500) == watch.seen("corrected_quality", 1500) == {Quality.UNCERTAIN}


@pytest.mark.parametrize("hard_gain", [0.95, math.nan])
@pytest.mark.parametrize("input_gain", [1.2, math.nan])
def test_the_advice_follows_the_best_value(hard_gain, input_gain):
    columns = history(2200)
    columns["flow"][200:] *= hard_gain
    columns["feed"][600:1100] *= input_gain
    watch, ticks = Watch(), frames(columns)
    texts = [
        next(alarm.message for alarm in watch.step(some).engine.alarms() if alarm.active and alarm.suspect == "flow")
        for some in (ticks[:600], ticks[600:630], ticks[630:])
    ]
    assert ["use the best value" in text for text in texts] == [True, False, True]
    assert "do not rely on the best value" in texts[1]
    assert sum(alarm.event == "raised" and alarm.cause in ("drift", "hard_sensor") for alarm in watch.alarms) == 1


def test_a_size_in_an_alarm_is_given_as_past():
    for tag in ("flow", "feed"):
        assert "when raised)" in Watch(spoiled(1500, tag, 200, 0.1, ramp=600)).alarms[-1].message


@pytest.mark.parametrize(("ramp", "gain"), [(2000, -0.1), (12_000, 0.1)])
def test_the_due_date_comes_early_is_near_the_alarm_and_seldom_moves(ramp, gain):
    watch = Watch(spoiled(1000 + ramp, "flow", 1000, gain, ramp), tolerance=WIDE)
    dues, reached = due_ticks(watch), 1000 + 0.6 * ramp
    ahead = dues[1000 + ramp // 4 :]
    assert None not in ahead and len(set(ahead)) <= 6 and set(dues[:1000]) == {None}
    assert ahead == pytest.approx([reached] * len(ahead), abs=0.08 * ramp)
    assert dues[-1] == pytest.approx(reached, abs=0.02 * ramp)


def test_a_step_and_a_drift_that_has_stopped_have_no_due_date():
    assert Watch(spoiled(3000, "flow", 1000, 0.04), tolerance=WIDE).seen("due_ns") == {None}
    assert Watch(spoiled(5000, "flow", 500, 0.03, ramp=1000), tolerance=WIDE).seen("due_ns", 3000) == {None}


def test_all_survives_a_restart_and_ends_with_a_calibration():
    ticks = frames(spoiled(2000, "flow", 200, -0.1, ramp=3000))
    unbroken = Watch(tolerance=WIDE).step(ticks).results
    before, after = Watch(tolerance=WIDE).step(ticks[:1400]), Watch(tolerance=WIDE)
    snapshot = json.loads(json.dumps(before.engine.snapshot()))
    after.engine.restore(snapshot)
    assert after.step(ticks[1400:]).results == unbroken[1400:]
    assert unbroken[1400].due_ns and unbroken[1400].corrected > 1.03 * unbroken[1400].hard

    other = Engine([settings(hard_sensor="lab")])
    other.restore(snapshot)
    (result,) = other.step(ticks[1400]).results
    assert (result.due_ns, result.gain, result.corrected) == (None, None, result.hard)

    before.do(BeginMaintenance, 1400, duration_ns=600 * SECOND_NS)
    cleaned = frames(history(2000))
    before.step(cleaned[1400:1450])
    assert before.seen("corrected", 1400) == before.seen("gain", 1400) == before.seen("due_ns", 1400) == {None}
    before.do(EndMaintenance, 0)
    before.step(cleaned[1450:])
    assert before.seen("due_ns", 1450) == {None} and all(one.corrected == one.hard for one in before.results[1450:])
    assert all(abs((one.gain or 1) - 1) < 0.004 for one in before.results[1450:]) and before.results[-1].gain


def test_a_sensor_that_keeps_hitting_a_rail_is_not_corrected():
    columns = spoiled(2500, "flow", 200, 0.3, ramp=600)
    rail = np.quantile(columns["flow"][1000:], 0.6)
    railed = columns["flow"] >= rail
    columns["flow"][railed] = rail
    results = Watch(columns).results
    long_railed = np.flatnonzero(np.convolve(railed, np.ones(8))[:2500] == 8)
    assert len(long_railed) > 100 and {results[tick].corrected for tick in long_railed} == {None}
