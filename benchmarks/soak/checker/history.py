"""When which fault stood, and what the agent's clock said."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cache

from benchmarks.soak.record import Action, Lag, Outage, Record, Setting
from benchmarks.soak.schedule import ENDS_A_LIFE, Kind, Target

CHECKPOINT_EVERY = 10


class Spans:
    def __init__(self, spans: Iterable[Outage | Lag]) -> None:
        self.all = sorted((span.began_s, span.ended_s) for span in spans)
        self._longest_s = max((ended_s - began_s for began_s, ended_s in self.all), default=0)

    def beginning(self, from_s: float, to_s: float) -> list[tuple[float, float]]:
        return self.all[bisect_left(self.all, (from_s,)) : bisect_right(self.all, (to_s, math.inf))]

    def meeting(self, from_s: float, to_s: float) -> list[tuple[float, float]]:
        return [span for span in self.beginning(from_s - self._longest_s, to_s) if span[1] >= from_s]


def covered_s(spans: Iterable[tuple[float, float]], from_s: float, to_s: float) -> float:
    total_s = 0.0
    for began_s, ended_s in sorted(spans):
        total_s += max(min(ended_s, to_s) - max(began_s, from_s), 0)
        from_s = max(from_s, ended_s)
    return total_s


class History:
    def __init__(self, record: Record) -> None:
        (self.setting,) = record[Setting]
        self.pace = self.setting.pace
        self.lags, self.station_lags, self._agent_lags = (
            Spans(lag for lag in record[Lag] if lag.who == who) for who in ("plant", "station", "agent")
        )
        self.reloads = Spans(Lag(one.asked_s, one.answered_s) for one in record[Action] if one.command == "reload")
        self._outages = record[Outage]
        self._steps = [outage for outage in self._outages if outage.kind is Kind.STEP]
        self._longest_step_s = max((abs(step.step_s) for step in self._steps), default=0)
        self._step_at = {step.began_s: step.step_s for step in self._steps}
        self.spans, self.times_s = cache(self._spans), cache(self._times_s)
        self.kills = self.spans((Target.AGENT, Kind.KILL), (Target.AGENT, Kind.REBOOT))
        self.deaths = self.spans(*((Target.AGENT, kind) for kind in ENDS_A_LIFE))
        self.full_disk = self.spans((Target.DISK, Kind.FULL))

    def _spans(self, *faults: tuple[Target, Kind] | Target) -> Spans:
        return Spans(one for one in self._outages if one.target in faults or (one.target, one.kind) in faults)

    def _times_s(self, label_s: float) -> list[float]:
        """The true times at which the agent's clock may have read so. A tick may be due just before it sees a step."""
        steps, margin_s = self.spans(Target.CLOCK), 2 * self.pace.period_s
        reach_s = self._longest_step_s + margin_s
        near = steps.meeting(label_s - reach_s, label_s + reach_s)
        times_s = [
            at_s
            for began_s, ended_s in near
            if began_s - margin_s <= (at_s := label_s - self._step_at[began_s]) <= ended_s + margin_s
        ]
        if not any(began_s + margin_s < label_s < ended_s - margin_s for began_s, ended_s in near):
            times_s.append(label_s)
        return sorted(times_s)

    def is_set_back_over(self, label_s: float) -> bool:
        reach_s = self._longest_step_s + self.pace.period_s
        for began_s, ended_s in self.spans(Target.CLOCK).meeting(label_s - reach_s, label_s + reach_s):
            step_s = self._step_at[began_s]
            low_s, high_s = (began_s + step_s, began_s) if step_s < 0 else (ended_s, ended_s + step_s)
            if low_s - self.pace.period_s <= label_s <= high_s + self.pace.period_s:
                return True
        return False

    def lag_s(self, from_s: float, to_s: float) -> float:
        return covered_s(self.lags.meeting(from_s, to_s), from_s, to_s)

    def unstarved_s(self, from_s: float, to_s: float) -> float:
        """Less what the agent waited for a core. That excuses slowness, and never an old number."""
        return to_s - from_s - covered_s(self._agent_lags.meeting(from_s, to_s), from_s, to_s)

    def comes_within(self, faults: Spans, at_s: float, working_s: float) -> bool:
        """Whether one of them began before the agent and its disk had worked for so long."""
        stalls = self.spans((Target.AGENT, Kind.FREEZE), (Target.AGENT, Kind.SUSPEND), (Target.DISK, Kind.HANG))
        if self.spans(Target.CLOCK, (Target.AGENT, Kind.SUSPEND)).meeting(at_s - self.pace.period_s, at_s):
            working_s += self.pace.period_s  # The next tick may be late, since timers see neither.
        for began_s, _ in faults.beginning(at_s, math.inf)[:1]:
            idle = [*stalls.meeting(at_s, began_s), *self._agent_lags.meeting(at_s, began_s)]
            return began_s - at_s - covered_s(idle, at_s, began_s) <= working_s
        return False

    def fills_by(self, at_s: float) -> bool:
        """Whether the disk was full before it had worked off what it was given by then."""
        return self.comes_within(self.full_disk, at_s, self.setting.storing_s)

    def dies_unsaved(self, at_s: float, saving_s: float, retry_s: float, *, by_reload: bool = False) -> bool:
        """Whether what the agent had in memory then was gone before a disk can have taken it."""
        while not self.comes_within(self.kills, at_s, saving_s):
            full = [span for span in self.full_disk.meeting(at_s, at_s) if span[1] > at_s]
            if not full and not self.comes_within(self.full_disk, at_s, saving_s):
                return False
            _, free_s = (full or self.full_disk.beginning(at_s, math.inf))[0]
            if self.deaths.meeting(at_s, free_s) or (by_reload and self.reloads.meeting(at_s, free_s)):
                return True
            at_s, saving_s = free_s, retry_s
        return True
