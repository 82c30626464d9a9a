"""The standing alarms and the alarm log. In both, what a lost link caused is one entry with its sensors under it."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from edge_agent.core.alarms.alarm import Alarm, AlarmState, Cause
from edge_agent.durations import MINUTE_NS
from edge_agent.phrases import counted, natural_order
from edge_agent.plugins.dashboard import condition
from edge_agent.plugins.dashboard.board import Board
from edge_agent.plugins.dashboard.pacing import SLICE, Pacer, slices
from edge_agent.plugins.dashboard.questions import Filter, Json
from edge_agent.ports import Archive

LISTS = ("standing", "unacknowledged", "shelved")
MOST_ROWS = 1000
MOST_NAMED = 200  # Of a link's sensors.
MOST_SEARCHED = 50_000  # Of the latest changes.
_ONE_EVENT_NS = 10 * MINUTE_NS  # Sensors of different periods notice a lost link at different times.
_ALARMS_AT_ONCE = 5 * SLICE
_KEPT_LOGS = 32


@dataclass(slots=True)
class Entry:
    """One sensor's alarm, or a link's."""

    lead: Alarm  # The most urgent.
    link: str | None = None
    members: dict[tuple[str, Cause], Alarm] = field(default_factory=dict)
    _told: Json | None = None

    def add(self, alarm: Alarm) -> None:
        self.members[alarm.sensor, alarm.cause] = alarm
        if (alarm.state, alarm.cause) != (self.lead.state, self.lead.cause):
            self.lead = min(self.lead, alarm, key=_urgency)

    @property
    def lists(self) -> tuple[str, ...]:
        if self.lead.state is AlarmState.SHELVED:
            return ("shelved",)
        waiting = any(not alarm.acknowledged for alarm in self.members.values())
        return ("standing", "unacknowledged") if waiting else ("standing",)

    @property
    def title(self) -> str:
        return condition.link_title(self.link) if self.link else condition.TITLES[self.lead.cause]

    def told(self) -> Json:
        """Once all are added."""
        if self._told is None:
            shown = condition.of_alarm(self.lead, self.title)
            self._told = self.lead.fields() | {"title": self.title, "link": self.link, "condition": shown._asdict()}
            if self.link:
                self._told |= self._of_link(shown)
        return self._told

    def _of_link(self, shown: condition.Condition) -> Json:
        sensors = list(dict.fromkeys(sensor for sensor, _ in self.members))
        message = f"Its loss cut off tags of {counted(len(sensors), 'sensor')}. Check the connection and its server."
        return {
            "sensor": None,
            "cause": None,
            "suspect": None,
            "acknowledged": all(alarm.acknowledged for alarm in self.members.values()),
            "message": message,
            "condition": shown._replace(detail=message if self.lead.active else shown.detail)._asdict(),
            "count": len(sensors),
            "sensors": sorted(sensors[:MOST_NAMED], key=natural_order),
        }


def entry_of(alarm: Alarm, link: str | None = None) -> Entry:
    return Entry(alarm, link, {(alarm.sensor, alarm.cause): alarm})


@dataclass(frozen=True, slots=True)
class Standing:
    revision: int
    lists: dict[str, list[Entry]]  # The most urgent first.
    links: Sequence[Entry]

    def summary(self) -> Json:
        """For the header of every page."""
        mark = next((condition.of_alarm(entry.lead).mark for entry in self.lists["standing"]), None)
        return {name: len(entries) for name, entries in self.lists.items()} | {"mark": mark}


class AlarmViews:
    def __init__(self, board: Board, archive: Archive, pacer: Pacer, archive_pacer: Pacer) -> None:
        self._board = board
        self._archive = archive
        self._pacer = pacer
        self._archive_pacer = archive_pacer
        self._lock = asyncio.Lock()
        self._standing: Standing | None = None
        self._logs: dict[tuple[object, ...], Json] = {}

    async def standing(self) -> Standing:
        """Worked out once after each change."""
        asked = self._board.revision
        async with self._lock:
            if self._standing is None or self._standing.revision < asked:
                self._standing = await self._gather()
            return self._standing

    async def listed(self, name: str, wanted: Filter, rows: int) -> Json:
        entries = (await self.standing()).lists[name]
        found = await self._matching(entries, wanted)
        return {"alarms": await self._told(found[: min(rows, MOST_ROWS)]), "matching": len(found)}

    async def log(self, sensor: str | None, wanted: Filter, rows: int) -> Json:
        """Newest first. It reads further back until it has enough entries, so a flood hides nothing before it."""
        rows = min(rows, MOST_ROWS)
        key, limit = (self._board.revision, sensor, wanted, rows), 2 * rows + 1
        while key not in self._logs:
            async with self._archive_pacer.turn():
                if key in self._logs:
                    break
                changes = await self._archive.alarm_log(sensor, limit)
            if not changes:
                changes = [one for one in reversed(self._board.alarm_changes) if sensor in (None, one.sensor)][:limit]
            entries = await self._matching(await self._logged(changes, by_link=sensor is None), wanted)
            if len(entries) > rows or len(changes) != limit or limit == MOST_SEARCHED:
                cut = len(changes) == MOST_SEARCHED and len(entries) <= rows
                told = await self._told(entries[:rows])
                self._logs = dict(list(self._logs.items())[-_KEPT_LOGS:])
                self._logs[key] = {"changes": told, "more": len(entries) > rows, "searched": cut and MOST_SEARCHED}
            limit = min(16 * limit, MOST_SEARCHED)
        return self._logs[key]

    async def _gather(self) -> Standing:
        revision, entries = self._board.revision, []
        links: dict[str, Entry] = {}
        for tracks in slices([track for track in self._board.tracks.values() if track.alarms], _ALARMS_AT_ONCE):
            async with self._pacer.turn():
                for alarm in (alarm for track in tracks for alarm in track.alarms.values()):
                    # A shelf is one sensor's own, and is ended there.
                    if not alarm.link or alarm.state is AlarmState.SHELVED:
                        entries.append(((*_urgency(alarm), -(alarm.raised_ns or 0)), entry_of(alarm)))
                    else:
                        links.setdefault(alarm.link, Entry(alarm, alarm.link)).add(alarm)
        async with self._pacer.turn():
            entries += (((*_urgency(one.lead), -(one.lead.raised_ns or 0)), one) for one in links.values())
            lists: dict[str, list[Entry]] = {name: [] for name in LISTS}
            for _, entry in sorted(entries, key=lambda ranked: ranked[0]):
                for name in entry.lists:
                    lists[name].append(entry)
            lists["shelved"].sort(key=lambda entry: entry.lead.shelved_until_ns or 0)
            return Standing(revision, lists, list(links.values()))

    async def _logged(self, changes: Sequence[Alarm], *, by_link: bool) -> list[Entry]:
        entries: list[Entry] = []
        growing: dict[tuple[object, ...], Entry] = {}
        for some in slices(changes, _ALARMS_AT_ONCE):
            async with self._pacer.turn():
                for alarm in some:
                    if not (by_link and alarm.link) or alarm.shelved_until_ns is not None:
                        entries.append(entry_of(alarm))
                        continue
                    entry = growing.get(key := (alarm.link, alarm.event, alarm.user, alarm.comment))
                    if (
                        entry is None
                        or (alarm.sensor, alarm.cause) in entry.members
                        or abs(entry.lead.time_ns - alarm.time_ns) > _ONE_EVENT_NS
                    ):
                        growing[key] = entry = Entry(alarm, alarm.link)
                        entries.append(entry)
                    entry.add(alarm)
        return entries

    async def _matching(self, entries: list[Entry], wanted: Filter) -> list[Entry]:
        if not (wanted.words or wanted.unit):
            return entries
        found: list[Entry] = []
        for some in slices(entries, _ALARMS_AT_ONCE):
            async with self._pacer.turn():
                found += (one for one in some if any(self._matches(one, it, wanted) for it in one.members.values()))
        return found

    def _matches(self, entry: Entry, alarm: Alarm, wanted: Filter) -> bool:
        unit = self._plant_unit(alarm.sensor)
        texts = alarm.sensor, unit, entry.title, alarm.state, alarm.event, alarm.message, alarm.user, alarm.comment
        return wanted.unit in (None, unit) and wanted.finds(" ".join(filter(None, texts)).casefold())

    async def _told(self, entries: Sequence[Entry]) -> list[Json]:
        told: list[Json] = []
        for some in slices(entries):
            async with self._pacer.turn():
                told += (one.told() | {"plant_unit": self._plant_unit(one.told()["sensor"])} for one in some)
        return told

    def _plant_unit(self, sensor: str) -> str | None:
        track = self._board.tracks.get(sensor)
        return track.info.plant_unit if track else None


def of_one_sensor(alarms: Iterable[Alarm]) -> list[Json]:
    return [entry_of(alarm).told() | {"link": alarm.link} for alarm in sorted(alarms, key=_urgency)]


def _urgency(alarm: Alarm) -> tuple[int, int]:
    return condition.urgency(condition.of_alarm(alarm))
