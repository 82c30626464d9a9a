"""The log, the audit log and the checkpoint file."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from edge_agent.agent.reporting.change_log import WINDOW_NS, ChangeLog
from edge_agent.core.result import Drift, Result
from edge_agent.storage import audit
from edge_agent.storage.checkpoint import DamagedCheckpoint, load_checkpoint, save_checkpoint
from edge_agent.tags import Quality
from tests.recorder.ticks import raised, tick


def result(quality, reason=None, sensor="mill"):
    return Result(0, sensor, None, quality, reason, None, None, None, Drift.OK, None, "id")


def test_changes_are_logged_and_ticks_are_not():
    changes = ChangeLog()
    with capture_logs() as logs:
        for at in range(100):
            reason = f"dp{at // 50} is {at}.5, above the training range"
            changes.results(tick(0, [result(Quality.UNCERTAIN, reason)]), at)
    assert [entry["reason"].split()[0] for entry in logs] == ["dp0", "dp1"]


def test_a_flapping_sensor_is_muted_and_the_state_that_it_settles_in_is_logged():
    changes = ChangeLog()
    with capture_logs() as logs:
        for at in range(1000):
            changes.results(tick(0, [result(Quality.BAD, "dp is stale") if at % 2 else result(Quality.GOOD)]), at)
        changes.results(tick(0, [result(Quality.GOOD)]), WINDOW_NS)
    assert [entry["event"] for entry in logs] == ["quality_changed"] * 10 + ["quality_flapping", "quality_changed"]


def test_a_lost_server_is_not_a_thousand_lines():
    with capture_logs() as logs:
        ChangeLog().results(tick(0, [result(Quality.BAD, "no link", f"s{n}") for n in range(1000)]), 0)
    assert (len(logs), logs[-1]["bad"]) == (21, 980)


def test_a_lost_link_is_one_line_for_all_its_sensors():
    lost = [result(Quality.BAD, 'dp has no link ("dcs": not answering)', f"s{n}") for n in range(50)]
    with capture_logs() as logs:
        ChangeLog().results(tick(0, [*lost, result(Quality.BAD, "dp is stale")]), 0)
    assert [(entry.get("connection"), entry.get("sensors"), entry.get("sensor")) for entry in logs] == [
        ("dcs", 50, None),
        (None, None, "mill"),
    ]


def test_the_alarms_of_a_lost_link_are_one_line_and_crowd_out_no_other():
    with capture_logs() as logs:
        ChangeLog().alarms([*(replace(raised(f"s{n}"), link="dcs") for n in range(120)), raised("mill")])
    assert [(entry["event"], entry.get("alarms")) for entry in logs] == [
        ("link_alarm_raised", 120),
        ("alarm_raised", None),
    ]


def test_under_systemd_the_log_is_json_with_priorities_and_libraries_do_not_repeat(tmp_path):
    program = """
import logging, structlog
from edge_agent.agent.reporting.logs import configure_logs
configure_logs()
for attempt in range(50):
    logging.getLogger("library").error("attempt %d failed", attempt)
logging.getLogger("asyncua.client").warning("noise")
structlog.get_logger().warning("tag_stale", tag="a\\nb")
"""
    with (tmp_path / "journal").open("w+") as journal:
        found = os.fstat(journal.fileno())
        env = os.environ | {"JOURNAL_STREAM": f"{found.st_dev}:{found.st_ino}"}
        subprocess.run([sys.executable, "-c", program], stderr=journal, env=env, check=True)
    lines = (tmp_path / "journal").read_text().splitlines()
    assert [(line[:3], json.loads(line[3:])["event"]) for line in lines] == [
        ("<3>", "attempt 0 failed"),
        ("<4>", "tag_stale"),
    ]


def test_the_audit_log_outlives_a_torn_line_and_is_bounded(tmp_path, monkeypatch):
    path = tmp_path / "audit.jsonl"
    path.write_text('{"format": 1, "ti')
    audit.append_audit(path, 0, "anna", "alarm_shelved", [{"comment": "two\nlines"}])
    assert json.loads(path.read_text().splitlines()[1])["comment"] == "two\nlines"
    monkeypatch.setattr(audit, "FILE_BYTES", 1)
    for number in range(15):
        audit.append_audit(path, 0, "anna", "reloaded", [{"number": number}])
    assert [json.loads(file.read_text())["number"] for file in sorted(tmp_path.iterdir())] == list(range(14, 4, -1))


def test_a_checkpoint_cut_anywhere_or_of_another_format_is_noticed(tmp_path):
    path = tmp_path / "checkpoint"
    assert load_checkpoint(path) is None
    save_checkpoint(path, {"mill": [1.5, "ü"]})
    assert load_checkpoint(path) == {"mill": [1.5, "ü"]}
    whole = path.read_bytes()
    for damaged in (*(whole[:size] for size in range(len(whole))), whole.replace(b'"format": ', b'"format": 9')):
        path.write_bytes(damaged)
        with pytest.raises(DamagedCheckpoint):
            load_checkpoint(path)
