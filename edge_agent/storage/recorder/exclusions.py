"""The periods in which a tag was not to be trusted, which retraining must leave out."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from edge_agent.core.outcome import Tick
from edge_agent.core.result import PROCESS, UNKNOWN, Drift, Health, Result
from edge_agent.core.results import Results

MAINTENANCE = "maintenance"
ALARM = "alarm"
SUSPECT = "suspect"
_WEIGHT = (SUSPECT, ALARM, MAINTENANCE)  # Of several reasons at once, the last is given.


class Exclusion(NamedTuple):
    """Both ends are included."""

    tag: str
    why: str
    first_ns: int
    last_ns: int


class Exclusions:
    """Follows the results, and remembers where each period that still lasts began."""

    def __init__(self) -> None:
        self._lasting: dict[str, list[Exclusion]] = {}  # By sensor.

    def extended_by(self, ticks: Iterable[Tick], hard_sensors: Mapping[str, str | None]) -> list[Exclusion]:
        """Each period that these ticks began or lengthened. A longer one replaces the one with the same start."""
        touched = {}
        for results in (tick.results for tick in ticks):
            before, places = self._lasting, results.roster.places
            self._lasting = {sensor: periods for sensor, periods in before.items() if sensor not in places}
            for result in map(results.__getitem__, _in_doubt(results)):
                lasting = before.get(result.sensor, ())
                for tag, why in _distrusted(result, hard_sensors.get(result.sensor)):
                    # A drift is noticed well after it began.
                    since_ns = result.suspect_since_ns if result.suspect == tag and why != MAINTENANCE else None
                    starts = [known.first_ns for known in lasting if known[:2] == (tag, why)]
                    first_ns = min([since_ns or result.time_ns, result.time_ns, *starts])
                    touched[tag, why, first_ns] = period = Exclusion(tag, why, first_ns, result.time_ns)
                    self._lasting.setdefault(result.sensor, []).append(period)
        return list(touched.values())


class Marks:
    """Which of some tags are excluded, and why, at times that are asked in rising order."""

    def __init__(self, exclusions: Iterable[Exclusion], tags: Collection[str]) -> None:
        self._coming = sorted((found for found in exclusions if found.tag in tags), key=lambda found: -found.first_ns)
        self._lasting: list[Exclusion] = []
        self.tags = {found.tag for found in self._coming}
        self.rows: Counter[str] = Counter()

    def at(self, time_ns: int) -> dict[str, str]:
        while self._coming and self._coming[-1].first_ns <= time_ns:
            self._lasting.append(self._coming.pop())
            self._lasting.sort(key=lambda found: _WEIGHT.index(found.why))
        self._lasting = [found for found in self._lasting if found.last_ns >= time_ns]
        marks = {found.tag: found.why for found in self._lasting}
        self.rows.update(marks.keys())
        return marks


def _in_doubt(results: Results) -> list[int]:
    """The places of those that may give a reason for `_distrusted`."""
    flagged = (results.rows["drift"] == Drift.ALARM.code) | (results.rows["health"] == Health.CHECK_FUNCTION.code)
    return sorted({*np.flatnonzero(flagged).tolist(), *results.suspects})


def _distrusted(result: Result, hard_sensor: str | None) -> list[tuple[str, str]]:
    found = []
    if result.suspect is not None and result.suspect not in (PROCESS, UNKNOWN):
        found.append((result.suspect, SUSPECT))
    if hard_sensor is not None:
        if result.drift is Drift.ALARM:
            found.append((hard_sensor, ALARM))
        if result.health is Health.CHECK_FUNCTION:
            found.append((hard_sensor, MAINTENANCE))
    return found
