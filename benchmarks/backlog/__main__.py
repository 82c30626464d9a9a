"""What store and forward costs a live tick: python -m benchmarks.backlog [--results N] [--rate N]

It stores a backlog while no broker is there, then times live ticks from `offer` to a `mosquitto_sub` of their own,
during the drain and after it, beside a bare paho publish. It fails unless the whole backlog arrives, in order.

The backlog goes in slices of 10 ms' worth of `backfill_rate`, and a live result waits for the slice in flight. A rate
that the machine or the broker cannot reach therefore delays it.
"""

import argparse
import asyncio
import gc
import json
import logging
import os
import platform
import resource
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import structlog

from tests.mqtt.rig import counter, json_output, publishing, tick
from tests.peers.loopback import eventually
from tests.peers.mosquitto import Mosquitto, Subscriber

SENSORS = [f"s{number}" for number in range(100)]
PERIOD_S = 0.02
QUIET_TICKS = 1000


def realistic(number, sensors):
    """Numbers of full length, which cost more to write and to store than round ones."""
    plain = tick(number, sensors)
    rows = np.random.default_rng(number).normal(80, 5, (len(sensors), 7)).tolist()
    keys = ("value", "low", "high", "hard", "raw", "residual", "best")
    results = [
        each._replace(**dict(zip(keys, row, strict=True))) for each, row in zip(plain.results, rows, strict=True)
    ]
    return plain._replace(results=plain.results.of(results))


@contextmanager
def mosquitto_sub(broker, topic, path):
    """Writes each message to `path`, after the time at which it came."""
    command = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port), "--nodelay", "-q", "1", "-F", "%U %p"]
    with path.open("w") as file, subprocess.Popen([*command, "-t", topic], stdout=file) as process:
        time.sleep(1)
        try:
            yield
        finally:
            process.terminate()


def arrivals(path):
    with path.open() as file:
        for line in file:
            at_s, _, payload = line.partition(" ")
            yield float(at_s), json.loads(payload)


async def pace(send, due_s, finished):
    """Each tick is timed from when it was due, so that a busy event loop counts as delay."""
    while not finished():
        live = realistic(len(due_s), ["live"])
        due_s.append(time.time() + PERIOD_S)
        await asyncio.sleep(PERIOD_S)
        send(live)


async def store_backlog(broker, folder, results):
    output = json_output(broker, folder, max_delay="1ms")
    await output.open()
    for number in range(results // len(SENSORS)):
        output.offer(realistic(number, SENSORS))
        if counter(output, "unstored") > 10_000:
            await eventually(lambda: not counter(output, "unstored"))
    await eventually(lambda: not counter(output, "unstored"))
    await output.close()
    return counter(output, "backlog")


async def time_ticks(broker, folder, rate):
    due_s, kinds = [], []
    output = json_output(broker, folder, publish={"backfill_rate": rate})
    with Subscriber(broker) as bare:
        async with publishing(output):
            backlog, started_s = counter(output, "backlog"), time.monotonic()
            await pace(output.offer, due_s, lambda: counter(output, "backfilled_total") >= backlog)
            drain_s = time.monotonic() - started_s
            kinds += ["during the drain"] * len(due_s)

            def in_turn(live):
                if len(kinds) % 2:
                    kinds.append("with no backlog")
                    output.offer(live)
                else:
                    kinds.append("bare paho publish")
                    bare._client.publish("softsensors/live", json.dumps(live.results[0].fields()), qos=1)

            end = len(due_s) + 2 * QUIET_TICKS
            await pace(in_turn, due_s, lambda: len(due_s) >= end)
            await asyncio.sleep(1)
    return drain_s, due_s, kinds


async def cpu_per_result_us(broker, folder, version):
    sensors = [f"p{number}" for number in range(1000)]
    ticks = [realistic(number, sensors) for number in range(30)]
    async with publishing(json_output(broker, folder, version=version), sensors) as output:
        started_s = time.process_time()
        for each in ticks:
            output.offer(each)
            await asyncio.sleep(0.5)
        await eventually(lambda: counter(output, "sent_total") == 30_000)
        return (time.process_time() - started_s) / 30_000 * 1e6


async def main(results, rate, folder):
    broker = Mosquitto(folder, "max_queued_messages 0")
    stored = await store_backlog(broker, folder, results)
    size_mb = (folder / "mqtt-outbox.sqlite").stat().st_size / 1e6
    gc.freeze()  # As the agent does.
    with broker:
        with (
            mosquitto_sub(broker, "softsensors/+/backfill", folder / "late"),
            mosquitto_sub(broker, "softsensors/live", folder / "live"),
        ):
            drain_s, due_s, kinds = await time_ticks(broker, folder, rate)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        cpu_us = {version: await cpu_per_result_us(broker, folder, version) for version in ("3.1.1", "5")}

    count = 0
    for count, (_, message) in enumerate(arrivals(folder / "late"), 1):
        place = count - 1
        assert (message["sensor"], message["seq"]) == (SENSORS[place % 100], place // 100 + 1), (
            f"out of order: {message}"
        )
    assert count == stored, f"{count} of {stored} arrived"
    by_time = {message["time"]: at_s for at_s, message in arrivals(folder / "live")}
    assert len(by_time) == len(due_s), f"{len(by_time)} of {len(due_s)} live ticks arrived"
    delays_ms = (np.array([by_time[key] for key in sorted(by_time)]) - due_s) * 1000

    print(f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[1]:.1f}")
    print(f"{stored:,} results took {size_mb:.0f} MB, and all arrived in order in {drain_s:.0f} s")
    print(f"Peak memory {peak_mb:.0f} MB\n")
    print("| Tick due to subscriber, ms | Ticks | Median | p99 | Worst |\n|---|---|---|---|---|")
    for kind in ("bare paho publish", "with no backlog", "during the drain"):
        some = delays_ms[np.array(kinds) == kind]
        print(f"| {kind} | {len(some)} | {np.median(some):.2f} | {np.percentile(some, 99):.2f} | {some.max():.1f} |")
    print()
    for version, cost_us in cpu_us.items():
        print(f"CPU per result, 1,000 a tick, MQTT {version}: {cost_us:.0f} µs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=10_000, help="backfill_rate; the agent's default is 2000")
    options = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(options.results, options.rate, Path(scratch)))
