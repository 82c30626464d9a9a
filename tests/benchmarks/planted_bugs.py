"""python -m tests.benchmarks.planted_bugs [NAME...]: short simulations of the agent, sound and with a bug.

It prints each one's trace and failed checks as JSON. It is a program because the simulation forks, and replaces clocks.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.soak.checker import judge
from benchmarks.soak.checker.check import NOTHING_TO_CHECK
from benchmarks.soak.record import trace
from benchmarks.soak.schedule import Kind, Target
from benchmarks.soak.simulated.run import MENU, SECONDS, scratch, simulate
from benchmarks.soak.simulated.wire import AgentSocket
from benchmarks.soak.storm import Plan
from edge_agent.agent.state import store
from edge_agent.agent.supervisor import Supervisor
from edge_agent.core import present
from edge_agent.core.sampler import Sampler
from edge_agent.storage.outbox import Outbox
from edge_agent.tags import Quality


def wrap(owner, name, wrapper):
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **named: wrapper(original, *arguments, **named))


def a_bad_status_is_ignored():
    def take(original, sampler, reading):
        original(sampler, reading._replace(quality=Quality.GOOD, value=0.1) if reading.quality else reading)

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


def the_drift_field_never_says_alarm():
    def send(original, end, data):
        return original(end, bytes(data).replace(b'"drift":"alarm"', b'"drift":"ok"   '))

    wrap(AgentSocket, "send", send)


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


def plan(faults, target, *kinds, **more):
    return Plan(0, faults, {target: kinds}, longest=5, pause=0.1)._replace(**more)


RUNS = {
    "sound": (list, Plan(0, 80, MENU, longest=20, pause=1)),
    **{
        bug.__name__: (bug, its_plan)
        for bug, its_plan in {
            a_bad_status_is_ignored: plan(4, Target.PUBLISHER, Kind.BAD, pause=2),
            a_lease_never_ends: plan(1, Target.SERVER, Kind.SILENCE, pause=2),
            the_first_good_result_stays_on_show: plan(1, Target.INPUT, Kind.WRONG, pause=1),
            the_backlog_is_not_read: plan(6, Target.BROKER, Kind.KILL, pause=2),
            a_shelving_is_not_announced: plan(2, Target.HARD_SENSOR, Kind.WRONG, pause=0.3, lasts=25),
            the_drift_field_never_says_alarm: plan(2, Target.HARD_SENSOR, Kind.WRONG, pause=5),
            the_checkpoint_is_not_read: plan(10, Target.AGENT, Kind.KILL, Kind.FREEZE, pause=0.2),
            actions_are_not_audited: plan(1, Target.INPUT, Kind.WRONG, pause=0.2, lasts=5),
            each_tick_leaks: plan(1, Target.INPUT, Kind.WRONG, pause=5, lasts=90),
        }.items()
    },
}


def outcome(name):
    bug, its_plan = RUNS[name]
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        record = simulate(Path(folder), SECONDS, its_plan, bug=bug)
    checks = judge(record)
    return {
        "trace": trace(record),
        "failed": {one.what: str(one.breaches[0]) for one in checks if one.breaches not in ([], (), NOTHING_TO_CHECK)},
        "unchecked": [one.what for one in checks if one.breaches == NOTHING_TO_CHECK],
    }


if __name__ == "__main__":
    print(json.dumps({name: outcome(name) for name in sys.argv[1:] or RUNS}))
