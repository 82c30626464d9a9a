"""The state folder of the first release's agent, stopped in the midst of trouble on simulated mills, opens whole."""

import csv
import json
import lzma
import shutil
from itertools import combinations

import numpy as np
import pytest

from edge_agent.agent.state.choices import read_copies
from edge_agent.agent.state.lineup import Choice, line_up
from edge_agent.config.load import load_setup
from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.durations import SECOND_NS
from edge_agent.plugins.recorder.output import Recorder
from edge_agent.storage.checkpoint import load_checkpoint
from edge_agent.storage.model_file import load_model
from edge_agent.storage.outbox import Lane, Outbox
from edge_agent.tags import Quality
from tests.peers.agent import AgentProcess
from tests.peers.command import invoke
from tests.peers.loopback import eventually
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.stored.goldens import (
    RELEASED,
    assert_same,
    expected_results,
    outcome,
    read_packed,
    unpack_results,
    until_learning,
)

SITE = RELEASED / "site"
EXPECTED = read_packed(SITE / "expected.json.xz")
STOPPED_NS = EXPECTED["stopped_ns"]
RECORDED = unpack_results(EXPECTED["recorded"]["results"])
RECORDED_TICKS = len({result["time"] for result in RECORDED})


@pytest.fixture
def config(tmp_path):
    return shutil.copytree(SITE, tmp_path / "site") / "mills.yaml"


def restored(config):
    """An engine as the agent would start it."""
    choices = {
        one["name"]: Choice(one["configured_model"], one["model"], one["previous_model"]) for one in EXPECTED["status"]
    }
    copies = read_copies(config.parent / "state", choices)
    engine = Engine(line_up(load_setup(config, load_model), choices, copies).sensors)
    engine.restore(load_checkpoint(config.parent / "state" / "checkpoint"))
    return engine


def next_frames():
    tags = tuple(EXPECTED["readings"])
    rows = np.array(list(EXPECTED["readings"].values()), float).T[RECORDED_TICKS:]
    for tick, row in enumerate(rows, 1):
        time_ns = STOPPED_NS + tick * SECOND_NS
        qualities = np.where(np.isnan(row), Quality.BAD, Quality.GOOD).astype(np.int8)
        yield Frame(time_ns, time_ns, SECOND_NS, tags, row.copy(), qualities, {})


def life_cycle(alarms):
    """Texts have changed since the release, and are now also reworded when their advice changes."""
    return [
        alarm | {"message": None}
        for alarm in alarms
        if "do not rely on the best" not in alarm["message"] or alarm["event"] != "reworded"
    ]


def test_every_field_of_the_state_is_in_use_and_none_could_stand_in_for_another():
    sensors = [sensor for point in json.loads((SITE / "state.json").read_text()).values() for sensor in point]
    for part in ("state", "inputs"):
        fields = {}
        for name in sensors[0][part]:
            values = [sensor[part][name] for sensor in sensors]
            if name in ("conditions", "timers"):
                fields |= {(name, cause): column for cause, column in enumerate(zip(*values, strict=True))}
            else:
                fields[name] = tuple(np.hstack(values))
        assert [name for name, values in fields.items() if not any(values)] == []
        assert [pair for pair in combinations(fields, 2) if fields[pair[0]] == fields[pair[1]]] == []


@pytest.mark.parametrize("saved_again", [False, True])
def test_the_next_ticks_are_those_that_the_release_gave(config, saved_again):
    engine = restored(config)
    if saved_again:
        snapshot = json.loads(json.dumps(engine.snapshot()))
        engine = Engine([engine.point(one["name"]).settings for one in EXPECTED["status"]])
        engine.restore(snapshot)
    said, after = outcome(engine, next_frames()), EXPECTED["after"]
    for kind in ("results", "shadows"):
        assert_same(said[kind], until_learning(expected_results(after[kind]), after["notices"]))
    # Whoever shelved an alarm is now named for as long as it is shelved.
    shelved = {(one["sensor"], one["cause"]): one for sensor in EXPECTED["status"] for one in sensor["alarms"]}
    for alarm in (alarm for alarm in after["alarms"] if alarm["state"] == "shelved"):
        alarm |= {name: shelved[alarm["sensor"], alarm["cause"]][name] for name in ("user", "comment")}
    assert_same(said["notices"], [{name: one[name] for name in one if name != "bias"} for one in after["notices"]])
    assert_same(life_cycle(said["alarms"]), life_cycle(after["alarms"]))
    assert "check_function" in after["results"]["health"]


@pytest.mark.parametrize("table", ["tags", "results", "alarms"])
def test_export_gives_the_same_tables_and_changes_nothing(config, table):
    out, recording = config.with_name("out.csv"), config.parent / "state" / "recorder.sqlite"
    invoke("export", config, "--out", out, *([] if table == "tags" else [f"--{table}"]))
    released = lzma.decompress((SITE / "exports" / f"{table}.csv.xz").read_bytes()).decode()
    found, expected = (list(csv.DictReader(text.splitlines())) for text in (out.read_text("utf-8"), released))
    assert list(found[0])[: len(expected[0])] == list(expected[0])
    assert_same(found, expected)
    assert recording.read_bytes() == (SITE / "state" / "recorder.sqlite").read_bytes()


@pytest.mark.parametrize("kind", ["mqtt", "sparkplug"])
def test_an_outbox_holds_its_messages_and_counts_on(config, kind):
    outbox = Outbox(config.parent / "state" / f"{kind}-outbox.sqlite", 2**26)
    assert outbox.open() == 0
    for lane, expected in ((Lane.RESULTS, RECORDED), (Lane.ALARMS, EXPECTED["recorded"]["alarms"])):
        batches = outbox.read(lane, 0, outbox.last_id, 10_000)
        assert_same([json.loads(message) for batch in batches for _, message in batch.entries], expected)
    added = outbox.append(Lane.RESULTS, [("drifting", b'{"value":1}')])
    assert json.loads(added.entries[0][1])["seq"] == RECORDED_TICKS + 1
    outbox.close()


async def test_an_agent_starts_with_everything_intact(config, tmp_path):
    state = config.parent / "state"
    audit = (state / "audit.jsonl").read_text()
    # The agent wakes five minutes later, while the longer shelf and the maintenance window still last.
    prelude = (
        "import time\nreal = time.time_ns\n"
        f"offset = {STOPPED_NS + 300 * SECOND_NS} - real()\ntime.time_ns = lambda: real() + offset"
    )
    with Mosquitto(tmp_path) as broker, Subscriber(broker, "softsensors/#") as client:
        config.write_text(config.read_text().replace("mqtt://BROKER", broker.url))
        async with AgentProcess(config, prelude=prelude) as agent:
            await agent.result("drifting", quality="bad", drift="alarm")
            status = agent.status()
            assert not agent.logged("state_damaged") and not agent.logged("choice_dropped")
            for found, before in zip(status["sensors"], EXPECTED["status"], strict=True):
                kept = ("name", "model", "configured_model", "previous_model", "bias")
                assert_same([found], [{name: before[name] for name in kept}])
                # To the minute, since the window is kept in steady time.
                assert (found["maintenance_until"] or "")[:16] == (before["maintenance_until"] or "")[:16]
                if before["shadow"]:
                    compared = ("model", "compared_ticks", "rmse", "in_service_rmse", "good_ticks")
                    assert_same([found["shadow"]], [{name: before["shadow"][name] for name in compared}])
            now, then = (
                {one["name"]: one["alarms"] for one in some} for some in (status["sensors"], EXPECTED["status"])
            )
            for sensor in ("drifting", "wrong_input", "dead", "hinted"):
                assert then[sensor]
                assert_same(now[sensor][: len(then[sensor])], then[sensor])
            assert [alarm["state"] for alarm in now["upset"]][:1] == ["active"]  # Its shelf ran out meanwhile.

            assert agent.ask("rollback", sensor="promoted")["to"] == load_model(config.with_name("mill.npz")).id
            await eventually(lambda: len(client.json("softsensors/drifting/backfill")) >= RECORDED_TICKS)
            late = client.json("softsensors/drifting/backfill")[:RECORDED_TICKS]
            assert_same(late, [result for result in RECORDED if result["sensor"] == "drifting"])
            assert await agent.stop() == 0

    lines = (state / "audit.jsonl").read_text()
    assert lines.startswith(audit) and "model_rolled_back" in lines.removeprefix(audit)
    recorder = Recorder(state, 2**26)
    await recorder.open()
    for sensor in then:
        results = [result.fields() for result in await recorder.results(sensor, 0, 2**62, 1000)]
        assert_same(results[:RECORDED_TICKS], [result for result in RECORDED if result["sensor"] == sensor])
        assert len(results) > RECORDED_TICKS
    changes = [alarm.fields() for alarm in reversed(await recorder.alarm_log(None, 1000))]
    assert_same(changes[: len(EXPECTED["recorded"]["alarms"])], EXPECTED["recorded"]["alarms"])
    await recorder.close()
