"""All sensors in a page's order. Every viewer shares one survey, so twenty cost little more than one.

A survey may be a few seconds old. So it only chooses the rows of a page, and never gives a value.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from edge_agent.plugins.dashboard import condition
from edge_agent.plugins.dashboard.board import Board, Track
from edge_agent.plugins.dashboard.condition import Condition
from edge_agent.plugins.dashboard.pacing import SLICE, Pacer, slices
from edge_agent.plugins.dashboard.questions import Filter, Json

PAGE_ROWS = 50
MOST_UNITS = 48  # With more, only those that need attention get a button.
_KEPT_S_PER_SENSOR, _LONGEST_KEPT_S = 0.001, 3.0
_PATIENCE_S, _OLDEST_S = 0.3, 15.0  # After that wait, a viewer gets the last survey unless it is that old.
_LINES_AT_ONCE = 20 * SLICE  # Choosing among lines is that much quicker than making them.


class Line(NamedTuple):
    order: tuple[float, ...]
    track: Track
    condition: Condition
    states: Sequence[str]  # Each one that its row shows.
    link: str | None = None  # The lost one that it suffers from.
    folds: bool = False  # It has nothing else to show.


@dataclass(frozen=True, slots=True)
class Findings:
    lines: Sequence[Line]
    counts: Counter[str]  # By group.
    marks: dict[str, str]  # The most urgent of each group.
    states: Counter[str]
    links: Counter[str]
    units: Sequence[Json]

    def facets(self) -> Json:
        """What a page offers to filter by."""
        return {
            "all": len(self.lines),
            "counts": {group: self.counts[group] for group in condition.GROUPS},
            "marks": dict(self.marks),
            "states": sorted(self.states.items()),
            "units": self.units,
        }


class Survey:
    def __init__(self, board: Board, pacer: Pacer, line_of: Callable[[Track], Line]) -> None:
        self._board = board
        self._pacer = pacer
        self._line_of = line_of
        self._taking: asyncio.Task[Findings] | None = None
        self._latest: Findings | None = None
        self._revision = 0
        self._ended_s = 0.0

    async def findings(self) -> Findings:
        if (sensors := len(self._board.tracks)) <= SLICE:
            return await self._take()
        latest, age_s = self._latest, time.monotonic() - self._ended_s
        kept_s = min(_KEPT_S_PER_SENSOR * sensors, _LONGEST_KEPT_S)
        if latest and self._revision == self._board.revision and age_s < kept_s:
            return latest
        # It goes on when a viewer gives up, or on a busy machine it might never end.
        if self._taking is None or self._taking.done():
            self._taking = asyncio.create_task(self._renew())
        await asyncio.wait([taking := self._taking], timeout=_PATIENCE_S if age_s < _OLDEST_S and latest else None)
        return latest if latest and not taking.done() else taking.result()

    async def chosen(self, findings: Findings, wanted: Filter) -> list[Line]:
        if not any(wanted):
            return list(findings.lines)
        lines: list[Line] = []
        for some in slices(findings.lines, _LINES_AT_ONCE):
            async with self._pacer.turn():
                lines += (line for line in some if _matches(line, wanted))
        return lines

    async def _renew(self) -> Findings:
        revision = self._board.revision
        self._latest = await self._take()
        self._revision, self._ended_s = revision, time.monotonic()
        return self._latest

    async def _take(self) -> Findings:
        lines: list[Line] = []
        states: Counter[str] = Counter()
        units: dict[str, list[Condition]] = {}
        for tracks in slices(list(self._board.tracks.values())):
            async with self._pacer.turn():
                lines += (some := list(map(self._line_of, tracks)))
                states.update(state for line in some for state in line.states)
                for line in some:
                    if (unit := line.track.info.plant_unit) is not None:
                        units.setdefault(unit, []).append(line.condition)
        async with self._pacer.turn():
            lines.sort(key=attrgetter("order"))
            marks = {line.condition.group: line.condition.mark for line in reversed(lines)}
            counts = Counter(line.condition.group for line in lines)
            links = Counter(line.link for line in lines if line.link)
            return Findings(lines, counts, marks, states, links, _units(units))


def page_of(lines: Sequence[Line], page: int) -> tuple[Json, Sequence[Line]]:
    first = PAGE_ROWS * min(page, max(0, len(lines) - 1) // PAGE_ROWS)
    return {"matching": len(lines), "first": first, "page_rows": PAGE_ROWS}, lines[first : first + PAGE_ROWS]


def states_of(labels: Iterable[str | None]) -> tuple[str, ...]:
    """A state such as "Drift, shelved" is also found by its first part."""
    return tuple({state: None for label in labels if label for state in (label, label.partition(",")[0])})


def _units(units: dict[str, list[Condition]]) -> list[Json]:
    """In natural order, so that each keeps its place on the screen."""
    worst = {name: min(conditions, key=condition.urgency) for name, conditions in units.items()}
    if len(worst) > MOST_UNITS:
        troubled = [name for name in worst if worst[name].group in condition.GROUPS[:2]]
        shown = set(sorted(troubled, key=lambda name: condition.urgency(worst[name]))[:MOST_UNITS])
        worst = {name: worst[name] for name in troubled if name in shown}
    return [
        {"name": name, "sensors": len(units[name]), "mark": one.mark, "label": one.label} for name, one in worst.items()
    ]


def _matches(line: Line, wanted: Filter) -> bool:
    if (
        wanted.group not in (None, line.condition.group)
        or wanted.unit not in (None, line.track.info.plant_unit)
        or wanted.link not in (None, line.link)
        or wanted.state not in (None, *line.states)
    ):
        return False
    return not wanted.words or wanted.finds(f"{line.track.words} {' '.join(line.states).casefold()}")
