"""python -m benchmarks.dashboard [--sensors N] [--baseline CHECKOUT]: a Markdown table on standard output."""

import argparse
import asyncio
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import aiohttp
import numpy as np
from playwright.async_api import Browser, async_playwright

from benchmarks.dashboard.year import SPIKE, record_a_year
from benchmarks.speed.figures import Mismatch
from benchmarks.speed.live import save_model
from benchmarks.speed.processes import ROOT, Process
from benchmarks.speed.site import site
from edge_agent.config.load import load_setup
from edge_agent.storage.model_file import load_model
from tests.peers import chromium
from tests.peers.loopback import free_port

PAGES = 20
LOADS = 5
WINDOW_S = 30
_AGENT = sys.executable, str(Path(__file__).with_name("timed_agent.py"))
_OVERVIEW = "document.querySelectorAll('.sensors tbody tr').length == 50 && document.body.dataset.live == 'true'"
_YEAR = "/extremes of every 12 h/.test(document.querySelector('.under')?.textContent)"


class Window(NamedTuple):
    first_s: float
    cores: float
    answers_s: list[float]
    refused: int


async def _load(browser: Browser, url: str, ready: str) -> tuple[float, float]:
    """From a new tab with no cache until it is drawn: the seconds, and the CPU seconds of the page's own process."""
    page = await browser.new_page(viewport={"width": 1280, "height": 720})
    tools = await page.context.new_cdp_session(page)
    await tools.send("Performance.enable")
    await page.goto(url, wait_until="commit")
    drawn = await page.wait_for_function(f"() => {ready} && performance.now()", timeout=120_000)
    metrics = {one["name"]: one["value"] for one in (await tools.send("Performance.getMetrics"))["metrics"]}
    took_s = await drawn.json_value() / 1000
    await page.close()
    return took_s, metrics["ProcessTime"]


async def _loads(url: str, ready: str) -> str:
    async with async_playwright() as playwright:
        browser = await chromium.launch(playwright)
        took_s, cpu_s = zip(*[await _load(browser, url, ready) for _ in range(LOADS)], strict=True)
    return f"{median(took_s):.2f} s (worst {max(took_s):.2f}; the page's CPU {median(cpu_s):.2f})"


async def _window(url: str, agent: Process, pages: list[str]) -> Window:
    """Each viewer asks what its page asks, once a second. A browser on this machine would only take its cores."""
    answers_s: list[float] = []
    refusals = []

    async def view(number: int, kind: str) -> None:
        await asyncio.sleep(number / len(pages))
        async with aiohttp.ClientSession() as session:
            while (asked_s := time.time()) < first_s + WINDOW_S:
                paths, now_ms = [f"{kind}?sensor=s{number}"], int(1000 * asked_s)
                paths += [f"trend?sensor=s{number}&start={now_ms - 2000}&end={now_ms}&step=1000"] * (kind == "sensor")
                for path in paths:
                    async with session.get(f"{url}/api/{path}") as answer:
                        await answer.read()
                        refusals.append(answer.status != 200)
                answers_s.append(time.time() - asked_s)
                await asyncio.sleep(max(0.2, asked_s + 1 - time.time()))

    first_s, cpu_s = time.time(), agent.cpu_s()
    await asyncio.gather(asyncio.sleep(WINDOW_S), *(view(*page) for page in enumerate(pages)))
    return Window(first_s, (agent.cpu_s() - cpu_s) / (time.time() - first_s), answers_s, sum(refusals))


async def _require_spike(url: str) -> None:
    now_ms = int(1000 * time.time())
    async with aiohttp.request(
        "GET", f"{url}/api/trend?sensor=s0&start={now_ms - 365 * 86_400_000}&end={now_ms}"
    ) as got:
        most = (await got.json())["columns"]["value_most"]
    if len(most) < 730 or not any(abs(one - SPIKE) < 10 for one in most if one):
        raise Mismatch("the year's trend is not whole, or lacks its one-tick spike")


def _ticks(log: str, window: Window) -> str:
    ticks = [tuple(map(float, line.split()[1:])) for line in log.splitlines() if line.startswith("tick ")]
    first_s = int(window.first_s) + 1
    late_ms = [1000 * late_s for due_s, late_s in ticks if first_s <= due_s < first_s + WINDOW_S - 1]
    missed = WINDOW_S - 1 - len(late_ms)
    late = f"begun {median(late_ms):.1f} ms late, {max(late_ms):.0f} at worst"
    return f"{missed} missed; {late}; {window.cores:.1%} of a core"


def measure(checkout: Path, sensors: int) -> Iterator[tuple[str, str]]:
    # The first release has neither a year's span, nor an alarm or a maintenance page.
    kinds = ["overview", "sensor", *(["maintenance", "standing"] if checkout == ROOT else ["overview", "sensor"])]
    with site(1, inputs=11) as here:
        port = free_port()
        config, url = here.config([0] * sensors, dashboard={"listen": f"127.0.0.1:{port}"}), f"http://127.0.0.1:{port}"
        if checkout == ROOT:
            record_a_year(load_setup(config, load_model).config.state_dir)
        save_model(checkout, 11, config.with_name("rbf.npz"))
        with here.agent(config, _AGENT, checkout) as agent:
            agent.until(lambda: "agent_started" in agent.log.read_text())
            time.sleep(10)
            yield f"The overview of {sensors:,} sensors is drawn in", asyncio.run(_loads(url, _OVERVIEW))
            if checkout == ROOT:
                yield "A sensor's page with a year's trend", asyncio.run(_loads(f"{url}/#/sensor/s0?span=1y", _YEAR))
                asyncio.run(_require_spike(url))
            alone, viewed = (asyncio.run(_window(url, agent, pages)) for pages in ([], kinds * (PAGES // len(kinds))))
        log = agent.log.read_text()
    yield "Ticks, with no page open", _ticks(log, alone)
    yield f"Ticks, with {PAGES} pages open", _ticks(log, viewed)
    typical_s, slow_s = np.quantile(viewed.answers_s, [0.5, 0.99])
    yield "Their answers", f"{1000 * typical_s:.0f} ms, 99% within {1000 * slow_s:.0f}; {viewed.refused} refused"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dashboard")
    parser.add_argument("--sensors", type=int, default=1000, help="at 1 Hz, on the same twelve tags; at least 50")
    parser.add_argument("--baseline", type=Path, help="another checkout, to run beside")
    arguments = parser.parse_args()
    if arguments.sensors < 50 or not chromium.PROGRAM:
        parser.error("It needs at least 50 sensors, and chromium on PATH.")
    try:
        ours = dict(measure(ROOT, arguments.sensors))
        theirs = dict(measure(arguments.baseline.resolve(), arguments.sensors)) if arguments.baseline else {}
    except Mismatch as error:
        parser.exit(1, f"No figure, since {error}.\n")
    print("| Work | edge-agent | Baseline |\n|---|---|---|")
    for work, figure in ours.items():
        print(f"| {work} | {figure} | {theirs.get(work, '')} |")
    print(f"\n{os.cpu_count()} cores; load average, the benchmark included: {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
