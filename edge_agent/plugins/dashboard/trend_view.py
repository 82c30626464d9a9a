"""A sensor's trend: for each step, the mean and the extremes, how much of it had no value, and the alarms raised."""

import math

import numpy as np

from edge_agent.core.alarms.alarm import Alarm, Cause, Event
from edge_agent.core.envelope import LINES, Envelope
from edge_agent.durations import MILLISECOND_NS, format_time
from edge_agent.kernels import Floats
from edge_agent.plugins.dashboard import condition
from edge_agent.plugins.dashboard.board import Board, Track
from edge_agent.plugins.dashboard.pacing import Pacer, slices
from edge_agent.plugins.dashboard.questions import Json
from edge_agent.ports import Archive

MOST_STEPS = 1200
# From a minute on, each is a multiple of a step in which the recorder keeps summaries.
_STEPS_MS = (
    *(1, 10, 20, 50, 100, 200, 500),
    *(1000 * seconds for seconds in (1, 2, 5, 10, 15)),
    *(60_000 * minutes for minutes in (1, 2, 3, 5, 10, 20, 30, 60, 120, 180, 240, 360, 720)),
)
_BOUNDS = {"low": "low_least", "high": "high_most", "limit": "limit_most"}
_LATEST_MS = 2**62 // MILLISECOND_NS
_ROUNDING = 2e-6  # Of a stored sum.


class TrendView:
    def __init__(self, board: Board, archive: Archive, pacer: Pacer, archive_pacer: Pacer) -> None:
        self._board = board
        self._archive = archive
        self._pacer = pacer
        self._archive_pacer = archive_pacer

    async def trend(self, track: Track, start_ms: int, end_ms: int, least_step_ms: int) -> Json:
        """As columns. Steps count from 1970, so a page can add to what it has."""
        name, period_ns = track.info.name, track.info.period_ns
        start_ms, end_ms = min(start_ms, _LATEST_MS), min(end_ms, _LATEST_MS)
        least_ms = min(max(least_step_ms, (end_ms - start_ms) // MOST_STEPS), _LATEST_MS // MOST_STEPS)
        step_ms = next((ms for ms in _STEPS_MS if ms >= least_ms), least_ms + -least_ms % _STEPS_MS[-1])
        start_ns, end_ns, step_ns = (ms * MILLISECOND_NS for ms in (start_ms - start_ms % step_ms, end_ms, step_ms))
        envelope, raised = Envelope.empty(step_ns), list[Alarm]()
        recent = self._board.recent(track)
        if not (recent and recent[0].time_ns <= start_ns and name in recent[0].roster.places):
            async with self._archive_pacer.turn():
                envelope = await self._archive.trend(name, start_ns, end_ns, step_ns)
                raised += await self._archive.raised(name, start_ns, end_ns, envelope.step_ns)
        async with self._pacer.turn():
            ticks = ((period_ns, results) for results in self._board.recent(track))
            envelope = envelope.continued(name, ticks, start_ns, end_ns)
            raised += (one for one in self._board.alarm_changes if one.sensor == name and one.event is Event.RAISED)
            marks: dict[tuple[int, Cause], Alarm] = {}
            for alarm in raised:
                if start_ns <= alarm.time_ns <= end_ns:
                    marks.setdefault((alarm.time_ns // envelope.step_ns, alarm.cause), alarm)
            return {
                "step": envelope.step_ns // MILLISECOND_NS,
                "sampled": envelope.sampled,
                "columns": {name: _plain(column) for name, column in _columns(envelope, period_ns).items()},
                "raised": [_mark(marks[key]) for key in sorted(marks)],
            }

    async def spreadsheet(self, track: Track, start_ms: int, end_ms: int, least_step_ms: int) -> bytes:
        """A row for each step. It holds no text of a user's, and a figure that was not known is empty."""
        trend = await self.trend(track, start_ms, end_ms, least_step_ms)
        lines = [",".join([*trend["columns"], "sampled"])]
        for rows in slices(list(zip(*trend["columns"].values(), strict=True))):
            async with self._pacer.turn():
                for time_ms, *figures in rows:
                    cells = ("" if figure is None else f"{figure:.8g}" for figure in figures)
                    lines.append(
                        ",".join([format_time(int(time_ms) * MILLISECOND_NS), *cells, f"{trend['sampled']:d}"])
                    )
        return "\r\n".join([*lines, ""]).encode()


def _columns(envelope: Envelope, period_ns: int) -> dict[str, Floats]:
    step_ns, figure = envelope.step_ns, envelope.figure
    folded = step_ns > period_ns
    times_ns = envelope.times_ns - envelope.times_ns % step_ns if folded else envelope.times_ns
    columns = {"time": (times_ns // MILLISECOND_NS).astype(np.float64)} | {line: envelope.mean(line) for line in LINES}
    columns |= {name: figure(stored) for name, stored in _BOUNDS.items()}
    columns |= {f"{state}_ms": figure(f"{state}_ms").round() for state in ("uncertain", "alarmed", "maintained")}
    if folded:
        columns |= {f"{line}_{end}": figure(f"{line}_{end}") for line in LINES for end in ("least", "most")}
        passed_ms = np.minimum(step_ns, envelope.last_ns + period_ns - times_ns) / MILLISECOND_NS
        missing_ms = passed_ms - figure("value_ms")
        whole = missing_ms < 0.99 * period_ns / MILLISECOND_NS + _ROUNDING * passed_ms
        columns["missing_ms"] = np.where(whole | envelope.sampled, 0, missing_ms.round())
    return columns


def _plain(column: Floats) -> list[float | None]:
    return [number if math.isfinite(number) else None for number in column.tolist()]


def _mark(alarm: Alarm) -> Json:
    mark = condition.of_alarm(Alarm(alarm.sensor, alarm.cause).after(Event.RAISED, 0)).mark
    return {"time": alarm.time_ns // MILLISECOND_NS, "title": condition.TITLES[alarm.cause], "mark": mark}
