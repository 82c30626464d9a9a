"""Changing a running agent."""

import asyncio
import gc
import json
import os
import shutil
import socket
import threading

import aiohttp
import pytest

from edge_agent.agent import supervisor
from edge_agent.commissioning.preflight import preflight
from edge_agent.config.load import load_setup
from edge_agent.errors import InputError
from edge_agent.historian.writing.export import recording
from edge_agent.plugins.dashboard.board import Board
from edge_agent.plugins.mqtt.source import MqttSource
from edge_agent.storage.audit import append_audit
from edge_agent.storage.model_file import load_model
from edge_agent.storage.outbox import Outbox
from tests.peers.loopback import eventually, free_port


def no_gap(mill, sensor="mill"):
    numbers = sorted({message["seq"] for message in mill.heard(sensor) + mill.heard(f"{sensor}/backfill")})
    return numbers and numbers == list(range(numbers[0], numbers[-1] + 1))


async def test_adding_a_sensor_disturbs_neither_the_others_nor_the_connections(mill, running):
    async with running(mill.save()) as agent:
        mill.hard_error = 15
        await agent.next(quality="good", drift="alarm")
        since, before = len(agent.ticks), (await agent.ask("status"))["counters"]
        mill.config["sensors"]["twin"] = {"model": "next.npz"}
        mill.save()
        assert (await agent.ask("reload"))["changes"] == {"sensors_added": ["twin"]}
        await agent.next("twin", quality="good")
        assert {(one.quality.label, one.drift) for one in agent.results(since=since)} == {("good", "alarm")}
        after = (await agent.ask("status"))["counters"]
        connects = [name for name in before if name.endswith("connects_total")]
        assert connects and all(after[name] == before[name] for name in connects)
        assert list(agent.sensors) == ["mill", "twin"] and agent.calls == ["open"]


async def test_a_change_of_plant_unit_alone_resets_nothing(mill, running):
    async with running(mill.save()) as agent:
        await agent.next(quality="good")
        since = len(agent.ticks)
        mill.config["sensors"]["mill"]["plant_unit"] = "Mill 2"
        mill.save()
        assert "sensors_changed" not in (await agent.ask("reload"))["changes"]
        await agent.next()
        assert {one.quality.label for one in agent.results(since=since)} == {"good"}
        assert agent.sensors["mill"].plant_unit == (await agent.ask("status"))["sensors"][0]["plant_unit"] == "Mill 2"


async def test_a_unit_joins_a_template_while_another_keeps_its_promotion(mill, running, ids):
    tags, sensor = mill.config.pop("tags"), mill.config.pop("sensors")["mill"]
    sensor |= {"inputs": {"*": "{unit}_*"}, "hard_sensor": "{unit}_flow", "shadow": "next.npz"}
    sensor["frozen_after"] = {f"{{unit}}_{tag}": "never" for tag in tags}
    template = {"tags": {f"{{unit}}_{name}": tag for name, tag in tags.items()}, "sensors": {"mill_{unit}": sensor}}
    mill.config["for_each"] = [{"unit": ["a", "b"], **template}]
    async with running(mill.save()) as agent:
        await agent.next("mill_a", quality="good")
        await agent.ask("promote", sensor="mill_a")
        await agent.next("mill_a", quality="good", model=ids["next"])
        since = len(agent.ticks)
        mill.config["for_each"][0]["unit"].insert(0, "c")
        mill.save()
        changes = (await agent.ask("reload"))["changes"]
        assert changes == {"sensors_added": ["mill_c"], "tags_added": ["c_feed", "c_dp", "c_flow"]}
        await agent.next("mill_c", quality="good", model=ids["flow"])
        seen = {(one.quality.label, one.model) for one in agent.results("mill_a", since)}
        assert seen == {("good", ids["next"])}
        await agent.ask("rollback", sensor="mill_a")
        await agent.next("mill_a", model=ids["flow"])


async def test_a_bad_config_model_port_or_secret_changes_nothing(mill, running, ids):
    async with running(config := mill.save()) as agent:
        await agent.next(quality="good")
        since = len(agent.ticks)
        mill.config["sensors"]["mill"]["model"] = "next.npz"
        good = mill.save().read_text()
        (mill.folder / "cut.npz").write_bytes((mill.folder / "next.npz").read_bytes()[:-200])
        with socket.create_server(("127.0.0.1", 0)) as taken:
            listen = f"opc.tcp://127.0.0.1:{taken.getsockname()[1]}"
            for text, said in (
                ("sensors: {", "not valid YAML"),
                (good.replace("next.npz", "cut.npz"), "damaged"),
                (good + "state_dir: elsewhere\n", "only with a restart"),
                (good.replace("    max_delay", "    username: u\n    password: {file: gone}\n    max_delay"), "secret"),
                (good + f"  opcua_server: {{listen: '{listen}', security: none}}\n", listen.rpartition(":")[2]),
            ):
                config.write_text(text)
                with pytest.raises(InputError, match=f"(?s){said}.*runs on as before"):
                    await agent.ask("reload")
        await agent.next()
        assert {(one.quality.label, one.model) for one in agent.results(since=since)} == {("good", ids["flow"])}
        assert "reload was refused" in str((await agent.ask("status"))["warnings"])
        assert mill.client.payloads(f"{mill.name}/{mill.name}/status") == [b"online"]

        config.write_text(good)
        await agent.ask("reload")
        await agent.next(model=ids["next"])
        assert "reload" not in str((await agent.ask("status"))["warnings"])


async def test_results_queued_in_an_outage_survive_a_refused_reload_and_a_replaced_output(mill, broker, running):
    async with running(config := mill.save()) as agent:
        await eventually(mill.heard)
        broker.freeze()
        await agent.until(lambda status: status["counters"]["mqtt_backlog"] > 3)
        config.write_text("oops")
        with pytest.raises(InputError):
            await agent.ask("reload")
        mill.config["publish"]["mqtt"]["max_backlog"] = "20MB"
        mill.config["recorder"] = {"max_size": "20MB"}
        mill.save()
        assert (await agent.ask("reload"))["changes"] == {"outputs_changed": ["mqtt", "recorder"]}
        broker.thaw()
        await agent.next()
        made = {result.fields()["time"] for result in agent.results()}
        await eventually(lambda: made <= {message["time"] for message in mill.heard() + mill.heard("mill/backfill")})
        assert no_gap(mill)


async def test_a_reload_waits_for_a_disk_that_hangs_and_loses_no_result(mill, running, monkeypatch):
    hung, freed, close = threading.Event(), threading.Event(), Outbox.close
    monkeypatch.setattr(Outbox, "close", lambda outbox: (hung.set(), freed.wait(120), close(outbox)))
    async with running(mill.save()) as agent:
        await eventually(mill.heard)
        mill.config["publish"]["mqtt"]["max_backlog"] = "20MB"
        mill.save()
        with monkeypatch.context() as impatient:
            impatient.setattr(supervisor, "CLOSE_WITHIN_S", 0.05)
            reloading = asyncio.create_task(agent.ask("reload"))
            await eventually(hung.is_set)
            await asyncio.wait([reloading], timeout=1)
        freed.set()
        assert (await reloading)["changes"] == {"outputs_changed": ["mqtt"]}
        await agent.next()
        made = {result.fields()["time"] for result in agent.results()}
        await eventually(lambda: made <= {message["time"] for message in mill.heard() + mill.heard("mill/backfill")})
        assert no_gap(mill)


async def test_a_moved_connection_keeps_no_value_from_the_old_one(mill, broker, running):
    async with running(mill.save()) as agent:
        await agent.next(quality="good")
        mill.config["connections"]["broker"]["url"] = f"mqtt://127.0.0.1:{free_port()}"
        mill.save()
        await agent.ask("reload")
        assert (await agent.next()).value is None
        mill.config["connections"]["broker"]["url"] = broker.url
        mill.save()
        await asyncio.gather(agent.ask("reload"), agent.ask("reload"))
        await agent.next(quality="good")


async def test_replaced_sources_and_dashboards_are_freed(mill, running):
    def alive():
        gc.unfreeze()
        gc.collect()
        gc.unfreeze()  # The agent freezes what survives, which hides it.
        return sum(type(one) in (MqttSource, Board) for one in gc.get_objects())

    listen, counts = f"127.0.0.1:{free_port()}", []
    async with running(mill.save()) as agent, aiohttp.ClientSession() as browser:
        for number in range(4):
            mill.config["connections"]["broker"]["client_id"] = f"agent-{number}"
            mill.config["publish"]["dashboard"] = {"listen": listen, "hosts": [f"name-{number}"]}
            mill.save()
            await agent.ask("reload")
            await agent.next(quality="good")
            await (await browser.get(f"http://{listen}/healthz")).read()
            counts.append(alive())
        await eventually(lambda: 0 < alive() <= counts[0])


async def test_a_renewed_password_is_taken_up_although_the_config_reads_the_same(mill, running):
    (secret := mill.folder / "password").write_text("old")
    mill.config["connections"]["broker"] |= {"username": "agent", "password": {"file": "password"}}
    async with running(mill.save()) as agent:
        assert (await agent.ask("reload"))["changes"] == {}
        secret.write_text("new")
        assert (await agent.ask("reload"))["changes"] == {
            "connections_changed": ["broker"],
            "outputs_changed": ["mqtt"],
        }


async def test_a_shadow_is_compared_promoted_and_rolled_back_across_restarts(mill, running, ids):
    mill.hard_error = 1  # The plant has moved to where the next model expects it.
    mill.config["sensors"]["mill"]["shadow"] = "next.npz"
    async with running(mill.save()) as agent:
        status = await agent.until(lambda status: status["sensors"][0]["shadow"]["compared_ticks"] > 5)
        shadow = status["sensors"][0]["shadow"]
        assert shadow["rmse"] < 0.4 and shadow["in_service_rmse"] == pytest.approx(1, abs=0.4)
        assert {message["model"] for message in mill.heard()} == {ids["flow"]}
        await agent.ask("promote")
        assert (await agent.next()).fields().items() >= {"model": ids["next"], "quality": "good"}.items()
        with pytest.raises(InputError, match="already"):
            await agent.ask("promote")

    shutil.copy(mill.folder / "third.npz", mill.folder / "next.npz")
    async with running(mill.save()) as agent:
        assert (await agent.next()).model == ids["next"]
        assert (await agent.ask("status"))["sensors"][0]["shadow"]["model"] == ids["third"]
        await agent.ask("rollback")
        with pytest.raises(InputError, match="no earlier model"):
            await agent.ask("rollback")
    async with running(mill.save()) as agent:
        assert (await agent.next()).model == ids["flow"]


async def test_an_overwritten_model_file_can_be_rolled_back_until_the_config_names_another(mill, running, ids):
    async with running(mill.save()) as agent:
        shutil.copy(mill.folder / "next.npz", mill.folder / "flow.npz")
        await agent.ask("reload")
        assert (await agent.next()).model == ids["next"]
        await agent.ask("rollback")
        assert (await agent.ask("reload"))["overridden"] == ["mill"]
        assert (await agent.next()).model == ids["flow"]
        mill.config["sensors"]["mill"]["model"] = "third.npz"
        mill.save()
        await agent.ask("reload")
        assert (await agent.next()).model == ids["third"]
        assert {copy.stem for copy in (mill.folder / "state/models").iterdir()} == {ids["third"], ids["flow"]}


async def test_a_lost_promoted_model_does_not_prevent_a_start(mill, running, ids):
    mill.config["sensors"]["mill"]["shadow"] = "next.npz"
    async with running(mill.save()) as agent:
        await agent.ask("promote")
    del mill.config["sensors"]["mill"]["shadow"]
    shutil.rmtree(mill.folder / "state/models")
    async with running(mill.save()) as agent:
        assert (await agent.next()).model == ids["flow"]
        assert f"cannot run the model {ids['next']}" in str((await agent.ask("status"))["warnings"])


async def test_a_model_of_another_quantity_stays_out_until_the_config_says_so(mill, running, ids):
    said = 'flow in t/h.*outlet_temp in degC.*target: "outlet_temp", unit: "degC"'
    async with running(config := mill.save()) as agent:
        shutil.copy(mill.folder / "heat.npz", mill.folder / "flow.npz")
        with pytest.raises(InputError, match=said):
            await agent.ask("reload")
    assert "outlet_temp in degC" in str([finding async for finding in preflight(load_setup(config, load_model), 1)])
    async with running(config) as agent:
        assert (await agent.next()).model == ids["flow"]
        assert "outlet_temp in degC" in str((await agent.ask("status"))["warnings"])
        with pytest.raises(InputError, match=said):
            await agent.ask("promote")
        for unit, refusal in ((None, '{unit: "degC"}'), ("K", 'unit is "degC"')):
            mill.config["sensors"]["mill"] = {"model": "flow.npz", "target": "outlet_temp"} | (
                {"unit": unit} if unit else {}
            )
            mill.save()
            with pytest.raises(InputError, match=refusal):
                await agent.ask("reload")
        mill.config["sensors"]["mill"]["unit"] = "degC"
        mill.save()
        await agent.ask("reload")
        result = await agent.next(model=ids["heat"], quality="good")
        assert result.value == result.best == pytest.approx(250, abs=1)
        assert "outlet_temp" not in str((await agent.ask("status"))["warnings"])
        with pytest.raises(InputError, match="another unit"):
            await agent.ask("rollback")


async def test_a_copy_that_is_cut_short_is_written_again(mill, running, ids):
    async def is_whole(model):
        await eventually(lambda: (copies / f"{ids[model]}.npz").read_bytes() == originals[model])

    copies = mill.folder / "state/models"
    originals = {model: (mill.folder / f"{model}.npz").read_bytes() for model in ("flow", "next")}
    async with running(mill.save()) as agent:
        shutil.copy(mill.folder / "next.npz", mill.folder / "flow.npz")
        await agent.ask("reload")
        os.truncate(copies / f"{ids['flow']}.npz", 100)
        await is_whole("flow")
    os.truncate(copies / f"{ids['next']}.npz", 100)
    async with running(mill.save()) as agent:
        await is_whole("next")
        assert (await agent.ask("rollback"))["to"] == ids["flow"]


@pytest.mark.parametrize("restart", [False, True])
async def test_the_alarm_of_a_removed_sensor_is_closed(mill, running, restart):
    mill.config["sensors"]["twin"] = {"model": "next.npz"}
    mill.config["publish"]["mqtt"]["retain_alarms"] = True
    mill.config["publish"]["sparkplug"] = {"to": "broker", "group": "plant", "backfill_delay": "10ms"}
    mill.hard_error, device_topic = 15, f"spBv1.0/plant/DDATA/{mill.name}/mill"
    async with running(mill.save()) as agent:
        await agent.next(drift="alarm")
        del mill.config["sensors"]["mill"]
        if not restart:
            mill.save()
            await agent.ask("reload")
            await eventually(lambda: mill.heard("mill/alarms")[-1:] == [[]])
    async with running(mill.save()):
        await eventually(lambda: "The sensor was removed." in str(mill.heard("mill/alarm")))
        await eventually(lambda: "The sensor was removed." in str(mill.client.payloads(device_topic)))
        await eventually(lambda: mill.heard("mill/alarms")[-1:] == [[]])
    with recording(mill.folder / "state") as reader:
        closed, *earlier = reader.alarm_log("mill", 10)
    assert (closed.event, closed.state, closed.message) == ("cleared", "normal", "The sensor was removed.")
    assert all(alarm.active for alarm in earlier)


@pytest.mark.parametrize("audited", [False, True])
async def test_a_promotion_is_audited_once_wherever_a_kill_finds_it(mill, running, ids, monkeypatch, audited):
    def killed_here(*entry):
        if audited:
            append_audit(*entry)
        shutil.copytree(state, mill.folder / "killed", ignore=shutil.ignore_patterns("*.sock", "*.sqlite*", ".*"))

    mill.config["sensors"]["mill"]["shadow"] = "next.npz"
    state = mill.folder / "state"
    async with running(mill.save()) as agent:
        with monkeypatch.context() as patch:
            patch.setattr("edge_agent.agent.state.store.append_audit", killed_here)
            await agent.ask("promote")
    mill.config["state_dir"] = "killed"
    async with running(mill.save()) as agent:
        assert (await agent.next()).model == ids["next"]
        await agent.ask("rollback")
    entries = map(json.loads, (mill.folder / "killed/audit.jsonl").read_text().splitlines())
    assert [(entry["action"], entry["to"]) for entry in entries] == [
        ("model_promoted", ids["next"]),
        ("model_rolled_back", ids["flow"]),
    ]
