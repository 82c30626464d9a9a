"""`install.py add` under a folder that stands for the root, with this checkout as the current release."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edge_agent.config.load import load_config

PROJECT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["mill", "kiln"])
def test_a_sample_goes_into_service_as_its_comment_says(tmp_path, name):
    checkout, root = tmp_path / "checkout", tmp_path / "root"
    for folder in ("config", "models"):
        shutil.copytree(PROJECT / folder, checkout / folder, symlinks=True, ignore=shutil.ignore_patterns("state"))
    (root / "opt/edge-agent/current").mkdir(parents=True)
    (command := root / "usr/local/bin/edge-agent").parent.mkdir(parents=True)
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m edge_agent "$@"\n')
    command.chmod(0o755)

    words = re.search(r"install\.py (add .*)", (checkout / f"config/{name}.yaml").read_text())[1].split()
    installer = [sys.executable, PROJECT / "deploy/install.py", "--root", root]
    added = subprocess.run([*installer, *words], cwd=checkout, capture_output=True, text=True)
    assert added.returncode == 0, added.stderr

    folder = root / "etc/edge-agent" / name
    assert not (folder / f"{name}.npz").is_symlink()  # The service cannot see into home folders.
    assert load_config(folder / f"{name}.yaml").state_dir.resolve().is_relative_to(root / "var/lib/edge-agent" / name)
