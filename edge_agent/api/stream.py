"""One soft sensor that Python code steps, with a dictionary of tags in each period."""

import math
from collections.abc import Mapping
from datetime import UTC
from numbers import Real
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.core.result import BLANK_FIELDS, QUALITY_FIELDS, TIME_FIELDS, Result
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import SECOND_NS, format_duration, parse_time_ns, to_datetime
from edge_agent.errors import InputError
from edge_agent.historian.names import split_unit
from edge_agent.historian.words import SWITCH_STATES
from edge_agent.tags import Quality

_LABELS = [quality.label for quality in Quality]


class Stream:
    """One soft sensor, stepped by the caller once in each period."""

    def __init__(self, settings: SensorSettings) -> None:
        self._engine, self._tags, self._period_ns = Engine([settings]), settings.all_tags(), settings.model.period_ns
        self._pick = itemgetter(*self._tags, self._tags[0])  # With one more, it gives a tuple even for one tag.
        self._numbers, self._qualities = np.zeros(len(self._tags)), np.zeros(len(self._tags), np.int8)
        self._last_ns: int | None = None
        self._dated = False
        self._reference = settings.reference.tag if settings.reference else None
        self._stamps_ns: dict[str, int] = {}
        self.notes: list[str] = []  # Why the latest step's reference sample was refused, if it was.

    def step(self, values: Mapping[Any, object], time: object = None) -> SimpleNamespace:
        """The result fields, named as in a replay. A tag that is left out, or is not a finite number, is bad.

        `time` is a datetime (UTC if it has no zone), ISO text or seconds. Without it, one period has passed.
        """
        qualities, reasons = self._read(values)
        is_first, time_ns = self._last_ns is None, self._advance(time)
        if self._reference is not None:
            self._stamp(self._reference, time_ns, is_given=not qualities[self._tags.index(self._reference)])
            if is_first and not self._stamps_ns:
                self._engine.point(None).arrivals.expect_new()
        frame = Frame(
            time_ns, time_ns, self._period_ns, self._tags, self._numbers, qualities, reasons, 0, self._stamps_ns
        )
        tick = self._engine.step(frame)
        if tick.notices or self.notes:
            self.notes = [str(notice.details["why"]) for notice in tick.notices if notice.event == "sample_refused"]
        return self._published(tick.results[0])

    def _read(self, values: Mapping[Any, Any]) -> tuple[NDArray[np.int8], dict[str, str]]:
        """Fill the numbers, and return their qualities and reasons. No frame outlives its step here."""
        if type(values) is dict:
            try:
                given = self._pick(values)
                if math.isfinite(math.fsum(given)):
                    self._numbers[:] = given[:-1]
                    return self._qualities, {}
            except (KeyError, TypeError, ValueError, OverflowError):
                pass  # Not every tag is there as a finite number.
        if not hasattr(values, "items"):
            raise InputError(f'step takes each tag by name, as in {{"{self._tags[0]}": 41.2}}, not {values!r:.60}.')
        named = dict(values.items())
        if not all(tag in named for tag in self._tags):  # Perhaps named as a column would be.
            named = {split_unit(str(name).strip())[0]: value for name, value in named.items()} | named
        self._numbers[:] = [_number(named.get(tag)) for tag in self._tags]
        reasons = {tag: "was not given" for tag in self._tags if tag not in named}
        return np.isnan(self._numbers) * np.int8(Quality.BAD), reasons

    def _published(self, result: Result) -> SimpleNamespace:
        fields = vars(published := SimpleNamespace())
        fields |= BLANK_FIELDS
        fields.update(zip(BLANK_FIELDS, result))  # noqa: B905
        for name in QUALITY_FIELDS:
            fields[name] = _LABELS[fields[name]]
        for name in TIME_FIELDS:
            if (instant_ns := fields[name]) is not None:
                fields[name] = to_datetime(instant_ns) if self._dated else instant_ns / SECOND_NS
        return published

    def _stamp(self, tag: str, time_ns: int, *, is_given: bool) -> None:
        """A value is a new sample if it has changed, or if the step before had none."""
        self._stamps_ns = (self._stamps_ns or {tag: time_ns}) if is_given else {}

    def _advance(self, time: object) -> int:
        if time is None:
            time_ns = 0 if self._last_ns is None else self._last_ns + self._period_ns
        else:
            time_ns = _instant_ns(time)
            # The model's lags are counted in ticks, so extra steps would give wrong estimates that look good.
            if self._last_ns is not None and time_ns - self._last_ns < self._period_ns / 2:
                raise InputError(
                    f"The time {time} is {(time_ns - self._last_ns) / SECOND_NS:g} s after the last step. Step once"
                    f" every {format_duration(self._period_ns)}, in order of time, or start a new stream."
                )
            self._dated = not isinstance(time, Real)
        self._last_ns = time_ns
        return time_ns


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return SWITCH_STATES.get(str(value).strip().lower(), math.nan)
    return number if math.isfinite(number) else math.nan


def _instant_ns(time: object) -> int:
    try:
        time_ns = round(float(time) * 1e6) * 1000 if isinstance(time, Real) else parse_time_ns(str(time), UTC)
        if abs(time_ns) < 2**62.8:
            return time_ns
    except (ValueError, OverflowError):
        pass
    raise InputError(f'{time!r} is not a time. Give a datetime, text such as "2026-03-14 08:00:00", or seconds.')
