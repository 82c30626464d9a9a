import subprocess
from pathlib import Path


def test_make_demo_installs_what_the_demos_retraining_needs(tmp_path):
    command = ["make", "--dry-run", "demo", f"VENV={tmp_path}"]
    steps = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    assert '--editable ".[train]"' in steps
