"""Feeding tables to the engine, a stretch at a time, so that memory does not grow with the number of sensors."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_agent.core import reasons
from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.engine import Engine
from edge_agent.core.outcome import Notice, Outcome
from edge_agent.core.point import Point
from edge_agent.core.records import Records, joined
from edge_agent.core.result import Row
from edge_agent.core.settings import SensorSettings
from edge_agent.core.shadow import ShadowScore
from edge_agent.core.tick.codes import Why
from edge_agent.historian.table import Table
from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.replay.evidence import arrivals
from edge_agent.tags import Quality

# Few enough that a stretch's arrays are made in the last one's memory. Many sensors need more, for their overheads.
_ROWS_PER_STRETCH, _MOST_GROWTH = 25_000, 20


@dataclass(frozen=True, slots=True, eq=False)
class Trace:
    """One sensor's results over a stretch of ticks."""

    settings: SensorSettings
    time_ns: Ints
    rows: Records  # Of `Row`.
    alarms: Sequence[Alarm]
    notices: Sequence[Notice]
    arrivals: int = 0  # The samples that the history had for it, where they can be counted.
    shadow: ShadowScore | None = None  # Its score up to the end of this stretch.

    @property
    def reason_codes(self) -> Ints:
        """Equal where two rows have the same reason, so that `reason_of` need word each only once."""
        codes: Ints = self.rows["why_tag"] * len(Why) + self.rows["why"]
        return codes

    @classmethod
    def joined(cls, traces: Sequence["Trace"]) -> "Trace":
        return cls(
            traces[0].settings,
            np.concatenate([trace.time_ns for trace in traces]),
            joined(Row, [trace.rows for trace in traces]),
            [alarm for trace in traces for alarm in trace.alarms],
            [notice for trace in traces for notice in trace.notices],
            sum(trace.arrivals for trace in traces),
            traces[-1].shadow,
        )


def reason_of(settings: SensorSettings, code: int) -> str:
    """One of `Trace.reason_codes` in words; empty for a good row."""
    index, why = divmod(code, len(Why))
    return reasons.reason(settings, settings.tags_of(settings.model), Why(why), index, {}) if why else ""


def stretches(sensors: Sequence[SensorSettings], tables: Sequence[Table]) -> Iterator[list[Trace]]:
    """A trace for each sensor, stretch after stretch in time order. There is one table for each period."""
    engine, arrived = Engine(sensors), {}
    for settings in sensors:
        table = next(table for table in tables if table.period_ns == settings.model.period_ns)
        for tag in settings.all_tags():
            table.index(tag)
        arrived[settings.name] = arrivals(table, settings.reference.tag) if settings.reference else None
    ticks = max(_ROWS_PER_STRETCH * min(len(sensors) // 10 + 1, _MOST_GROWTH) // len(sensors), 1)
    edges_ns = max(tables, key=len).time_ns[ticks::ticks]
    bounds = [[0, *np.searchsorted(table.time_ns, edges_ns), len(table)] for table in tables]
    for stretch in range(len(edges_ns) + 1):
        traces = []
        for table, bound in zip(tables, bounds, strict=True):
            part = slice(bound[stretch], bound[stretch + 1])
            # Copies are row-major and writable, the one kind of array that the tick is compiled for.
            block = table.values[part].copy(), table.qualities[part].copy(), table.time_ns[part].copy()
            for point in engine.points_for(table.period_ns, table.tags):
                traces.append(_run(point, table, part, block, arrived[point.settings.name]))
        yield traces


def _run(
    point: Point, table: Table, part: slice, block: tuple[Floats, NDArray[np.int8], Ints], arrived: Flags | None
) -> Trace:
    """`block` is that part of the table, and `arrived` is for all of it."""
    settings, (values, qualities, time_ns) = point.settings, block
    sampled = None if arrived is None else arrived[part]
    if sampled is not None and settings.reference and settings.reference.tag not in settings.tags_of(settings.model):
        # A value that shows only later, as after a gap, would be compared with the estimate of the wrong time.
        qualities = qualities.copy()
        qualities[~sampled, table.index(settings.reference.tag)] = Quality.BAD
    ticks = np.searchsorted(table.time_ns, settings.calibrated_ns)
    calibrated_ns = table.time_ns[ticks[(part.start <= ticks) & (ticks < part.stop)]].tolist()
    rows = point.replay(values, qualities, time_ns, sampled, calibrated_ns, events := Outcome([], []))
    count = 0 if sampled is None else int(sampled.sum())
    return Trace(settings, time_ns, rows, *events, arrivals=count, shadow=copy(point.score))


def replay(settings: SensorSettings, table: Table) -> Trace:
    """One sensor over a whole table."""
    return Trace.joined([trace for (trace,) in stretches([settings], [table])])
