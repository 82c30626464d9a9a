"""A soft sensor's results and alarms as the metrics of a Sparkplug device."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import compress, count
from operator import ne, or_
from typing import Any, NamedTuple

from edge_agent.core.alarms.alarm import Cause
from edge_agent.core.result import FIELDS, Kind, Result, Unit
from edge_agent.durations import to_ns
from edge_agent.plugins.mqtt.sparkplug.schema import QUALITY, DataType, Payload, QualityCode
from edge_agent.ports import SensorInfo

Fields = Mapping[str, Any]
"""The published form of a result or an alarm."""
State = tuple[tuple[Any, ...], tuple[int | None, ...]]
"""The value and the quality code of each metric of a set."""


class Metric(NamedTuple):
    name: str
    field: str
    datatype: DataType
    quality_field: str | None = None
    unit: Unit | None = None


def _result_metrics() -> Iterator[Metric]:
    """The time and the sensor are the payload's own, so the estimate comes first."""
    for field in FIELDS[2:]:
        datatype = DataType.DOUBLE if field.kind is Kind.NUMBER else DataType.STRING
        yield Metric(field.title, field.name, datatype, field.quality, field.unit)
        if field.name == "drift":
            yield Metric("DriftAlarm", "drift_alarm", DataType.BOOLEAN)


class MetricSet:
    """The metrics that one result, or one alarm change, gives."""

    def __init__(self, metrics: Iterable[Metric], first_place: int) -> None:
        self.metrics, self.first_place = tuple(metrics), first_place
        self._fields = [metric.field for metric in self.metrics]
        self._quality_fields = [metric.quality_field or "" for metric in self.metrics]

    def state(self, fields: Fields) -> State:
        """A result that an earlier release stored lacks the fields that came later. They have no value, and are bad."""
        if "drift" in fields:
            fields = {**_ADDED_QUALITIES, **fields, "drift_alarm": fields["drift"] == "alarm"}
        return tuple(map(fields.get, self._fields)), tuple(map(_CODES.get, map(fields.get, self._quality_fields)))


def _alarm_metrics(cause: Cause) -> Iterator[Metric]:
    yield Metric(f"Alarms/{cause}/State", "state", DataType.STRING)
    yield Metric(f"Alarms/{cause}/Active", "active", DataType.BOOLEAN)
    yield Metric(f"Alarms/{cause}/Message", "message", DataType.STRING)


RESULT_METRICS = MetricSet(_result_metrics(), 0)
ALARM_METRICS: dict[Cause, MetricSet] = {}
_DEVICE_METRICS = len(RESULT_METRICS.metrics)
for _cause in Cause:
    ALARM_METRICS[_cause] = MetricSet(_alarm_metrics(_cause), _DEVICE_METRICS)
    _DEVICE_METRICS += len(ALARM_METRICS[_cause].metrics)
NO_RESULT: Fields = {
    name: value
    for field, (name, value) in zip(FIELDS, Result.absent(0, "", "", "no result yet").fields().items(), strict=True)
    if value and not field.ages
}

_ADDED_QUALITIES = {field.quality: "bad" for field in FIELDS if field.quality}
# Sparkplug has no code for uncertain, and it must not pass for good.
_CODES: Mapping[Any, int] = {
    "good": QualityCode.GOOD.value,
    "uncertain": QualityCode.STALE.value,
    "bad": QualityCode.BAD.value,
}
_VALUE_FIELDS = {DataType.DOUBLE: "double_value", DataType.BOOLEAN: "boolean_value", DataType.STRING: "string_value"}


class Device:
    """Remembers what it last said live, since Sparkplug reports changes only."""

    __slots__ = ("_first_alias", "_info", "_said")

    def __init__(self, number: int, info: SensorInfo | None) -> None:
        self._first_alias = 1 + number * _DEVICE_METRICS
        self._info = info
        self._said: dict[int, State] = {}  # By the first place of each set.

    def add_birth(self, payload: Any, metrics: MetricSet, fields: Fields) -> None:
        self._said[metrics.first_place] = state = metrics.state(fields)
        start = len(payload.metrics)
        self._add(payload, metrics, state, range(len(metrics.metrics)), fields)
        for added, metric in zip(payload.metrics[start:], metrics.metrics, strict=True):
            added.name = metric.name
            if self._info and self._info.unit and metric.unit in (Unit.READING, Unit.DIFFERENCE):
                _add_property(added, "engUnit", type=DataType.STRING, string_value=self._info.unit)
            if self._info and metric.quality_field and metric.unit is Unit.READING:
                _add_property(added, "engLow", type=DataType.DOUBLE, double_value=self._info.range_low)
                _add_property(added, "engHigh", type=DataType.DOUBLE, double_value=self._info.range_high)

    def add_live(self, payload: Any, metrics: MetricSet, fields: Fields) -> None:
        said, state = self._said[metrics.first_place], metrics.state(fields)
        self._said[metrics.first_place] = state
        changed = list(map(ne, said[0], state[0]))
        if said[1] != state[1]:
            changed = list(map(or_, changed, map(ne, said[1], state[1])))
        # The estimate goes out at every tick, so that its timestamp is a heartbeat.
        changed[0] |= metrics is RESULT_METRICS
        self._add(payload, metrics, state, compress(count(), changed), fields)

    def add_historical(self, payload: Any, metrics: MetricSet, fields: Fields) -> None:
        start = len(payload.metrics)
        self._add(payload, metrics, metrics.state(fields), range(len(metrics.metrics)), fields)
        for added in payload.metrics[start:]:
            added.is_historical = True

    def _add(self, payload: Any, metrics: MetricSet, state: State, places: Iterable[int], fields: Fields) -> None:
        time_ms = _time_ms(fields.get("time")) or payload.timestamp
        (values, codes), first_alias, add = state, self._first_alias + metrics.first_place, payload.metrics.add
        for place in places:
            datatype, value, added = metrics.metrics[place].datatype, values[place], add()
            added.MergeFromString(_steady_part(time_ms, datatype, codes[place], value is None))
            added.alias = first_alias + place
            if value is not None:
                plain = value.encode(errors="replace") if isinstance(value, str) else value
                setattr(added, _VALUE_FIELDS[datatype], plain)


@lru_cache(maxsize=64)
def _steady_part(time_ms: int, datatype: DataType, code: int | None, is_null: bool) -> bytes:
    """What many metrics of a tick have in common. protobuf reads it in a fraction of the time that setting it takes."""
    # The datatype is optional after the birth, but Eclipse Tahu's JavaScript decoder reads no value without it.
    metric = Payload().metrics.add(timestamp=time_ms, datatype=datatype, is_null=is_null or None)
    if code is not None:
        _add_property(metric, QUALITY, type=DataType.INT32, int_value=code)
    return bytes(metric.SerializeToString())


def _add_property(metric: Any, key: str, **value: Any) -> None:
    metric.properties.keys.append(key)
    metric.properties.values.add(**value)


@lru_cache(maxsize=8)
def _time_ms(written: str | None) -> int:
    return max(to_ns(datetime.fromisoformat(written)) // 1_000_000, 0) if written else 0
