"""What a plant PC is made from: a Debian root and the bundles. Each is kept in build/boot until its sources change."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

PROJECT = Path(__file__).parents[3]
KEPT = PROJECT / "build/boot"
RELEASED = "d48fadf5c4c7b83bb523527614cb51361fb5187d"  # Release 0.1.0.

_PACKAGES = "systemd-sysv,dbus,udev,sudo,procps,python3,mosquitto,mosquitto-clients,linux-image-cloud-amd64"
_TOOLS = {
    "mmdebstrap": "mmdebstrap",
    "systemd-nspawn": "systemd-container",
    "qemu-system-x86_64": "qemu-system-x86",
    "mke2fs": "e2fsprogs",
    "git": "git",
}


def lack():
    """What keeps this machine from running the check, and what to do."""
    if (platform.freedesktop_os_release()["ID"], platform.machine(), os.geteuid()) != ("debian", "x86_64", 0):
        return "Run this as root, on Debian for x86-64."
    if missing := [package for tool, package in _TOOLS.items() if not shutil.which(tool)]:
        return f"First run: apt-get update && apt-get install --no-install-recommends {' '.join(missing)}"
    return None


def debian_root():
    """This machine's own release of Debian, from its own mirror."""
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]

    def make(folder):
        mirrors = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", f"Codename: {suite}")
        assert mirrors, "apt knows no Debian mirror. Run: apt-get update"
        _run("mmdebstrap", "--variant=apt", f"--include={_PACKAGES}", suite, folder, mirrors.split()[0])

    return _kept("root", suite + _PACKAGES, make)


@cache
def current_bundle():
    """Of the working tree, unless BUNDLE names an archive."""
    if named := os.environ.get("BUNDLE"):
        return Path(named).resolve()
    pins = PROJECT / "constraints.txt"

    def fetch(folder):
        _run(sys.executable, "-m", "pip", "wheel", "-w", folder, "-c", pins, "pip", "hatchling", f"{PROJECT}[train]")

    wheels = _kept("wheels", sys.version + pins.read_text() + (PROJECT / "pyproject.toml").read_text(), fetch)
    shutil.rmtree(folder := KEPT / "bundle", ignore_errors=True)
    offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    _run(sys.executable, PROJECT / "deploy/bundle.py", "--out", folder, env=offline)
    return next(folder.glob("*.tar"))


def released_bundle():
    def make(folder):
        with tempfile.TemporaryDirectory() as source:
            _run("git", "-C", PROJECT, "archive", "--output", f"{source}/source.tar", RELEASED)
            _run("tar", "xf", "source.tar", cwd=source)
            _run(sys.executable, f"{source}/deploy/bundle.py", "--without-train", "--out", folder)

    return next(_kept("released", sys.version + RELEASED, make).glob("*.tar"))


def _kept(name, sources, make):
    folder = KEPT / f"{name}-{hashlib.sha256(sources.encode()).hexdigest()[:8]}"
    if not folder.exists():
        for old in KEPT.glob(f"{name}-*"):
            shutil.rmtree(old)
        (unfinished := KEPT / f"{name}-unfinished").mkdir(parents=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
