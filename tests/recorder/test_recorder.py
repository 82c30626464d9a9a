import asyncio
import resource
import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from structlog.testing import capture_logs

from edge_agent.core.alarms.alarm import Event
from edge_agent.core.result import BestSource, Drift, Health, Result
from edge_agent.plugins.recorder import output
from edge_agent.plugins.recorder.output import Recorder
from edge_agent.plugins.recorder.settings import Recording
from edge_agent.storage.recorder import chunks
from edge_agent.tags import Quality
from tests.peers.loopback import eventually
from tests.recorder.ticks import at, raised, result, sensor, tick
from tests.storage.damage import spoilings

DAMAGE_TRIALS = 40
EVER = -(10**19), 10**20


@pytest.fixture
async def new_recorder(tmp_path):
    made = []

    async def new(max_bytes=10**8, **options):
        if made:
            await made.pop().close()
        made.append(Recorder(tmp_path, max_bytes, **options))
        made[0].describe([sensor()], [])
        await made[0].open()
        return made[0]

    yield new
    await made.pop().close()


async def record(recorder, seconds, value=float, per_flush=5, tags=None):
    for count, second in enumerate(seconds, 1):
        recorder.offer(tick(second, [result(second, value(second))], tags and tags()))
        if count % per_flush == 0:
            await recorder.flush()
    await recorder.flush()


async def values(recorder, *span, limit=10**6, **options):
    return [found.value for found in await recorder.results("mill", *(span or EVER), limit, **options)]


def noise(count=1000, rng=np.random.default_rng(0)):  # noqa: B008
    return {f"tag{number}": value for number, value in enumerate(rng.normal(size=count))}


def size_on_disk(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


numbers = st.none() | st.floats(allow_nan=False, allow_infinity=False)
texts = st.none() | st.text(max_size=20)
any_result = st.builds(
    Result, st.just(at(0)), st.just("mill"), numbers, st.sampled_from(Quality), texts, numbers, numbers, numbers,
    st.sampled_from(Drift), texts, st.text(max_size=8), numbers, numbers, numbers, numbers,
    st.none() | st.integers(0, 2**63 - 1), numbers, st.sampled_from(Quality), st.none() | st.sampled_from(BestSource),
    st.sampled_from(Health),
)  # fmt: skip


@given(st.lists(st.tuples(any_result, st.lists(st.floats(), min_size=3, max_size=3)), min_size=1, max_size=4))
def test_a_chunk_gives_back_every_field_and_every_bit(rows):
    ticks = [
        tick(second, [found._replace(time_ns=at(second))], dict(zip("abc", tags, strict=True)))
        for second, (found, tags) in enumerate(rows)
    ]
    frames, results = (chunks.Content(chunk.blob, chunk.series.fields) for chunk in chunks.pack(ticks))
    for row, offered in enumerate(ticks):
        values, qualities = frames.readings(row)
        assert values.tobytes() == offered.frame.values.tobytes()
        assert qualities.tolist() == offered.frame.qualities.tolist()
        assert repr(results.result(row, 0, "mill")) == repr(offered.results[0])


async def test_results_are_found_by_time_whether_written_or_still_queued_and_after_a_restart(new_recorder):
    recorder = await new_recorder()
    await record(recorder, range(100))
    recorder.offer(tick(100, [result(100, 100.0)]))
    for _ in range(2):
        assert await values(recorder) == list(range(101))
        assert await values(recorder, at(13), at(27)) == list(range(13, 28))
        assert await values(recorder, at(13), at(200), limit=8) == list(range(13, 21))
        assert await values(recorder, at(13), at(200), limit=8, newest_first=True) == list(range(100, 92, -1))
        assert await recorder.results("kiln", *EVER, 10) == []
        recorder = await new_recorder()


async def test_the_running_recorder_writes_by_itself_and_an_alarm_at_once(new_recorder):
    recorder = await new_recorder(flush_every_s=3600)
    running = asyncio.create_task(recorder.run())
    recorder.offer(tick(0, [result(0, 1.0)]))
    recorder.announce([raised()])
    await eventually(lambda: recorder.counters()["recorder_ticks_total"] == 1)
    running.cancel()


async def test_sensors_and_periods_may_change_between_ticks(new_recorder):
    recorder = await new_recorder()
    others = [f"s{number}" for number in range(60)]
    for second, names in enumerate([["mill"], [*others, "mill"], others, ["mill", "s59"], ["mill"]]):
        results = [result(second, float(second) if name == "mill" else -1.0, name=name) for name in names]
        recorder.offer(tick(second, results, period_s=2 if second == 4 else 1))
        recorder.offer(tick(second, [result(second, -2.0, name="kiln")], period_s=10))
    await recorder.flush()
    assert await values(recorder) == [0, 1, 3, 4]
    assert await values(recorder, limit=3, newest_first=True) == [4, 3, 1]


async def test_after_the_clock_is_set_back_each_time_has_one_result_the_later(new_recorder):
    recorder = await new_recorder()
    await record(recorder, range(20))
    await record(recorder, range(8, 13), lambda second: second + 0.5, per_flush=3)
    expected = [second + 0.5 * (8 <= second < 13) for second in range(20)]
    for limit in (9, 10, 20):
        assert await values(recorder, limit=limit) == expected[:limit]
        assert await values(recorder, limit=limit, newest_first=True) == expected[::-1][:limit]


async def test_the_alarm_log_is_newest_first(new_recorder):
    recorder = await new_recorder()
    acknowledged = raised().after(Event.ACKNOWLEDGED, at(5), "anna", "=1+1 <b>")
    recorder.announce([raised(), raised("kiln")])
    await recorder.flush()
    recorder.announce([acknowledged])
    for _ in range(2):
        assert await recorder.alarm_log(None, 2) == [acknowledged, raised("kiln")]
        assert await recorder.alarm_log("mill", 10) == [acknowledged, raised()]
        recorder = await new_recorder()


async def test_the_oldest_ticks_make_room_and_a_lower_cap_gives_disk_back(new_recorder, tmp_path):
    recorder = await new_recorder(2_000_000)
    recorder.announce([raised()])
    for first in range(0, 600, 5):
        await record(recorder, range(first, first + 5), tags=noise)
        assert size_on_disk(tmp_path) <= 2_000_000
    kept = await values(recorder)
    assert kept == list(range(600 - len(kept), 600))
    assert len(kept) * 8000 > 2_000_000 * 0.65
    assert await recorder.alarm_log("mill", 1) == [raised()]

    recorder = await new_recorder(1_000_000)
    await record(recorder, [600], tags=noise)
    assert size_on_disk(tmp_path) <= 1_000_000
    assert (await values(recorder))[-50:] == list(range(551, 601))


@pytest.mark.parametrize(("sensors", "tags", "ticks", "bytes_a_day"), [(1, 12, 3000, 15e6), (1000, 10_000, 30, 6.4e9)])
async def test_the_disk_that_a_day_takes_is_as_the_manual_says(tmp_path, sensors, tags, ticks, bytes_a_day):
    rng, names = np.random.default_rng(0), [f"mill{number}" for number in range(sensors)]
    tag_names = [f"tag{number}" for number in range(tags)]
    recorder = Recorder(tmp_path, 10**8)
    recorder.describe([sensor(name) for name in names], [])
    await recorder.open()
    for second in range(ticks):
        results = [
            result(second, value, name=name, low=value - half, high=value + half, hard=hard, best=hard, residual=error)
            for name, value, half, hard, error in zip(
                names,
                rng.normal(80, 1, sensors).tolist(),
                rng.normal(1, 0.1, sensors).tolist(),
                np.float32(rng.normal(80, 1, sensors)).tolist(),
                rng.normal(0, 0.3, sensors).tolist(),
                strict=True,
            )
        ]
        recorder.offer(tick(second, results, dict(zip(tag_names, np.float32(rng.normal(50, 1, tags)), strict=True))))
        if second % 5 == 4:
            await recorder.flush()
    await recorder.close()
    assert size_on_disk(tmp_path) / ticks * 86_400 == pytest.approx(bytes_a_day, rel=0.1)


async def test_the_cap_holds_when_each_tick_is_small_and_raises_an_alarm(new_recorder, tmp_path):
    recorder = await new_recorder(500_000)
    for first in range(0, 3000, 20):
        for second in range(first, first + 20):
            recorder.offer(tick(second * 1000, [result(second * 1000, 1.0, suspect="dp" if second % 2 else None)]))
            recorder.announce([raised(second=second)])
        await recorder.flush()
        assert size_on_disk(tmp_path) <= 500_000
    assert len(await values(recorder)) > 200  # The summaries take a fifth.


async def test_a_full_disk_is_said_once_and_survived_and_alarms_wait_for_room(new_recorder):
    recorder = await new_recorder()
    await record(recorder, range(5))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with capture_logs() as logs:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            recorder.announce([raised()])
            await record(recorder, range(5, 15))
            counters, warnings = recorder.counters(), recorder.warnings()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        await record(recorder, range(15, 20))

    assert (counters["recorder_failing"], counters["recorder_dropped_ticks_total"]) == (1, 10)
    assert "Nothing is being recorded" in warnings[0]
    assert [entry["event"] for entry in logs] == ["recorder_failed", "recorder_resumed"]
    assert recorder.warnings() == []
    recorder = await new_recorder()
    assert await values(recorder) == [*range(5), *range(15, 20)]
    assert await recorder.alarm_log(None, 5) == [raised()]


async def test_on_a_nearly_full_disk_it_stops_growing_and_keeps_the_newest(new_recorder, monkeypatch):
    recorder = await new_recorder()
    await record(recorder, range(50), tags=noise)
    usage = shutil.disk_usage(".")._replace(free=50_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    await record(recorder, range(50, 200), tags=noise)
    kept = await values(recorder)
    assert 35 <= len(kept) <= 70
    assert kept[-1] == 199
    assert "stopped growing" in recorder.warnings()[0]


@pytest.mark.parametrize("kept_bytes", [0, 20_000], ids=["overwritten", "cut short"])
async def test_a_damaged_file_is_set_aside_and_recording_goes_on(new_recorder, tmp_path, kept_bytes):
    recorder = Recorder(tmp_path, 10**8)
    await record(recorder, range(50), tags=noise)
    await recorder.close()
    damaged = recorder.path.read_bytes()[:kept_bytes] or b"not a database" * 100
    recorder.path.write_bytes(damaged)

    recorder = await new_recorder()
    await record(recorder, range(50, 55))
    assert (await values(recorder))[-5:] == list(range(50, 55))
    assert "was damaged" in recorder.warnings()[0]
    assert (tmp_path / "recorder.damaged").read_bytes() == damaged


async def test_wherever_it_is_zeroed_or_cut_the_history_that_is_whole_is_kept(tmp_path):
    recorder = Recorder(tmp_path, 10**8)
    await record(recorder, range(300), tags=noise)
    await recorder.close()
    saved = []
    for spoilt in spoilings(recorder.path.read_bytes(), 30):
        recorder.path.write_bytes(spoilt)
        recorder = Recorder(tmp_path, 10**8)
        await recorder.open()
        await recorder.verify()
        await record(recorder, range(300, 305))
        found = await recorder.results("mill", *EVER, 1000)
        assert all(at(one.value) == one.time_ns for one in found) and found[-1].value == 304
        assert recorder.warnings() or len(found) == 305
        saved.append(len(found))
        await recorder.close()
    assert min(sorted(saved[0::3] + saved[1::3])[2:]) > 280 and sum(saved[2::3]) > 10 * 300 / 4


async def test_a_flipped_bit_costs_its_chunk_and_gives_no_wrong_number(new_recorder):
    recorder = await new_recorder()
    await record(recorder, range(15))
    with closing(sqlite3.connect(recorder.path)) as connection, connection.blobopen("chunks", "blob", 4) as blob:
        blob[len(blob) - 10] ^= 1
    assert await values(recorder) == [*range(5), *range(10, 15)]
    assert "is damaged" in recorder.warnings()[0]


async def test_no_damage_to_the_file_stops_the_agent_or_changes_a_number(tmp_path):
    recorder = Recorder(tmp_path, 10**8)
    recorder.describe([sensor()], [])
    recorder.announce([raised()])
    await record(recorder, range(20))
    await recorder.close()
    sound = np.fromfile(recorder.path, np.uint8)
    rng = np.random.default_rng(0)
    for _ in range(DAMAGE_TRIALS):
        damaged = sound.copy()
        damaged[rng.choice(np.flatnonzero(sound), 3)] = rng.integers(256, size=3)
        damaged.tofile(recorder.path)
        recorder = Recorder(tmp_path, 10**8)
        await recorder.open()
        await record(recorder, range(20, 22))
        await recorder.alarm_log(None, 5)
        await recorder.trend("mill", at(0), at(30), 60 * 10**9)
        assert all(at(found.value) == found.time_ns for found in await recorder.results("mill", *EVER, 100))
        await recorder.close()


async def test_a_file_of_another_version_is_left_alone(new_recorder, tmp_path):
    with closing(sqlite3.connect(tmp_path / "recorder.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = (tmp_path / "recorder.sqlite").read_bytes()
    recorder = await new_recorder()
    await record(recorder, range(5))
    assert "it has format 99" in recorder.warnings()[0]
    assert await values(recorder) == []
    assert recorder.path.read_bytes() == before


async def test_recording_starts_again_if_the_file_is_deleted(new_recorder, tmp_path):
    recorder = await new_recorder()
    await record(recorder, range(5))
    recorder.path.unlink()
    await record(recorder, range(5, 20))
    assert await values(recorder) == list(range(5, 20))


async def test_a_hanging_disk_holds_up_nothing_and_the_queue_is_bounded(new_recorder, monkeypatch):
    monkeypatch.setattr(output, "MOST_QUEUED_BYTES", 10 * output._weight_bytes(tick(0, [result(0, 0.0)])))
    recorder = await new_recorder()
    disk = threading.Event()
    recorder._write_thread.submit(disk.wait)
    running = asyncio.create_task(recorder.run())
    for second in range(100):
        recorder.offer(tick(second, [result(second, float(second))]))
        await asyncio.sleep(0)
    assert recorder.counters()["recorder_queued_ticks"] == 10
    assert "too slow" in recorder.warnings()[0]

    running.cancel()
    disk.set()
    await recorder.flush()
    counters = recorder.counters()
    assert counters["recorder_ticks_total"] == len(await values(recorder))
    assert counters["recorder_ticks_total"] + counters["recorder_dropped_ticks_total"] == 100


def test_the_size_is_written_with_a_unit():
    assert Recording().max_bytes == 10**9
    assert Recording(max_size="2.5 GB").max_bytes == 25 * 10**8
    for written in ("500", "50000000", "1MB", "lots", None):
        with pytest.raises(ValidationError, match="such as 500MB"):
            Recording(max_size=written)
