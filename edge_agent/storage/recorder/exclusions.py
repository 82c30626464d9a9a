"""The periods in which a tag was not to be trusted, which retraining must leave out."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from edge_agent.core.result import PROCESS, UNKNOWN, Drift, Health, Result
from edge_agent.core.tick import Tick

MAINTENANCE = "maintenance"
ALARM = "alarm"
SUSPECT = "suspect"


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
        for tick in ticks:
            for result in tick.results:
                lasting = self._lasting.pop(result.sensor, ())
                for tag, why in _distrusted(result, hard_sensors.get(result.sensor)):
                    # A drift is noticed well after it began.
                    since_ns = result.suspect_since_ns if result.suspect == tag and why != MAINTENANCE else None
                    starts = [known.first_ns for known in lasting if known[:2] == (tag, why)]
                    first_ns = min([since_ns or result.time_ns, result.time_ns, *starts])
                    touched[tag, why, first_ns] = period = Exclusion(tag, why, first_ns, result.time_ns)
                    self._lasting.setdefault(result.sensor, []).append(period)
        return list(touched.values())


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
