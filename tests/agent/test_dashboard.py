"""The dashboard inside the real agent."""

import aiohttp
import pytest

from edge_agent.core.result import Concern, ModelHealth
from edge_agent.plugins.dashboard.condition import of_sensor
from tests.core.plant import Watch, history
from tests.peers.agent import AgentProcess
from tests.peers.loopback import free_port


async def get(port, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}", raise_for_status=True) as response:
        return await (response.text() if path == "/metrics" else response.json())


async def test_it_works_with_the_recorder_off_and_follows_a_reload(mill, ids):
    port = free_port()
    mill.config |= {"recorder": {"enabled": False}, "publish": {"dashboard": {"listen": f"127.0.0.1:{port}"}}}
    mill.config["sensors"]["mill"]["model"] = "quick.npz"
    async with AgentProcess(mill.save()) as agent:
        await agent.result("mill", quality="good")
        mill.hard_error = 10
        await agent.result("mill", drift="alarm")
        assert (await get(port, "/api/alarms"))["changes"][0]["event"] == "raised"
        assert 'edge_agent_drift{sensor="mill"} 2.0' in await get(port, "/metrics")
        assert (await get(port, "/api/maintenance"))["sensors"][0]["error"] > 3
        assert 'No alarm from the loss of "broker" is' in (await agent.command("ack", "--link", "broker")).stdout
        assert 'Did you mean "broker"?' in (await agent.command("ack", "--link", "brokr")).stderr
        now = (await get(port, "/api/overview"))["agent"]["now"]
        trend = await get(port, f"/api/trend?sensor=mill&start={now - 60_000}&end={now}")
        assert trend["columns"]["value"][-1] == pytest.approx(100, abs=1)

        mill.config["sensors"]["next"] = {"model": "next.npz"}
        mill.save()
        agent.ask("reload")
        assert dict((await get(port, "/api/card?sensor=next"))["facts"])["Model"] == ids["next"]

        mill.config["publish"]["dashboard"]["listen"] = moved = free_port()
        mill.save()
        agent.ask("reload")
        assert (await get(moved, "/api/sensor?sensor=mill"))["alarms"][0]["state"] == "active"
        with pytest.raises(aiohttp.ClientConnectorError):
            await get(port, "/healthz")
        assert await agent.stop() == 0


def test_the_overview_says_when_to_retrain():
    result = Watch(history(200)).results[-1]
    assert of_sensor(result, ()).label == "Normal"
    aged = of_sensor(result._replace(model_health=ModelHealth.RETRAIN, model_concern=Concern.ERRORS), ())
    assert (aged.group, aged.label) == ("attention", "Retrain") and "has grown" in aged.detail
