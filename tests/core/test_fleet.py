"""Sensors that are stepped together, in one call."""

import copy
import pickle
from dataclasses import replace

import pytest

from edge_agent.core.actions import AddReference, Shelve
from edge_agent.core.engine import Engine
from edge_agent.core.rings import LARGE_FLEET
from edge_agent.core.settings import ReferenceTag, RunningWhen
from edge_agent.durations import SECOND_NS
from tests.core.plant import Watch, frames, history, model, moment, settings, spoiled


def test_each_says_what_it_would_say_alone():
    columns = spoiled(900, "flow", 300, 0.1)
    columns["dp"][600:700], columns["motor"][750:780], columns["lab"][200:] = float("nan"), 0, 61.0
    chosen = {
        "plain": {},
        "other": {"model": model(2), "hard_sensor": None, "running_when": RunningWhen("motor", above=0.5)},
        "taught": {"reference": ReferenceTag("lab"), "shadow": model(2)},
    }
    together, alone = Watch(), {name: Watch(name=name, **changes) for name, changes in chosen.items()}
    together.engine = Engine([settings(name=name, **changes) for name, changes in chosen.items()])
    for name, watch in [*alone.items(), *((name, together) for name in chosen)]:
        watch.do(Shelve, 0, sensor=name, cause="drift", duration_ns=100 * len(name) * SECOND_NS)
    together.step(frames(columns))
    for name, watch in alone.items():
        watch.step(frames(columns))
        for said in ("results", "alarms", "notices"):
            assert [one for one in getattr(together, said) if one.sensor == name] == getattr(watch, said)
        assert "drift unshelved" in watch.events
    assert alone["taught"].notices


def test_a_reason_follows_the_frame_and_an_earlier_tick_keeps_its_own():
    columns, engine = history(4), Engine([settings()])
    columns["dp"][:] = float("nan")
    troubles = ("is stale", "is stale", "has no link", "has no link")
    ticks = [engine.step(replace(one, reasons={"dp": why})) for one, why in zip(frames(columns), troubles, strict=True)]
    assert [tick.results[0].reason for tick in ticks] == [f"dp {why}" for why in troubles]
    assert ticks[2].results.reasons is ticks[3].results.reasons


def test_in_a_large_fleet_the_first_sample_meets_longer_means_and_the_next_the_usual_ones():
    every, small, large = frames(history(1000)), Watch(), Watch()
    large.engine = Engine([settings(), *(settings(name=f"idle{number}") for number in range(LARGE_FLEET))])
    large.engine.reconfigure([settings()])
    means = []
    for watch in (small, large):
        scored = []
        for first, end, taken in ((0, 500, 350), (500, 1000, 670)):
            watch.step(every[first:end])
            sample = watch.results[taken].value
            (notice,) = watch.do(AddReference, end, sample=sample, taken_ns=moment(taken).time_ns).notices
            scored.append(notice.details["raw"])
        means.append(scored)

    def mean(first, end):
        return pytest.approx(sum(result.raw for result in small.results[first:end]) / (end - first))

    assert small.results[:500] == large.results[:500]
    assert means == [[mean(300, 360), mean(660, 720)], [mean(300, 500), mean(660, 720)]]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda engine: pickle.loads(pickle.dumps(engine))])
def test_a_copy_goes_on_by_itself(copied):
    every = frames(history(300))
    first, second = Watch().step(every[:200]), Watch()
    second.engine = copied(first.engine)
    assert second.step(every[200:]).results == first.step(every[200:]).results[200:]
