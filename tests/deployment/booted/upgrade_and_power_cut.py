"""A PC in service on release 0.1.0 is upgraded, and later loses its power. The tests follow one another."""

import csv
import time

import pytest
import yaml

from tests.deployment.booted.plant_pc import BROKER, INSTALLER, SENSOR, STATE, plant_pc, seconds
from tests.deployment.booted.supplies import PROJECT, current_bundle, released_bundle

pytestmark = pytest.mark.timeout(1800)

# Kernels compiled for any processor serve the emulated one too, which would take many minutes to compile its own.
OVERRIDES = "LoadCredential=broker:/etc/credstore/broker", "Environment=NUMBA_CPU_NAME=generic"
INTEGRITY = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('PRAGMA integrity_check').fetchone())"


def unit3(backfill_delay="3s"):
    sample = yaml.safe_load((PROJECT / "config/mill.yaml").read_text())
    return {
        "connections": {"gateway": {"url": "mqtt://127.0.0.1:1884"}, "broker": BROKER},
        "tags": {tag: {"from": "gateway", "topic": "mill", "field": tag} for tag in sample["tags"]},
        "sensors": {SENSOR: {"model": "mill.npz", "hard_sensor": "air_flow", "drift": {"on_delay": "5s"}}},
        "publish": {"mqtt": {"to": "broker", "backfill_delay": backfill_delay}},
    }


def drift_alarm(pc):
    (alarm,) = (alarm for alarm in pc.sensor()["alarms"] if alarm["cause"] == "drift")
    return {key: alarm[key] for key in ("active", "acknowledged", "raised", "suspect")}


def recorded_times(pc):
    table = pc.command("export", "--results --out results.csv >/dev/null 2>&1; cat results.csv")
    return {seconds(row["time"]) for row in csv.DictReader(table.splitlines())}


@pytest.fixture(scope="module")
def pc():
    with plant_pc("upgrade") as pc:
        yield pc


def test_the_released_agent_runs_and_raises_an_alarm(pc):
    pc.anna(f"sudo python3 {pc.unpack(released_bundle())}; cp edge-agent-*/config/mill.npz .")
    pc.anna("edge-agent simulate mill --duration 2h --out export.csv; sudo systemctl start gateway")
    pc.edit_service(*OVERRIDES)
    pc.write_config(unit3(), "/home/anna/unit3.yaml")
    pc.anna(f"{INSTALLER} add unit3.yaml mill.npz")
    pc.next_result(quality="good", drift="ok")
    pc.run("touch /etc/drifted")
    pc.next_result(drift="alarm", suspect="air_flow")


def test_a_release_that_does_not_start_is_switched_back(pc):
    released, alarm = pc.run("readlink /opt/edge-agent/current"), drift_alarm(pc)
    pc.edit_service(*OVERRIDES, f"ExecStartPre=test /opt/edge-agent/current -ef {released}")
    assert "is current again" in pc.refusal(f"sudo python3 {pc.unpack(current_bundle())}")
    assert pc.run("readlink /opt/edge-agent/current") == released and drift_alarm(pc) == alarm
    pc.edit_service(*OVERRIDES)


def test_an_upgrade_keeps_the_model_the_alarm_the_backlog_the_audit_log_and_the_history(pc):
    pc.command("reload")
    pc.run("systemctl stop mosquitto")
    outage = time.time()
    time.sleep(10)
    before, alarm, audit = pc.status(), drift_alarm(pc), pc.audit()
    assert alarm["active"] and not alarm["acknowledged"] and audit

    assert "Restarted unit3" in pc.anna("sudo python3 edge-agent-*/install.py")
    after = pc.status()
    assert after["pid"] != before["pid"] and after["sensors"][0]["model"] == before["sensors"][0]["model"]
    assert drift_alarm(pc) == alarm and pc.audit()[: len(audit)] == audit
    assert pc.run(f"find {STATE} -name '*.damaged'") == ""

    pc.run("systemctl start mosquitto")
    pc.next_result(quality="good", drift="alarm")
    pc.until("the backlog", lambda: not pc.missing_numbers())
    of_released = {seconds(one["time"]) for one in pc.results() if one["time"] < after["started"]}
    assert sum(moment > outage for moment in of_released) >= 10
    assert of_released <= recorded_times(pc)
    assert pc.status()["warnings"] == []


def test_a_power_cut_loses_no_action_alarm_or_backlog_and_repeats_no_number(pc):
    alarm = drift_alarm(pc)
    pc.write_config(unit3(backfill_delay="1h"))  # So the cut meets both live results and a backlog.
    pc.power_off()
    pc.become_virtual()
    pc.boot()
    pc.run("systemctl start gateway")
    pc.next_result(600, quality="good")
    pc.write_config(unit3())
    pc.run("sync; systemctl stop mosquitto; sleep 10; systemctl start mosquitto")
    pc.next_result(quality="good")
    assert (backlog := pc.missing_numbers())

    # Its loss shows that the cut was a true one.
    pc.command("ack", "-m just-before-the-cut; echo unsynced > witness")
    pc.cut_power()
    before = pc.results()
    last = max(before, key=lambda result: result["seq"])
    pc.boot()
    assert "unsynced" not in pc.attempt("cat /home/anna/witness")[1]

    first = pc.next_result(600)
    assert first["seq"] > last["seq"]
    assert pc.audit()[-1]["comment"] == "just-before-the-cut"
    assert drift_alarm(pc) == alarm | {"acknowledged": True}
    pc.until("the backlog", lambda: all(seq > last["seq"] for seq in pc.missing_numbers()))
    assert {one["seq"] for one in pc.messages("/backfill")} >= set(backlog)

    # The gateway is still down, so any number would be an old one.
    assert {(one["quality"], one["value"]) for one in pc.live() if one["seq"] > last["seq"]} == {("bad", None)}
    pc.run("systemctl start gateway")
    pc.next_result(600, quality="good", drift="alarm")

    assert pc.run(f"find {STATE} -name '*.damaged'") == ""
    assert pc.run(f"python3 - {STATE}/recorder.sqlite", INTEGRITY) == "ok"
    unrecorded = {seconds(one["time"]) for one in before} - recorded_times(pc)
    print(f"The recorder lost {len(unrecorded)} s, and seq went from {last['seq']} to {first['seq']}")
    assert all(seconds(last["time"]) - moment < 7 for moment in unrecorded)
    assert "Traceback" not in pc.journal() and pc.service("NRestarts") == "0"


def test_after_a_rollback_the_released_agent_estimates_again_and_says_what_it_cannot_read(pc):
    pc.power_off()
    pc.become_container()
    pc.boot()
    pc.run("rm /etc/drifted; systemctl start gateway")
    assert "model_health" in pc.next_result()
    assert "Restarted unit3" in pc.anna(f"{INSTALLER} rollback")
    assert "model_health" not in pc.next_result(quality="good")
    warnings = " ".join(pc.status()["warnings"])
    assert all(f"state/{file}" in warnings for file in ("choices", "checkpoint", "recorder.sqlite"))
