"""Estimates written to node-opcua, in the order that a DCS may rely on."""

import asyncio
import itertools
from contextlib import asynccontextmanager
from pathlib import Path
from time import monotonic_ns

import numpy as np
import pytest
from pydantic import ValidationError

from edge_agent.config.load import load_config
from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Tick
from edge_agent.core.result import Drift, Result
from edge_agent.core.results import Results
from edge_agent.plugins.opcua.settings import WRITTEN_QUALITIES, WriteBack
from edge_agent.plugins.opcua.write_back import WriteBackOutput
from edge_agent.tags import Quality
from tests.opcua.client.listening import listening
from tests.peers.loopback import eventually

FOLDERS = (f"Written{number}" for number in itertools.count())


class Dcs:
    def __init__(self, server, folder, output, heard):
        self.server, self.folder, self.output, self.heard = server, folder, output, heard

    def offer(self, value, quality=Quality.GOOD, drift=Drift.OK, period_s=60, **fields):
        frame = Frame(0, 0, period_s * 10**9, (), np.empty(0), np.empty(0, np.int8), {}, monotonic_ns())
        result = Result(0, "air", value, quality, None, None, None, None, drift, None, "m", **fields)
        self.output.offer(Tick(frame, Results.of([result])))

    def writes(self):
        ours = (write for write in self.server.ask_now("writes") if write[0].startswith(f"{self.folder}."))
        return [(name.partition(".")[2], value) for name, value in ours]

    async def tick(self, *result, **fields):
        """The writes that one result causes, up to its heartbeat."""
        before = len(self.writes())
        self.offer(*result, **fields)
        await eventually(lambda: "heartbeat" in dict(self.writes()[before:]))
        return self.writes()[before:]


@asynccontextmanager
async def dcs_with(server, state_dir, limits=None, **types):
    folder = next(FOLDERS)
    specs = {key: spec if isinstance(spec, dict) else {"type": spec} for key, spec in types.items()}
    blank = {"value": 0, "writable": True, "refuses_timestamps": True}
    await server.add(
        {
            f"{folder}.{key}": blank | spec | ({"value": False} if spec["type"] == "Boolean" else {})
            for key, spec in specs.items()
        }
    )
    nodes = {key: server.node(f"{folder}.{key}") for key in types}
    for key in nodes.keys() & WRITTEN_QUALITIES.keys():
        nodes[key] = {"node": nodes[key]} | (limits or {"min": 0, "max": 100})
    async with listening(server, [], state_dir, link_timeout="20s") as heard, asyncio.TaskGroup() as tasks:
        output = WriteBackOutput({"air": WriteBack.model_validate({"to": "dcs"} | nodes)}, {"dcs": heard.source})
        running = tasks.create_task(output.run())
        await eventually(lambda: heard.source.session)
        yield Dcs(server, folder, output, heard)
        running.cancel()


async def test_a_number_that_the_server_clamps_is_not_flagged_good(server, tmp_path):
    value = {"type": "Double", "clamps_above": 80}
    async with dcs_with(server, tmp_path, value=value, quality="Boolean", heartbeat="Int16") as dcs:
        assert dict(await dcs.tick(70.0))["quality"] is True
        assert dict(await dcs.tick(90.0))["quality"] is False
        assert "GoodClamped" in dcs.output.warnings()[0]
        assert dict(await dcs.tick(75.0))["quality"] is True and not dcs.output.warnings()


async def test_good_is_written_after_its_number_and_bad_has_none(server, tmp_path):
    async with dcs_with(server, tmp_path, value="Float", quality="Int16", alarm="Boolean", heartbeat="Int16") as dcs:
        assert await dcs.tick(61.5) == [("alarm", False), ("value", 61.5), ("quality", 0), ("heartbeat", 1)]
        uncertain = await dcs.tick(70.0, Quality.UNCERTAIN, Drift.ALARM)
        assert uncertain == [("quality", 1), ("alarm", True), ("value", 70), ("heartbeat", 2)]
        assert await dcs.tick(None, Quality.BAD) == [("quality", 2), ("alarm", False), ("heartbeat", 3)]
        assert await server.ask("sessions") == 1


async def test_what_is_out_of_limits_or_overflows_is_bad_and_not_written(server, tmp_path):
    limits = {"min": 0, "max": 5000, "scale": 10}
    async with dcs_with(server, tmp_path, limits, value="Int16", quality="Boolean", heartbeat="Boolean") as dcs:
        assert await dcs.tick(61.26) == [("value", 613), ("quality", True), ("heartbeat", True)]
        assert await dcs.tick(4000.0) == [("quality", False), ("heartbeat", False)]
        assert "is of type Int16, which the number does not fit" in dcs.output.warnings()[0]
        assert await dcs.tick(-1.0) == [("quality", False), ("heartbeat", True)]
        assert "takes 0 to 5000" in dcs.output.warnings()[0]
        await dcs.tick(1.0)
        assert dcs.output.warnings() == []


async def test_a_value_that_cannot_be_written_is_never_called_good(server, tmp_path):
    locked = {"type": "Double", "writable": False}
    async with dcs_with(server, tmp_path, value=locked, quality="Byte", heartbeat="Float") as dcs:
        assert await dcs.tick(50.0) == [("quality", 2), ("heartbeat", 1)]
        assert "is read-only for this user" in dcs.output.warnings()[0]


async def test_without_a_quality_node_only_good_estimates_beat(server, tmp_path):
    async with dcs_with(server, tmp_path, value="Double", alarm="Boolean", heartbeat="UInt32") as dcs:
        dcs.offer(70.0, Quality.UNCERTAIN)
        await eventually(dcs.writes)
        await dcs.tick(50.0)
        assert dcs.writes() == [("alarm", False), ("alarm", False), ("value", 50), ("heartbeat", 1)]


async def test_only_the_latest_is_written_and_nothing_from_an_outage(server, tmp_path):
    async with dcs_with(server, tmp_path, value="Double", quality="Int16", heartbeat="Int16") as dcs:
        await server.ask("state", "Suspended")
        await eventually(lambda: dcs.heard.is_down("Suspended"))
        dcs.offer(1.0)
        await server.ask("state", "Running")
        await eventually(lambda: dcs.heard.source.session)
        dcs.offer(2.0)
        dcs.offer(3.0)
        await eventually(lambda: len(dcs.writes()) == 3)
        assert dcs.writes() == [("value", 3), ("quality", 0), ("heartbeat", 1)]
        assert dcs.output.counters()["write_back_dropped_total"] == 2


async def test_a_write_that_a_freeze_delayed_is_marked_bad_and_does_not_beat(server, tmp_path):
    async with dcs_with(server, tmp_path, value="Double", quality="Int16", heartbeat="Int16") as dcs:
        await dcs.tick(1.0)
        server.freeze()
        dcs.offer(2.0, period_s=1)
        await asyncio.sleep(1.1)
        server.thaw()
        await eventually(lambda: dcs.writes()[-1] == ("quality", 2))
        assert await dcs.tick(3.0) == [("value", 3), ("quality", 0), ("heartbeat", 2)]


async def test_stopping_marks_the_estimate_bad_even_after_the_source_has_gone(server, tmp_path):
    async with dcs_with(server, tmp_path, value="Double", quality="Int16", heartbeat="Int16") as dcs:
        await dcs.tick(1.0)
    await dcs.output.close()
    assert dcs.writes()[-1] == ("quality", 2)


ALL_NODES = dict.fromkeys(WRITTEN_QUALITIES, "Double") | dict.fromkeys(WRITTEN_QUALITIES.values(), "Int16")
DRIFTED = {
    "best": 61.0, "best_quality": Quality.GOOD, "corrected": 62.0, "corrected_quality": Quality.GOOD, "gain": 0.95,
    "due_ns": 5400 * 10**9,
}  # fmt: skip


async def test_each_number_keeps_the_order_with_its_own_quality(server, tmp_path):
    async with dcs_with(server, tmp_path, **ALL_NODES, heartbeat="Int16") as dcs:
        writes = await dcs.tick(60.0, **DRIFTED)
        assert dict(writes[:5]) == {"value": 60, "best": 61, "corrected": 62, "gain": 0.95, "due": 1.5}
        assert dict(writes[5:10]) == dict.fromkeys(WRITTEN_QUALITIES.values(), 0) and writes[10:] == [("heartbeat", 1)]

        writes = await dcs.tick(
            None, Quality.BAD, **DRIFTED | {"corrected_quality": Quality.UNCERTAIN, "gain": None, "due_ns": 10**18}
        )
        assert dict(writes[:4]) == {"quality": 2, "corrected_quality": 1, "gain_quality": 2, "due_quality": 2}
        assert dict(writes[4:6]) == {"best": 61, "corrected": 62}
        assert writes[6:] == [("best_quality", 0), ("heartbeat", 2)]
    await dcs.output.close()
    assert dict(dcs.writes()[-5:]) == dict.fromkeys(WRITTEN_QUALITIES.values(), 2)


async def test_a_refused_number_spoils_only_its_own_quality(server, tmp_path):
    nodes = ALL_NODES | {"corrected": {"type": "Double", "writable": False}}
    async with dcs_with(server, tmp_path, **nodes, heartbeat="Int16") as dcs:
        writes = dict(await dcs.tick(60.0, **DRIFTED))
        assert (writes["corrected_quality"], writes["best_quality"], writes["quality"]) == (2, 0, 0)


async def test_a_quality_that_cannot_be_written_holds_back_a_doubtful_number_and_the_heartbeat(server, tmp_path):
    locked = {"type": "Int16", "writable": False}
    async with dcs_with(
        server, tmp_path, best="Double", best_quality=locked, alarm="Boolean", heartbeat="Int16"
    ) as dcs:
        for count in (1, 2):
            dcs.offer(60.0, best=61.0, best_quality=Quality.UNCERTAIN)
            await eventually(lambda count=count: len(dcs.writes()) >= count)
        assert dcs.writes() == [("alarm", False)] * 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"value": {"node": "nsu=urn:a;s=V", "min": 0, "max": 1}}, "needs a `heartbeat`"),
        ({"heartbeat": "ns=2;s=H"}, "named by its namespace URI"),
        ({"heartbeat": "nsu=urn:a;s=H", "alarm": "nsu=urn:a;s=H"}, "the same node"),
        ({"gain": {"node": "nsu=urn:a;s=V", "min": 0, "max": 2}, "heartbeat": "nsu=urn:a;s=H"}, "a `gain_quality`"),
        ({"best": {"node": "nsu=urn:a;s=V", "min": 0, "max": 2}, "best_quality": "nsu=urn:a;s=Q"}, "a `heartbeat`"),
        ({}, "at least one"),
    ],
)
def test_unsafe_settings_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        WriteBack.model_validate({"to": "dcs"} | settings)


def test_the_manuals_sample_is_a_valid_config(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "opcua.md").read_text()
    (tmp_path / "sample.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    written = load_config(tmp_path / "sample.yaml").publish.write_back["mill_a_air"]
    assert list(written.nodes) == ["value", "quality", "alarm", "heartbeat"]
