"""The plant's MQTT publisher and Sparkplug node, and the faults of their values."""

import json

from benchmarks.soak import sparkplug
from benchmarks.soak.rig import Rig
from benchmarks.soak.schedule import Kind, Target
from benchmarks.soak.sparkplug import Metric
from benchmarks.soak.truth import FIELD_NODE, GROSS_ERROR, GROUP, disowned

_TOPIC = f"spBv1.0/{GROUP}/{{}}/{FIELD_NODE}"
_LAB_EVERY = 70
_OLD = 100  # Older than the agent's clock is ever set back.


class Field:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._pace = rig.setting.pace
        self._faults: dict[Target, Kind] = {}
        self._publisher = rig.client(None, None, None)
        will = _TOPIC.format("NDEATH"), sparkplug.encode(0, None, [Metric("bdSeq", 0, 0)])
        self._node = rig.client(will, _TOPIC.format("NCMD"), self._ask_for_birth)
        self._retained_on = self._born_on = self._seq = self._labs = 0
        self._old_due: set[Target] = set()

    def begin(self, target: Target, kind: Kind) -> None:
        self._faults[target] = kind
        if kind is Kind.OLD:
            self._old_due.add(target)
        elif kind is Kind.KILL:
            self._node.hang_up()

    def end(self, target: Target) -> None:
        if self._faults.pop(target) is Kind.KILL:
            self._node.come_back()

    def scan(self) -> None:
        pace, now_s = self._pace, self._rig.now_s()
        at_s = pace.scanned_s(now_s)
        self._rig.after(at_s + 1.01 * pace.scan_s - now_s, self.scan)
        if self._publisher.connected:
            self._publish(at_s)
        if self._node.connected:
            self._report(at_s)

    def _publish(self, at_s: float) -> None:
        pace, publish = self._pace, self._publisher.publish
        # The first is retained, so that the broker has an old value to offer. None has a time.
        retain, self._retained_on = self._retained_on != self._publisher.connections, self._publisher.connections
        publish("plant/mill", json.dumps({"clock": pace.clock(at_s)}).encode(), retain)
        if (fault := self._faults.get(Target.HARD_SENSOR)) is not Kind.SILENCE:
            publish("plant/meter", b"%r" % (pace.flow(at_s) + GROSS_ERROR * (fault is Kind.WRONG)))
        if (labs := int(pace.clock(at_s) / _LAB_EVERY)) != self._labs:
            self._labs = labs
            publish("plant/lab", b"%r" % pace.flow(at_s))

        def dated(value: object, taken_s: float, quality: str) -> None:
            publish("plant/dated", json.dumps({"v": value, "t": self._ms(taken_s), "q": quality}).encode())

        match self._faults.get(Target.PUBLISHER):
            case Kind.BAD:
                dated(disowned(pace.clock(at_s)), at_s, "bad")
            case Kind.GARBAGE:
                dated("NaN", at_s, "good")
            case Kind.OLD | None:
                dated(pace.clock(at_s), at_s, "good")
        if old_s := self._old_s(Target.PUBLISHER, at_s):
            dated(pace.clock(old_s), old_s, "good")

    def _report(self, at_s: float) -> None:
        pace, time_ms, fault = self._pace, self._ms(at_s), self._faults.get(Target.NODE)
        clock = Metric("clock", pace.clock(at_s), time_ms)
        if fault is Kind.BAD:
            clock = Metric("clock", disowned(clock.value), time_ms, quality=0)
        metrics = [clock, Metric("dp", pace.dp(at_s) + GROSS_ERROR * (Target.INPUT in self._faults), time_ms)]
        if self._born_on != self._node.connections:
            self._born_on, self._seq = self._node.connections, 0
            self._say("NBIRTH", time_ms, [Metric("bdSeq", 0, time_ms), Metric("Node Control/Rebirth", False, time_ms)])
            self._say("DBIRTH", time_ms, metrics)
        elif fault is Kind.GARBAGE:
            self._node.publish(_TOPIC.format("DDATA") + "/Mill", b"\xff\xff\xff")
        elif fault is Kind.GAP:
            # The news that the clock has failed is lost, and only `seq` tells.
            self._seq += 1
            self._say("DDATA", time_ms, metrics[1:])
        else:
            self._say("DDATA", time_ms, metrics)
        if old_s := self._old_s(Target.NODE, at_s):
            self._say("DDATA", time_ms, [Metric("clock", pace.clock(old_s), self._ms(old_s), historical=True)])

    def _say(self, kind: str, time_ms: int, metrics: list[Metric]) -> None:
        topic = _TOPIC.format(kind) + ("/Mill" if kind[0] == "D" else "")
        self._node.publish(topic, sparkplug.encode(time_ms, self._seq % 256, metrics))
        self._seq += 1

    def _ask_for_birth(self) -> None:
        self._born_on = 0

    def _old_s(self, target: Target, at_s: float) -> float | None:
        """Once for each fault, since a run of them is rightly taken for a clock that was set back."""
        if target not in self._old_due:
            return None
        self._old_due.remove(target)
        return at_s - _OLD * self._pace.unit_s

    def _ms(self, at_s: float) -> int:
        return round((self._rig.setting.epoch_s + at_s) * 1000)
