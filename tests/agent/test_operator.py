"""The commands as an operator types them."""

import asyncio
import getpass
import json
import os
import socket
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from structlog.testing import capture_logs

from edge_agent.agent.control.address import socket_address
from edge_agent.cli.reference import taken_at
from edge_agent.cli.time_options import parse_moment
from edge_agent.durations import SECOND_NS, format_time
from edge_agent.errors import InputError
from tests.peers.agent import write_config
from tests.peers.command import invoke
from tests.peers.loopback import eventually


async def typed(name, *arguments):
    outcome = await asyncio.to_thread(invoke, name, *arguments)
    assert outcome.exit_code == 0, outcome.output
    return " ".join(outcome.output.split())


def audit(mill):
    return [json.loads(line) for line in (mill.folder / "state/audit.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    """Not under sudo, and with the agent's log kept out of the commands' output."""
    monkeypatch.delenv("SUDO_USER", raising=False)
    with capture_logs():
        yield


async def test_an_alarm_is_shown_acknowledged_shelved_and_audited(mill, running, monkeypatch):
    async with running(config := mill.save()) as agent:
        await agent.next(quality="good")
        assert "No alarm is waiting" in await typed("ack", config)
        mill.hard_error = 15
        await agent.next(drift="alarm")
        status = await typed("status", config)
        assert status.startswith(f"{mill.name}: 1 active alarm")
        assert f"edge-agent ack {config} mill drift" in status
        with pytest.raises(InputError, match='Did you mean "mill"'):
            await typed("ack", config, "mil")
        with pytest.raises(InputError, match='Did you mean "drift"'):
            await typed("ack", config, "mill", "drfit")

        assert await typed("ack", config, "-m", "seen\x1b[2J") == "mill drift: active, acknowledged"
        assert "seen\\x1b[2J" in await typed("status", config)
        monkeypatch.setenv("SUDO_USER", "anna")
        assert "shelved until" in await typed("shelve", config, "--for", "1h")
        assert await typed("unshelve", config) == "mill drift: ACTIVE, not acknowledged"
        await typed("shelve", config, "mill", "drift", "--for", "300ms")
        await eventually(lambda: [one["event"] for one in mill.heard("mill/alarm")].count("unshelved") == 2)
        assert json.loads(await typed("status", config, "--json"))["sensors"][0]["alarms"][0]["state"] == "active"

    me = getpass.getuser()
    assert [(entry["action"], entry["user"]) for entry in audit(mill)][:3] == [
        ("alarm_acknowledged", me),
        ("alarm_shelved", f"anna (as {me})"),
        ("alarm_unshelved", f"anna (as {me})"),
    ]


async def test_calibration_records_both_ends_and_resets_the_detector(mill, running):
    mill.hard_error = 15
    async with running(config := mill.save()) as agent:
        await agent.next(drift="alarm")
        assert "under maintenance until" in await typed("calibrate", config, "--as-found", "14,9")
        mill.hard_error = 0
        await eventually(lambda: agent.results()[-1].hard < 101)
        assert agent.results()[-1].health == "check_function"
        await typed("calibrate", config, "--done", "--as-left", "0.1")
        assert (await agent.next()).drift != "alarm"
        with pytest.raises(InputError, match="no open maintenance window"):
            await typed("calibrate", config, "--done")
        await typed("calibrate", config, "--for", "200ms")
        await eventually(lambda: audit(mill)[-1]["action"] == "maintenance_expired")
    found, left = audit(mill)[:2]
    assert (found["as_found"], found["as_found_error"]) == (14.9, pytest.approx(15, abs=0.6))
    assert (left["as_left"], left["as_left_error"]) == (0.1, pytest.approx(0, abs=0.6))


async def test_a_lab_sample_corrects_the_estimate_and_an_implausible_one_is_refused(mill, running):
    async with running(config := mill.save()) as agent:
        await agent.next(quality="good")
        with pytest.raises(InputError, match="implausible"):
            await typed("reference", config, "mill", "1005", "--at", "now")
        await typed(
            "reference", config, "mill", "100,5", "--at", format_time((await agent.next(quality="good")).time_ns)
        )
        result = await agent.next(quality="good")
        assert 0.05 < result.value - result.raw < 0.5
    assert [entry["action"] for entry in audit(mill)] == ["sample_refused", "sample_accepted"]


@pytest.fixture
def berlin(monkeypatch):
    with monkeypatch.context() as changed:
        changed.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def test_a_samples_time_is_local_unless_it_says_otherwise(berlin):
    now_ns = 1_800_000_000 * SECOND_NS  # 2027-01-15 09:00 in Berlin.
    for written, utc in {
        "8:30": "2027-01-15T07:30",
        "23:10": "2027-01-14T22:10",
        "2027-01-15 6:05": "2027-01-15T05:05",
        "2027-01-15T06:05:00Z": "2027-01-15T06:05",
        "2026-10-25 02:30+01:00": "2026-10-25T01:30",
        "40 min ago": "2027-01-15T07:20",
    }.items():
        assert format_time(taken_at(written, now_ns)).startswith(utc)
    for written in ("2026-10-25 02:30", "2026-03-29 02:30", "01/02/2027 08:00", "2027-01-15", "25:00", "1430"):
        with pytest.raises(InputError, match="--at"):
            taken_at(written, now_ns)


def test_a_time_that_daylight_saving_skips_or_repeats_is_refused_with_the_cause():
    def utc(text, zone="Europe/Berlin", **how):
        return format_time(parse_moment("--from", text, ZoneInfo(zone), **how)(0))[:16]

    with pytest.raises(InputError, match="--from 2026-03-29 02:30 does not exist, because the clocks went forward"):
        utc("2026-03-29 02:30")
    with pytest.raises(InputError, match="came twice, because the clocks went back") as refusal:
        utc("2026-10-25 02:30")
    assert [utc(text) for text in str(refusal.value).split('"')[1::2]] == ["2026-10-25T00:30", "2026-10-25T01:30"]
    assert utc("2026-03-29 03:00") == "2026-03-29T01:00"
    assert utc("2026-10-25 02:30", latest=True) == "2026-10-25T01:30"  # A calibration is trusted once it is sure.
    assert utc("2026-09-06", "America/Santiago") == "2026-09-06T04:00"  # That day has no midnight.


async def test_the_agent_is_reached_by_a_long_path_and_whatever_became_of_its_config(mill, running):
    state = mill.folder / ("long" * 40)
    mill.config["state_dir"] = state.name
    async with running(config := mill.save()):
        assert stat.S_IMODE((state / "control.sock").stat().st_mode) == 0o660
        other = mill.folder / "other.yaml"
        other.write_text(config.read_text())
        with pytest.raises(InputError, match="was started with"):
            await typed("ack", other)
        for edited in ("tags: {\n\toops", "state_dir: elsewhere\n", ""):
            config.write_text(edited)
            assert (await typed("status", config)).startswith(mill.name)
        config.unlink()
        assert (await typed("status", config)).startswith(mill.name)

    with pytest.raises(InputError, match="cannot read the config"):
        invoke("status", config)
    stopped = invoke("status", mill.save())
    assert (stopped.exit_code, stopped.output.startswith("No agent is running")) == (1, True)


@pytest.fixture
def public_folder():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
async def test_a_stranger_is_kept_out_and_a_member_of_the_group_is_named_in_the_audit_log(mill, running, public_folder):
    program = """
import os, sys
from pathlib import Path
from edge_agent.agent.control.client import ask
os.setgroups([]), os.setgid(int(sys.argv[2])), os.setuid(54321)
ask(Path(sys.argv[1]), "shelve", cause="drift", duration_ns=10**9)
"""

    def as_user_of(group):
        command = [sys.executable, "-c", program, config, str(group)]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"SUDO_USER": "anna"})

    mill.config["state_dir"] = "."
    mill.config["sensors"]["mill"]["model"] = str(mill.folder / "flow.npz")
    async with running(config := write_config(public_folder / "unit.yaml", mill.config)):
        assert "you may not command this agent" in (await asyncio.to_thread(as_user_of, 54321)).stderr
        assert (await asyncio.to_thread(as_user_of, os.getegid())).returncode == 0
    assert json.loads((public_folder / "audit.jsonl").read_text())["user"] == "uid 54321"


async def test_status_stays_short_in_a_flood_and_begins_with_the_cause(mill, broker, running):
    mill.config["sensors"] = {f"mill{n}": {"model": "flow.npz"} for n in range(60)}
    broker.kill()
    async with running(config := mill.save()) as agent:
        await agent.next("mill0")
        for n in range(60):
            await agent.ask("shelve", sensor=f"mill{n}", cause="no_estimate", duration_ns=600 * SECOND_NS)
        lines = (await asyncio.to_thread(invoke, "status", config)).output.splitlines()
        assert len(lines) < 70 and lines[3].startswith('  - The connection "broker" is down')
        assert "mill59 no_estimate: shelved" in await typed("status", config, "--all")
        with pytest.raises(InputError, match="Name the sensor"):
            await typed("ack", config)


async def test_a_garbled_or_abandoned_request_harms_nothing(mill, running):
    def send(request):
        with socket.socket(socket.AF_UNIX) as caller, socket_address(mill.folder / "state") as address:
            caller.connect(address)
            caller.sendall(request)
            return json.loads(caller.recv(4096)) if request.endswith(b"\n") else None

    async with running(mill.save()) as agent:
        for request in (b"status\n", b"[]\n", b"\xff\n", b"x" * 20_000 + b"\n"):
            assert "one line of JSON" in (await asyncio.to_thread(send, request))["error"]
        await asyncio.to_thread(send, b'{"format"')
        with pytest.raises(InputError, match="duration_ns"):
            await agent.ask("shelve", cause="drift", duration_ns="soon")
        with pytest.raises(InputError, match="500 characters"):
            await agent.ask("ack", comment="x" * 501)
        assert (await agent.ask("status"))["ticking"]
