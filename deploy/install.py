#!/usr/bin/env python3
"""Install, upgrade or roll back edge-agent from an offline bundle, and put a config into service.

Each release has a folder of its own, and one link says which is current. Config, certificates and state are
elsewhere, and no install or rollback touches them.
"""

import argparse
import hashlib
import json
import os
import platform
import pwd
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent
UNIT = "edge-agent@.service"
USER = "edge-agent"
HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # From the service, by ProtectHome and PrivateTmp.


class Refusal(Exception):
    """Says what is wrong and what to do."""


class Host:
    """The machine, or a folder that stands for its root. In such a folder no user is made and no service is run."""

    def __init__(self, root: Path, systemctl: str | None) -> None:
        self.real = root == Path("/")
        self.systemctl = systemctl or ("systemctl" if self.real and Path("/run/systemd/system").is_dir() else None)
        self.home = root / "opt/edge-agent"
        self.current, self.previous = self.home / "current", self.home / "previous"
        self.configs, self.states = root / "etc/edge-agent", root / "var/lib/edge-agent"
        self.unit, self.command = root / "etc/systemd/system" / UNIT, root / "usr/local/bin/edge-agent"

    def units(self) -> list[str]:
        return sorted(path.stem for path in self.configs.glob("*/*.yaml") if path.stem == path.parent.name)

    def service(self, *words: str) -> bool:
        return self.systemctl is not None and subprocess.run([self.systemctl, *words]).returncode == 0

    def own(self, folder: Path, user: str) -> None:
        if self.real:
            run("chown", "-R", f"{user}:{USER}", folder)


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Refusal(f"{' '.join(map(str, command))} failed:\n{(done.stderr or done.stdout).strip()}")


def point(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    fresh = link.with_name(f".{link.name}.new")
    fresh.unlink(missing_ok=True)
    fresh.symlink_to(target)
    fresh.replace(link)


def place(source: Path, target: Path) -> None:
    """Copy so that a power cut cannot leave an empty file, which systemd would take for a masked unit."""
    target.parent.mkdir(parents=True, exist_ok=True)
    fresh = shutil.copyfile(source, target.with_name(f".{target.name}.new"))
    os.sync()
    fresh.replace(target)


def install(host: Host) -> None:
    manifest = verified_manifest()
    # The file itself, because a link to it or a venv around it may be where the service cannot look.
    python = Path(sys._base_executable).resolve()  # type: ignore[attr-defined]
    if host.real:
        require_in_reach(python, Path(os.__file__).resolve())
    release = host.home / "releases" / manifest["release"]
    if host.current.resolve() == release:
        print(f"Release {release.name} is current already.")
        return
    if not (release / UNIT).exists():  # It is copied last, so it marks a whole release.
        unpack(release, python)
    if host.real:
        try:
            pwd.getpwnam(USER)
        except KeyError:
            run("useradd", "--system", "--user-group", "--home-dir", "/nonexistent", "--shell", "/bin/false", USER)
    switch(host, release)
    for old in set(release.parent.iterdir()) - {release, host.previous.resolve()}:
        shutil.rmtree(old)


def verified_manifest() -> dict[str, Any]:
    if not (BUNDLE / "manifest.json").exists():
        raise Refusal("This is not a bundle. Unpack the archive from `make bundle`, and run the install.py in it.")
    manifest: dict[str, Any] = json.loads((BUNDLE / "manifest.json").read_text())
    here = ".".join(platform.python_version_tuple()[:2]), platform.machine()
    if here != (manifest["python"], manifest["machine"]):
        raise Refusal(
            f"This bundle is for Python {manifest['python']} on {manifest['machine']}, and this is Python {here[0]}"
            f" on {here[1]}. Run it with that Python, or build one with: make bundle PYTHON=python{here[0]}"
        )
    found = {wheel.name: hashlib.sha256(wheel.read_bytes()).hexdigest() for wheel in BUNDLE.glob("wheels/*.whl")}
    if wrong := sorted({name for name, _ in found.items() ^ manifest["wheels"].items()}):
        raise Refusal(f"wheels/{wrong[0]} is damaged, missing or foreign. Copy and unpack the bundle again.")
    return manifest


def require_in_reach(*parts_of_python: Path) -> None:
    for part in parts_of_python:
        for place in (*reversed(part.parents), part):
            hidden = place in (Path(folder).resolve() for folder in HIDDEN)
            if hidden or not place.stat().st_mode & (stat.S_IXOTH if place.is_dir() else stat.S_IROTH):
                raise Refusal(
                    f"The service could not run this Python: it needs {part}, and {place} is"
                    f" {'hidden from it' if hidden else 'closed to its user'}. Nothing was changed. Run the installer"
                    " with a Python under /usr or /opt that every user may run, such as /usr/bin/python3."
                )


def unpack(release: Path, python: Path) -> None:
    print(f"Installing release {release.name}", flush=True)
    run(python, "-I", "-m", "venv", "--without-pip", "--clear", release)
    pip = next(BUNDLE.glob("wheels/pip-*.whl"))
    wheels = sorted(set(BUNDLE.glob("wheels/*.whl")) - {pip})
    run(release / "bin/python", "-I", pip / "pip", "--isolated", "install", "--no-index", "--no-deps", *wheels)
    shutil.copy(__file__, release)
    shutil.copytree(BUNDLE / "docs", release / "docs")
    place(BUNDLE / UNIT, release / UNIT)


def roll_back(host: Host) -> None:
    if not host.previous.exists():
        raise Refusal("There is no earlier release to go back to.")
    switch(host, host.previous.resolve())
    print("An older release may not read a newer one's state. `edge-agent status` says what each agent has lost.")


def switch(host: Host, release: Path) -> None:
    """Make a release current and restart what was running.

    If the first agent fails, the old release runs on. Once one has started, its state may be too new for that.
    """
    running = [name for name in host.units() if host.service("is-active", "--quiet", f"edge-agent@{name}")]
    run(release / "bin/edge-agent", "--version")
    for name in running:
        run(release / "bin/edge-agent", "check", "--offline", host.configs / name / f"{name}.yaml")
    old = host.current.resolve() if host.current.exists() else None
    activate(host, release)
    failed = []
    for name in running:
        if host.service("restart", f"edge-agent@{name}"):
            continue
        if old and name == running[0]:
            activate(host, old)
            host.service("restart", f"edge-agent@{name}")
            raise Refusal(f"{name} did not start on {release.name}, so {old.name} is current again. {why(name)}")
        failed.append(name)
    if old:
        point(host.previous, old)
    restarted = (f"Restarted {name}." for name in running if name not in failed)
    print(f"Release {release.name} is current.", *restarted, flush=True)
    if failed:
        raise Refusal(
            f"{', '.join(failed)} did not start. {why(failed[0])}\nNothing was switched back, because {running[0]}"
            " has stored its state with this release. Mend the cause, or roll back."
        )


def why(name: str) -> str:
    return f"See why: journalctl -u edge-agent@{name} -n 50"


def activate(host: Host, release: Path) -> None:
    place(release / UNIT, host.unit)
    point(host.command, host.current / "bin/edge-agent")
    point(host.current, release)  # Last, so that an install that was cut short can be run again.
    host.service("daemon-reload")


def add(host: Host, config: Path, files: list[Path]) -> None:
    """Copy a config, its files and its `state` folder into place, and start its service."""
    name, source = config.stem, config.parent.resolve()
    folder, state = host.configs / name, host.states / name
    if not host.current.exists():
        raise Refusal("No release is installed. Run install.py with no arguments first.")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise Refusal(f"{config.name} names the service, so rename it with letters, digits, _ and - only.")
    if folder.exists():
        raise Refusal(f"{folder} is in service already. Edit it there, then: systemctl reload edge-agent@{name}")
    if (source / "state").is_dir() and state.exists() and any(state.iterdir()):
        raise Refusal(f"Both {source / 'state'} and {state} hold state. Move away the one that you do not want.")
    paths = [path.parent.resolve() / path.name for path in files]  # The config knows a link by the link's name.
    for path in (source / config.name, *paths):
        if not path.exists() or not path.parent.is_relative_to(source) or path.name == "..":
            raise Refusal(f"{path} is not in {source}. Put it there, and name it relative to the config.")

    folder.mkdir(parents=True)
    try:
        shutil.copyfile(config, folder / f"{name}.yaml")
        for path in paths:
            (copy := folder / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, copy)
        run("chmod", "-R", "u=rwX,g=rX,o=", folder)  # Some may be secrets.
        host.own(folder, "root")
        run(host.command, "check", "--offline", folder / f"{name}.yaml")
    except (Refusal, OSError) as error:
        shutil.rmtree(folder)
        raise Refusal(f"{error}\nNothing was added. After the config, name each file that it uses.") from None
    if (source / "state").is_dir():  # It holds the certificate that the plant has trusted.
        shutil.copytree(source / "state", state, ignore=shutil.ignore_patterns("*.sock", "lock"), dirs_exist_ok=True)
    state.mkdir(mode=0o750, parents=True, exist_ok=True)
    host.own(state, USER)
    point(folder / "state", state)
    if host.systemctl and not host.service("enable", "--now", f"edge-agent@{name}"):
        raise Refusal(f"{name} is in {folder} but did not start. {why(name)}")
    print(f"Added {name}. To see it: sudo edge-agent status {folder / name}.yaml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--root", type=Path, default=Path("/"), help="install under this folder, as for an image")
    parser.add_argument("--systemctl", help="the program that controls services")
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("install", help="install or upgrade (the default)")
    actions.add_parser("rollback", help="go back to the release before")
    adding = actions.add_parser("add", help="put a config into service")
    adding.add_argument("config", type=Path)
    adding.add_argument("files", type=Path, nargs="*", help="the models, certificates and secrets that it names")
    given = parser.parse_args()
    host = Host(given.root.resolve(), given.systemctl)
    os.umask(0o022)  # The service's user must be able to read the release, whatever root's habit is.
    try:
        if host.real and os.geteuid() != 0:
            raise Refusal("Run this with sudo.")
        if given.action == "add":
            add(host, given.config, given.files)
        elif given.action == "rollback":
            roll_back(host)
        else:
            install(host)
    except (Refusal, OSError) as error:
        parser.exit(2, f"{error}\n")
    finally:
        os.sync()  # What was reported as done must outlast a power cut.


if __name__ == "__main__":
    main()
