"""What holds for any sequence of readings, statuses and clock steps."""

import json
import math
from dataclasses import replace
from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.engine import Engine
from edge_agent.core.reasons import suspect_name
from edge_agent.core.results import result_of
from edge_agent.core.sampler import Sampler, TagRule
from edge_agent.core.settings import ReferenceTag, RunningWhen, Tolerance
from edge_agent.durations import SECOND_NS
from edge_agent.replay.traces import reason_of, replay
from edge_agent.tags import LinkStatus, Quality, Reading
from edge_agent.training.options import Method
from tests.core.plant import INPUTS, START_NS, TAGS, Watch, frames, history, model, settings, shadows, table, train_on

HOUR_NS = 3600 * SECOND_NS

values = st.one_of(st.floats(), st.floats(0, 700), st.sampled_from([1.7e308, -1.7e308, 5e-324]))
options = st.fixed_dictionaries(
    {
        "ride_through": st.booleans(),
        "running_when": st.sampled_from([None, RunningWhen("motor", above=0.5)]),
        "reference": st.sampled_from([None, ReferenceTag("lab")]),
        "tolerance": st.sampled_from([None, Tolerance(0.03, relative=True)]),
    }
)
happenings = st.one_of(
    st.tuples(st.just("pin"), st.sampled_from(TAGS), values, st.sampled_from(Quality)),
    st.tuples(st.just("free"), st.sampled_from(TAGS)),
    st.tuples(st.just("link"), st.booleans()),
    st.tuples(st.just("clock"), st.integers(-HOUR_NS, HOUR_NS), st.integers(-HOUR_NS, 1000 * HOUR_NS)),
)
faults = st.lists(
    st.tuples(st.sampled_from(TAGS), st.integers(0, 399), st.integers(1, 150), st.floats(0, 2) | values), max_size=4
)


@cache
def elman_model():
    return train_on(history(1500, seed=0), Method.IMPROVED_ELMAN)


def faulty(some_faults):
    columns = history(400)
    with np.errstate(all="ignore"):
        for tag, first, length, gain in some_faults:
            columns[tag][first : first + length] *= gain
    return columns


@given(options, st.lists(st.tuples(happenings, st.integers(1, 60)), max_size=12))
def test_nothing_makes_the_core_raise_or_say_what_is_not_strict_json(chosen, script):
    engine = Engine([settings(shadow=model(2), **chosen)])
    sampler, columns = Sampler([TagRule(tag, "dcs", 5 * SECOND_NS) for tag in TAGS]), history(800)
    pinned, up, tick, time_ns, steady_ns = {}, True, 0, START_NS, START_NS
    for (kind, *what), ticks in [(("link", True), 60), *script]:
        if kind == "pin":
            pinned[what[0]] = what[1:]
        elif kind == "free":
            pinned.pop(what[0], None)
        elif kind == "link":
            up = what[0]
        else:
            time_ns, steady_ns = time_ns + what[0], steady_ns + what[1]
        for _ in range(ticks):
            tick, time_ns, steady_ns = tick + 1, time_ns + SECOND_NS, steady_ns + SECOND_NS
            now_ns = tick * SECOND_NS
            sampler.link(LinkStatus("dcs", now_ns if up else None))
            for tag in TAGS:
                sampler.take(Reading(tag, *pinned.get(tag, (columns[tag][tick], Quality.GOOD)), now_ns))
            outcome = engine.step(sampler.frame_at(now_ns, time_ns, steady_ns, SECOND_NS))
            (result,) = outcome.results
            said = [item.fields() for item in (result, *shadows(engine, outcome), *outcome.alarms)]
            json.dumps([said, [notice.details for notice in outcome.notices]], allow_nan=False)
            assert (result.value is None) == (result.quality is Quality.BAD)
            assert (result.best is None) == (result.best_quality is Quality.BAD)
            assert (result.reason is None) == (result.quality is Quality.GOOD)
            if result.quality is Quality.GOOD:
                assert up and result.low < result.value < result.high and 45 < result.value < 75
                assert all(
                    pinned[tag][1] is Quality.GOOD and math.isfinite(pinned[tag][0]) for tag in INPUTS if tag in pinned
                )
            else:
                assert result.drift != "ok"
    json.dumps(engine.snapshot(), allow_nan=False)


@given(options, faults, st.integers(1, 399))
def test_a_restart_anywhere_changes_no_result_and_no_alarm(chosen, some_faults, cut):
    every, chosen = frames(faulty(some_faults)), chosen | {"model": elman_model()}
    whole, before, after = Watch(**chosen).step(every), Watch(**chosen).step(every[:cut]), Watch(**chosen)
    after.engine.restore(json.loads(json.dumps(before.engine.snapshot())))
    after.step(every[cut:])
    assert before.results + after.results == whole.results
    assert before.alarms + after.alarms == whole.alarms


@given(options, faults)
def test_a_replay_gives_what_ticks_one_by_one_give(chosen, some_faults):
    columns, chosen = faulty(some_faults), chosen | {"model": elman_model()}
    live, rows = Watch(columns, **chosen), table(columns)
    trace = replay(settings(**chosen), replace(rows, time_ns=rows.time_ns + START_NS))
    sensor, replayed = trace.settings, []
    for place, (at, code) in enumerate(zip(trace.time_ns.tolist(), trace.reason_codes.tolist(), strict=True)):
        words = reason_of(sensor, code) or None, suspect_name(sensor, sensor.model.inputs, trace.rows["suspect"][place])
        replayed.append(result_of(trace.rows, place, at, sensor.name, sensor.model.id, *words))
    assert replayed == live.results
    assert (trace.alarms, trace.notices) == (live.alarms, live.notices)
