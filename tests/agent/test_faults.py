"""What goes wrong around the agent. Where the process itself matters, it is a real one."""

import asyncio
import json
import resource
import shutil
import signal
import time
from itertools import pairwise

import pytest
from structlog.testing import capture_logs

from edge_agent.agent.service import run_agent
from edge_agent.core.present import expires_ns
from edge_agent.durations import SECOND_NS, format_time
from edge_agent.errors import InputError
from edge_agent.waking import expiry_clock_ns
from tests.agent.models import PERIOD_NS, flow_model
from tests.peers.agent import AgentProcess, edge_agent
from tests.peers.loopback import eventually, free_port
from tests.peers.node_opcua_client import NodeOpcUaClient

WITHOUT_TRAIN_EXTRA = """
import sys
from edge_agent.errors import _TRAIN_EXTRA
sys.modules.update(dict.fromkeys([*_TRAIN_EXTRA, "asyncua"]))
"""


async def test_a_service_without_the_train_extra_from_ready_to_stopping(mill):
    config = mill.save()
    async with AgentProcess(config, env={"WATCHDOG_USEC": "400000"}, prelude=WITHOUT_TRAIN_EXTRA) as agent:
        await agent.result("mill", quality="good")
        await eventually(lambda: agent.said.count("WATCHDOG=1") > 3 and "STATUS=1 good" in str(agent.said))

        second = await asyncio.to_thread(edge_agent, "run", config)
        assert second.returncode == 2
        assert f'in use by the agent "{mill.name}" (process {agent.process.pid})' in second.stderr

        config.write_text("sensors: [")
        agent.send(signal.SIGHUP)
        await eventually(lambda: agent.said.count("READY=1") == 2)
        assert agent.said[agent.said.index("RELOADING=1") + 1].startswith("MONOTONIC_USEC=")
        assert "unit.yaml:1:" in agent.logged("reload_refused")[0]["message"]
        mill.config["sensors"]["twin"] = {"model": "next.npz"}
        mill.save()
        agent.send(signal.SIGHUP)
        await eventually(lambda: mill.heard("twin"))

        agent.send(signal.SIGSTOP)
        await asyncio.sleep(1)
        agent.send(signal.SIGCONT)
        await eventually(lambda: agent.status()["counters"]["ticks_missed_total"] >= 8)
        assert "Ticks were missed" in (await agent.command("status")).stdout

        assert await agent.stop() == 0
        assert agent.said[-1] == "STOPPING=1"
        await eventually(lambda: mill.client.payloads(f"{mill.name}/{mill.name}/status")[-1] == b"offline")
        entries = [json.loads(line) for line in agent.log_text.splitlines()]
        assert entries[-1]["event"] == "agent_stopped"
        assert len(entries) < 30


@pytest.fixture
def hmi(tmp_path):
    with NodeOpcUaClient(tmp_path) as client:
        yield client


async def test_kill_during_a_broker_outage_loses_no_acknowledgement_and_no_stored_result(mill, broker, hmi):
    url, operators = f"opc.tcp://127.0.0.1:{free_port()}", {"anna": {"password": {"env": "ANNA"}}}
    mill.config["publish"]["opcua_server"] = {"listen": url, "security": "none", "operators": operators}
    mill.config["checkpoint_every"] = "1h"
    async with AgentProcess(mill.save(), env={"ANNA": "hunter2"}) as agent:
        mill.hard_error = 15
        await agent.result("mill", drift="alarm")
        broker.freeze()
        await hmi.connect(url, user="anna", password="hunter2")
        (alarm,) = await hmi.alarms(until=bool)
        assert await hmi.acknowledge(alarm, "on my way") == "Good"
        await eventually(lambda: agent.status()["counters"]["mqtt_backlog"] > 15)
        stored_by = agent.status("mill")["result"]["time"]
        ticks = agent.status()["counters"]["ticks_total"]
        await eventually(
            lambda: (now := agent.status()["counters"])["ticks_total"] > ticks + 3 and now["mqtt_unstored"] < 2
        )
        agent.kill()

        await agent.start()
        assert (await agent.result("mill", quality="bad"))["drift"] == "alarm"
        await hmi.connect(url)
        (alarm,) = (one for one in await hmi.alarms(until=bool) if one["cause"] == "drift")
        assert alarm["acknowledged"] and "anna" in alarm["user"]
        assert "on my way" in (mill.folder / "state/audit.jsonl").read_text()
        broker.thaw()
        await agent.result("mill", quality="good", drift="alarm")
        await eventually(lambda: agent.status()["counters"]["mqtt_backlog"] < 2)

        def times_by_seq():
            return sorted({(one["seq"], one["time"]) for one in mill.heard() + mill.heard("mill/backfill")})

        await eventually(lambda: all(later[0] == earlier[0] + 1 for earlier, later in pairwise(times_by_seq())))
        assert stored_by in dict(times_by_seq()).values()
        # QoS 1 may deliver a message twice.
        assert len({one["raised"] for one in mill.heard("mill/alarm") if one["cause"] == "drift"}) == 1


async def test_a_full_disk_is_survived_loudly_and_recovered_from(mill):
    async with AgentProcess(mill.save()) as agent:
        await agent.result("mill", quality="good")
        # Every write to a file now fails, also to the log.
        limits = resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        mill.hard_error = 15
        await eventually(lambda: any(message["drift"] == "alarm" for message in mill.heard()))
        done = await agent.command("ack")
        assert (done.returncode, done.stdout) == (0, "mill drift: active, acknowledged\n")
        assert "State cannot be saved" in done.stderr and "audit.jsonl" in done.stderr
        await eventually(lambda: "State cannot be saved" in str(agent.status()["warnings"]))

        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, limits)
        agent.ask("shelve", duration_ns=SECOND_NS)
        assert "cannot be saved" not in str(agent.status()["warnings"])
        assert not list((mill.folder / "state").glob(".*.tmp"))


async def test_an_alarm_is_on_disk_long_before_the_next_periodic_checkpoint(mill, running):
    mill.config["checkpoint_every"] = "1h"
    async with running(mill.save()) as agent:
        await agent.next(quality="good")
        mill.hard_error = 15
        await eventually(lambda: b'"raised"' in (mill.folder / "state/checkpoint").read_bytes())


async def test_a_state_file_cut_short_is_set_aside(mill, running):
    async with running(mill.save()) as agent:
        await agent.ask("shelve", cause="drift", duration_ns=600 * SECOND_NS)
    checkpoint = mill.folder / "state/checkpoint"
    checkpoint.write_bytes(cut := checkpoint.read_bytes()[:-40])
    with capture_logs() as logs:
        async with running(mill.save()) as agent:
            await agent.next(quality="good")
            status = await agent.ask("status")
            assert "cut short" in str(status["warnings"]) and status["sensors"][0]["alarms"][0]["state"] == "shelved"
    assert checkpoint.with_suffix(".damaged").read_bytes() == cut
    assert ("state_damaged", "error") in [(entry["event"], entry["log_level"]) for entry in logs]


async def test_a_deleted_state_folder_is_put_back_and_admits_no_second_agent(mill, running):
    async with running(config := mill.save()) as agent:
        await agent.ask("shelve", cause="drift", duration_ns=600 * SECOND_NS)
        await eventually(mill.heard)
        (mill.folder / "state").rename(mill.folder / "gone")
        shutil.rmtree(mill.folder / "gone")
        await eventually((mill.folder / "state/choices").exists)
        assert "was deleted" in str((await agent.ask("status"))["warnings"])
        with pytest.raises(InputError, match="in use by"):
            await run_agent(config)
    async with running(config) as agent:
        assert (await agent.ask("status"))["sensors"][0]["alarms"][0]["state"] == "shelved"
        made = (await agent.next()).fields()["time"]
        await eventually(lambda: made in str(mill.heard() + mill.heard("mill/backfill")))
    numbered = {(one["seq"], one["time"]) for one in mill.heard() + mill.heard("mill/backfill")}
    assert sorted(seq for seq, _ in numbered) == list(range(1, len(numbered) + 1))


@pytest.mark.parametrize("step_days", [365, -365])
async def test_a_shelf_and_a_window_keep_their_length_through_a_clock_step_and_a_restart(
    mill, running, monkeypatch, step_days
):
    async with running(mill.save()) as agent:
        await agent.ask("shelve", cause="drift", duration_ns=600 * SECOND_NS)
        await agent.ask("shelve", cause="input", duration_ns=SECOND_NS)
        await agent.ask("begin_maintenance", duration_ns=SECOND_NS)
        true_time_ns = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: true_time_ns() + step_days * 86_400 * SECOND_NS)
    async with running(mill.save()) as agent:
        status = await agent.until(lambda status: status["sensors"][0]["maintenance_until"] is None)
        assert [(one["cause"], one["state"]) for one in status["sensors"][0]["alarms"]] == [("drift", "shelved")]
        assert (
            status["time"]
            < status["sensors"][0]["alarms"][0]["shelved_until"]
            < format_time(time.time_ns() + 600 * SECOND_NS)
        )


async def test_a_broker_absent_at_boot_gives_bad_results_until_it_appears(mill, broker, running):
    broker.kill()
    async with running(mill.save()) as agent:
        assert "has no link" in (await agent.next(quality="bad")).reason
        assert (await agent.ask("status"))["links"]["broker"]
        broker.start()
        await agent.next(quality="good")
        await agent.until(lambda status: status["links"] == {"broker": None})


async def test_a_misspelt_tag_spoils_only_its_own_sensor(mill, running):
    mill.config["tags"]["dp_b"] = {"from": "broker", "topic": "plnat/dp"}
    mill.config["sensors"]["other"] = {"model": "flow.npz", "inputs": {"dp": "dp_b"}}
    async with running(mill.save()) as agent:
        await agent.next(quality="good")
        assert (await agent.next("other", quality="bad")).reason.startswith("dp_b ")


@pytest.mark.parametrize("step_s", [3600, -3600])
async def test_a_step_of_our_clock_gives_no_burst_and_is_reported(mill, running, monkeypatch, step_s):
    async with running(mill.save()) as agent:
        await agent.next(quality="good")
        await agent.ask("shelve", cause="drift", duration_ns=600 * SECOND_NS)
        since, true_time_ns, began_ns = len(agent.ticks) - 1, time.time_ns, time.monotonic_ns()
        monkeypatch.setattr(time, "time_ns", lambda: true_time_ns() + step_s * SECOND_NS)
        await eventually(lambda: len(agent.ticks) > since + 4)
        frames = [tick.frame for tick in agent.ticks[since:]]
        assert len(frames) <= (time.monotonic_ns() - began_ns) / PERIOD_NS + 3
        assert frames[-1].time_ns - frames[-1].steady_ns == pytest.approx(step_s * SECOND_NS, abs=PERIOD_NS)
        status = await agent.ask("status")
        assert f"stepped by {step_s:+,} s" in str(status["warnings"])
        assert status["sensors"][0]["alarms"][0]["state"] == "shelved"
        assert agent.results()[-1].value is not None


async def test_after_the_machine_slept_no_value_from_before_is_good(mill, running, monkeypatch):
    mill.config["tags"]["dp"] = {"from": "broker", "topic": "slow/dp", "stale_after": "30min"}
    async with running(mill.save()) as agent:

        def good(status):
            mill.client.publish("slow/dp", "20")
            return (status["sensors"][0]["result"] or {}).get("quality") == "good"

        await agent.until(good)
        await asyncio.sleep(0.3)
        since, true_time_ns, true_clock_ns, hour_ns = (
            len(agent.ticks),
            time.time_ns,
            time.clock_gettime_ns,
            3600 * 10**9,
        )
        monkeypatch.setattr(time, "time_ns", lambda: true_time_ns() + hour_ns)
        monkeypatch.setattr(time, "clock_gettime_ns", lambda clock: true_clock_ns(clock) + hour_ns)
        # Before the tick loop has had a turn, the last result is already too old to be shown.
        assert expiry_clock_ns() > expires_ns(agent.ticks[-1].frame)
        await agent.next(reason="dp has not reported yet")
        assert {result.value for result in agent.results(since=since)} == {None}
        assert agent.ticks[since].frame.steady_ns - agent.ticks[since - 1].frame.steady_ns >= hour_ns
        warnings = str((await agent.until(good))["warnings"])
        assert "suspended for 3,600 s" in warnings and "stepped" not in warnings


async def test_a_source_whose_clock_is_eight_hours_ahead_is_reported(mill, running):
    mill.config["tags"]["lab"] = {"from": "broker", "topic": "lab", "field": "value", "time_field": "time"}
    async with running(mill.save()) as agent:

        def reported(status):
            mill.client.publish("lab", {"value": 1, "time": format_time(time.time_ns() + 8 * 3600 * SECOND_NS)})
            return '"broker" are 8h ahead of' in str(status["warnings"])

        await agent.until(reported)


async def test_an_hourly_sensor_shows_a_result_at_once_which_is_neither_a_tick_nor_recorded(mill, running):
    mill.config["sensors"] = {"mill": {"model": "hourly.npz"}}
    async with running(mill.save()) as agent:
        await eventually(lambda: any(result.value for result in agent.results()))
        assert agent.results()[-1].value == pytest.approx(100, abs=0.5)
        counters = (await agent.ask("status"))["counters"]
        on_the_hour = sum(result.time_ns % (3600 * SECOND_NS) == 0 for result in agent.results())
        assert (
            counters["ticks_total"]
            == counters["recorder_ticks_total"] + counters["recorder_queued_ticks"]
            == on_the_hour
        )


async def test_an_early_result_tells_of_no_alarm_that_was_not_raised(mill, running):
    flow_model(mill.folder / "hasty.npz", period_ns=3600 * SECOND_NS, filter_ticks=1)
    mill.config["sensors"]["mill"]["model"], mill.hard_error = "hasty.npz", 40
    async with running(mill.save()) as agent:
        early = await eventually(lambda: next((one for one in agent.results() if one.residual), None))
        assert early.residual > early.limit
        assert (early.drift == "alarm") == any(alarm.time_ns == early.time_ns for alarm in agent.alarms)


async def test_a_start_that_is_refused_says_why_and_lets_go(mill, broker, running):
    mill.config["publish"]["opcua_server"] = {"listen": f"opc.tcp://127.0.0.1:{broker.port}", "security": "none"}
    with pytest.raises(InputError, match=str(broker.port)):
        async with running(mill.save()):
            pass
    del mill.config["publish"]["opcua_server"]
    async with running(mill.save()) as agent:
        await agent.next(quality="good")
    assert agent.calls == ["open", "close"]
