"""The bundle, without the train extra, on a machine that has only loopback. Building it needs the package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
# A network namespace of its own. Without root it takes a user namespace too.
OFFLINE = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
OFFLINE += ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"]

pytestmark = pytest.mark.timeout(600)


class PlantPc:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "root"
        self.command = self.root / "usr/local/bin/edge-agent"
        self.config = self.root / "etc/edge-agent/unit3/unit3.yaml"
        # It stands in for systemd: every unit is running, and a restart fails if the release or the unit is "broken".
        self.systemctl = folder / "systemctl"
        self.systemctl.write_text(
            f'#!/bin/sh\necho "$@" >> {folder}/calls\n'
            f'[ "$1" != restart ] || ! echo "$2" $(readlink {self.root}/opt/edge-agent/current) | grep -q broken\n'
        )
        self.systemctl.chmod(0o755)

    def run(self, *command):
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        return subprocess.run([*OFFLINE, *map(str, command)], cwd=self.folder, env=env, capture_output=True, text=True)

    def installer(self, bundle, *words):
        return self.run(
            sys.executable, bundle / "install.py", "--root", self.root, "--systemctl", self.systemctl, *words
        )

    @property
    def current(self):
        return (self.root / "opt/edge-agent/current").resolve().name

    def kept(self):
        files = [*self.root.glob("etc/edge-agent/**/*"), *self.root.glob("var/lib/**/*")]
        return {path: path.read_bytes() for path in files if path.is_file()}


@pytest.fixture(scope="module")
def pc(tmp_path_factory):
    pc = PlantPc(tmp_path_factory.mktemp("pc"))
    if (probe := pc.run("true")).returncode:
        pytest.skip(f"this user may not make a network namespace: {probe.stderr}")
    return pc


@pytest.fixture(scope="module")
def bundle(pc):
    """Installed, with a config in service."""
    subprocess.run([sys.executable, PROJECT / "deploy/bundle.py", "--without-train", "--out", pc.folder], check=True)
    subprocess.run(["tar", "xf", next(pc.folder.glob("*.tar"))], cwd=pc.folder, check=True)
    (bundle,) = (path for path in pc.folder.glob("edge-agent-*") if path.is_dir())
    installed = pc.installer(bundle)
    assert installed.returncode == 0, installed.stderr

    desk = pc.folder / "desk"
    (desk / "state/pki").mkdir(parents=True)
    (desk / "state/pki/trusted.der").write_text("a certificate")
    shutil.copy(bundle / "config/mill.npz", desk)
    shutil.copy(bundle / "config/mill.yaml", desk / "unit3.yaml")
    refused = pc.installer(bundle, "add", desk / "unit3.yaml")
    assert refused.returncode == 2 and "name each file" in refused.stderr and not pc.config.parent.exists()
    added = pc.installer(bundle, "add", desk / "unit3.yaml", desk / "mill.npz")
    assert added.returncode == 0, added.stderr
    return bundle


def renamed(bundle, release):
    copy = shutil.copytree(bundle, bundle.with_name(release))
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"release": release}))
    return copy


def test_the_demo_runs_offline_outside_the_checkout_and_training_names_its_extra(pc, bundle):
    demo = pc.run(pc.command, "demo", "--duration", "8s")
    assert demo.returncode == 0 and "has warmed up" in demo.stdout, demo.stdout + demo.stderr
    train = pc.run(pc.command, "train", "a.csv", "--target", "a", "--out", "a.npz")
    assert train.returncode == 2 and '".[train]"' in train.stderr


def test_an_added_config_runs_on_the_state_it_was_commissioned_with(pc, bundle):
    script = '"$0" run "$1" & until "$0" status "$1"; do kill -0 $! || exit 1; sleep 1; done; kill $!; wait $!'
    ran = pc.run("sh", "-c", script, pc.command, pc.config)
    assert ran.returncode == 0 and "no estimate" in ran.stdout, ran.stderr
    state = pc.root / "var/lib/edge-agent/unit3"
    assert (state / "mill/checkpoint").exists() and (state / "pki/trusted.der").exists()
    assert "enable --now edge-agent@unit3" in (pc.folder / "calls").read_text()


def test_upgrade_rollback_and_a_failed_upgrade_keep_config_and_state(pc, bundle):
    first, kept = pc.current, pc.kept()
    assert pc.installer(renamed(bundle, "next")).returncode == 0 and pc.current == "next"
    assert "restart edge-agent@unit3" in (pc.folder / "calls").read_text()
    assert pc.installer(bundle, "rollback").returncode == 0 and pc.current == first

    releases = pc.root / "opt/edge-agent/releases"
    shutil.copytree(releases / "next", releases / "broken", symlinks=True, copy_function=os.link)
    failed = pc.installer(renamed(bundle, "broken"))
    assert failed.returncode == 2 and "is current again" in failed.stderr and pc.current == first
    assert pc.kept() == kept


def test_an_agent_that_has_started_on_a_new_release_is_not_switched_back_for_another(pc, bundle):
    first, second = pc.current, pc.root / "etc/edge-agent/unit4-broken"
    shutil.copytree(pc.config.parent, second, symlinks=True)
    (second / "unit3.yaml").rename(second / "unit4-broken.yaml")
    failed = pc.installer(bundle.with_name("next"))
    shutil.rmtree(second)
    assert failed.returncode == 2 and "unit4-broken did not start" in failed.stderr
    assert pc.current == "next" and failed.stdout.endswith("Restarted unit3.\n")
    assert (pc.root / "opt/edge-agent/previous").resolve().name == first


def test_a_damaged_wheel_is_refused_before_anything_changes(pc, bundle):
    first, damaged = pc.current, renamed(bundle, "damaged")
    with next(damaged.glob("wheels/numpy-*")).open("ab") as wheel:
        wheel.write(b"\0")
    refused = pc.installer(damaged)
    assert refused.returncode == 2 and "wheels/numpy-" in refused.stderr and pc.current == first
