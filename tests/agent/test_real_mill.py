"""The main job on a real mill's record, between other makers' programs.

EDGE_AGENT_WHOLE_RECORD=1 plays all 4,680 test rows through the default model, which takes about ten minutes, and
allows no missed tick. Otherwise a short stretch goes through a linear model, on a machine that may be busy.
"""

import asyncio
import csv
import json
import os
import subprocess
from itertools import pairwise

import pytest

from edge_agent.durations import format_time
from edge_agent.tags import Quality
from tests.peers.agent import AgentProcess, edge_agent, write_config
from tests.peers.loopback import eventually, free_port
from tests.peers.node_opcua import NodeOpcUaServer
from tests.peers.node_opcua_client import NodeOpcUaClient

TRAINING_ROWS = 10_920
WHOLE = bool(os.environ.get("EDGE_AGENT_WHOLE_RECORD"))
WRITTEN = {name: {"value": 0.0, "writable": True} for name in ("Estimate", "Quality", "Heartbeat")}


async def succeeds(*arguments):
    done = await asyncio.to_thread(edge_agent, *arguments)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def mosquitto_sub(broker, tmp_path):
    heard = tmp_path / "heard.jsonl"
    command = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port), "-q", "1", "-t", "softsensors/mill/#"]
    with heard.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        yield lambda: [one for one in map(json.loads, heard.read_text().split("\n")[:-1]) if "quality" in one]
        process.kill()


@pytest.mark.timeout(1500 if WHOLE else 300)
async def test_every_output_and_a_replay_show_the_same_estimates(plant_data, tmp_path, broker, mosquitto_sub):
    lines = (plant_data / "coal_mill.csv").read_text().splitlines()
    (history := tmp_path / "history.csv").write_text("\n".join(lines[: TRAINING_ROWS + 1]))
    tags, rows = lines[0].split(","), [list(map(float, line.split(","))) for line in lines[TRAINING_ROWS + 1 :]]
    method, ticks = ("auto", len(rows)) if WHOLE else ("linear", 50)
    model = tmp_path / "mill.npz"
    await succeeds("train", history, "--target", "air_flow", "--period", "100ms", "--method", method, "--out", model)

    url = f"opc.tcp://127.0.0.1:{free_port()}"
    async with NodeOpcUaServer(tmp_path, dict(zip(tags, rows[0], strict=True)) | WRITTEN) as dcs:
        config = {
            "connections": {
                "dcs": {"url": dcs.url, "security": "none", "link_timeout": "20s"},
                "broker": {"url": broker.url, "max_delay": "20s"},
            },
            "tags": {tag: {"from": "dcs", "node": dcs.node(tag)} for tag in tags},
            "sensors": {"mill": {"model": model.name, "hard_sensor": "air_flow"}},
            "publish": {"opcua_server": {"listen": url, "security": "none"}, "mqtt": {"to": "broker"}},
        }
        config["publish"]["sparkplug"] = {"to": "broker", "group": "plant"}
        config["publish"]["write_back"] = {
            "mill": {
                "to": "dcs",
                "value": {"node": dcs.node("Estimate"), "min": 0, "max": 200},
                "quality": dcs.node("Quality"),
                "heartbeat": dcs.node("Heartbeat"),
            }
        }
        with NodeOpcUaClient(tmp_path) as hmi:
            async with AgentProcess(write_config(tmp_path / "unit3.yaml", config)) as agent:
                await hmi.connect(url)
                await dcs.play(tags, rows, period_ms=100)
                await hmi.subscribe("mill.Value")
                before = agent.status()["counters"]
                async with asyncio.timeout(ticks / 10 + 120):
                    after = before
                    while after["ticks_total"] < before["ticks_total"] + ticks:
                        await asyncio.sleep(0.5)
                        after = agent.status()["counters"]
                await agent.result("mill", quality="good")
                seen = await hmi.values("mill.Value", until=lambda readings: readings[-1]["status"] == "Good")
                assert agent.status()["counters"]["sparkplug_sent_total"] > 0
                assert await agent.stop() == 0
        written, left_as = await dcs.get("Estimate"), await dcs.get("Quality")

    served = {format_time(one["time_ms"] * 1_000_000): one for one in seen if one["value"] is not None}
    await eventually(lambda: served.keys() <= {message["time"] for message in mosquitto_sub()})
    messages = sorted(mosquitto_sub(), key=lambda message: message["seq"])
    published = {message["time"]: message for message in messages}
    for time, reading in served.items():
        assert reading["value"] == published[time]["value"]
        assert reading["status"].lower().startswith(published[time]["quality"])
    assert written in [message["value"] for message in messages] and left_as == Quality.BAD
    assert all(later["seq"] == earlier["seq"] + 1 for earlier, later in pairwise(messages))
    assert not any(message["drift"] == "alarm" for message in messages)
    good = [message for message in messages if message["quality"] == "good"]
    rmse = (sum((message["value"] - message["hard"]) ** 2 for message in good) / len(good)) ** 0.5
    missed = after["ticks_missed_total"] - before["ticks_missed_total"]
    print(f"{len(messages)} published, {len(served)} served, {len(good)} good, RMSE {rmse:.3f}, {missed} missed")
    assert len(served) >= (ticks if WHOLE else 10) and rmse < (0.61 if WHOLE else 1.5)

    frames, replayed = tmp_path / "frames.csv", tmp_path / "replayed.csv"
    await succeeds("export", agent.config, "--out", frames)
    await succeeds("replay", frames, "--config", agent.config, "--out", replayed)
    again = {row["time"]: row for row in csv.DictReader(replayed.read_text().splitlines())}
    for message in good:
        assert float(again[message["time"]]["value"]) == pytest.approx(message["value"], rel=1e-12)
    assert missed == 0 or not WHOLE
