"""Build the offline bundle: every wheel with its hash, the unit and the installer, in one archive.

It fits the Python version and the processor of the machine that builds it.
"""

import argparse
import hashlib
import json
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


def build(folder: Path, *, train: bool) -> Path:
    python = ".".join(platform.python_version_tuple()[:2])
    with tempfile.TemporaryDirectory() as scratch:
        bundle, wheels = Path(scratch), Path(scratch, "wheels")
        # pip comes along because Debian's Python has none, and cannot make a venv with one.
        wanted = ["pip", f"{PROJECT}[train]" if train else str(PROJECT)]
        options = ["--quiet", "--wheel-dir", str(wheels), "--constraint", str(PROJECT / "constraints.txt")]
        subprocess.run([sys.executable, "-m", "pip", "wheel", *options, *wanted], check=True)

        hashes = {wheel.name: hashlib.sha256(wheel.read_bytes()).hexdigest() for wheel in sorted(wheels.iterdir())}
        version = next(wheels.glob("edge_agent-*")).name.split("-")[1]
        release = f"{version}-{hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:8]}"
        manifest = {"format": 1, "release": release, "python": python, "machine": platform.machine(), "wheels": hashes}
        (bundle / "manifest.json").write_text(json.dumps(manifest, indent=2))
        for name in ("deploy/install.py", "systemd/edge-agent@.service", "LICENSE"):
            shutil.copy(PROJECT / name, bundle)
        shutil.copytree(PROJECT / "docs", bundle / "docs")
        shutil.copytree(PROJECT / "config", bundle / "config", ignore=shutil.ignore_patterns("state*"))
        shutil.copytree(PROJECT / "models", bundle / "models")

        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"edge-agent-{release}-py{python}-{platform.machine()}.tar"
        bundle.chmod(0o755)
        with tarfile.open(path, "w") as archive:  # Wheels are compressed already.
            archive.add(bundle, f"edge-agent-{release}")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=PROJECT / "dist", help="the folder for the archive")
    parser.add_argument("--without-train", action="store_true", help="leave out what reads files, trains and reports")
    given = parser.parse_args()
    print(build(given.out, train=not given.without_train))
