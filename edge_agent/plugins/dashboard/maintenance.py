"""Which instrument to calibrate and which model to retrain, worst first: for the page, its report and a spreadsheet."""

import csv
import io
import json
import math
import time
from collections.abc import Callable, Sequence

from edge_agent.core.alarms.alarm import Cause
from edge_agent.core.result import Drift, Health, ModelHealth, Result
from edge_agent.core.wear import Wear
from edge_agent.durations import MILLISECOND_NS, format_time
from edge_agent.errors import InputError
from edge_agent.phrases import as_text
from edge_agent.plugins.dashboard.board import Board, Track
from edge_agent.plugins.dashboard.condition import GROUPS, Condition, link_of
from edge_agent.plugins.dashboard.pacing import SLICE, Pacer, slices
from edge_agent.plugins.dashboard.questions import Filter, Json
from edge_agent.plugins.dashboard.survey import Line, Survey, page_of, states_of

_ROWS_AT_ONCE = SLICE // 4
_OF_RESULT = ("limit", "gain", "due", "model_health", "model_concern", "reference_rmse", "good_share")
_COLUMNS = (
    *("time", "plant_unit", "sensor", "hard_sensor", "verdict", "why", "unit", "error", "held_error", "limit", "gain"),
    *("due", "trend_from", "trend_to", "trend_first_error", "trend_last_error", "trend_unit"),
    *("model", "model_health", "model_concern", "reference_rmse", "good_share"),
)


def verdict(track: Track, result: Result | None) -> Condition:
    """A shelved or acknowledged alarm changes nothing here: the instrument is as it is."""
    hard, failure = track.info.hard_sensor, track.alarms.get(Cause.HARD_SENSOR)
    if result is None:
        return Condition("idle", "held", "Not judged", "There is no live result", 1)
    if result.health is Health.CHECK_FUNCTION:
        return Condition("idle", "held", "In maintenance", "A calibration is open")
    if failure and failure.active and not failure.link:
        return Condition("alarm", "p1", "Repair", "It has failed or is frozen")
    if result.drift is Drift.ALARM:
        if result.suspect == hard:
            return Condition("alarm", "p1", "Calibrate", "It has drifted beyond its limit", 1)
        return Condition("alarm", "p1", "Take a reference", "The sensor or the model is off", 2)
    concern = (result.model_concern or "").capitalize()
    if result.due_ns is not None and result.due_ns <= result.time_ns:
        return Condition("attention", "doubt", "Overdue", "Its trend has reached the limit")
    if result.model_health is ModelHealth.RETRAIN:
        return Condition("attention", "doubt", "Retrain", concern, 1)
    if result.due_ns is not None:
        return Condition("attention", "doubt", "Drifting", "Plan its calibration", 2)
    if result.model_health is ModelHealth.WATCH:
        return Condition("attention", "doubt", "Watch the model", concern, 3)
    if hard is None and result.value is not None:
        return Condition("normal", "none", "No hard sensor", rank=1)
    if result.residual is None or result.drift is Drift.SUSPENDED:
        link = link_of(result, track.alarms.values())
        why = f"Connection {link} is lost" if link else result.reason or "It has no fresh reading"
        return Condition("idle", "held", "Not judged", why, 1)
    return Condition("normal", "none", "Sound")


class Maintenance:
    def __init__(self, board: Board, wear_of: Callable[[str], Wear], pacer: Pacer) -> None:
        self._board = board
        self._wear_of = wear_of
        self._pacer = pacer
        self._survey = Survey(board, pacer, self._line)

    async def page(self, wanted: Filter, page: int) -> Json:
        findings = await self._survey.findings()
        paging, lines = page_of(await self._survey.chosen(findings, wanted), page)
        rows: list[Json] = []
        for some in slices(lines, _ROWS_AT_ONCE):
            async with self._pacer.turn():
                rows += (self._row(line.track) for line in some)
        return findings.facets() | paging | {"sensors": rows}

    async def report(self, wanted: Filter) -> str:
        """JSON of every row, written in slices since it can be long."""
        taken_ms = time.time_ns() // MILLISECOND_NS
        parts = await self._written(wanted, lambda rows: json.dumps(rows, allow_nan=False)[1:-1])
        return f'{{"taken":{taken_ms},"sensors":[{",".join(parts)}]}}'

    async def spreadsheet(self, wanted: Filter) -> bytes:
        """With the mark by which Excel knows UTF-8."""
        return "".join([",".join(_COLUMNS), "\r\n", *await self._written(wanted, _as_csv)]).encode(
            "utf-8-sig", "replace"
        )

    async def _written(self, wanted: Filter, write: Callable[[Sequence[Json]], str]) -> list[str]:
        parts = []
        for some in slices(await self._survey.chosen(await self._survey.findings(), wanted), _ROWS_AT_ONCE):
            async with self._pacer.turn():
                parts.append(write([self._row(line.track) for line in some]))
        return parts

    def _line(self, track: Track) -> Line:
        result = self._board.live(track)
        found, due_ns, share, health = verdict(track, result), math.inf, 0.0, None
        if result:
            due_ns = result.due_ns or due_ns if found.group == "attention" else due_ns
            share = abs(result.residual / result.limit) if result.residual and result.limit else 0.0
            health = result.model_health and result.model_health.capitalize()
        order = GROUPS.index(found.group), found.rank, due_ns, -share, track.place
        return Line(order, track, found, states_of([found.label, health]))

    def _row(self, track: Track) -> Json:
        info, result = track.info, self._board.live(track)
        fields = result.fields() if result else {}
        held = bool(result and self._board.is_held(track, result))
        return {
            "time": fields.get("time"),
            "sensor": info.name,
            "plant_unit": info.plant_unit,
            "hard_sensor": info.hard_sensor,
            "unit": info.unit,
            "span": info.range_high - info.range_low,
            "model": info.model,
            "condition": verdict(track, result)._asdict(),
            "error": None if held else fields.get("residual"),
            "held_error": fields.get("residual") if held else None,
            **{name: fields.get(name) for name in _OF_RESULT},
            "wear": self._wear(track),
        }

    def _wear(self, track: Track) -> Json | None:
        try:
            wear = self._wear_of(track.info.name)
        except InputError:  # A reload has just removed it.
            return None
        if not wear.errors or not all(map(math.isfinite, wear.errors)):
            return None
        factor = 100 if wear.proportional else 1
        return {
            "times": [time_ns // MILLISECOND_NS for time_ns in wear.times_ns],
            "errors": [float(f"{factor * error:.4g}") for error in wear.errors],
            "unit": "%" if wear.proportional else track.info.unit,
            "limit": wear.limit and factor * wear.limit,
        }


def _as_csv(rows: Sequence[Json]) -> str:
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        cells = row | {"verdict": row["condition"]["label"], "why": row["condition"]["detail"]}
        if wear := row["wear"]:
            first, last = (format_time(wear["times"][end] * MILLISECOND_NS) for end in (0, -1))
            cells |= {"trend_from": first, "trend_to": last, "trend_unit": wear["unit"]}
            cells |= {"trend_first_error": wear["errors"][0], "trend_last_error": wear["errors"][-1]}
        writer.writerow(_kept_as_text(cell) if isinstance(cell, str) else cell for cell in map(cells.get, _COLUMNS))
    return text.getvalue()


def _kept_as_text(cell: str) -> str:
    """A spreadsheet would also turn a unit named 1-2 into a date, and a model 123456789e12 into a number."""
    return f"'{cell}" if cell[:1].isdigit() and not cell.strip("0123456789eE+-/.,: ") else as_text(cell)
