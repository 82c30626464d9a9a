"""`/metrics`. What has no live number has no sample, so that Prometheus marks the series stale."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from edge_agent.core.alarms.alarm import AlarmState
from edge_agent.core.result import FIELDS, NO_TIME, Drift, Field, Kind, Result, spelt
from edge_agent.core.results import Results
from edge_agent.durations import SECOND_NS
from edge_agent.plugins.dashboard.board import Board, Track
from edge_agent.plugins.dashboard.pacing import Pacer
from edge_agent.ports import Vitals

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PREFIX = "edge_agent_"
_DRIFTS = Drift.OK, Drift.SUSPENDED, Drift.ALARM  # Worse is higher.
_ABSENT = Result.absent(0, "", "", "")
_LINES_PER_TURN = 2000  # About a millisecond of work.
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})

Samples = Iterable[tuple[str, float]]
"""Each one's labels as they are written, and its number or NaN. The library takes five times as long to write them."""


def _gauges(tracks: Sequence[Track], batches: Sequence[Results]) -> Iterator[tuple[str, str, Samples]]:
    """Each one's name, help and samples."""
    live = list(chain.from_iterable(results.roster.sensors for results in batches))
    absent = sorted({track.info.name for track in tracks}.difference(live))
    labels = [f'sensor="{sensor}"' for sensor in (*live, *absent)]  # A sensor's name needs no escaping.
    for field in FIELDS:
        if field.metric:
            words = _DRIFTS if field.name == "drift" else field.words
            meaning = field.meaning + "".join(f"; {code} is {spelt(word)}" for code, word in enumerate(words))
            otherwise = math.nan if field.ages else float(words.index(getattr(_ABSENT, field.attribute)))
            numbers = chain(*(_numbers(field, words, results) for results in batches), repeat(otherwise))
            yield field.metric, f"{meaning}.", zip(labels, numbers, strict=False)
    yield "alarm", "1 for each alarm that is not normal.", chain.from_iterable(map(_alarms, tracks))
    yield "alarms_unacknowledged", "Active alarms that nobody has acknowledged.", map(_unacknowledged, tracks)
    yield "sensor_info", "The sensor's model and unit.", map(_info, tracks)


def _numbers(field: Field, words: Sequence[Any], results: Results) -> Iterable[float]:
    if field.name == "time":
        return repeat(results.time_ns / SECOND_NS, len(results))
    column = results.rows[field.attribute]
    if words:
        column = np.array([*map(words.index, field.words), math.nan])[column]  # `NO_WORD` takes the last.
    elif field.kind is Kind.TIME:
        column = np.where(column == NO_TIME, math.nan, column / SECOND_NS)
    numbers: list[float] = column.tolist()
    return numbers


def _alarms(track: Track) -> Samples:
    name = track.info.name
    return [(f'cause="{one.cause}",sensor="{name}",state="{one.state}"', 1.0) for one in track.alarms.values()]


def _unacknowledged(track: Track) -> tuple[str, float]:
    return f'sensor="{track.info.name}"', float([one.state for one in track.alarms.values()].count(AlarmState.ACTIVE))


def _info(track: Track) -> tuple[str, float]:
    info = track.info
    unit = (info.unit or "").translate(_ESCAPES)
    return f'model="{info.model}",sensor="{info.name}",unit="{unit}"', 1.0


@dataclass
class _Families(Collector):
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


async def exposition(board: Board, vitals: Callable[[], Vitals], pacer: Pacer) -> bytes:
    async with pacer.turn():
        now = vitals()
        gauges = _gauges(list(board.tracks.values()), board.batches())
        parts = [generate_latest(_Families([*_agent(now), *ProcessCollector(registry=None).collect()]))]
    lines = chain.from_iterable(_lines(*gauge) for gauge in gauges)
    while parts[-1]:
        async with pacer.turn():
            parts.append("".join(islice(lines, _LINES_PER_TURN)).encode())
    return b"".join(parts)


def _lines(name: str, meaning: str, samples: Samples) -> Iterator[str]:
    name = _PREFIX + name
    yield generate_latest(_Families([GaugeMetricFamily(name, meaning)])).decode()
    yield from (f"{name}{{{labels}}} {number!r}\n" for labels, number in samples if number == number)


def _agent(vitals: Vitals) -> Iterator[Metric]:
    named = GaugeMetricFamily(f"{_PREFIX}info", "The agent's name.", labels=("name",))
    named.add_metric((vitals.name,), 1)
    yield named
    yield GaugeMetricFamily(f"{_PREFIX}ticking", "1 unless a tick is overdue.", vitals.ticking)
    yield GaugeMetricFamily(f"{_PREFIX}warnings", "Standing troubles, which /healthz lists.", len(vitals.warnings))
    links = GaugeMetricFamily(f"{_PREFIX}link_up", "1 while the connection is up.", labels=("connection",))
    for connection, fault in vitals.links.items():
        links.add_metric((connection,), fault is None)
    yield links
    for name, count in vitals.counters.items():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        yield kind(_PREFIX + name, f"{name} of edge-agent status.", count)
