"""Acting through the dashboard of a real agent: who may, and what a second or a late request does."""

import ast
import asyncio
import os
import re
import sys
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import edge_agent
from edge_agent.agent.control import retrainer
from edge_agent.agent.control.status_text import render
from edge_agent.core.actions import ACTIONS
from edge_agent.core.tick import plan
from edge_agent.durations import format_time
from edge_agent.storage.audit import read_audit
from tests.peers.loopback import eventually
from tests.web.staffed import Visitor, staffed

OPERATORS = {"ack", "shelve", "unshelve", "begin_maintenance", "end_maintenance", "reference"}
ENGINEERS = {"accept", "forget", "retrain", "stop_retraining", "shadow", "promote", "rollback"}


@pytest.fixture
async def agent(mill, running):
    mill.config["sensors"]["mill"]["shadow"] = "next.npz"
    async with staffed(mill, running, anonymous=["pages"]) as agent:
        yield agent


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


async def retraining(agent):
    status = await agent.until(lambda status: status["sensors"][0]["retraining"]["ended"])
    return status["sensors"][0]["retraining"]


async def test_each_role_can_do_its_own_actions_and_no_other(agent, mill, ids):
    await agent.next(quality="good")
    mill.hard_error = 10
    await agent.next(drift="alarm")
    steps = [
        ("ack", {}, "alarm_acknowledged"),
        ("shelve", {"duration": "8h"}, "alarm_shelved"),
        ("unshelve", {}, "alarm_unshelved"),
        ("reference", {"sample": "100,1", "taken": "now"}, "sample_accepted"),
        ("begin_maintenance", {"duration": "2h", "as_found": "−1,5"}, "maintenance_begun"),
        ("end_maintenance", {}, "maintenance_ended"),
        ("accept", {"undo": True}, None),  # These reach the command, which has nothing to do.
        ("shadow", {"model": None, "seen": ids["next"]}, None),
        ("stop_retraining", {}, None),
        ("retrain", {"start": "2099-01-01T00:00Z"}, None),
        ("forget", {}, "learning_reset"),
        ("promote", {"seen": [ids["quick"], ids["next"]]}, "model_promoted"),
        ("rollback", {"seen": [ids["next"], ids["quick"]]}, "model_rolled_back"),
    ]
    assert {step[0] for step in steps} == OPERATORS | ENGINEERS >= set(ACTIONS)
    vera, otto, erik = [await agent.signed_in(name) for name in ("vera", "otto", "erik")]
    for visitor, commands in ((vera, set()), (otto, OPERATORS), (erik, OPERATORS | ENGINEERS)):
        assert set((await visitor.send("/api/session"))[1]["commands"]) == commands
    expected = []
    for command, arguments, entry in steps:
        name, least, lesser = ("otto", otto, [vera]) if command in OPERATORS else ("erik", erik, [vera, otto])
        assert (await Visitor(agent.url).act(command, **arguments))[0] == 401
        assert {(await visitor.act(command, **arguments))[0] for visitor in lesser} == {403}
        assert agent.done() == expected
        status, answer = await least.act(command, **arguments)
        assert status == (200 if entry else 409), answer
        expected += [(name, entry)] if entry else []
    assert {(await erik.act(command))[0] for command in ("reload", "status", "")} == {403}
    assert agent.done() == expected


async def test_what_is_typed_is_read_as_the_command_reads_it(agent):
    otto = await agent.signed_in("otto")
    taken_ns = (await agent.next(quality="good")).time_ns
    in_nepal = datetime.fromisoformat(format_time(taken_ns)).astimezone(timezone(timedelta(hours=5, minutes=45)))
    for arguments, field, text in [
        ({"sample": "1,234"}, "sample", "two ways"),
        ({"sample": "nan"}, "sample", "not a number"),
        ({"taken": "2027-01-01T08:00"}, "taken", "offset"),
        ({"taken": "9999-01-01T08:00Z"}, None, "future"),
        ({"comment": "x" * 501}, None, "too long"),
        ({"comment": ["x"]}, None, "comment"),
        ({"sensor": "kiln"}, None, "no sensor"),
        ({"user": "erik"}, None, "user"),
        ({"self": "erik"}, None, "self"),
    ]:
        status, answer = await otto.act("reference", **{"sample": "100", "taken": "now"} | arguments)
        assert status in (400, 409) and answer.get("field") == field and text in answer["error"]
    assert (await otto.act("ack", comment="\ud800"))[0] == 400
    assert not agent.done()
    assert (await otto.act("reference", sample=" 100,25 ", taken=in_nepal.isoformat()))[0] == 200
    *_, entry = read_audit(agent.state / "audit.jsonl")
    assert (entry["sample"], entry["taken"]) == (100.25, format_time(taken_ns))


async def test_a_repeated_request_acts_once(agent):
    otto = await agent.signed_in("otto")
    answers = await asyncio.gather(*(otto.act("begin_maintenance", id="tap", duration="1h") for _ in range(3)))
    answers.append(await otto.act("begin_maintenance", id="tap", duration="1h"))
    assert answers == [(200, answers[0][1])] * 4 and agent.done() == [("otto", "maintenance_begun")]


async def test_an_old_page_promotes_no_model_and_acknowledges_no_alarm_that_it_did_not_show(agent, mill, ids):
    erik = await agent.signed_in("erik")
    controls = (await erik.send("/api/sensor?sensor=mill"))[1]["controls"]
    mill.config["sensors"]["mill"]["shadow"] = "third.npz"
    mill.save()
    await agent.ask("reload")
    status, answer = await erik.act("promote", seen=[controls["model"], controls["shadow"]["model"]])
    assert status == 409 and "changed since you looked" in answer["error"]
    assert (await erik.act("promote"))[0] == 400
    assert (await agent.next(quality="good")).model == ids["quick"]

    mill.hard_error = 10
    await agent.next(drift="alarm")
    raised = (await erik.send("/api/sensor?sensor=mill"))[1]["alarms"][0]["raised"]
    earlier = format_time(time.time_ns() - 600 * 10**9)
    assert [(await erik.act("ack", cause="drift", seen=seen))[0] for seen in (earlier, raised)] == [409, 200]


async def test_a_lost_link_is_acknowledged_for_all_its_sensors_and_for_no_other_link(
    mill, running, broker, monkeypatch
):
    monkeypatch.setattr(plan, "_FAILURE_DELAY_NS", 0)
    mill.config["sensors"]["twin"] = mill.config["sensors"]["mill"]
    async with staffed(mill, running) as agent:
        otto = await agent.signed_in("otto")
        await agent.next(quality="good")
        broker.kill()
        await eventually(lambda: sum(alarm.link == "broker" for alarm in agent.alarms) == 2)
        said = render(await agent.ask("status"), Path("unit.yaml"))
        assert '2 alarms from the loss of "broker": ACTIVE' in said and said.count("To acknowledge") == 1
        assert "ack unit.yaml --link broker" in said
        _, answer = await otto.act("ack", sensor=None, everything=True, link="dcs")
        assert 'There is no connection "dcs"' in answer["error"]
        _, answer = await otto.act("ack", sensor=None, everything=True, link="broker")
        assert [alarm["sensor"] for alarm in answer["alarms"]] == ["mill", "twin"]
        assert agent.done() == [("otto", "alarm_acknowledged")] * 2


def test_no_alarm_and_no_refusal_of_a_button_names_a_command():
    """Its reader may have no shell. What retraining says is folded by the page."""
    root = Path(edge_agent.__file__).parent
    files = [*root.glob("core/alarms/*.py"), *root.glob("core/learning/*.py"), root / "agent/state/lineup.py"]
    files += [root / f"{name}.py" for name in ("core/actions", "core/point", "agent/control/commands")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    assert any("implausible" in text for text in texts)
    assert [text for text in texts if re.search("`| --[a-z]", text)] == []


async def test_without_the_train_extra_retraining_says_what_to_install(agent, tmp_path, monkeypatch):
    (folder := tmp_path / "without").mkdir()
    (folder / "sitecustomize.py").write_text("import sys; sys.modules.update(scipy=None, polars=None, sklearn=None)")
    monkeypatch.setenv("PYTHONPATH", f"{folder}:{os.environ.get('PYTHONPATH', '')}")
    await agent.ask("retrain")
    assert 'Retraining needs the "train" extra' in (await retraining(agent))["refusal"]


async def test_retraining_is_one_child_of_low_priority_that_ends_with_a_stop_or_with_the_agent(
    mill, running, monkeypatch
):
    # The real child, which is kept waiting for its job.
    script = "import os, runpy; print('{\"note\": %d}' % os.getpid(), flush=True); os.dup2(os.pipe()[0], 0);"
    script += "runpy.run_module('edge_agent.retraining', run_name='__main__')"
    monkeypatch.setattr(retrainer, "_COMMAND", (sys.executable, "-c", script))

    async def started():
        assert (await erik.act("retrain", start="2026-03-14T09:00+01:00", as_read=True))[0] == 200
        status = await agent.until(lambda status: status["sensors"][0]["retraining"]["notes"])
        return status["sensors"][0]["retraining"]["notes"][0]

    async with staffed(mill, running) as agent:
        erik = await agent.signed_in("erik")
        child = await started()
        await eventually(lambda: os.getpriority(os.PRIO_PROCESS, child) == min(os.nice(0) + 10, 19))
        assert 'erik is retraining "mill"' in (await erik.act("retrain"))[1]["error"]
        *_, entry = read_audit(agent.state / "audit.jsonl")
        assert (entry["user"], entry["start"], entry["as_read"]) == ("erik", "2026-03-14T08:00:00.000Z", True)
        await erik.act("stop_retraining")
        assert (await retraining(agent))["state"] == "stopped" and not is_alive(child)

        os.kill(await started(), 9)
        assert "want of memory" in (await retraining(agent))["refusal"]
        child = await started()
    assert not is_alive(child)
