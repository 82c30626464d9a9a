"""The output in a process that is killed, or whose disk fills up."""

import random
import resource
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.mqtt.rig import column
from tests.peers.loopback import eventually
from tests.peers.mosquitto import Subscriber


@contextmanager
def publisher(broker, folder):
    command = [sys.executable, "-m", "tests.mqtt.publisher", broker.url, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as process:
        process.lines = []
        reader = threading.Thread(target=lambda: process.lines.extend(process.stdout))
        reader.start()
        try:
            yield process
        finally:
            process.kill()
            reader.join()


def stored(process):
    return sum(line.startswith("stored") for line in list(process.lines))


def said(process, words):
    return any(words in line for line in list(process.lines))


def results(scada, sensor):
    return scada.json(f"softsensors/{sensor}") + scada.json(f"softsensors/{sensor}/backfill")


async def test_kills_at_any_moment_leave_no_gap_and_no_reuse_in_seq(broker, tmp_path):
    chance, promised = random.Random(5), {}
    with Subscriber(broker, "softsensors/#") as scada:
        for outage in (False, True, False):
            if outage:
                broker.freeze()
            with publisher(broker, tmp_path) as process:
                ticks = chance.randrange(10, 60)
                await eventually(lambda: stored(process) > ticks)  # noqa: B023
            promised[str(process.pid)] = stored(process)
            broker.thaw()
        with publisher(broker, tmp_path) as process:
            await eventually(lambda: str(process.pid) in column(scada.json("softsensors/dp"), "model"))
            last = scada.json("softsensors/dp")[-1]["seq"]
            await eventually(lambda: set(column(results(scada, "dp"), "seq")) >= set(range(1, last + 1)))
        await eventually(lambda: scada.payloads("softsensors/unit3/status")[-1] == b"offline")

    for sensor in ("air", "dp"):
        heard = {(each["seq"], each["model"], each["value"]) for each in results(scada, sensor) if each["seq"] <= last}
        assert sorted(seq for seq, _, _ in heard) == list(range(1, last + 1))
        for run, count in promised.items():
            assert {value for _, model, value in heard if model == run} >= set(range(count))


async def test_a_full_disk_is_said_live_results_go_on_and_a_kill_then_reuses_no_seq(broker, tmp_path):
    def set_room(size):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    async def live_results_go_on():
        count = len(scada.payloads("softsensors/air"))
        await eventually(lambda: len(scada.payloads("softsensors/air")) > count + 10)

    with Subscriber(broker, "softsensors/#") as scada:
        with publisher(broker, tmp_path) as process:
            await live_results_go_on()
            set_room(100)
            await eventually(lambda: said(process, "cannot be written"))
            await live_results_go_on()
            set_room(resource.RLIM_INFINITY)
            await eventually(lambda: said(process, "outbox_recovered"))
            set_room(100)
            await live_results_go_on()
            await live_results_go_on()
        with publisher(broker, tmp_path) as process:
            await eventually(lambda: str(process.pid) in column(scada.json("softsensors/air"), "model"))
    numbers = column(scada.json("softsensors/air"), "seq")
    assert numbers == sorted(set(numbers))
