"""A new PC's life, in order, by the manual's commands."""

import json
import re
import time

import pytest
import yaml

from tests.deployment.booted.plant_pc import BROKER, CONFIG, INSTALLER, SENSOR, SERVICE, STATE, plant_pc, seconds
from tests.deployment.booted.supplies import PROJECT, current_bundle

pytestmark = pytest.mark.timeout(1800)

RATE_HZ = 5  # The mill runs this much faster than life, so that there is soon enough to retrain on.
RETIME = f"""
import datetime, sys
print(next(sys.stdin), end="")
for tick, row in enumerate(sys.stdin):
    time = datetime.datetime(2020, 1, 1) + datetime.timedelta(seconds=tick / {RATE_HZ})
    print(time.isoformat(timespec="milliseconds") + "Z", row.partition(",")[2], sep=",", end="")
"""
BROWSER = "python3 /usr/local/lib/check/browser.py"


def unit3():
    config = yaml.safe_load((PROJECT / "config/mill.yaml").read_text())
    del config["name"], config["state_dir"]
    config["connections"]["broker"] = BROKER
    config["publish"]["dashboard"] = {"listen": "https://127.0.0.1:8443"}
    config["publish"]["mqtt"] = {"to": "broker"}
    del config["publish"]["opcua_server"]["security"]
    config["publish"]["opcua_server"]["operators"] = {"anna": {"password": {"file": "anna.password"}}}
    return config


@pytest.fixture(scope="module")
def pc():
    with plant_pc("first-install") as pc:
        pc.installer = pc.unpack(current_bundle())
        yield pc


def test_systemd_has_booted_with_only_loopback(pc):
    assert pc.run("systemctl is-system-running --wait; ls /sys/class/net").split() == ["running", "lo"]


@pytest.mark.parametrize("folder", ["/home/anna/python", "/root/python", "/var/tmp/python", "/opt/closed/python"])
def test_a_python_that_the_service_cannot_reach_is_refused_before_anything_changes(pc, folder):
    pc.run(f"mkdir -p -m 700 /opt/closed; mkdir -p {folder}/bin {folder}/lib")
    pc.run(f"cp /usr/bin/python3 {folder}/bin; cp -r /usr/lib/python3.* {folder}/lib")
    assert folder in pc.refusal(f"sudo {folder}/bin/python3 {pc.installer}")
    pc.run("test ! -e /opt/edge-agent; test ! -e /usr/local/bin/edge-agent; test -z $(getent passwd edge-agent)")


def test_it_installs_also_through_a_link_in_a_home_folder_and_under_a_strict_umask(pc):
    pc.anna(f"ln -s /usr/bin/python3 .; umask 077; sudo ./python3 {pc.installer}; rm python3")
    assert re.fullmatch(r"edge-agent:x:\d{3}:\d{3}::/nonexistent:/bin/false", pc.run("getent passwd edge-agent"))
    pc.run("runuser -u edge-agent -- edge-agent --version")


def test_a_model_is_trained_and_checked_with_its_credential(pc):
    pc.run(f"systemd-run --unit mill edge-agent simulate mill --serve --rate {RATE_HZ}")
    pc.anna("edge-agent simulate mill --duration 8h --out slow.csv; cat > retime.py", RETIME)
    pc.anna("python3 retime.py < slow.csv > export.csv; echo annas-secret > anna.password")
    pc.anna("edge-agent train export.csv --target air_flow --method linear --out mill.npz")
    pc.write_config(unit3(), "/home/anna/unit3.yaml")
    assert "use sudo" in pc.refusal("edge-agent check unit3.yaml")
    assert "Ready to run" in pc.anna("sudo edge-agent check unit3.yaml")


def test_it_goes_into_service_from_a_cold_cache(pc):
    pc.edit_service("LoadCredential=broker:/etc/credstore/broker", "IPAddressDeny=any", "IPAddressAllow=localhost")
    pc.run("test ! -e /var/cache/edge-agent")
    pc.anna(f"{INSTALLER} add unit3.yaml mill.npz anna.password")
    assert (pc.service("ActiveState"), pc.service("NRestarts")) == ("active", "0")
    assert pc.run("find /var/cache/edge-agent -name '*.nbc' -user edge-agent")
    assert pc.run("stat -c %U:%G:%a /etc/edge-agent/unit3/anna.password") == "root:edge-agent:640"
    assert pc.run(f"stat -c %U:%G:%a {STATE}") == "edge-agent:edge-agent:750"
    print(f"First start: {start_s(pc):.0f} s")


def start_s(pc):
    return (int(pc.service("ActiveEnterTimestampMonotonic")) - int(pc.service("ExecMainStartTimestampMonotonic"))) / 1e6


def test_the_process_is_confined(pc):
    def facts(pid):
        return dict(re.findall(r"(\w+):\s+(\S+)", pc.run(f"cat /proc/{pid}/status")))

    pid = pc.service("MainPID")
    agent = facts(pid)
    assert (agent["Uid"], agent["NoNewPrivs"], int(agent["CapBnd"], 16)) == (pc.run("id -u edge-agent"), "1", 0)
    assert int(agent["Seccomp_filters"]) > int(facts(1)["Seccomp_filters"])  # The container has some of its own.
    assert pc.run(f"ls -A /proc/{pid}/root/home") == ""
    assert "Read-only" in pc.attempt(f"touch /proc/{pid}/root/etc/edge-agent/unit3/new")[1]


def test_mqtt_the_dashboard_and_the_recorder_have_a_good_estimate(pc):
    result = pc.next_result(quality="good")
    assert result["value"] == pytest.approx(result["hard"], rel=0.05)
    assert json.loads(pc.run(f"{BROWSER} /healthz"))["status"] == "ok"
    assert "<html" in pc.run(f"{BROWSER} /")
    pc.until("a metric", lambda: f'edge_agent_estimate{{sensor="{SENSOR}"' in pc.run(f"{BROWSER} /metrics"))
    pc.until("a recorded result", lambda: ",good," in pc.command("export", "--results --out r.csv; cat r.csv"))
    pc.until("systemd's status line", lambda: pc.service("StatusText") == "1 good")


def test_an_opc_ua_client_reads_once_it_is_trusted_with_the_command_in_the_log(pc):
    read = "/opt/edge-agent/current/bin/python /usr/local/lib/check/opcua_client.py annas-secret"
    assert "Bad" in pc.refusal(f"sudo {read}")
    pc.anna("sudo " + re.search(r"edge-agent trust \S+ \w+ --client", pc.journal("-p warning"))[0])
    pc.until("a good value", lambda: re.search(r"^Good \d", pc.run(read), re.MULTILINE))


def test_check_runs_beside_the_service(pc):
    assert "Ready to run" in pc.command("check")
    assert pc.status()["warnings"] == []


def test_commands_need_sudo_or_the_group_and_are_audited_by_name(pc):
    assert "sudo" in pc.refusal(f"edge-agent status {CONFIG}")
    pc.command("shelve", f"--for 1h {SENSOR} drift")
    pc.run("useradd --groups edge-agent ben")
    pc.run(f"cd /; runuser -u ben -- edge-agent unshelve {CONFIG} {SENSOR} drift")
    assert [entry["user"] for entry in pc.audit()[-2:]] == ["anna (as root)", "ben"]


def test_a_good_config_is_reloaded_and_a_bad_one_is_refused(pc):
    pid = pc.service("MainPID")
    pc.write_config(unit3() | {"checkpoint_every": "5s"})
    pc.anna(f"sudo systemctl reload {SERVICE}")
    assert pc.audit()[-1]["settings_changed"] == ["checkpoint_every"]
    assert "eloaded" not in pc.journal("-p warning")

    pc.write_config(unit3() | {"chekpoint_every": "5s"})
    pc.refusal(f"sudo systemctl reload {SERVICE}")
    assert "chekpoint_every" in pc.journal("-p warning")
    pc.next_result(quality="good")

    pc.write_config(unit3())
    pc.anna(f"sudo systemctl reload {SERVICE}")
    assert (pc.service("ActiveState"), pc.service("MainPID"), pc.status()["warnings"]) == ("active", pid, [])


def test_a_user_who_is_added_under_sudo_retrains_from_the_page_at_low_priority(pc):
    pc.anna(f"sudo edge-agent user add {CONFIG} carla --role engineer", "a-long-enough-secret\n")
    pc.until("the pages to close", lambda: "401" in pc.attempt(f"{BROWSER} /api/overview")[1])
    pc.until("history", lambda: sum(one["quality"] == "good" for one in pc.live()) > 600, 600)
    pc.run(f"{BROWSER} a-long-enough-secret '{json.dumps({'id': '1', 'command': 'retrain', 'sensor': SENSOR})}'")

    pid = pc.service("MainPID")
    pc.until("the child to give way", lambda: pc.attempt(f"cat /proc/$(pgrep -P {pid})/oom_score_adj")[1] == "1000\n")
    assert int(pc.run(f"ps -o nice= --ppid {pid}")) > int(pc.run(f"ps -o nice= {pid}"))
    pc.until("the retraining", lambda: pc.sensor()["retraining"]["state"] != "running", 900)
    assert pc.sensor()["retraining"]["state"] == "done" and pc.sensor()["shadow"]
    assert (pc.audit()[-1]["action"], pc.audit()[-1]["user"].split()[0]) == ("model_retrained", "carla")
    pc.command("retrain", "--discard")


def test_retrain_under_sudo_then_promote(pc):
    old = pc.sensor()["model"]
    new = re.search(r"model (\w+) is in shadow", pc.command("retrain", SENSOR))[1]
    pc.command("promote", SENSOR)
    pc.next_result(model=new)
    pc.anna(f"sudo systemctl restart {SERVICE}")
    assert (pc.sensor()["model"], pc.sensor()["previous_model"]) == (new, old)
    print(f"Later start: {start_s(pc):.0f} s")
    pc.command("rollback", SENSOR)
    pc.next_result(model=old, quality="good")


def test_root_has_left_nothing_that_the_service_cannot_use(pc):
    assert pc.run(f"find {STATE} /var/cache/edge-agent ! -user edge-agent") == ""


def test_a_renewed_credential_is_taken_up_by_a_restart(pc):
    pc.run(
        "echo second-secret > /etc/credstore/broker; mosquitto_passwd -b /etc/mosquitto/passwords unit3 second-secret"
    )
    pc.anna(f"sudo systemctl restart mosquitto {SERVICE}")
    pc.next_result(quality="good")
    assert "-secret" not in pc.journal()


def test_the_watchdog_restarts_a_hung_agent_and_the_log_says_where_it_hung(pc):
    pid = pc.service("MainPID")
    pc.run(f"kill -STOP {pid}")
    pc.until("the last will", lambda: pc.presence() == "offline")
    pc.until("a restart", lambda: pc.service("MainPID") not in (pid, "0"))
    pc.next_result(quality="good")
    assert "Watchdog timeout" in pc.journal("-p warning") and "most recent call first" in pc.journal("-p warning")


def test_a_stop_is_clean(pc):
    pc.anna(f"sudo systemctl stop {SERVICE}")
    assert (pc.service("Result"), pc.service("ExecMainStatus")) == ("success", "0")
    pc.until("offline", lambda: pc.presence() == "offline")
    assert "No agent is running" in pc.refusal(f"sudo edge-agent status {CONFIG}")
    assert "Ready to run" in pc.command("check")
    pc.command("export", "--out stopped.csv")
    assert pc.run(f"find {STATE} ! -user edge-agent") == ""


def test_a_bad_config_fails_the_start_with_its_reason_and_mending_it_is_enough(pc):
    pc.write_config(unit3() | {"recordr": {}})
    pc.refusal(f"sudo systemctl start {SERVICE}")
    assert "recordr" in pc.journal("-p warning")
    pc.write_config(unit3())
    pc.next_result(quality="good")


def test_after_a_reboot_it_runs_by_itself_with_no_estimate_until_the_plant_is_back(pc):
    pc.command("shelve", f"--for 1h {SENSOR} drift")
    pc.power_off()
    booted = time.time()
    pc.boot()
    pc.next_result(quality="bad")
    assert [alarm["cause"] for alarm in pc.sensor()["alarms"] if alarm["shelved_until"]] == ["drift"]
    assert {one["value"] for one in pc.live() if seconds(one["arrived"]) > booted} == {None}
    pc.run(f"systemd-run --unit mill edge-agent simulate mill --serve --rate {RATE_HZ}")
    pc.next_result(quality="good")


def test_through_all_this_no_result_was_lost_and_nothing_crashed(pc):
    pc.until("the backlog", lambda: not pc.missing_numbers(), 60)
    assert not re.search("Traceback|not permitted|Permission denied|Read-only", pc.journal())
