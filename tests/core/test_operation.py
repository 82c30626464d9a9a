"""What an operator does, and what survives a restart or a reload."""

import json
import math
from dataclasses import replace

import pytest

from edge_agent.core.actions import Acknowledge, AddReference, BeginMaintenance, EndMaintenance, Shelve
from edge_agent.core.alarms.alarm import Cause, Event
from edge_agent.core.settings import ReferenceTag, RunningWhen
from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.tags import Quality
from tests.core.plant import Watch, frames, history, model, moment, settings, spoiled

MINUTE_NS = 60 * SECOND_NS


def drift_alarm(watch):
    return watch.engine.point("mill").annunciator.alarms[Cause.DRIFT]


def restarted(watch, **changes):
    again = Watch(**changes)
    again.engine.restore(json.loads(json.dumps(watch.engine.snapshot(), allow_nan=False)))
    return again


@pytest.fixture
def drifting():
    """In alarm by tick 400; the sensor is repaired at tick 1000."""
    return frames(spoiled(1500, "flow", 200, 0.05, end=1000))


def test_an_alarm_that_nobody_saw_waits_for_its_acknowledgement(drifting):
    watch = Watch().step(drifting)
    assert [alarm.state for alarm in watch.alarms] == ["active", "returned"]
    (change,) = watch.do(Acknowledge, 1500, cause=Cause.DRIFT, comment="seen").alarms
    assert (change.state, change.user, change.comment) == ("normal", "operator", "seen")
    with pytest.raises(InputError, match="needs no acknowledgement"):
        watch.do(Acknowledge, 1500, cause=Cause.DRIFT)


def test_acknowledgement_and_shelf_survive_a_restart_and_the_shelf_expires_by_steady_time(drifting):
    watch = Watch().step(drifting[:400])
    watch.do(Acknowledge, 400, cause=Cause.DRIFT)
    watch = restarted(watch).step(drifting[400:410])
    assert drift_alarm(watch).state == "acknowledged" and not watch.alarms
    watch.do(Shelve, 410, duration_ns=5 * MINUTE_NS)
    an_hour_ahead = [replace(frame, time_ns=frame.time_ns + 60 * MINUTE_NS) for frame in drifting]
    watch = restarted(watch).step(an_hour_ahead[410:710])
    assert drift_alarm(watch).state == "shelved" and watch.seen("drift") == {"alarm"}
    assert watch.step(an_hour_ahead[710:711]).events == ["drift unshelved"] and drift_alarm(watch).state == "active"


def test_a_stop_suppresses_an_alarm_once_even_if_the_running_tag_chatters():
    columns = spoiled(1200, "flow", 200, 0.05)
    columns["motor"][500:520:2] = columns["motor"][520:700] = 0
    watch = Watch(columns, running_when=RunningWhen("motor", above=0.5))
    assert [alarm.state for alarm in watch.alarms] == ["active", "suppressed", "active"]


def test_an_input_that_stays_dead_after_a_stop_is_alarmed_and_a_frozen_sensor_stays_frozen():
    columns = history(900)
    columns["flow"][100:] = columns["flow"][100]
    columns["motor"][400:500] = 0
    columns["dp"][450:] = math.nan
    watch = Watch(columns, running_when=RunningWhen("motor", above=0.5))
    assert {alarm.cause: alarm.state for alarm in watch.alarms} == {"hard_sensor": "active", "no_estimate": "active"}
    assert "hard" not in watch.seen("best_source", 200)


def test_a_tag_that_stays_uncertain_is_alarmed():
    doubtful = [(tick, tag) for tick in range(100, 500) for tag in ("dp", "flow")]
    watch = Watch().step(frames(history(500), uncertain=doubtful))
    raised = [(alarm.cause, alarm.suspect) for alarm in watch.alarms if alarm.event == "raised"]
    assert raised == [("hard_sensor", "flow"), ("input", "dp")]


def test_an_acknowledged_alarm_sounds_again_for_another_tag():
    columns = history(400)
    columns["dp"][100:300] = columns["feed"][300:] = math.nan
    assert Watch(columns).events == ["no_estimate raised", "no_estimate reworded"]
    watch = Watch().step(frames(columns)[:250])
    watch.do(Acknowledge, 250, cause=Cause.NO_ESTIMATE)
    last = watch.step(frames(columns)[250:]).alarms[-1]
    assert (last.state, last.suspect) == ("active", "feed") and "feed has no value" in last.message


def test_maintenance_of_the_hard_sensor_does_not_pardon_an_input():
    every = frames(spoiled(800, "dp", 100, 0.1))
    watch = Watch().step(every[:600])
    watch.do(BeginMaintenance, 600, duration_ns=MINUTE_NS)
    assert watch.step(every[600:]).events == ["input raised", "input suppressed", "input unsuppressed"]


def test_maintenance_records_as_found_and_as_left_and_resets_the_detector(drifting):
    watch = Watch().step(drifting[:900])
    found = watch.do(BeginMaintenance, 900, duration_ns=60 * MINUTE_NS).notices[0].details
    watch.step(drifting[900:1010])
    assert watch.seen("health", 900) == {"check_function"} and drift_alarm(watch).state == "suppressed"
    left = watch.do(EndMaintenance, 900).notices[0].details
    assert found["as_found_error"] == pytest.approx(3, abs=0.8) and abs(left["as_left_error"]) < 0.8
    assert watch.step(drifting[1010:]).seen("drift", 1010) == {"ok"}


def test_a_forgotten_maintenance_window_expires_and_the_drift_is_found_again(drifting):
    watch = Watch().step(drifting[:400])
    watch.do(BeginMaintenance, 400, duration_ns=MINUTE_NS)
    watch = restarted(watch).step(drifting[400:700])
    assert [notice.event for notice in watch.notices] == ["maintenance_expired"]
    assert drift_alarm(watch).state == "active"


def test_a_sample_is_compared_with_the_estimate_of_its_own_time():
    every = frames(history(700))
    watch = Watch().step(every[:500])
    then = sum(result.value for result in watch.results[240:300]) / 60
    assert abs(then - watch.results[-1].value) > 1
    watch.do(AddReference, 500, sample=then + 0.5, taken_ns=moment(250).time_ns)
    last = restarted(watch).step(every[500:]).results[-1]
    assert 0.05 < last.value - last.raw < 0.35  # One sample counts for a part of its error.
    with pytest.raises(InputError, match="already"):
        watch.do(AddReference, 500, sample=then + 0.5, taken_ns=moment(250).time_ns)


@pytest.mark.parametrize(
    ("sample", "tick", "why"),
    [
        (600.0, 250, "implausible"),
        (math.nan, 250, "finite"),
        (60, 900, "future"),
        (60, -90_000, "too old"),
        (60, -500, "No good"),
    ],
)
def test_a_sample_that_cannot_be_believed_is_refused_with_the_reason(sample, tick, why):
    engine = Watch(history(300)).engine
    with pytest.raises(InputError, match=why):
        engine.apply(AddReference(sample=sample, taken_ns=moment(tick).time_ns), moment(300), "operator")
    assert engine.point("mill").estimator.state.reference.bias == 0


def test_each_change_of_a_reference_tag_is_one_sample_and_its_first_value_is_none():
    columns = history(900)
    columns["lab"][500:] = Watch(columns).results[380].value + 0.4
    columns["lab"][700:] = 999
    watch = Watch(columns, reference=ReferenceTag("lab", delay_ns=2 * MINUTE_NS))
    assert [notice.event for notice in watch.notices] == ["sample_accepted", "sample_refused"]
    assert 0.05 < watch.results[-1].value - watch.results[-1].raw < 0.3


def test_an_old_context_or_another_models_is_not_used_but_the_alarm_stays(drifting):
    watch = Watch().step(drifting[:400])
    for again in (restarted(watch).step(drifting[800:801]), restarted(watch, model=model(2)).step(drifting[400:401])):
        assert (again.results[0].reason, again.results[0].drift) == ("warming up", "alarm") and not again.alarms


@pytest.mark.parametrize(
    "damage",
    [
        {"sensors": []},
        {"sensors": [{"state": "AAAA"}]},
        {"alarms": [{"cause": "x"}]},
        {"maintenance_ends_ns": "x"},
        {"alarms": [{"sensor": "mill", "cause": "drift", "cycle": "active", "event": "raised", "time_ns": 10**400}]},
    ],
)
def test_a_malformed_snapshot_changes_nothing(drifting, damage):
    watch = Watch().step(drifting[:400])
    before = watch.engine.snapshot()
    with pytest.raises(ValueError):
        watch.engine.restore({"mill": before["mill"] | damage})
    assert watch.engine.snapshot() == before


def test_a_refused_reload_changes_nothing_and_an_accepted_one_leaves_untouched_sensors_alone(drifting):
    watch = Watch().step(drifting[:400])
    with pytest.raises(InputError):
        watch.engine.reconfigure([settings(name="other", hard_sensor="dp")])
    watch.engine.reconfigure([settings(), settings(name="other")])
    mill, other = watch.engine.step(drifting[400]).results
    assert mill == Watch().step(drifting[:401]).results[-1] and other.reason == "warming up"


def test_a_changed_sensor_keeps_what_happened_while_its_change_was_prepared(drifting):
    changed, watch = [settings(ride_through=True)], Watch().step(drifting[:100])
    new_points = watch.engine.new_points(changed)
    assert watch.engine.alarms() == []
    watch.step(drifting[100:-1]).engine.reconfigure(changed, new_points)
    assert watch.engine.point("mill").settings == changed[0]
    assert watch.step(drifting[-1:]).results[-1] == Watch().step(drifting).results[-1]
    assert [alarm.cause for alarm in watch.engine.alarms()] == [Cause.DRIFT]


def test_a_shadow_is_scored_beside_the_model_and_is_warm_when_promoted():
    every = frames(history(600))
    watch = Watch(shadow=model(2)).step(every[:500])
    score = watch.engine.point("mill").score
    assert watch.seen("model") == {model().id} and score.compared_ticks > 400
    assert score.rmse == pytest.approx(0.25, abs=0.05) and score.candidate_rmse != score.rmse
    watch.engine.reconfigure([settings(model=model(2))])
    assert watch.step(every[500:]).seen("quality", 500) == {Quality.GOOD} and watch.seen("model", 500) == {model(2).id}


@pytest.mark.parametrize(("action", "given"), [(Acknowledge, {}), (Shelve, {"duration_ns": 60 * MINUTE_NS})])
def test_the_operator_s_name_and_comment_stay_for_as_long_as_their_action_holds(drifting, action, given):
    watch = Watch().step(drifting[:400])
    (alarm,) = watch.do(action, 400, cause=Cause.DRIFT, comment="on my way", **given).alarms
    for event in (Event.REWORDED, Event.SUPPRESSED):
        assert ((alarm := alarm.after(event, 1)).user, alarm.comment) == ("operator", "on my way")
    assert replace(alarm, shelved_until_ns=None).after(Event.RAISED, 2).user is None
