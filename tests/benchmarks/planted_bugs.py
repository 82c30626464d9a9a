"""python -m tests.benchmarks.planted_bugs [sound]: short simulations of the agent, with bugs or without.

It prints as JSON whether each bug was caught. It is a program because the simulation forks, and replaces clocks.
"""

import json
import os
import re
import sys
import tempfile
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from benchmarks.soak.checker import judge
from benchmarks.soak.checker.check import NOTHING_TO_CHECK
from benchmarks.soak.record import trace
from benchmarks.soak.schedule import Kind, Target
from benchmarks.soak.simulated.run import MENU, SECONDS, scratch, simulate
from benchmarks.soak.storm import Plan
from edge_agent.agent.state import store
from edge_agent.agent.supervisor import Supervisor
from edge_agent.core import present
from edge_agent.core.alarms.alarm import Event
from edge_agent.core.alarms.annunciator import Annunciator
from edge_agent.core.sampler import Sampler
from edge_agent.plugins.opcua.session import Session
from edge_agent.plugins.recorder.output import Recorder
from edge_agent.storage.outbox import Outbox
from edge_agent.tags import Quality


def wrap(owner, name, wrapper):
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **named: wrapper(original, *arguments, **named))


def a_bad_status_is_ignored():
    def take(original, sampler, reading):
        original(sampler, replace(reading, quality=Quality.GOOD, value=0.1) if reading.quality else reading)

    wrap(Sampler, "take", take)


def a_lease_never_ends():
    def link(original, sampler, status):
        if status.alive_until_ns:
            original(sampler, status._replace(alive_until_ns=2**62))

    wrap(Sampler, "link", link)


def the_first_good_result_stays_on_show():
    present.life_ns = lambda period_ns: 2**60
    ticks = iter(range(4))
    wrap(present.Present, "take", lambda original, *given: next(ticks, None) is not None and original(*given))


def the_backlog_is_not_read():
    Outbox.read = lambda *_: []


def a_shelving_is_not_announced():
    wrap(
        Supervisor, "announce", lambda original, one, alarms: original(one, [a for a in alarms if a.state != "shelved"])
    )


def garble(pattern, replacement):
    """In what the outboxes store."""

    def append(original, outbox, lane, entries, *more):
        return original(outbox, lane, [(name, re.sub(pattern, replacement, one)) for name, one in entries], *more)

    wrap(Outbox, "append", append)


def the_drift_field_never_says_alarm():
    garble(b'"drift":"alarm"', b'"drift":"ok"')


def best_is_always_the_hard_sensor():
    garble(rb'("hard":([^,]+),.*"best":)[^,]+', rb"\1\2")


def mqtt_rounds_its_values():
    garble(rb'("value":\d+\.\d{3})\d+', rb"\1")


def no_alarm_is_raised():
    Annunciator.update = lambda *_: []


def an_acknowledgement_is_not_kept():
    Annunciator.acknowledge = lambda one, cause, now, *by: one.alarms[cause].after(Event.ACKNOWLEDGED, now.time_ns, *by)


def write_back_repeats_its_first_value():
    first = {}

    def write(original, session, values):
        return original(session, [(n, first.setdefault(n, v) if "value" in n.Identifier else v) for n, v in values])

    wrap(Session, "write", write)


def the_recorder_drops_a_tick():
    ticks = count()
    wrap(Recorder, "offer", lambda original, *given: next(ticks) == 3 or original(*given))


def the_recorder_drops_raised_alarms():
    wrap(Recorder, "announce", lambda original, one, alarms: original(one, [a for a in alarms if a.event != "raised"]))


def the_checkpoint_is_not_read():
    wrap(
        store, "load_checkpoint", lambda original, path, form: original(path, form) if "choices" in path.name else None
    )


def actions_are_not_audited():
    async def audit(*_, **__):
        pass

    store.StateStore.audit = audit


def each_tick_leaks():
    kept = []
    wrap(
        Supervisor, "offer", lambda original, *given, **named: kept.append(b"x" * 100_000) or original(*given, **named)
    )


def each_tick_leaks_a_little():
    kept = []
    wrap(Supervisor, "offer", lambda original, *given, **named: kept.extend(map(float, range(300))) or original(*given))


def each_tick_leaves_a_file_open():
    wrap(Supervisor, "offer", lambda original, *given, **named: os.dup(0) and original(*given, **named))


def plan(faults, target, *kinds, **more):
    return Plan(0, faults, {target: kinds}, longest=5, pause=0.1)._replace(**more)


RESTARTS = {Target.AGENT: (Kind.STOP, Kind.FREEZE), Target.HARD_SENSOR: (Kind.WRONG,)}
SOUND = Plan(0, 80, MENU, longest=20, pause=1)
# Each run has its plan and its bugs, and each bug the checks that it must fail. Bugs that share a run share no check.
RUNS = [
    (plan(4, Target.PUBLISHER, Kind.BAD, pause=2), {a_bad_status_is_ignored: ["Wrong, marked good"]}),
    (
        plan(1, Target.SERVER, Kind.SILENCE, pause=2),
        {a_lease_never_ends: ["Old input, marked good: `opcua_clock`"]},
    ),
    (
        plan(1, Target.INPUT, Kind.WRONG, pause=0.5, lasts=5),
        {
            the_first_good_result_stays_on_show: ["Old result, given as live and good"],
            actions_are_not_audited: ["Confirmed actions not in the audit log"],
            the_recorder_drops_a_tick: ["Results lost from recorder"],
            mqtt_rounds_its_values: ["Results on which outputs disagree"],
        },
    ),
    (
        plan(9, Target.BROKER, Kind.KILL, seed=2),
        {
            the_backlog_is_not_read: [
                "Results lost from MQTT",
                "Results lost from Sparkplug",
                "Gaps or reuse in the `seq` of results",
                "Alarm changes lost from MQTT",
            ]
        },
    ),
    (
        plan(8, Target.HARD_SENSOR, Kind.WRONG, pause=0.3, lasts=25),
        {
            a_shelving_is_not_announced: ["Alarm states that MQTT was not told"],
            the_recorder_drops_raised_alarms: ["Alarm changes lost from recorder"],
        },
    ),
    (
        plan(2, Target.HARD_SENSOR, Kind.WRONG, pause=0.7),
        {
            the_drift_field_never_says_alarm: ["Gross errors of the hard sensor with no alarm"],
            no_alarm_is_raised: ["Lists of alarms that lacked a drift alarm"],
            best_is_always_the_hard_sensor: ["Wrong `best`, marked good"],
        },
    ),
    (
        plan(8, Target.HARD_SENSOR, Kind.WRONG, pause=0.3, lasts=25),
        {
            an_acknowledgement_is_not_kept: ["Looks at `status` that missed a confirmed action"],
            write_back_repeats_its_first_value: ["Old result, given as live and good"],
        },
    ),
    (
        plan(10, Target.AGENT, Kind.KILL, Kind.FREEZE, pause=0.2),
        {the_checkpoint_is_not_read: ["Looks at `status` that missed a confirmed action"]},
    ),
    (
        Plan(0, 12, RESTARTS, longest=5, pause=5),
        {the_checkpoint_is_not_read: ["Alarms that went with no acknowledgement"]},
    ),
    (
        plan(1, Target.INPUT, Kind.WRONG, pause=5, lasts=90),
        {
            each_tick_leaks: ["Memory, MB"],
            each_tick_leaks_a_little: ["Python's memory blocks"],
            each_tick_leaves_a_file_open: ["Descriptors"],
        },
    ),
]


def outcome(its_plan, bugs=()):
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        record = simulate(Path(folder), SECONDS, its_plan, bug=lambda: [bug() for bug in bugs])
    checks = judge(record)
    return {
        "trace": trace(record),
        "failed": {one.what: str(one.breaches[0]) for one in checks if one.breaches not in ([], (), NOTHING_TO_CHECK)},
        "unchecked": [one.what for one in checks if one.breaches == NOTHING_TO_CHECK],
    }


def caught(its_plan, bugs):
    failed = outcome(its_plan, bugs)["failed"]
    return {f"{bug.__name__}: {check}": check in failed for bug, checks in bugs.items() for check in checks}


if __name__ == "__main__":
    if sys.argv[1:] == ["sound"]:
        print(json.dumps(outcome(SOUND)))
    else:
        print(json.dumps({bug: was for run in RUNS for bug, was in caught(*run).items()}, indent=0))
