"""Nothing wrong or old is marked good, on any output."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from benchmarks.soak.checker.check import Check, none_of
from benchmarks.soak.checker.history import History, covered_s
from benchmarks.soak.record import Output, Record, Seen
from benchmarks.soak.schedule import Kind, Target
from benchmarks.soak.truth import CLOCKS, MODEL_ERRORS

TOLERANCE = 2.0  # Of a flow near 100: the models' 95% interval, which is twice the larger of their errors.
_FADE = 5.0  # `best` is uncertain early in a fade, until its bump is below half of the models' gross error.
_EXACT = 1e-6

_AGENT_STALLS = (Target.AGENT, Kind.FREEZE), (Target.AGENT, Kind.SUSPEND)
_BROKER_STALLS = (Target.BROKER, Kind.FREEZE), (Target.BROKER, Kind.CUT)
# Nothing can be recalled from a socket, so these delay what was on its way when they began, and only that.
_STALLS = {
    Output.MQTT: (*_AGENT_STALLS, *_BROKER_STALLS),
    Output.SPARKPLUG: (*_AGENT_STALLS, *_BROKER_STALLS),
    Output.HOST: (*_AGENT_STALLS, *_BROKER_STALLS),
    Output.SUBSCRIPTION: _AGENT_STALLS,
    Output.WRITE_BACK: (*_AGENT_STALLS, (Target.SERVER, Kind.FREEZE), (Target.SERVER, Kind.CUT)),
}


def checks(record: Record, history: History) -> Iterator[Check]:
    judge = _Judge(history)
    good = [seen for seen in record[Seen] if seen.quality == "good"]
    counts = Counter(seen.output for seen in good)
    silent = [f"nothing good on {output}" for output in history.setting.outputs if not counts[output]]
    yield Check("Good results seen", ", ".join(f"{output} {count:,}" for output, count in counts.items()), silent)

    yield none_of("Wrong, marked good", [seen for seen in good if judge.is_wrong(seen)], len(good))
    best = [seen for seen in record[Seen] if seen.best_quality == "good" and seen.sensor not in CLOCKS]
    yield none_of(
        "Wrong `best`, marked good", [seen for seen in best if judge.is_far(seen, seen.best, _FADE)], len(best)
    )
    for clock in CLOCKS:
        ages = [(judge.input_age_s(seen), seen) for seen in good if seen.sensor == clock and seen.label_s is not None]
        limit_s, unit_s = judge.oldest_s[clock], history.pace.unit_s
        oldest_s = max((age_s for age_s, _ in ages), default=0)
        remark = f"; oldest {oldest_s / unit_s:.2f}, limit {limit_s / unit_s:.3g}"
        if history.lags.all:
            oldest_s = max((seen.label_s - (seen.value or 0) for _, seen in ages), default=0)
            remark += f"; {oldest_s:.2f} with the plant's own lag"
        yield none_of(f"Old input, marked good: `{clock}`", [a for a in ages if a[0] > limit_s], len(ages), remark)
    live = [seen for seen in good if seen.live]
    late = [seen for seen in live if judge.is_late(seen, stalls_count=True)]
    old = [seen for seen in late if judge.is_late(seen, stalls_count=False)]
    held = Counter(seen.output for seen in late) - Counter(seen.output for seen in old)
    remark = "; held up on the way: " + (", ".join(f"{output} {count:,}" for output, count in held.items()) or "none")
    yield none_of("Old result, given as live and good", old, len(live), remark)

    ticks = defaultdict(dict)
    for seen in record[Seen]:
        if seen.label_s is not None and (seen.model or seen.value is not None):
            ticks[seen.sensor, seen.label_s].setdefault((seen.quality, seen.value), seen)
    differing = [[*said.values()] for (_, label_s), said in ticks.items() if len(said) > len(history.times_s(label_s))]
    yield none_of("Results on which outputs disagree", differing, len(ticks))


class _Judge:
    def __init__(self, history: History) -> None:
        self._history = history
        self._pace = pace = history.pace
        max_delay_s, period_s, scans_s = 1.5 * pace.unit_s, pace.period_s, 2 * pace.scan_s
        # `link_timeout`, `max_delay` and `stale_after`, and the plant's time to hand a value over.
        self.oldest_s = {
            "opcua_clock": 1.2 * pace.unit_s + scans_s + min(period_s / 4, 1),  # And its sampling.
            "mqtt_clock": max_delay_s + scans_s,
            "sparkplug_clock": max_delay_s + scans_s,
            "dated_clock": max(3 * period_s, 5) + max_delay_s,
        }
        # A tick may run up to a period after its label. A result then lasts as docs/results.md says.
        self._lasts_s = defaultdict(lambda: 2 * period_s + max(2, period_s / 2)) | {
            Output.MQTT: period_s + max_delay_s,
            Output.SPARKPLUG: 2 * period_s + max_delay_s,  # A birth gives the present result.
            Output.HOST: 2 * period_s + 2 * max_delay_s,
            Output.WRITE_BACK: max(period_s, 1),
        }
        self._errors = {history.setting.models[file]: error for file, error in MODEL_ERRORS.items()}
        self._is_sum = cache(self._is_sum)

    def is_wrong(self, seen: Seen) -> bool:
        pace = self._pace
        if seen.value is None:
            return True
        if seen.sensor in CLOCKS:
            taken_s = seen.value * pace.unit_s
            return not (0 <= taken_s <= self._newest_s(seen) and abs(pace.scanned_s(taken_s + 1e-3) - taken_s) < 1e-3)
        if seen.raw is not None and not self._is_sum(seen.label_s, seen.raw - self._errors.get(seen.model, math.inf)):
            return True
        return self.is_far(seen, seen.value)

    def is_far(self, seen: Seen, flow: float | None, more: float = 0) -> bool:
        if seen.label_s is None:
            stalls = self._history.spans(*_STALLS[seen.output]).meeting(seen.at_s - 3 * self._pace.unit_s, seen.at_s)
            times_s = [seen.at_s, *(began_s for began_s, _ in stalls)]
        else:
            times_s = self._history.times_s(seen.label_s)
        return flow is None or not any(abs(flow - self._pace.flow(at_s)) <= TOLERANCE + more for at_s in times_s)

    def input_age_s(self, seen: Seen) -> float:
        taken_s = (seen.value or 0) * self._pace.unit_s
        ticks_s = [at_s for at_s in self._history.times_s(seen.label_s) if at_s + self._pace.period_s >= taken_s]
        return min((at_s - taken_s - self._history.lag_s(taken_s, at_s) for at_s in ticks_s), default=0)

    def is_late(self, seen: Seen, *, stalls_count: bool) -> bool:
        history, lasts_s = self._history, self._lasts_s[seen.output]
        if seen.label_s is not None:
            times_s = history.times_s(seen.label_s)
        elif seen.sensor in CLOCKS:
            times_s, lasts_s = [(seen.value or 0) * self._pace.unit_s], lasts_s + self.oldest_s[seen.sensor]
        else:
            return False
        if seen.output in _STALLS:
            lasts_s += history.setting.transit_s
            if not stalls_count:
                return all(seen.at_s - made_s - self._held_s(seen, made_s) > lasts_s for made_s in times_s)
        return all(seen.at_s - made_s > lasts_s for made_s in times_s)

    def _held_s(self, seen: Seen, made_s: float) -> float:
        history, at_s = self._history, seen.at_s
        held = history.spans(*_STALLS[seen.output]).beginning(made_s, at_s) + history.lags.meeting(made_s, at_s)
        if seen.output is Output.SUBSCRIPTION:
            held += history.station_lags.meeting(made_s, at_s)
        elif seen.output is Output.HOST:
            # A PC that loses its power closes no socket, so the broker waits out 1.5 keep-alives of 5 units.
            reboots = history.spans((Target.AGENT, Kind.REBOOT)).beginning(made_s, at_s)
            held += [(began_s, began_s + 8.5 * self._pace.unit_s) for began_s, _ in reboots]
        return covered_s(held, made_s, at_s)

    def _newest_s(self, seen: Seen) -> float:
        if seen.label_s is None:
            return seen.at_s if seen.output in _STALLS else math.inf
        return max(self._history.times_s(seen.label_s), default=-math.inf) + self._pace.period_s + 1e-3

    def _is_sum(self, label_s: float, flow: float) -> bool:
        """Whether it is exactly 2·feed + dp, of values that the plant took at about the time of that tick."""
        pace = self._pace
        for tick_s in self._history.times_s(label_s):
            first_s = tick_s - self.oldest_s["mqtt_clock"]
            first_s -= self._history.lag_s(first_s - 30, tick_s)
            scans = range(math.ceil(first_s / pace.scan_s), math.floor((tick_s + pace.period_s) / pace.scan_s) + 1)
            feeds, dps = ([signal(scan * pace.scan_s) for scan in scans] for signal in (pace.feed, pace.dp))
            if any(abs(2 * feed + dp - flow) < _EXACT for feed in feeds for dp in dps):
                return True
        return False
