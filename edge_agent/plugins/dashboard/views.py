"""The overview and a sensor's page, and what every page is told of the agent."""

import time
from collections import Counter
from collections.abc import Callable

from edge_agent.core.result import Result
from edge_agent.core.wear import Wear
from edge_agent.durations import MILLISECOND_NS
from edge_agent.phrases import counted, natural_order
from edge_agent.plugins.dashboard import condition
from edge_agent.plugins.dashboard.alarm_views import AlarmViews, Standing, of_one_sensor
from edge_agent.plugins.dashboard.board import Board, Track
from edge_agent.plugins.dashboard.condition import Condition
from edge_agent.plugins.dashboard.maintenance import Maintenance
from edge_agent.plugins.dashboard.pacing import Pacer
from edge_agent.plugins.dashboard.questions import Filter, Json
from edge_agent.plugins.dashboard.survey import Findings, Line, Survey, page_of, states_of
from edge_agent.plugins.dashboard.trend_view import TrendView
from edge_agent.ports import Archive, InputInfo, Vitals

MOST_UNFOLDED = 5  # Of the sensors on a lost link.
_IN_A_ROW = ("value", "hard", "residual", "limit", "drift")


class Views:
    def __init__(
        self, board: Board, vitals: Callable[[], Vitals], archive: Archive, wear_of: Callable[[str], Wear], pacer: Pacer
    ) -> None:
        archive_pacer = Pacer()  # Its own, so that a slow disk holds up no live value.
        self.alarms = AlarmViews(board, archive, pacer, archive_pacer)
        self.trends = TrendView(board, archive, pacer, archive_pacer)
        self.maintenance = Maintenance(board, wear_of, pacer)
        self._board = board
        self._vitals = vitals
        self._pacer = pacer
        self._survey = Survey(board, pacer, self._line)

    async def agent(self) -> Json:
        standing, vitals = await self.alarms.standing(), self._vitals()
        return {
            "name": vitals.name,
            "now": time.time_ns() // MILLISECOND_NS,
            "ticking": vitals.ticking,
            "links": sorted(vitals.links.items(), key=lambda link: natural_order(link[0])),
            "warnings": list(vitals.warnings),
            "revision": self._board.revision,
            "alarms": standing.summary(),
        }

    async def overview(self, wanted: Filter, page: int) -> Json:
        """One page of the sensors that match, the most urgent first. The counts are of all sensors."""
        findings, standing = await self._survey.findings(), await self.alarms.standing()
        lines = await self._survey.chosen(findings, wanted)
        async with self._pacer.turn():
            facets, links = findings.facets(), _links(findings, standing)
            states = findings.states.copy()
            for shown in (link["condition"] for link in links):
                states |= Counter(states_of([shown["label"]]))
                if shown["group"] == "alarm":
                    facets["counts"]["alarm"] += 1
                    facets["marks"]["alarm"] = min(facets["marks"].get("alarm", shown["mark"]), shown["mark"])
            facets["states"] = sorted(states.items())
            under = {line.link for line in lines} | {wanted.link} if any(wanted) else set()
            links = [link for link in links if link["link"] in under or _is_wanted(link["condition"], wanted)]
            if not (wanted.words or wanted.state or wanted.link):
                lines = [one for one in lines if not (one.folds and findings.links[one.link or ""] > MOST_UNFOLDED)]
            paging, lines_shown = page_of(lines, page)
            return facets | paging | {"links": links, "sensors": [self._row(line.track) for line in lines_shown]}

    async def sensor(self, track: Track) -> Json:
        async with self._pacer.turn():
            result = self._board.live(track)
            return self._described(track, result) | {
                "result": result and result.fields(),
                "model": track.info.model,
                "period_ms": track.info.period_ns / MILLISECOND_NS,
                "alarms": of_one_sensor(track.alarms.values()),
                "inputs": [self._input(track, info, result) for info in track.info.inputs],
            }

    def _line(self, track: Track) -> Line:
        result, alarms = self._board.live(track), track.alarms.values()
        conditions = condition.all_of_sensor(result, alarms)
        worst, link = min(conditions, key=condition.urgency), condition.link_of(result, alarms)
        labels = [one.label for one in conditions if one is worst or one.group != "normal"]
        states = states_of([*labels, link and condition.link_title(link), result and result.quality.label.capitalize()])
        # What needs nobody is listed by plant unit, whatever its state.
        urgency = condition.urgency(worst) if worst.group in condition.GROUPS[:2] else (len(condition.GROUPS), 0)
        return Line((*urgency, track.place), track, worst, states, link, bool(link) and len(conditions) == 1)

    def _row(self, track: Track) -> Json:
        result = self._board.live(track)
        shown = result and {name: getattr(result, name) for name in _IN_A_ROW} | {"quality": result.quality.label}
        return self._described(track, result) | {"result": shown}

    def _described(self, track: Track, result: Result | None) -> Json:
        info = track.info
        return {
            "name": info.name,
            "plant_unit": info.plant_unit,
            "unit": info.unit,
            "span": info.range_high - info.range_low,
            "hard_sensor": info.hard_sensor,
            "condition": condition.of_sensor(result, track.alarms.values())._asdict(),
            "held": bool(result and self._board.is_held(track, result)),
        }

    def _input(self, track: Track, info: InputInfo, result: Result | None) -> Json:
        described = {"tag": info.tag, "unit": info.unit, "low": info.trained_low, "high": info.trained_high}
        if result is None:
            return described | {"value": None, "condition": None}
        state = self._board.tag_state(track, info.tag)
        return described | {"value": state.value, "condition": condition.of_input(info, state, result)._asdict()}


def _links(findings: Findings, standing: Standing) -> list[Json]:
    """A row for each link that has an alarm, or has cut sensors off and will have one after their delay."""
    rows: dict[str, Json] = {entry.link or "": entry.told() | {"sensors": ()} for entry in standing.links}
    for link, count in findings.links.items():
        if link not in rows or not rows[link]["active"]:
            detail = f"Tags of {counted(count, 'sensor')} are cut off."
            waiting = Condition("attention", "bad", condition.link_title(link), detail)
            rows[link] = rows.get(link, {"link": link}) | {"condition": waiting._asdict()}
    return [row | {"count": findings.links[link]} for link, row in rows.items()]


def _is_wanted(shown: Json, wanted: Filter) -> bool:
    """Of a link's own row, which is in no plant unit."""
    in_state = wanted.group in (None, shown["group"]) and wanted.state in (None, *states_of([shown["label"]]))
    return in_state and not (wanted.unit or wanted.link) and wanted.finds(shown["label"].casefold())
