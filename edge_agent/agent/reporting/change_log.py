"""Logging what changed at a tick, within limits: a flapping tag or a lost server must not flood the journal."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import structlog

from edge_agent.core.alarms.alarm import Alarm, Event
from edge_agent.core.outcome import Tick
from edge_agent.core.result import Result
from edge_agent.core.results import Results
from edge_agent.durations import SECOND_NS
from edge_agent.tags import Quality, lost_link

MOST_LINES_AT_ONCE = 20
MOST_LINES_IN_WINDOW = 10
WINDOW_NS = 300 * SECOND_NS

_FIGURE = re.compile(r"(?<![\w.])-?[0-9][0-9.,e+]*")

log = structlog.get_logger()


@dataclass(slots=True)
class _Logged:
    quality: Quality | None = None
    reason: str | None = None
    window_ends_ns: int = 0
    lines: int = 0


class ChangeLog:
    def __init__(self) -> None:
        self._logged: dict[str, _Logged] = {}
        self._muted: set[str] = set()
        self._latest: dict[int, Results] = {}  # By period.

    def keep_only(self, sensors: Collection[str]) -> None:
        self._logged = {name: logged for name, logged in self._logged.items() if name in sensors}
        self._muted.intersection_update(sensors)
        self._latest.clear()

    def results(self, tick: Tick, now_ns: int) -> None:
        results, before = tick.results, self._latest.get(tick.frame.period_ns)
        self._latest[tick.frame.period_ns] = results
        places = results.roster.places
        due = {*_changed_places(before, results), *(places[name] for name in self._muted if name in places)}
        news = [result for result in map(results.__getitem__, sorted(due)) if self._is_news(result, now_ns)]
        links = [lost_link(result.reason) for result in news]
        for link, count in Counter(filter(None, links)).items():
            log.warning("qualities_changed_by_link", connection=link, sensors=count)
        changed = [result for result, link in zip(news, links, strict=True) if not link]
        for result in changed[:MOST_LINES_AT_ONCE]:
            if self._logged[result.sensor].lines > MOST_LINES_IN_WINDOW:
                log.warning("quality_flapping", sensor=result.sensor, reason=result.reason, note="muted for up to 5min")
            elif result.quality is Quality.GOOD:
                log.info("quality_changed", sensor=result.sensor, quality="good")
            else:
                write = log.warning if result.quality is Quality.BAD else log.info
                write("quality_changed", sensor=result.sensor, quality=result.quality.label, reason=result.reason)
        if rest := [result.quality for result in changed[MOST_LINES_AT_ONCE:]]:
            log.info("more_qualities_changed", **{quality.label: rest.count(quality) for quality in Quality})

    def alarms(self, alarms: Sequence[Alarm]) -> None:
        for (link, event), count in Counter((alarm.link, alarm.event) for alarm in alarms if alarm.link).items():
            write = log.warning if event is Event.RAISED else log.info
            write(f"link_alarm_{event}", connection=link, alarms=count)
        alarms = [alarm for alarm in alarms if not alarm.link]
        for alarm in alarms[:MOST_LINES_AT_ONCE]:
            fields = {"sensor": alarm.sensor, "cause": alarm.cause.value, "state": alarm.state.value}
            if alarm.event in (Event.RAISED, Event.REWORDED):
                log.warning(f"alarm_{alarm.event}", **fields, suspect=alarm.suspect, message=alarm.message)
            else:
                log.info(f"alarm_{alarm.event}", **fields)
        if len(alarms) > MOST_LINES_AT_ONCE:
            log.warning("more_alarms_changed", count=len(alarms) - MOST_LINES_AT_ONCE)

    def _is_news(self, result: Result, now_ns: int) -> bool:
        logged = self._logged.get(result.sensor) or self._logged.setdefault(result.sensor, _Logged())
        if result.quality is logged.quality and (
            result.reason == logged.reason or _gist(result.reason) == _gist(logged.reason)
        ):
            return False
        if now_ns >= logged.window_ends_ns:
            logged.window_ends_ns, logged.lines = now_ns + WINDOW_NS, 0
        if logged.lines > MOST_LINES_IN_WINDOW:
            return False
        logged.lines += 1
        # Once muted it holds no quality, so the state that it settles in is logged when the window ends.
        muted = logged.lines > MOST_LINES_IN_WINDOW
        logged.quality = None if muted else result.quality
        (self._muted.add if muted else self._muted.discard)(result.sensor)
        logged.reason = result.reason
        return True


def _changed_places(before: Results | None, results: Results) -> Iterable[int]:
    if before is None or before.roster != results.roster:
        return range(len(results))
    places: list[int] = np.flatnonzero(before.rows["quality"] != results.rows["quality"]).tolist()
    if before.reasons is not results.reasons:
        places += [place for place, _ in before.reasons.items() ^ results.reasons.items()]
    return places


def _gist(reason: str | None) -> str:
    """A reason without its figures, which may differ at every tick."""
    return _FIGURE.sub("", reason or "")
