"""Learning from trusted evidence, on the made-up plant. Its flow has a noise of 0.24."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.actions import AcceptNormal, AddReference, BeginMaintenance, EndMaintenance, ForgetLearning
from edge_agent.core.learning import solver
from edge_agent.core.learning.arrivals import Arrivals
from edge_agent.core.learning.learner import MOST_SAMPLES
from edge_agent.core.records import new_records
from edge_agent.core.result import Concern
from edge_agent.core.settings import ReferenceTag
from edge_agent.core.tick import adaptation
from edge_agent.core.tick.codes import Suspect
from edge_agent.durations import DAY_NS, HOUR_NS, MINUTE_NS, SECOND_NS, format_time
from edge_agent.errors import InputError
from edge_agent.replay.traces import replay
from edge_agent.tags import Quality
from tests.core.plant import START_NS, Watch, frames, history, model, moment, settings, spoiled, table

LAB = ReferenceTag("lab", 10 * SECOND_NS)


def sampled(columns, true=None, every=40, first=100):
    """The lab reports the true flow ten ticks late."""
    true = columns["flow"] if true is None else true
    columns["lab"] = np.full(len(true), np.nan)
    columns["lab"][first + 10 :: every] = true[first:-10:every]
    return columns


def replayed(columns, **changes):
    rows = table(columns)
    return replay(settings(**changes), replace(rows, time_ns=rows.time_ns + START_NS))


def error(trace, true, first):
    return np.sqrt(np.mean((trace.rows["value"] - true)[first:] ** 2))


def bent(rows):
    """The plant has aged: another bias, gain and curvature."""
    columns = history(rows)
    swing = columns["flow"] - 60
    columns["flow"] = columns["flow"] + 0.5 + 0.15 * swing + 0.04 * swing**2
    return columns


def test_the_weights_are_those_of_the_gaussian_process():
    random, count = np.random.default_rng(0), 12
    known, samples = np.zeros((adaptation.POINT + 6, count + 1)), new_records(solver.Sample, count)
    z, u = random.normal(size=(3, count)), random.normal(size=count)
    known[adaptation.POINT :, :count], known[adaptation.ESTIMATE, :count] = np.vstack([z, 2 * z]), u
    known[adaptation.BEND, :count] = bend = random.normal(size=count)
    known[adaptation.SQUARE, :count] = (z**2).sum(axis=0)
    samples["taken_ns"], samples["error"] = random.permutation(count) * DAY_NS, random.normal(size=count)
    variances, lasts_ns = np.array(solver.USUAL_VARIANCES), solver.memories_ns(DAY_NS)
    solver.weigh(samples, known, lasts_ns, variances, variances)

    apart = ((z[:, :, None] - z[:, None]) ** 2).sum(axis=0)
    alike = np.array([np.ones_like(apart), z.T @ z, np.outer(u, u), np.exp(-apart / 2.5), np.exp(-apart / 0.3)])
    alike = np.vstack([alike, [np.outer(bend, bend), 2 * z.T @ z]])
    fading = np.exp(-abs(samples["taken_ns"][:, None] - samples["taken_ns"]) / lasts_ns[:, None, None])
    k = np.einsum("ts,tij,sij->ij", variances[:-1].reshape(3, 7), fading, alike) + variances[-1] * np.eye(count)
    expected = variances[0] * np.linalg.solve(k, samples["error"]) * fading[0, samples["taken_ns"].argmax()]
    np.testing.assert_allclose(known[adaptation.WEIGHTS, :count], expected, rtol=1e-8, atol=1e-12)


def test_gain_and_curvature_are_corrected_and_the_interval_holds():
    columns = sampled(bent(12_000))
    trace, true = replayed(columns, reference=LAB), columns["flow"]
    raw = trace.rows["raw"][6000:] - true[6000:]
    assert error(trace, true, 6000) < 0.36 < raw.std() / 1.5
    assert 0.9 < np.mean(((trace.rows["low"] < true) & (true < trace.rows["high"]))[6000:]) < 0.99
    assert len(trace.notices) > MOST_SAMPLES and set(trace.rows["quality"][6000:]) == {Quality.GOOD}


def test_a_step_that_the_hard_sensor_witnesses_is_half_followed_from_its_first_sample_and_inside_the_interval():
    columns = history(3200)
    columns["flow"][2990:] += 3
    rows, true = replayed(sampled(columns), reference=LAB).rows, columns["flow"]
    behind = true - rows["value"]
    assert 0.5 < behind[3035:3070].mean() < 1.8 and abs(behind[3075:3110].mean()) < 0.4
    assert np.mean((true < rows["high"])[3035:3070]) > 0.9


def test_a_large_step_with_no_witness_is_followed_from_its_second_sample():
    columns = history(3200)
    columns["flow"][2990:] += 5
    behind = columns["flow"] - replayed(sampled(columns), reference=LAB, hard_sensor=None).rows["value"]
    assert behind[3035:3070].mean() > 4 and abs(behind[3075:3110].mean()) < 0.5


def test_a_far_sample_that_the_hard_sensor_contradicts_is_not_followed():
    columns = sampled(history(3200))
    columns["lab"][3030] += 3
    behind = columns["flow"] - replayed(columns, reference=LAB).rows["value"]
    assert abs(behind[3035:3150].mean()) < 0.15


def test_where_surprises_have_never_lasted_the_next_is_hardly_followed():
    columns = history(3200)
    columns["flow"][220:3100:400] += 2
    behind = columns["flow"] - replayed(sampled(columns), reference=LAB, hard_sensor=None).rows["value"]
    assert behind[235:270].mean() < 2 * behind[3035:3070].mean() < 0


@pytest.mark.parametrize("slip", [lambda value: value * 10, lambda value: value + 5, lambda _: 0.0])
def test_mistyped_samples_do_little_harm(slip):
    clean, columns = sampled(bent(6000)), sampled(bent(6000))
    columns["lab"][510::800] = slip(columns["lab"][510::800])
    spoilt, sound = (error(replayed(one, reference=LAB), clean["flow"], 2000) for one in (columns, clean))
    assert spoilt < 1.1 * sound


def test_a_drifting_hard_sensor_is_not_followed_and_the_alarm_says_whom_the_references_bear_out():
    true = history(4000)["flow"]
    trace = replayed(sampled(spoiled(4000, "flow", 500, 0.08, ramp=3000), true), reference=LAB)
    assert error(trace, true, 3000) < 0.3
    assert trace.alarms[-1].message.startswith("Reference samples side with the estimate. flow reads high")


def test_a_sound_hard_sensor_is_cleared_by_the_references():
    watch = Watch(columns := spoiled(900, "flow", 100, 0.03))
    assert watch.results[-1].suspect == "flow"
    watch = Watch(reference=ReferenceTag("lab", 5 * MINUTE_NS)).step((later := frames(columns))[:700])
    watch.do(AddReference, 700, sample=columns["flow"][650], taken_ns=moment(650).time_ns)
    watch.step(later[700:705])
    assert "side with the hard sensor" in watch.alarms[-1].message and watch.results[-1].suspect == "unknown"


def test_the_order_of_arrival_hardly_matters_and_a_second_value_for_one_moment_replaces_the_first():
    columns, biases = bent(600), []
    ticks = range(400, 600, 25)
    for order in (ticks, ticks[::-1]):
        watch = Watch(columns, reference=ReferenceTag("lab", 4 * MINUTE_NS))
        for value in (63.0, 61.0):
            watch.do(AddReference, 600, sample=value, taken_ns=moment(order[0]).time_ns)
        for tick in order:
            watch.do(AddReference, 600, sample=columns["flow"][tick], taken_ns=moment(tick).time_ns)
        with pytest.raises(InputError, match="already"):
            watch.do(AddReference, 600, sample=columns["flow"][order[1]], taken_ns=moment(order[1]).time_ns)
        assert len(watch.engine.point("mill").estimator.learner.samples) == len(ticks)
        last = watch.step(frames(bent(601))[600:]).results[-1]
        biases.append(last.value - last.raw)
    assert biases[0] > 0.3 and biases[0] == pytest.approx(biases[1], rel=0.35)


def test_the_interval_and_the_limit_widen_as_the_evidence_ages():
    watch = Watch(sampled(bent(3000)), reference=LAB)
    later = [
        replace(frame, time_ns=frame.time_ns + 200 * DAY_NS, steady_ns=frame.steady_ns + 200 * DAY_NS)
        for frame in frames(sampled(bent(3000), first=3000))[2800:]
    ]
    fresh, old = watch.results[-1], watch.step(later).results[-1]
    assert old.high - old.low > 1.3 * (fresh.high - fresh.low) and old.limit > fresh.limit
    assert old.model_health != "fit"


@pytest.mark.parametrize(("gain", "learnt"), [(0.02, True), (0.1, False)])
def test_the_hard_sensor_is_learnt_from_only_just_after_a_calibration(gain, learnt):
    columns = spoiled(6000, "flow", 0, gain)
    true = columns["flow"].copy()
    columns["flow"][3000:] *= 1.05
    trace = replayed(columns, calibrated_ns=(moment(500).time_ns,))
    assert (error(trace, true, 2500) < 0.35) == learnt and trace.alarms[-1].active
    assert {notice.event for notice in trace.notices} == ({"hard_sensor_sampled"} if learnt else set())
    assert (trace.rows["value"][:500] == trace.rows["raw"][:500]).all()
    never = replayed(columns, calibrated_ns=(moment(500).time_ns,), trusted_ns=0)
    assert (never.rows["value"] == never.rows["raw"]).all()


@pytest.mark.parametrize(("first", "end"), [(798, 799), (799, None)])
def test_no_part_of_a_gross_error_is_learnt_just_after_a_calibration(first, end):
    blind_to_jumps = replace(model(), calibration=replace(model().calibration, largest_step=np.inf))
    columns = spoiled(1200, "flow", first, 0.4, end=end)
    true, trace = history(1200)["flow"], replayed(columns, model=blind_to_jumps, calibrated_ns=(moment(500).time_ns,))
    learnt = [notice.details["sample"] - notice.details["raw"] for notice in trace.notices]
    assert len(learnt) >= 3 and max(map(abs, learnt)) < 0.6
    assert error(trace, true, 850) < 0.35


def test_live_ticks_a_restart_and_a_replay_give_the_same_numbers():
    columns = sampled(bent(1500))
    columns["dp"][300:] *= 1.08
    columns["current"][300:] *= 0.94
    trace = replayed(columns, reference=LAB, calibrated_ns=(moment(200).time_ns,))
    columns["lab"][0] = 1.0  # Live, the first value is of unknown age.
    every, watch = frames(columns), Watch(reference=LAB)
    watch.step(every[:200]).do(BeginMaintenance, 199, duration_ns=HOUR_NS)
    watch.do(EndMaintenance, 199)
    watch.step(every[200:1100])
    again = Watch(reference=LAB)
    again.engine.restore(json.loads(json.dumps(watch.engine.snapshot(), allow_nan=False)))
    results = watch.results + again.step(every[1100:]).results
    assert again.engine.point("mill").estimator.learner.has_new_normal
    for name in ("value", "low", "quality"):
        assert [getattr(result, name) for result in results] == trace.rows[name].tolist()


def test_what_was_learnt_stays_with_its_model_and_can_be_dropped():
    columns = sampled(bent(1000))
    watch = Watch(columns, reference=LAB)
    count = len(watch.engine.point("mill").estimator.learner.samples)

    def samples_after(**changes):
        watch.engine.reconfigure([settings(reference=LAB, **changes)])
        return len(watch.engine.point("mill").estimator.learner.samples)

    assert count > 20 and samples_after(input_tags={"dp": "motor"}) == count
    assert (samples_after(model=model(2)), samples_after()) == (0, count)
    watch.do(ForgetLearning, 1000)
    result = watch.step(frames(bent(1001))[1000:]).results[-1]
    assert (result.value, result.reference_rmse) == (result.raw, None)


def changed(rows):
    columns = history(rows)
    columns["dp"][300:] *= 1.08
    columns["current"][300:] *= 0.94
    return columns


def test_a_change_becomes_normal_only_when_references_bear_the_estimate_out():
    unseen, shown = replayed(changed(4000)), replayed(sampled(changed(4000), every=100, first=900), reference=LAB)
    assert Quality.GOOD not in unseen.rows["quality"][400:] and unseen.alarms[-1].active
    assert Quality.GOOD not in shown.rows["quality"][400:1400]
    assert set(shown.rows["quality"][3000:]) == {Quality.GOOD}
    assert [alarm.event for alarm in shown.alarms if alarm.cause == "process"] == ["raised", "cleared"]


@pytest.mark.parametrize("left", [0.5, 0.8])
def test_a_blockage_never_becomes_normal_by_itself(left):
    columns = changed(6000)
    columns["flow"][300:] *= left
    trace = replayed(sampled(columns), reference=LAB)
    assert Quality.GOOD not in trace.rows["quality"][400:] and trace.alarms[-1].active


def hourly(columns, **changes):
    rows = table(columns)
    rows = replace(rows, period_ns=HOUR_NS, time_ns=rows.time_ns * 3600 + START_NS)
    slow = replace(model(), period_ns=HOUR_NS)
    return replay(settings(model=slow, reference=ReferenceTag("lab", 10 * HOUR_NS), **changes), rows)


def blocked(rows, left, end=None):
    columns = history(rows)
    for tag, gain in (("dp", 1.08), ("current", 0.94), ("flow", left)):
        columns[tag][300:end] *= gain
    return columns


@pytest.mark.parametrize(
    ("run", "left"),
    [(hourly, 0.85), (lambda columns: replayed(columns, reference=LAB), 0.94)],
    ids=["weeks", "minutes"],
)
def test_a_blockage_is_not_learnt_so_the_estimate_is_right_when_it_has_gone(run, left):
    columns = sampled(blocked(2400, left, end=1500), every=200)
    trace = run(columns)
    good = trace.rows["quality"] == Quality.GOOD
    assert not good[400:1500].any() and good[1800:].all() and error(trace, columns["flow"], 1600) < 0.35
    assert "drift" not in {alarm.cause for alarm in trace.alarms}
    assert [notice.details["fate"] for notice in trace.notices[2:7]] == ["waits"] * 5


def test_a_modest_change_that_lasts_two_days_is_learnt():
    trace = hourly(sampled(blocked(1500, 0.94), every=24))
    assert [notice.details["fate"] for notice in trace.notices[8:12]] == ["learnt", "waits", "waits", "learnt"]
    assert set(trace.rows["quality"][1200:1500]) == {Quality.GOOD}
    assert any(notice.details["new_normal"] for notice in trace.notices)


def test_the_hard_sensor_is_not_blamed_for_a_correction_that_is_no_longer_due():
    columns = sampled(spoiled(2000, "flow", 0, 0.04, end=1500))
    columns["lab"][1500:] = np.nan
    rows = replayed(columns, reference=LAB).rows
    assert set(rows["suspect"][1600:]) == {Suspect.UNKNOWN} and Quality.GOOD not in rows["quality"][1600:]


def test_the_alarm_on_an_input_is_not_cleared_by_an_hour_of_samples():
    trace = replayed(sampled(spoiled(3000, "dp", 300, 0.05)), reference=LAB)
    assert [(alarm.cause, alarm.event) for alarm in trace.alarms] == [("input", "raised")]


def test_an_acceptance_is_refused_against_the_evidence_and_else_takes_the_waiting_samples_in():
    def entered(columns, **changes):
        watch = Watch(columns, **changes)
        assert watch.do(AddReference, 900, sample=columns["flow"][899], taken_ns=moment(899).time_ns).notices
        return watch

    with pytest.raises(InputError, match="hard sensor gives"):
        Watch(blocked(900, 0.7)).do(AcceptNormal, 900)
    with pytest.raises(InputError, match="latest sample gives"):
        entered(blocked(900, 0.8), hard_sensor=None).do(AcceptNormal, 900)
    with pytest.raises(InputError, match="must have failed"):
        Watch(spoiled(900, "dp", 300, 1e9), hard_sensor=None).do(AcceptNormal, 900)
    watch = entered(blocked(900, 0.94), reference=LAB)
    learner = watch.engine.point("mill").estimator.learner
    assert (len(learner.samples), len(learner.waiting)) == (0, 1)
    watch.do(AcceptNormal, 900)
    assert (len(learner.samples), len(learner.waiting)) == (1, 0)


def test_a_sample_is_not_kept_beside_a_mean_from_before_the_fault():
    columns = history(600)
    columns["dp"][500:] *= 1.08
    watch = Watch(columns)  # With no reference tag, the inputs are kept as means of five minutes.
    (notice,) = watch.do(AddReference, 600, sample=54.0, taken_ns=moment(599).time_ns).notices
    assert notice.details["fate"] == "left_out" and not len(watch.engine.point("mill").estimator.learner.waiting)


def test_nor_is_it_learnt_from_where_it_happens_to_agree_with_that_mean():
    columns = history(600)
    columns["dp"][500:] *= 1.08
    watch, taken_ns = Watch(columns), moment(599).time_ns
    mean = watch.do(AddReference, 600, sample=54.0, taken_ns=taken_ns).notices[0].details["estimate"]
    (notice,) = watch.do(AddReference, 600, sample=mean + 0.1, taken_ns=taken_ns).notices
    assert notice.details["fate"] == "left_out" and not len(watch.engine.point("mill").estimator.learner.samples)


def test_a_sample_from_a_fault_that_is_over_is_not_said_to_wait():
    columns = blocked(1500, 0.85, end=900)
    watch = Watch(columns)
    (notice,) = watch.do(AddReference, 1500, sample=columns["flow"][800], taken_ns=moment(800).time_ns).notices
    learner = watch.engine.point("mill").estimator.learner
    assert (notice.details["fate"], len(learner.samples), len(learner.waiting)) == ("left_out", 0, 0)


def test_one_wrong_sample_counts_once_however_often_it_is_tried():
    every, watch = frames(history(301)), Watch()
    watch.step(every[:300])
    for tick in (297, 298, 299):
        with pytest.raises(InputError, match="implausible"):
            watch.do(AddReference, 300, sample=624.0, taken_ns=moment(tick).time_ns)
    for value in (68.0, 69.0, 68.0):
        watch.do(AddReference, 300, sample=value, taken_ns=moment(299).time_ns)
    assert watch.step(every[300:]).results[-1].quality == Quality.GOOD


def test_a_sample_is_refused_for_a_time_without_an_estimate():
    columns = history(600)
    columns["feed"][420:540] = np.nan
    for watch, why in ((Watch(), "no estimate yet"), (Watch(columns), "No good estimate")):
        with pytest.raises(InputError, match=why):
            watch.do(AddReference, 600, sample=60.0, taken_ns=moment(450).time_ns)


def test_a_sample_that_came_during_an_outage_is_compared_with_its_own_time():
    columns = history(1200)
    columns["lab"][400:1100], columns["lab"][1100:] = np.nan, columns["flow"][490]
    stamp = {"lab": moment(500).time_ns}
    every = [replace(one, stamps_ns=stamp) if tick >= 1100 else one for tick, one in enumerate(frames(columns))]
    watch = Watch(reference=LAB).step(every)
    assert watch.notices[-1].details["taken"] == format_time(moment(490).time_ns)


def test_best_fades_to_a_new_correction():
    columns = history(700)
    true, columns["flow"][100:] = columns["flow"].copy(), np.nan
    every, watch = frames(columns), Watch(reference=LAB)
    for tick in range(400, 520, 30):
        watch.step(every[len(watch.results) : tick])
        watch.do(AddReference, tick, sample=true[tick - 1] + 4, taken_ns=moment(tick - 1).time_ns)
    results = watch.step(every[490:]).results
    value, best = (abs(np.diff([getattr(one, name) for one in results[300:]])).max() for name in ("value", "best"))
    assert best < 1 and value > 2 and results[-1].best == pytest.approx(results[-1].value, abs=0.05)


def test_noisy_references_do_not_condemn_a_model_that_the_hard_sensor_bears_out():
    columns = history(3000)
    noisy = columns["flow"] * (1 + 0.015 * np.random.default_rng(0).standard_normal(3000))
    last = Watch(sampled(columns, noisy), reference=LAB).results[-1]
    assert last.reference_rmse > 0.75 and last.model_health == "fit"


def test_an_engineer_can_accept_a_change_and_take_that_back():
    every, watch = frames(changed(2400)), Watch(hard_sensor=None)
    with pytest.raises(InputError, match="normal already"):
        watch.step(every[:250]).do(AcceptNormal, 250)
    (notice,) = watch.step(every[250:900]).do(AcceptNormal, 900).notices
    assert notice.event == "normal_accepted" and watch.step(every[900:1700]).seen("quality", 1100) == {Quality.GOOD}
    watch.do(AcceptNormal, 1700, undo=True)
    assert Quality.GOOD not in watch.step(every[1700:]).seen("quality", 1710)
    assert watch.events == ["process raised", "process cleared", "process raised"]


def test_samples_that_keep_contradicting_the_estimate_end_its_good_quality():
    columns = history(600)
    watch = Watch(sampled(columns, columns["flow"] * 2), reference=LAB)
    last = watch.results[-1]
    assert (last.quality, last.model_health, last.model_concern) == (Quality.UNCERTAIN, "retrain", Concern.REFUTED)
    assert last.value == last.raw


def test_a_sound_model_is_fit_and_an_aged_one_is_not():
    sound, aged = (Watch(sampled(make(3000)), reference=LAB).results[-1] for make in (history, bent))
    assert (sound.model_health, sound.model_concern) == ("fit", None) and sound.good_share > 0.99
    assert sound.reference_rmse == pytest.approx(0.26, abs=0.07) and sound.reference_coverage > 0.85
    assert aged.model_concern is Concern.CORRECTED


def counted(*readings, refused=()):
    """Each reading is minutes, a value, and whether the source gave it a new time."""
    arrivals, taken, stamp_ns = Arrivals(seen=1.0, sample=1.0), [], None
    for minutes, value, stamped in readings:
        stamp_ns = minutes * MINUTE_NS if stamped else stamp_ns
        if arrivals.is_new(value, stamp_ns, DAY_NS + minutes * MINUTE_NS) and value not in refused:
            arrivals.took(value, DAY_NS + minutes * MINUTE_NS)
            taken.append(value)
    return taken


def test_a_repeated_value_is_a_new_sample_only_if_its_time_is_new():
    assert counted((0, 5, True), (1, 5, False), (240, 5, True), (480, 6, False), (720, 5, False)) == [5, 5, 6, 5]


def test_a_value_that_follows_its_own_typo_counts_again():
    assert counted((0, 61, True), (240, 610, True), (480, 61, True), refused=[610]) == [61, 61]


def test_a_tag_that_falls_to_zero_between_repeats_gives_one_sample():
    assert counted(*((minute, 5 * (minute % 2), True) for minute in range(1, 20)), refused=[0]) == [5]


@given(st.lists(st.integers(2, 9), min_size=2, max_size=6, unique=True))
def test_a_gateway_that_stamps_every_poll_is_found_out(values):
    polls = [(240 * place + minute, value, True) for place, value in enumerate(values) for minute in range(0, 240, 5)]
    assert counted(*polls) == [values[0]] * 3 + values[1:]
