"""What a soft sensor says at a tick."""

from enum import StrEnum
from typing import NamedTuple

from edge_agent.durations import format_time
from edge_agent.tags import Quality

PROCESS = "process"
UNKNOWN = "unknown"


class Drift(StrEnum):
    OK = "ok"
    ALARM = "alarm"
    SUSPENDED = "suspended"


class BestSource(StrEnum):
    HARD = "hard"
    ESTIMATE = "estimate"


class Health(StrEnum):
    """NAMUR NE 107, for the measuring point as a whole: the soft sensor and its hard sensor."""

    NORMAL = "normal"
    FAILURE = "failure"
    CHECK_FUNCTION = "check_function"
    OFF_SPEC = "off_spec"
    MAINTENANCE_REQUIRED = "maintenance_required"


class Result(NamedTuple):
    """One soft sensor at one tick. A number is finite or None, never NaN."""

    time_ns: int
    sensor: str
    value: float | None  # The estimate, corrected by reference samples; None exactly while quality is bad.
    quality: Quality
    reason: str | None
    low: float | None
    high: float | None
    hard: float | None
    drift: Drift
    suspect: str | None  # A tag's name, PROCESS or UNKNOWN.
    model: str
    raw: float | None = None  # The estimate before that correction.
    residual: float | None = None  # Hard sensor minus estimate, filtered.
    limit: float | None = None  # The size of residual that raises the drift alarm.
    suspect_error: float | None = None  # How much too high the suspect reads, in its own unit.
    suspect_since_ns: int | None = None
    best: float | None = None  # The hard sensor while it is healthy, else the estimate.
    best_quality: Quality = Quality.BAD
    best_source: BestSource | None = None
    health: Health = Health.FAILURE

    def fields(self) -> dict[str, str | float | None]:
        """The published form: the keys of an MQTT message and the columns of a replay."""
        return {
            "time": format_time(self.time_ns),
            "sensor": self.sensor,
            "value": self.value,
            "quality": self.quality.label,
            "reason": self.reason,
            "low": self.low,
            "high": self.high,
            "hard": self.hard,
            "drift": self.drift,
            "suspect": self.suspect,
            "model": self.model,
            "raw": self.raw,
            "residual": self.residual,
            "limit": self.limit,
            "suspect_error": self.suspect_error,
            "suspect_since": None if self.suspect_since_ns is None else format_time(self.suspect_since_ns),
            "best": self.best,
            "best_quality": self.best_quality.label,
            "best_source": self.best_source,
            "health": self.health,
        }
