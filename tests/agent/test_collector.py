import asyncio
import gc
import sys
import threading
import weakref

import pytest

from edge_agent.agent.timing import collector
from tests.mqtt.rig import running
from tests.peers.loopback import eventually


class Connection:
    def __init__(self, items):
        self.items = [[self] for _ in range(items)]


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(collector, "_LOOK_EVERY_S", 0)
    monkeypatch.setattr(collector, "_LOOKS", 1)
    collector.sweep()
    yield
    gc.unfreeze()


async def test_no_collection_walks_a_large_plant(monkeypatch):
    monkeypatch.setattr(collector, "_MOST_GROWTH", 1000)
    async with running(collector.keep_collections_short()):
        await asyncio.sleep(0)
        plant = Connection(100_000)
        assert len(gc.get_objects()) < len(plant.items) / 5


async def test_connections_that_are_lost_one_by_one_are_not_frozen(monkeypatch):
    monkeypatch.setattr(collector, "_MOST_GROWTH", 1000)
    lost = []
    async with running(collector.keep_collections_short()):
        for _ in range(30):
            lost.append(weakref.ref(connection := Connection(500)))
            gc.collect(1)  # It has lived for a while.
            del connection
            await asyncio.sleep(0.001)
        assert not any(connection() for connection in lost)


async def test_a_frozen_cycle_is_swept_once_memory_has_grown():
    async with running(collector.keep_collections_short()):
        await asyncio.sleep(0.01)
        lost = weakref.ref(Connection(sys.getallocatedblocks() // 6))
        gc.collect()
        assert lost()
        await eventually(lambda: not lost())


async def test_a_collection_in_one_thread_does_not_break_a_tuple_that_another_is_building():
    def collect():
        while not done.is_set():
            gc.collect(1)

    done, usual_s = threading.Event(), sys.getswitchinterval()
    async with running(collector.keep_collections_short()):
        await asyncio.sleep(0)
        sys.setswitchinterval(1e-6)
        collecting = asyncio.get_running_loop().run_in_executor(None, collect)
        try:
            for _ in range(2000):
                assert len(tuple([] for _ in range(500))) == 500
        finally:
            done.set()
            sys.setswitchinterval(usual_s)
            await collecting
