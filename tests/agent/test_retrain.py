"""From an aged model to its successor and back, on a live agent that is killed between the steps."""

import asyncio
import time

import numpy as np
import pytest
from typer.testing import CliRunner

from edge_agent.cli import retrain
from edge_agent.cli.main import build_app
from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import format_time
from edge_agent.errors import InputError
from edge_agent.retraining import candidate
from edge_agent.storage.audit import append_audit, read_audit
from edge_agent.storage.model_file import load_model
from edge_agent.storage.recorder.writer import Writer
from tests.agent.models import PERIOD_NS
from tests.peers.agent import AgentProcess
from tests.recorder.ticks import sensor

WEAR = 6.0  # What the flow has gained for good, in t/h.


def record_the_past(mill, prefix=""):
    """Five minutes of the worn plant, with samples that show its hard sensor to be right."""
    rng, state = np.random.default_rng(1), mill.folder / "state"
    state.mkdir()
    tags = tuple(prefix + name for name in ("feed", "dp", "flow"))
    engine = Engine([SensorSettings("mill", load_model(mill.folder / "flow.npz"), {"*": f"{prefix}*"}, tags[2])])
    ticks, first_ns = [], (time.time_ns() // PERIOD_NS - 3600) * PERIOD_NS
    for time_ns in range(first_ns, first_ns + 3000 * PERIOD_NS, PERIOD_NS):
        feed, dp = rng.normal(40, 3), rng.normal(20, 2)
        values = np.array([feed, dp, 2 * feed + dp + WEAR + rng.normal(0, 0.3)])
        ticks.append(engine.step(Frame(time_ns, time_ns, PERIOD_NS, tags, values, np.zeros(3, "i1"), {})))
        if len(ticks) % 100 == 50:
            entry = {"sensor": "mill", "sample": 2 * feed + dp + WEAR, "taken": format_time(time_ns)}
            append_audit(state / "audit.jsonl", time_ns, "anna", "sample_accepted", [entry])
    writer = Writer(state / "recorder.sqlite", 10**8)
    writer.write([sensor(hard_sensor=tags[2])], ticks, [])
    writer.close()


async def run_retrain(config, *arguments):
    arguments = ["retrain", str(config), *map(str, arguments)]
    return (await asyncio.to_thread(CliRunner().invoke, build_app("retrain"), arguments, catch_exceptions=False)).output


@pytest.fixture(autouse=True)
def gave_way(monkeypatch):
    """The command runs in the test's process, which must keep its priority."""
    calls = []
    monkeypatch.setattr(retrain, "give_way", lambda: calls.append(True) or [])
    return calls


async def test_ageing_retrain_promote_and_rollback_survive_kills(mill, ids, gave_way):
    mill.hard_error = WEAR
    record_the_past(mill)
    async with AgentProcess(config := mill.save()) as agent:

        async def killed():
            agent.kill()
            await agent.start()
            return agent.status("mill")

        await agent.result("mill", drift="alarm")
        async with asyncio.timeout(30):
            for number in range(100):
                if (await agent.result("mill"))["model_health"] == "retrain":
                    break
                agent.ask("reference", sensor="mill", sample=100 + WEAR + number / 100, taken_ns=time.time_ns())
                await asyncio.sleep(0.3)
        await killed()
        await agent.result("mill", model_health="retrain")

        said = await run_retrain(config, "--out", mill.folder / "new.npz")
        new = load_model(mill.folder / "new.npz").id
        assert f"model {new} is in shadow" in said and "to which neither was fitted" in said and gave_way
        status = await killed()
        assert (status["model"], status["shadow"]["model"]) == (ids["flow"], new)

        agent.ask("promote")
        assert (await killed())["shadow"]["model"] == ids["flow"]
        result = await agent.result("mill", model=new, quality="good", drift="ok", model_health="fit")
        assert result["raw"] == pytest.approx(100 + WEAR, abs=0.3)
        with pytest.raises(InputError, match="already"):
            agent.ask("promote")

        agent.ask("rollback")
        status = await killed()
        assert (status["model"], status["shadow"]["model"]) == (ids["flow"], new) and not agent.status()["warnings"]
    state = mill.folder / "state"
    changes = [(one["action"], one["to"]) for one in read_audit(state / "audit.jsonl") if "to" in one]
    assert changes == [("model_retrained", new), ("model_promoted", new), ("model_rolled_back", ids["flow"])]
    assert not list(state.glob("*.npz"))


@pytest.mark.parametrize(
    ("written", "utc"), [("2026-03-14", "2026-03-14T22:59:59"), ("2026-10-25 02:30", "2026-10-25T01:30:00")]
)
async def test_a_calibration_counts_from_the_last_moment_that_its_time_can_mean(
    mill, running, monkeypatch, written, utc
):
    def refuse(settings, state_dir, same_hard_sensor, request, *_):
        raise InputError(format_time(*request.calibrated_ns))

    monkeypatch.setattr(candidate, "retrain", refuse)
    async with running(config := mill.save()):
        with pytest.raises(InputError, match=utc):
            await run_retrain(config, "--calibrated", written, "--time-zone", "Europe/Berlin")


async def test_a_configured_model_is_never_overwritten(mill):
    with pytest.raises(InputError, match="would be lost"):
        await run_retrain(mill.save(), "--out", mill.folder / "flow.npz")


async def test_the_latest_decision_names_the_shadow(mill, running, ids):
    async def shadow():
        return ((await agent.ask("status"))["sensors"][0]["shadow"] or {}).get("model")

    async def hand_over(name):
        await asyncio.to_thread(retrain._hand_over, config, "mill", state, load_model(mill.folder / f"{name}.npz"))

    state = mill.folder / "state"
    mill.config["sensors"]["mill"]["shadow"] = "next.npz"
    async with running(config := mill.save()) as agent:
        with pytest.raises(InputError, match=r"Too little history|holds no ticks|Nothing is recorded"):
            await run_retrain(config)
        with pytest.raises(InputError, match="does not fit"):
            await hand_over("hourly")
        assert (state / f"retrained-{ids['hourly']}.npz").stat().st_mode & 0o044 == 0o044
        await hand_over("third")
        await agent.ask("reload")
        assert await shadow() == ids["third"]
        await run_retrain(config, "--discard")
        assert await shadow() == ids["next"]
        with pytest.raises(InputError, match="no retrained model"):
            await run_retrain(config, "--discard")
        await hand_over("third")
        mill.config["sensors"]["mill"]["shadow"] = "flow.npz"
        mill.save()
        await agent.ask("reload")
        assert await shadow() is None
        await hand_over("third")
    (state / "models" / f"{ids['third']}.npz").unlink()
    async with running(config) as agent:
        assert await shadow() is None and "is lost or damaged" in str((await agent.ask("status"))["warnings"])


async def test_a_templates_sensor_is_retrained_on_its_own_units_tags(mill, running, ids):
    record_the_past(mill, "mill_")
    tags = {f"{{unit}}_{name}": tag for name, tag in mill.config.pop("tags").items()}
    template = {"model": "flow.npz", "inputs": {"*": "{unit}_*"}, "hard_sensor": "{unit}_flow"}
    mill.config["for_each"] = [{"unit": ["mill", "twin"], "tags": tags, "sensors": {"{unit}": template}}]
    del mill.config["sensors"]
    async with running(config := mill.save()) as agent:
        assert "is in shadow" in await run_retrain(config, "mill")
        new = (await agent.ask("promote", sensor="mill"))["to"]
        await agent.next("twin", quality="good")
        result = await agent.next("mill", model=new)
        assert new != ids["flow"] and (await agent.next("twin")).model == ids["flow"]
        assert result.raw == pytest.approx(100 + WEAR, abs=0.5)
