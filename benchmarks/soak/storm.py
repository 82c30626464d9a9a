"""The course of a run: episodes of faults, each followed by a wait for recovery and a calm."""

import math
import random
from collections import deque
from functools import partial
from typing import NamedTuple

from benchmarks.soak.consumers import Subscriber
from benchmarks.soak.field import Field
from benchmarks.soak.operator import Operator
from benchmarks.soak.record import Mishap, Outage, Output, Recovery, Shown
from benchmarks.soak.rig import Rig
from benchmarks.soak.schedule import FIELD_FAULTS, Fault, Menu, Target, episode
from benchmarks.soak.truth import CLOCKS

_KILLING_SHARE = 0.6  # The agent is killed only in this first share of the faults, since that resets its memory.
_PATIENCE = 60  # For a recovery, and for the backlog in the end.
_MOST_FAILED_RECOVERIES = 5


class Plan(NamedTuple):
    """Times are in the pace's units."""

    seed: int
    faults: int
    menu: Menu
    longest: float  # Of a fault.
    pause: float  # Between the operator's steps.
    calm: float = 1.5  # The mean, after a recovery.
    lasts: float = 0.0  # Calms are drawn out until the run is so long.


class Storm:
    def __init__(self, rig: Rig, plan: Plan, config: dict) -> None:
        self.subscriber = Subscriber(rig)
        self.struck = 0
        self._rig = rig
        self._plan = plan
        self._unit_s = rig.setting.pace.unit_s
        self._rng = random.Random(plan.seed)
        self._field = Field(rig)
        self._operator = Operator(rig, config, plan.seed, plan.pause * self._unit_s)
        self._waiting: dict[Target, deque[Fault]] = {}  # Each target's faults, from the one that is under way.
        self._failed_recoveries = 0

    def start(self, patience: float = _PATIENCE) -> None:
        self._field.scan()
        self._operator.start()
        self._measure()
        self._await_recovery(self._rig.now_s(), patience)

    def _measure(self) -> None:
        self._rig.measure()
        self._rig.after(self._unit_s, self._measure)

    def _next_episode(self) -> None:
        plan = self._plan
        if self.struck >= plan.faults or self._failed_recoveries >= _MOST_FAILED_RECOVERIES:
            self._operator.acting = False
            self._await_backlog(self._rig.now_s())
            return
        spare = self.struck >= _KILLING_SHARE * plan.faults
        faults = episode(self._rng, plan.menu, plan.longest, spare_the_agent=spare)
        busy = set(self._waiting)
        for fault in [fault for fault in faults if fault.target not in busy][: plan.faults - self.struck]:
            self.struck += 1
            if fault.target not in self._waiting:
                self._rig.after(fault.after * self._unit_s, self._begin, fault)
            self._waiting.setdefault(fault.target, deque()).append(fault)
        self._end_episode_if_over()

    def _begin(self, fault: Fault) -> None:
        if fault.target in FIELD_FAULTS:
            self._field.begin(fault.target, fault.kind)
            self._begun(fault, self._rig.now_s())
        else:
            self._rig.begin(fault, partial(self._begun, fault))

    def _begun(self, fault: Fault, began_s: float) -> None:
        self._rig.after(fault.lasts * self._unit_s, self._end, fault, began_s)

    def _end(self, fault: Fault, began_s: float) -> None:
        if fault.target in FIELD_FAULTS:
            self._field.end(fault.target)
            self._ended(fault, began_s, self._rig.now_s())
        else:
            self._rig.end(fault, partial(self._ended, fault, began_s))

    def _ended(self, fault: Fault, began_s: float, ended_s: float) -> None:
        self._rig.note(Outage(fault.target, fault.kind, began_s, ended_s, fault.step * self._unit_s))
        waiting = self._waiting[fault.target]
        waiting.popleft()
        if waiting:
            self._rig.after(waiting[0].after * self._unit_s, self._begin, waiting[0])
        else:
            del self._waiting[fault.target]
            if fault.target is not Target.HARD_SENSOR:
                self._end_episode_if_over()

    def _end_episode_if_over(self) -> None:
        if self._waiting.keys() <= {Target.HARD_SENSOR}:
            self._await_recovery(self._rig.now_s(), _PATIENCE)

    def _await_recovery(self, ended_s: float, patience: float) -> None:
        rig, plan = self._rig, self._plan
        now_s = rig.now_s()
        if self._has_recovered(ended_s):
            took_s = now_s - ended_s
            rig.note(Shown(Output.HOST, ended_s, now_s, self.subscriber.alarms()))
        elif now_s - ended_s > patience * self._unit_s:
            took_s = math.inf
            self._failed_recoveries += 1 if self.struck else _MOST_FAILED_RECOVERIES
        else:
            rig.after(self._unit_s / 4, self._await_recovery, ended_s, patience)
            return
        if self.struck or took_s == math.inf:
            rig.note(Recovery(ended_s, took_s))
        behind_s = plan.lasts * self._unit_s * self.struck / plan.faults - now_s
        rig.after(max(self._rng.uniform(0, 2 * plan.calm) * self._unit_s, behind_s), self._next_episode)

    def _has_recovered(self, ended_s: float) -> bool:
        """Every sensor has a new, live estimate on both protocols. The clocks vouch for their inputs, and are good."""
        setting = self._rig.setting
        for output in (Output.MQTT, Output.SPARKPLUG):
            for sensor in setting.sensors:
                seen = self.subscriber.latest.get((output, sensor))
                if not seen or seen.value is None or min(seen.label_s, seen.at_s) <= ended_s:
                    return False
                if sensor in CLOCKS and not (seen.quality == "good" and seen.value > setting.pace.clock(ended_s)):
                    return False
        return True

    def _await_backlog(self, since_s: float) -> None:
        rig = self._rig
        waited = (rig.now_s() - since_s) / self._unit_s
        # At any moment an outbox holds a few ticks whose acknowledgements are yet to be stored.
        if not self._waiting and waited > 10 and self._operator.backlog <= 100:
            rig.finish()
        elif waited > _PATIENCE:
            rig.note(Mishap(rig.now_s(), "the backlog was not sent in the end"))
            rig.finish()
        else:
            rig.after(self._unit_s, self._await_backlog, since_s)
