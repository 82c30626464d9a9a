"""Never a wrong or old number as good."""

import math

import numpy as np
import pytest

from edge_agent.core.engine import Engine
from edge_agent.core.settings import ReferenceTag, RunningWhen
from edge_agent.errors import InputError
from edge_agent.tags import Quality
from tests.core.plant import Watch, frames, history, model, settings, spoiled

GOOD, UNCERTAIN, BAD = Quality


def test_a_healthy_plant_warms_up_and_is_then_good_with_an_interval_that_holds():
    watch, warm = Watch(history(2000)), model().warm_up_ticks
    assert warm > 0 and watch.seen("reason", 0, warm) == {"warming up"}
    assert watch.seen("quality", warm) == {GOOD} and watch.seen("drift", warm) == {"ok"}
    assert watch.seen("suspect") == {None} and not watch.alarms
    assert 0.92 < np.mean([result.low <= result.hard <= result.high for result in watch.results[warm:]]) < 0.98


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_bad_input_is_named_and_never_reaches_the_context(value):
    columns = history(400)
    columns["dp"][200] = value
    results, clean = Watch(columns).results, Watch(history(400)).results
    assert (results[200].quality, results[200].value, results[200].low) == (BAD, None, None)
    assert results[200].reason.startswith("dp ") and results[200].drift == "suspended"
    assert results[201].quality is GOOD
    assert [result.value for result in results[201:]] == pytest.approx(
        [result.value for result in clean[201:]], abs=0.1
    )


def test_a_long_gap_means_warming_up_again_whether_ticks_were_bad_or_missing():
    columns = history(600)
    columns["dp"][200:300] = math.nan
    every = frames(history(600))
    after_bad, after_missing = Watch(columns).results[300:], Watch().step(every[:200] + every[300:]).results[200:]
    assert after_bad[0].reason == "warming up" and after_bad[-1].quality is GOOD
    assert [result.value for result in after_bad] == [result.value for result in after_missing]


def test_an_uncertain_input_gives_an_uncertain_estimate():
    result = Watch().step(frames(history(300), uncertain=[(200, "speed")])).results[200]
    assert (result.quality, result.reason, result.drift) == (UNCERTAIN, "speed is uncertain", "suspended")


@pytest.mark.parametrize("wild", [4000.0, -1e300])
def test_a_wild_value_spoils_no_estimate_that_is_called_good(wild):
    columns = history(600)
    columns["dp"][200:203] = wild
    results, clean = Watch(columns).results, Watch(history(600)).results
    assert "dp is outside the training range" in results[200].reason
    assert all(abs(a.value - b.value) < 0.2 for a, b in zip(results, clean, strict=True) if a.quality is GOOD)
    assert results[-1].quality is GOOD and {result.suspect for result in results} == {None}


def test_a_combination_never_seen_is_uncertain_though_each_input_is_in_range():
    columns = history(400)
    tick = 200 + int(columns["feed"][200:].argmax())
    columns["speed"][tick] = columns["speed"].min()
    assert "speed" in Watch(columns).results[tick].reason


def test_the_interval_widens_away_from_the_training_data():
    near, far = Watch(history(300)).results[-1], Watch(spoiled(300, "dp", 250, 0.5)).results[-1]
    assert far.high - far.low > 1.5 * (near.high - near.low)


def test_a_frozen_input_is_caught_unless_it_is_declared_steady():
    columns = history(900)
    columns["current"][200:] = columns["current"][200]
    watch = Watch(columns)
    assert watch.seen("reason", 260) == {"current is frozen: it has stopped changing"}
    assert watch.seen("suspect", 260) == {"current"} and watch.events == ["input raised"]
    assert not any("frozen" in (why or "") for why in Watch(columns, frozen_after_ns={"current": None}).seen("reason"))


def test_a_stop_gives_no_number_and_a_restart_raises_nothing():
    columns = history(1500)
    columns["motor"][300:900] = 0
    for tag in ("feed", "speed", "current", "flow"):
        columns[tag][280:950] = 0
    watch = Watch(columns, running_when=RunningWhen("motor", above=0.5))
    assert watch.seen("value", 300, 900) == {None} and watch.seen("reason", 300, 900) == {"stopped, going by motor"}
    assert GOOD not in watch.seen("quality", 280, 960) and watch.seen("quality", 1100) == {GOOD}
    assert not watch.alarms and watch.seen("suspect", 300) == {None}


def test_without_its_running_tag_a_sensor_is_bad():
    columns = history(300)
    columns["motor"][-1] = math.nan
    assert Watch(columns, running_when=RunningWhen("motor", above=0.5)).results[-1].reason == "motor has no value"


def test_riding_through_one_failed_input_is_opt_in_and_widens_the_interval():
    columns = history(600)
    columns["speed"][300:] = math.nan
    columns["dp"][550:] = math.nan
    assert Watch(columns).seen("quality", 300) == {BAD}
    watch, clean = Watch(columns, ride_through=True), Watch(history(600))
    assert watch.seen("quality", 300, 550) == {UNCERTAIN} and watch.seen("suspect", 300, 550) == {"speed"}
    for ridden, whole in zip(watch.results[300:550], clean.results[300:550], strict=True):
        assert abs(ridden.value - whole.value) < 0.3
    assert np.mean([r.high - r.low for r in watch.results[300:550]]) > np.mean([r.high - r.low for r in clean.results])
    assert watch.seen("quality", 550) == {BAD}


def test_a_convicted_input_is_reconstructed_until_it_is_repaired():
    watch = Watch(spoiled(1500, "feed", 300, 0.2, end=900), ride_through=True)
    assert all("feed" in result.reason and abs(result.value - result.hard) < 1.2 for result in watch.results[400:900])
    assert watch.seen("quality", 1200) == {GOOD} and "alarm" not in watch.seen("drift")


@pytest.mark.parametrize(
    "wrong", [{"hard_sensor": "dp"}, {"input_tags": {"dp": "flow"}}, {"reference": ReferenceTag("flow")}]
)
def test_an_estimate_may_not_feed_on_its_own_hard_sensor(wrong):
    with pytest.raises(InputError, match="would follow the drift"):
        Engine([settings(**wrong)])
