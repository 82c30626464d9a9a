"""The running agent under one load at a time, beside another checkout of it under the same load."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import urlopen

from benchmarks.speed.figures import Figure, Mismatch
from benchmarks.speed.processes import ROOT
from benchmarks.speed.programs.plant import WRITTEN_KEYS
from benchmarks.speed.site import Site, site, usage, watching
from edge_agent.agent.control.client import ask
from edge_agent.storage.model_file import load_model
from tests.peers.loopback import free_port

SOURCES = {"json-in": "json", "sparkplug-in": "sparkplug"}
INTERFACES = {
    "json-in": "Two JSON topics in",
    "sparkplug-in": "Two Sparkplug metrics in",
    "sparkplug-out": "Sparkplug out",
    "server": "An OPC UA subscriber to each estimate",
    "write-back": "Write-back of estimate, quality and heartbeat",
    "metrics": "A scrape of /metrics each second",
    "status": "A request for `status` each second",
}

_AGENT = sys.executable, str(Path(__file__).parent / "programs" / "timed_agent.py")
_SIZES = 10, 100, 1000


class Load(NamedTuple):
    """Sensors at 1 Hz, published as JSON and recorded."""

    sensors: int
    own_tags: bool = False  # Two for each sensor. Otherwise all read the same twelve.
    interface: str | None = None  # One more, of `INTERFACES`.
    window_s: int = 60  # It holds one round of the recorder's summaries.


class Cost(NamedTuple):
    cores: float
    peak_mb: float
    not_live: float  # The share of the results due that did not come live and with a number.
    pause_ms: float  # The longest garbage collection.
    gb_a_day: float  # Written to the disk.


def tick(baseline: Path | None) -> Iterator[Figure]:
    def per_sensor_us(checkout: Path) -> float:
        few, many = (_whole(load, checkout).cores for load in (Load(10, window_s=10), Load(2010)))
        return 1e6 * (many - few) / 2000

    ours, theirs = per_sensor_us(ROOT), baseline and per_sensor_us(baseline)
    yield Figure(
        "One more sensor's tick, published and recorded",
        f"{ours:.1f} µs",
        f"baseline: {theirs:.1f} µs" if theirs else "",
        f"{ours / theirs:.2f}× its CPU" if theirs else f"{ours:.1f} µs",
        "≤ a third" if theirs else "≤ 50 µs",
        ours <= (theirs or 150) / 3,
    )


def shared_tags(baseline: Path | None) -> Iterator[Figure]:
    return _plant("10,000 sensors on the same twelve tags", Load(10_000), baseline, cores=0.25, peak_mb=350)


def own_tags(baseline: Path | None) -> Iterator[Figure]:
    return _plant("10,000 sensors on 20,000 tags", Load(10_000, own_tags=True), baseline, cores=0.6, peak_mb=600)


def interface(name: str, baseline: Path | None) -> Iterator[Figure]:
    """The whole agent's cost for each sensor past the first ten."""

    def per_sensor(checkout: Path) -> list[tuple[float, float]]:
        least, *costs = (_whole(Load(size, name in SOURCES, name, window_s=10), checkout) for size in _SIZES)
        return [
            (1e6 * (cost.cores - least.cores) / added, 1e3 * (cost.peak_mb - least.peak_mb) / added)
            for cost, added in zip(costs, (size - _SIZES[0] for size in _SIZES[1:]), strict=True)
        ]

    def worded(costs: list[tuple[float, float]]) -> str:
        return ", ".join(f"{cpu_us:.0f} µs and {memory_kb:.0f} kB" for cpu_us, memory_kb in costs)

    ours, theirs = per_sensor(ROOT), baseline and per_sensor(baseline)
    yield Figure(
        f"{INTERFACES[name]}: each of {_SIZES[1]:,} and of {_SIZES[2]:,} sensors",
        worded(ours),
        f"baseline: {worded(theirs)}" if theirs else "",
        f"{ours[1][0] / theirs[1][0]:.2f}× its CPU" if theirs else "",
        "linear: last ≤ 1.25× the first",
        ours[1][0] <= 1.25 * ours[0][0],
    )


def measure(load: Load, checkout: Path) -> Cost:
    units = range(load.sensors) if load.own_tags else [0] * load.sensors
    source, written = SOURCES.get(load.interface or "", "opcua"), load.sensors * (load.interface == "write-back")
    with site(units[-1] + 1, 1 if load.own_tags else 11, source, written) as here:
        config, client = _with_interface(here, load, units)
        save_model(checkout, here.rows.shape[1] - 1, config.with_name("rbf.npz"))
        with here.subscriber(qos=0) as heard, here.agent(config, _AGENT, checkout) as agent:
            agent.until(lambda: heard.has_value(f"s{load.sensors - 1}"))
            with client:
                used = usage(agent, load.window_s, windows=1)
        messages = [each for each in heard.between(used.first_s, used.last_s) if each.fields["value"] is not None]
        here.check(messages, units, model=load_model(config.with_name("rbf.npz")))
        pauses = [line.split()[1:] for line in agent.log.read_text().splitlines() if line.startswith("pause ")]
    pause_s = max((float(lasted) for at_s, lasted in pauses if used.first_s <= float(at_s) <= used.last_s), default=0)
    due = load.sensors * (used.last_s - used.first_s)
    return Cost(used.cores, used.peak_mb, 1 - len(messages) / due, 1000 * pause_s, used.gb_a_day)


def save_model(checkout: Path, inputs: int, path: Path) -> None:
    """A network of the same size, in a file that this checkout can read. Its weights may be others."""
    code = f"from benchmarks.speed.models import *; saved(rbf_model({inputs}), Path({str(path)!r}))"
    subprocess.run([sys.executable, "-c", code], cwd=checkout, check=True)


def _whole(load: Load, checkout: Path) -> Cost:
    if (cost := measure(load, checkout)).not_live:
        raise Mismatch(f"{cost.not_live:.1%} of the results of {checkout} were not live")
    return cost


def _plant(work: str, load: Load, baseline: Path | None, cores: float, peak_mb: float) -> Iterator[Figure]:
    ours, theirs = measure(load, ROOT), baseline and measure(load, baseline)
    for what, form, most, field in (
        (f"{work}, published and recorded", "{:.1%} of a core", cores, "cores"),
        ("The same: peak memory", "{:.0f} MB", peak_mb, "peak_mb"),
        ("The same: results missed or not live", "{:.1%}", 0, "not_live"),
        ("The same: longest garbage collection", "{:.1f} ms", 5, "pause_ms"),
    ):
        found, beside = getattr(ours, field), f"baseline: {form.format(getattr(theirs, field))}" if theirs else ""
        yield Figure(what, form.format(found), beside, form.format(found), f"≤ {form.format(most)}", found <= most)
    beside = f"baseline: {theirs.gb_a_day:.0f} GB" if theirs else ""
    yield Figure("The same: written to disk in a day", f"{ours.gb_a_day:.0f} GB", beside, "", "", True)


def _with_interface(here: Site, load: Load, units: Any) -> tuple[Path, AbstractContextManager[Any]]:
    """The config, and a client that uses the interface."""
    port = free_port()
    match load.interface:
        case "sparkplug-out":
            return here.config(units, sparkplug={"to": "broker", "group": "Plant"}), nullcontext()
        case "server":
            return here.config(units, server_port=port), watching(port, load.sensors)
        case "write-back":
            return here.config(units, write_back=dict(map(_write_back, range(load.sensors)))), nullcontext()
        case "metrics":
            config = here.config(units, dashboard={"listen": f"127.0.0.1:{port}"})
            return config, _polling(partial(_scraped, port), load.sensors)
        case "status":
            config = here.config(units)
            return config, _polling(lambda: len(ask(config, "status")["sensors"]), load.sensors)
    return here.config(units), nullcontext()


def _write_back(sensor: int) -> tuple[str, dict[str, Any]]:
    nodes = {key: f"nsu=urn:plant;s=W{sensor}.{key}" for key in WRITTEN_KEYS}
    return f"s{sensor}", {"to": "dcs", **nodes, "value": {"node": nodes["value"], "min": -1e6, "max": 1e6}}


def _scraped(port: int) -> int:
    with urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        return int(answer.read().count(b"\nedge_agent_estimate{"))


@contextmanager
def _polling(count_estimates: Callable[[], int], sensors: int) -> Iterator[None]:
    done, estimates = threading.Event(), []

    def poll() -> None:
        while not done.wait(1.5 - time.time() % 1):
            estimates.append(count_estimates())

    (thread := threading.Thread(target=poll)).start()
    began_s = time.time()
    try:
        yield
    finally:
        done.set()
        thread.join()
    if (whole := estimates.count(sensors)) < time.time() - began_s - 3:
        raise Mismatch(f"only {whole} answers in {time.time() - began_s:.0f} s had every estimate")
