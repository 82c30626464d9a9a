"""Long trends, from the summaries."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from edge_agent.core.result import Drift
from edge_agent.durations import SECOND_NS
from edge_agent.plugins.recorder.output import Recorder
from edge_agent.storage.recorder import chunks, reader, summaries
from tests.recorder.ticks import at, raised, result, sensor, tick

HOUR_S = 3600


async def recorded(folder, values, max_bytes=10**8, per_flush=50, period_s=1, names=("kiln", "mill")):
    """`values` are the last sensor's, by second."""
    recorder = Recorder(folder, max_bytes)
    recorder.describe([sensor(name) for name in names], [])
    for count, (second, value) in enumerate(values.items(), 1):
        drift = Drift.ALARM if value == 999 else Drift.OK
        results = [*(result(second, -1.0, name=name) for name in names[:-1]), result(second, value, drift=drift)]
        recorder.offer(tick(second, results, period_s=period_s))
        if count % per_flush == 0:
            await recorder.flush()
    return recorder


async def test_at_every_step_it_has_the_mean_and_the_extremes_of_all_ticks_stored_or_queued(tmp_path):
    rng = np.random.default_rng(0)
    values = {second: float(rng.normal(80)) for second in range(0, 20_030, 10) if not 5000 <= second < 13_000}
    values |= {1230: 999.0, 14_440: None, 20_020: -5.0}
    recorder = await recorded(tmp_path, values, period_s=10)
    for step_s in (10, 20, 60, 300, 1200, HOUR_S, 24 * HOUR_S):
        trend = await recorder.trend("mill", at(-8 * HOUR_S), at(10**6), step_s * SECOND_NS)
        steps = {}
        for second, value in values.items():
            steps.setdefault(at(second) // trend.step_ns, []).extend([] if value is None else [value])
        assert (trend.step_ns, (trend.times_ns // trend.step_ns).tolist()) == (step_s * SECOND_NS, list(steps))
        for found, of in (
            (trend.mean("value"), np.mean),
            (trend.figure("value_least"), min),
            (trend.figure("hard_most") - 0.5, max),
        ):
            assert found == pytest.approx([of(some) if some else np.nan for some in steps.values()], 1e-5, nan_ok=True)
        assert trend.figure("value_ms").tolist() == [10_000 * len(some) for some in steps.values()]
        assert trend.figure("alarmed_ms").tolist() == [10_000 * (999 in some) for some in steps.values()]
    await recorder.close()


async def test_a_long_trend_unpacks_no_old_ticks_and_outlasts_them(tmp_path, monkeypatch):
    values = dict.fromkeys(range(0, 600_000, 601), 80.0) | {601: 999.0}  # Too far apart to share a chunk.
    recorder = await recorded(tmp_path, values, max_bytes=700_000, per_flush=20)
    assert (await recorder.results("mill", at(0), at(10**6), 1))[0].time_ns > at(10_000)
    unpacked = []
    monkeypatch.setattr(reader, "Content", lambda *stored: unpacked.append(1) or chunks.Content(*stored))
    trend = await recorder.trend("mill", at(0), at(10**6), 60 * SECOND_NS)
    assert not unpacked and trend.step_ns == HOUR_S * SECOND_NS
    assert trend.figure("value_most")[:2].tolist() == [999, 80] and trend.figure("value_ms").sum() == 1000 * len(values)
    await recorder.close()
    assert recorder.path.stat().st_size < 700_000


async def test_a_file_with_no_summaries_is_sampled_and_says_so_until_it_is_caught_up_with(tmp_path, monkeypatch):
    values = dict.fromkeys(range(0, 60_000, 601), 80.0) | {601: 999.0}
    await (await recorded(tmp_path, values)).close()
    with closing(sqlite3.connect(tmp_path / "recorder.sqlite")) as db:
        db.executescript("DROP TABLE summaries; DROP TABLE summarised; PRAGMA user_version = 2")
    monkeypatch.setattr(reader, "MOST_UNPACKED", 20)
    monkeypatch.setattr(summaries, "_CATCH_UP_CHUNKS", 30)
    recorder, seen = Recorder(tmp_path, 10**8), []
    for _ in range(9):
        seen.append(await recorder.trend("mill", at(0), at(10**6), HOUR_S * SECOND_NS))
        await recorder.flush()
    await recorder.close()
    assert seen[0].sampled and {len(trend.times_ns) for trend in seen} == {17}
    assert not seen[-1].sampled and seen[-1].figure("value_most")[0] == 999
    assert seen[-1].figure("value_ms").sum() == 1000 * len(values)


async def test_a_damaged_summary_is_a_gap_and_a_warning(tmp_path):
    recorder = await recorded(tmp_path, dict.fromkeys(range(0, 500, 10), 80.0), period_s=10)
    with closing(sqlite3.connect(recorder.path)) as db, db:
        db.execute("UPDATE summaries SET time_ns = ? WHERE time_ns = ?", (at(-60), at(60)))
    trend = await recorder.trend("mill", at(-60), at(179), 60 * SECOND_NS)
    assert trend.times_ns.tolist() == [at(0), at(120)] and "damaged" in recorder.warnings()[0]
    await recorder.close()


async def test_each_step_keeps_its_first_raised_alarm(tmp_path):
    recorder = await recorded(tmp_path, {})
    recorder.announce([raised(second=second) for second in (-1, 5, 20, 70, 500)] + [raised("kiln", second=130)])
    await recorder.flush()
    assert await recorder.raised("mill", at(0), at(200), 60 * SECOND_NS) == [raised(second=5), raised(second=70)]
    await recorder.close()
