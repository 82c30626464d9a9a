import asyncio
import os

import pytest

from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.agent.state.store import MOST_BYTES_PER_S, StateStore, take_up
from edge_agent.durations import HOUR_NS, MILLISECOND_NS
from edge_agent.storage.checkpoint import CHECKPOINT, load_checkpoint, save_checkpoint, spare_of
from tests.peers.loopback import eventually
from tests.storage.damage import spoilings

STATE = {f"mill_{number}": {"bias": number / 7} for number in range(100)}


@pytest.mark.parametrize("spare_too", [False, True])
def test_wherever_it_is_zeroed_or_cut_the_spare_stands_in_and_nothing_wrong_is_restored(tmp_path, spare_too):
    save_checkpoint(path := tmp_path / "checkpoint", STATE)
    for spoilt in spoilings(path.read_bytes(), 15):
        for file in (path, spare_of(path)) if spare_too else (path,):
            file.write_bytes(spoilt)
        restored, warnings = [], Warnings()
        take_up(path, CHECKPOINT, restored.append, warnings, "All is lost.")
        assert restored == ([] if spare_too else [STATE]) and path.with_suffix(".damaged").read_bytes() == spoilt
        assert ("All is lost." in warnings.messages()[0]) == spare_too
        assert load_checkpoint(path) == (None if spare_too else STATE)


@pytest.fixture
def state():
    return {f"mill_{number}": "x" * 100 for number in range(100)}


@pytest.fixture
def store(tmp_path, state):
    def snapshot(only):
        return [(name, state[name]) for name in (state if only is None else only)]

    yield (store := StateStore(tmp_path, snapshot, Warnings(), HOUR_NS))
    store.close()


async def test_a_change_adds_only_its_own_sensor_until_the_file_has_doubled(tmp_path, store, state):
    await store.save()
    sizes = [(path := tmp_path / "checkpoint").stat().st_size]
    for number in range(120):
        state["mill_7"] = f"{number:100}"
        await store.save(["mill_7"])
        assert load_checkpoint(path) == load_checkpoint(spare_of(path)) == state
        sizes.append(path.stat().st_size)
    assert sizes[1] - sizes[0] < 120 and max(sizes) < 2.1 * sizes[0] and sizes.count(sizes[0]) == 2


async def test_a_kill_at_any_point_of_a_change_leaves_the_old_state_or_the_new(tmp_path, store, state, monkeypatch):
    await store.save()
    path, old, found, sync = tmp_path / "checkpoint", dict(state), [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (found.append(path.read_bytes()), sync(file)))
    whole_bytes, state["mill_7"] = path.stat().st_size, "acknowledged"
    await store.save(["mill_7"])
    for content in (found[0][:size] for size in range(whole_bytes, len(found[0]) + 1)):
        path.write_bytes(content)
        assert load_checkpoint(path) == old
    path.write_bytes(found[1])
    assert load_checkpoint(path) == state


@pytest.mark.parametrize("name", ["checkpoint", "checkpoint.spare"])
@pytest.mark.parametrize("spoil", [os.remove, lambda path: os.truncate(path, 500)])
async def test_a_change_to_a_file_that_was_deleted_or_cut_saves_all(tmp_path, store, state, name, spoil):
    await store.save()
    spoil(tmp_path / name)
    state["mill_7"] = "acknowledged"
    await store.save(["mill_7"])
    assert load_checkpoint(tmp_path / "checkpoint") == load_checkpoint(tmp_path / "checkpoint.spare") == state


async def test_a_large_checkpoint_is_written_less_often_and_a_change_still_at_once(tmp_path, store, state):
    store.every_ns = MILLISECOND_NS
    running = asyncio.create_task(store.run())
    await eventually(lambda: store.counters["checkpoints_total"] > 1)
    state["mill_0"] = "x" * (20 * MOST_BYTES_PER_S)
    await store.save()
    state["mill_1"] = state["mill_2"] = "changed"
    for name in ("mill_3", "mill_4"):
        state[name] = "raised"
        store.save_soon([name])
        await eventually(lambda: load_checkpoint(tmp_path / "checkpoint")[name] == "raised")  # noqa: B023
    assert load_checkpoint(tmp_path / "checkpoint")["mill_1"] != "changed"
    running.cancel()
