"""A lost link, from the sampler to the alarms."""

import json

import pytest

from edge_agent.core.actions import Acknowledge
from edge_agent.core.alarms.alarm import AlarmState, Cause
from edge_agent.core.engine import Engine
from edge_agent.core.tick.codes import FOR_ESTIMATE_BIT
from tests.core.plant import Watch, moment, settings, spoiled
from tests.core.wired import Wired


def events(plant):
    return [(alarm.sensor, alarm.cause.value, alarm.event.value, alarm.link) for alarm in plant.take_alarms()]


@pytest.mark.parametrize("watches_motor", [False, True])
def test_one_acknowledgement_covers_a_link_and_no_other_alarm(watches_motor):
    plant = Wired(["a", "b", "c"], watches_motor=watches_motor)
    plant.dead.add("c.dp")
    assert events(plant.run(100)) == [("c", "no_estimate", "raised", None)]
    plant.down.add("dcs")
    assert events(plant.run(100)) == [(name, "no_estimate", "raised", "dcs") for name in "ab"]
    outcome = plant.engine.apply(Acknowledge(everything=True, link="dcs"), moment(plant.second), "anna")
    assert [(alarm.sensor, alarm.link) for alarm in outcome.alarms] == [("a", "dcs"), ("b", "dcs")]

    plant.down.clear()
    plant.dead |= {"a.speed", "b.speed"}  # They come back a little after the others.
    plant.run(20).dead -= {"a.speed", "b.speed"}
    assert events(plant.run(300)) == [(name, "no_estimate", "cleared", "dcs") for name in "ab"]
    assert [(alarm.sensor, alarm.state) for alarm in plant.standing()] == [("c", AlarmState.ACTIVE)]


@pytest.mark.parametrize("tag", ["b.feed", "b.motor"])
def test_a_tag_that_stays_dead_after_its_link_is_back_gets_its_own_alarm_even_after_a_restart(tag):
    plant = Wired(["a", "b"], watches_motor=True).run(20)
    plant.down.add("dcs")
    plant.run(100).engine.apply(Acknowledge(everything=True, link="dcs"), moment(plant.second), "anna")
    saved, plant.engine = json.dumps(plant.engine.snapshot()), Engine(plant.settings)
    plant.engine.restore(json.loads(saved))
    plant.down.clear()
    plant.dead.add(tag)
    (alarm,) = plant.run(200).standing()
    assert (alarm.sensor, alarm.state, alarm.link) == ("b", AlarmState.ACTIVE, None)
    assert f"{tag} is broken" in alarm.message


def test_alarms_pass_to_the_link_that_is_still_down():
    plant = Wired(["a"], elsewhere=("dp", "flow")).run(20)
    plant.down.add("plc")
    assert {event[1:] for event in events(plant.run(100)) if "raised" in event} == {
        (cause, "raised", "plc") for cause in ("no_estimate", "hard_sensor")
    }
    plant.down.add("dcs")
    assert events(plant.run(200)) == [("a", "no_estimate", "raised", "dcs")]
    plant.down.remove("dcs")
    assert events(plant.run(200)) == [("a", "no_estimate", "raised", "plc")]


def test_a_hard_sensor_that_stays_dead_after_its_link_is_back_gets_its_own_alarm():
    plant = Wired(["a", "b"], elsewhere=("flow",)).run(20)
    plant.down.add("plc")
    assert events(plant.run(100)) == [(name, "hard_sensor", "raised", "plc") for name in "ab"]
    plant.down.clear()
    plant.dead.add("b.flow")
    assert events(plant.run(200)) == [("a", "hard_sensor", "cleared", "plc"), ("b", "hard_sensor", "raised", None)]


def test_a_reworded_drift_alarm_keeps_the_figure_of_when_it_was_raised():
    watch = Watch(spoiled(600, "flow", 200, 0.1, ramp=400))
    annunciator, first = watch.engine.point("mill").annunciator, watch.alarms[0]
    then = next(result for result in watch.results if result.time_ns == first.raised_ns)
    figure = f"(by {then.residual:.3g} t/h, or {then.residual / then.value:.1%}, when raised)"
    assert watch.results[-1].residual > 3 * then.residual and figure in first.message
    (reworded,) = annunciator.update(settings(), 1 << Cause.DRIFT.code | FOR_ESTIMATE_BIT, watch.results[-1], None)
    assert reworded.message.startswith("Reference samples") and figure in reworded.message


def test_the_wear_follows_a_drift_and_begins_anew_at_a_calibration():
    estimator = Watch(spoiled(900, "flow", 200, 0.1, ramp=1000)).engine.point("mill").estimator
    wear = estimator.wear(moment(900))
    expected = [max(0, (time_ns - moment(200).time_ns) / 1e13) for time_ns in wear.times_ns]
    assert wear.proportional and expected[-1] > 0.06 and wear.errors == pytest.approx(expected, abs=0.004)
    estimator.reset_detector()
    assert not estimator.wear(moment(900)).errors
