"""Sensors that are stepped together, in one call."""

import copy
import pickle
from dataclasses import replace

import pytest

from edge_agent.core.actions import AddReference, BeginMaintenance, EndMaintenance, ForgetLearning, Shelve
from edge_agent.core.engine import Engine
from edge_agent.core.rings import LARGE_FLEET
from edge_agent.core.settings import ReferenceTag, RunningWhen
from edge_agent.core.tick.workspace import Place, Workspace
from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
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


def small_and_large():
    small, large = Watch(), Watch()
    large.engine = Engine([settings(), *(settings(name=f"idle{number}") for number in range(LARGE_FLEET))])
    large.engine.reconfigure([settings()])
    return small, large


def test_in_a_large_fleet_samples_and_calibrations_give_the_very_same_results():
    every, hours = frames(spoiled(19_000, "dp", 3500, 0.3, end=3700)), 3600
    for first_evidence in ("sample", "calibration"):
        watches = small_and_large()
        for watch in watches:
            watch.step(every[: 5 * hours])
            if first_evidence == "calibration":
                watch.do(BeginMaintenance, 5 * hours, duration_ns=60 * SECOND_NS)
                watch.do(EndMaintenance, 5 * hours)
            for taken in (hours, 4 * hours + 17):
                sample = watch.results[taken].value + 0.3
                watch.notices += watch.do(AddReference, 5 * hours, sample=sample, taken_ns=moment(taken).time_ns)[1]
            watch.step(every[5 * hours :])
        small, large = watches
        assert (large.results, large.alarms, large.notices) == (small.results, small.alarms, small.notices)
        assert small.results[-1].value != small.results[-1].raw


def test_in_a_large_fleet_a_first_sample_from_before_what_is_kept_is_refused_also_after_a_restart():
    every, (_, large) = frames(history(16_000)), small_and_large()
    large.step(every)
    for _ in range(2):
        with pytest.raises(InputError, match="too old: in an agent of over 1,000 sensors"):
            large.do(AddReference, 16_000, sample=large.results[1000].value, taken_ns=moment(1000).time_ns)
        large.engine = copy.deepcopy(large.engine)


def test_through_every_change_the_tick_works_on_arrays_that_its_estimator_holds():
    """It finds them by address, so one that was replaced would be freed memory."""
    every, (_, watch) = frames(history(1000)), small_and_large()
    first, second = model(), model(2)
    changes = (
        lambda at: watch.do(AddReference, at, sample=watch.results[-20].value, taken_ns=moment(at - 20).time_ns),
        lambda _: watch.engine.reconfigure([settings(shadow=second)]),
        lambda at: watch.do(AddReference, at, sample=watch.results[-20].value, taken_ns=moment(at - 20).time_ns),
        lambda _: watch.engine.reconfigure([settings(model=second)]),
        lambda _: watch.engine.reconfigure([settings(model=first, reference=ReferenceTag("lab"))]),
        lambda _: watch.engine.restore(watch.engine.snapshot()),
        lambda at: watch.do(ForgetLearning, at),
    )
    for number, change in enumerate(changes, 1):
        watch.step(every[100 * (number - 1) : 100 * number])
        change(100 * number)
        for estimator in watch.engine.point("mill")._estimators():
            held = estimator._inputs, estimator._precision, estimator._recipe, estimator._numbers, *estimator._rings
            held += (
                *estimator.settings.model.ensemble.weights,
                *([estimator.learner.known] if estimator.learner else []),
            )
            spans = [range(array.ctypes.data, array.ctypes.data + array.nbytes + 1) for array in held]
            places = [estimator._spaces[name][0] for name, kind in Workspace.__annotations__.items() if kind is Place]
            assert all(any(place["address"] in span for span in spans) for place in places if place["rows"])
            assert estimator._spaces["known"]["rows"] or not estimator.state.adaptation.samples


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda engine: pickle.loads(pickle.dumps(engine))])
def test_a_copy_goes_on_by_itself(copied):
    every = frames(history(300))
    first, second = Watch().step(every[:200]), Watch()
    second.engine = copied(first.engine)
    assert second.step(every[200:]).results == first.step(every[200:]).results[200:]
