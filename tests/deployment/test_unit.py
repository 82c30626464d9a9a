import re
import subprocess
from pathlib import Path

UNIT = Path(__file__).parents[2] / "systemd" / "edge-agent@.service"


def analyze(*words):
    return subprocess.run(["systemd-analyze", *map(str, words)], capture_output=True, text=True)


def test_systemd_accepts_the_unit_and_would_refuse_a_misspelt_one(tmp_path):
    verified = analyze("verify", "--recursive-errors=no", UNIT)
    assert verified.returncode == 0, verified.stderr
    (tmp_path / UNIT.name).write_text(UNIT.read_text().replace("ProtectHome", "ProtectHoem"))
    assert analyze("verify", "--recursive-errors=no", tmp_path / UNIT.name).returncode == 1


def test_its_exposure_is_at_most_two():
    report = analyze("security", "--offline=true", UNIT).stdout
    assert float(re.search(r"Overall exposure level .*: ([0-9.]+)", report)[1]) <= 2.0


def test_a_retraining_may_give_way_and_be_ended_alone():
    settings = re.findall(r"^(\w+)=(.*)", UNIT.read_text(), re.MULTILINE)
    *_, last_filter = (calls for key, calls in settings if key == "SystemCallFilter")
    assert last_filter == "setpriority" and ("OOMPolicy", "continue") in settings
