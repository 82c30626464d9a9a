"""A booted machine as its engineer, anna, uses it, and what its historian has heard."""

import fcntl
import json
import shlex
import shutil
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from tests.deployment.booted.machine import Machine
from tests.deployment.booted.supplies import lack

SERVICE = "edge-agent@unit3"
CONFIG = "/etc/edge-agent/unit3/unit3.yaml"
STATE = "/var/lib/edge-agent/unit3"
INSTALLER = "sudo python3 /opt/edge-agent/current/install.py"
SENSOR = "mill_a_air"
BROKER = {"url": "mqtt://127.0.0.1:1883", "username": "unit3", "password": {"credential": "broker"}}

_SET_UP = """
useradd --create-home anna
echo 'anna ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/anna
echo "127.0.0.1 localhost $(uname -n)" > /etc/hosts
mkdir -p -m 700 /etc/credstore
echo first-secret > /etc/credstore/broker
mosquitto_passwd -c -b /etc/mosquitto/passwords unit3 first-secret
mosquitto_passwd -b /etc/mosquitto/passwords historian historian
echo 'listener 1883
password_file /etc/mosquitto/passwords
max_queued_messages 0' > /etc/mosquitto/conf.d/plant.conf
systemctl restart mosquitto
systemctl enable --now historian
"""


class PlantPc(Machine):
    def anna(self, script, text=""):
        return self.run(_as_anna(script), text)

    def refusal(self, script):
        code, output = self.attempt(_as_anna(script))
        assert code, f"It was not refused: {script}\n{output}"
        return output

    def unpack(self, bundle):
        """Returns the installer's path, as the manual writes it."""
        shutil.copy(bundle, self.root / "home/anna")
        self.anna(f"rm -rf edge-agent-*/; tar xf {bundle.name}; rm {bundle.name}")
        return "edge-agent-*/install.py"

    def write_config(self, config, path=CONFIG):
        self.run(f"cat > {path}", yaml.safe_dump(config))

    def edit_service(self, *lines):
        """What `systemctl edit` does, which itself needs a terminal."""
        folder = f"/etc/systemd/system/{SERVICE}.service.d"
        self.run(
            f"mkdir -p {folder}; cat > {folder}/override.conf; systemctl daemon-reload",
            "\n".join(("[Service]", *lines)),
        )

    def service(self, name):
        return self.run(f"systemctl show --value --property {name} {SERVICE}")

    def journal(self, options=""):
        return self.run(f"journalctl --sync; journalctl -u {SERVICE} -o cat {options}")

    def command(self, name, words=""):
        return self.anna(f"sudo edge-agent {name} {CONFIG} {words}")

    def status(self):
        return json.loads(self.command("status", "--json"))

    def sensor(self):
        return self.status()["sensors"][0]

    def audit(self):
        return [json.loads(line) for line in self.run(f"cat {STATE}/audit.jsonl").splitlines()]

    def messages(self, *topics):
        return [
            json.loads(heard["payload"]) | {"arrived": heard["tst"]}
            for heard in self.heard()
            if heard["topic"].removeprefix(f"softsensors/{SENSOR}") in topics
        ]

    def live(self):
        return self.messages("")

    def results(self):
        return self.messages("", "/backfill")

    def presence(self):
        return [heard["payload"] for heard in self.heard() if heard["topic"] == "softsensors/unit3/status"][-1]

    def until(self, what, holds, patience_s=180):
        deadline = time.monotonic() + patience_s
        while not (found := holds()):
            assert time.monotonic() < deadline, f"Waited in vain for {what}.\n{self.journal('-n 40')}"
            time.sleep(1)
        return found

    def next_result(self, patience_s=180, **fields):
        seen = len(self.live())
        matching = lambda: [one for one in self.live()[seen:] if fields.items() <= one.items()]  # noqa: E731
        return self.until(f"a live result with {fields}", matching, patience_s)[0]

    def missing_numbers(self):
        """Of results, up to the newest. It fails if one `seq` stands for two, or a result was old when live."""
        times = defaultdict(set)
        for result in self.results():
            times[result["seq"]].add(result["time"])
        assert not {seq: both for seq, both in times.items() if len(both) > 1}
        assert not [one for one in self.live() if seconds(one["arrived"]) - seconds(one["time"]) > 5]
        return sorted(set(range(1, max(times))) - set(times))


def seconds(written):
    # mosquitto_sub writes both a Z and an offset.
    return datetime.fromisoformat(written.replace("Z+", "+")).timestamp()


def _as_anna(script):
    return f"runuser --login anna --command {shlex.quote('set -e; ' + script)}"


@contextmanager
def plant_pc(name):
    if why := lack():
        pytest.exit(why, 2)
    with Path("/run/lock/edge-agent-boot").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Without a systemd outside, two containers would share their control groups.
        with closing(PlantPc(name)) as pc:
            pc.boot()
            pc.run(_SET_UP)
            yield pc
            pc.journal()  # For commands.log.
