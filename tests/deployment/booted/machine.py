"""A Debian that boots with only loopback: in a container, or in a virtual machine, whose power can be cut.

It has two ports to the outside: `commands`, and `heard`, on which its historian writes each MQTT message.
"""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path
from tempfile import mkdtemp

from tests.deployment.booted.supplies import KEPT, debian_root

_INSIDE = Path(__file__).parent / "inside"
_PATIENCE_S = 900


class Machine:
    def __init__(self, name):
        self.folder = KEPT / "machines" / name
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True, mode=0o700)
        self.root, self._disk = self.folder / "root", self.folder / "disk"
        subprocess.run(["cp", "-a", "--reflink=auto", debian_root(), self.root], check=True)
        shutil.copytree(_INSIDE, self.root / "usr/local/lib/check")
        for unit in _INSIDE.glob("*.service"):
            shutil.copy(unit, self.root / "etc/systemd/system")
        (self.root / "etc/systemd/system/multi-user.target.wants/hatch.service").symlink_to("../hatch.service")

        self._ports = Path(mkdtemp())  # A socket's path must be short.
        (self._ports / "heard").touch()
        self._listener = socket.create_server(str(self._ports / "commands"), family=socket.AF_UNIX)
        self._listener.settimeout(1)
        self._process = self._line = None

    def boot(self):
        self._start(self._emulator() if self._disk.exists() else self._container())

    def power_off(self):
        self.run("systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl poweroff")
        self._process.wait(_PATIENCE_S)

    def become_virtual(self):
        """While it is off."""
        subprocess.run(
            ["mke2fs", "-q", "-t", "ext4", "-d", self.root, self._disk, "6G"], check=True, stdout=subprocess.DEVNULL
        )

    def become_container(self):
        """While it is off. It is then as it was before it became virtual."""
        self._disk.unlink()

    def cut_power(self):
        """What the guest's kernel has not yet written to the disk is lost."""
        assert self._disk.exists(), "A container's writes are this machine's, and would survive."
        self._process.kill()
        self._process.wait()

    def close(self):
        if self._process and self._process.poll() is None:
            self._process.terminate()
            self._process.wait(_PATIENCE_S)
        self._listener.close()
        shutil.move(self._ports / "heard", self.folder / "heard")
        shutil.rmtree(self._ports)
        shutil.rmtree(self.root)
        self._disk.unlink(missing_ok=True)

    def attempt(self, script, text=""):
        """A shell script's exit code and output. It runs as root, with `text` as its input."""
        self._line.write(json.dumps([script, text]) + "\n")
        self._line.flush()
        code, output = json.loads(self._line.readline())
        with (self.folder / "commands.log").open("a") as log:
            print(f"{time.strftime('%T')} $ {script}\n{output}[{code}]", file=log)
        return code, output

    def run(self, script, text=""):
        code, output = self.attempt(script, text)
        assert code == 0, f"{script}\n{output}"
        return output.strip()

    def heard(self):
        """Each whole message as mosquitto_sub describes it."""
        lines = (self._ports / "heard").read_text(errors="replace").split("\n")[:-1]
        return [json.loads(line[line.rindex('{"tst"') :]) for line in lines if line.strip().endswith("}")]

    def _container(self):
        return [
            *("systemd-nspawn", "--boot", "--directory", self.root, "--private-network", "--console=read-only"),
            *("--register=no", "--link-journal=no", "--resolv-conf=off", "--timezone=off"),
            *([] if Path("/run/systemd/system").is_dir() else ["--keep-unit"]),
            f"--bind={self._ports}:/dev/virtio-ports",
        ]

    def _emulator(self):
        (kernel,), (initrd,) = self.root.glob("boot/vmlinuz-*"), self.root.glob("boot/initrd.img-*")
        return [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere", "-m", "2G", "-nodefaults", "-no-reboot"),
            *("-display", "none", "-serial", "stdio", "-nic", "none", "-device", "virtio-rng"),
            *("-kernel", kernel, "-initrd", initrd, "-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off"),
            *("-drive", f"file={self._disk},format=raw,if=virtio", "-device", "virtio-serial"),
            *("-chardev", f"socket,id=commands,path={self._ports}/commands"),
            *("-chardev", f"file,id=heard,append=on,path={self._ports}/heard"),
            *("-device", "virtserialport,chardev=commands,name=commands"),
            *("-device", "virtserialport,chardev=heard,name=heard"),
        ]

    def _start(self, command):
        with (console := self.folder / "console.log").open("ab") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        for _ in range(_PATIENCE_S):
            assert self._process.poll() is None, console.read_text(errors="replace")[-2000:]
            try:
                connection, _ = self._listener.accept()
            except TimeoutError:
                continue
            with connection:
                connection.settimeout(_PATIENCE_S)
                self._line = connection.makefile("rw")
            assert self._line.readline() == "up\n"
            return
        raise TimeoutError(f"It did not boot. See {console}")
