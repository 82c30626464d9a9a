"""A sensor's trend in headless Chromium: by mouse, by touch and by keyboard."""

import re
from contextlib import asynccontextmanager
from datetime import datetime
from urllib.parse import parse_qs

import pytest
from playwright.async_api import expect

from edge_agent.core.result import Drift
from edge_agent.plugins.recorder.output import Recorder
from tests.recorder.ticks import START_NS, raised, result, sensor, tick
from tests.web.rig import Rig, now_s
from tests.web.test_pages import strokes

pytestmark = pytest.mark.asyncio(loop_scope="module")

BERLIN = {"timezone_id": "Europe/Berlin"}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
CHANGE = "2025-10-26T01:00:00Z"  # Berlin's clocks go back from 03:00 to 02:00.
CHANGE_S = int(datetime.fromisoformat(CHANGE).timestamp()) - START_NS // 10**9

# How many pixels of the upper chart, between two shares of its height, are inked, and how many are the alarm's red.
INK = """([from, to]) => {
  const plot = document.querySelector(".u-over"), context = document.querySelector("canvas").getContext("2d");
  const [top, height] = [plot.offsetTop + from * plot.offsetHeight, (to - from) * plot.offsetHeight];
  const { data } = context.getImageData(plot.offsetLeft, top, plot.offsetWidth, height);
  const ink = { dark: 0, red: 0, purple: 0 };
  for (let at = 0; at < data.length; at += 4) {
    const [red, green, blue, alpha] = data.slice(at, at + 4);
    if (alpha > 80 && green < 110) ink[red > 170 ? "red" : blue > 140 ? "purple" : "dark"]++;
  }
  return ink;
}"""


@asynccontextmanager
async def recorded(folder, results, period_s=60, alarms=()):
    recorder = Recorder(folder, 10**8)
    recorder.describe([mill := sensor(period_s=period_s)], [])
    for one in results:
        recorder.offer(tick((one.time_ns - START_NS) // 10**9, [one], period_s=period_s))
    recorder.announce(alarms)
    await recorder.flush()
    async with Rig([mill], recorder) as rig:
        yield rig
    await recorder.close()


def around_the_change():
    return [result(CHANGE_S + 60 * minute, 100 + minute / 10) for minute in range(-300, 300)]


def view(page):
    """The span and the middle in the address, in seconds."""
    query = {name: one for name, (one,) in parse_qs(page.url.partition("?")[2]).items()}
    amount, unit = re.fullmatch(r"(\d+)(\D+)", query["span"]).groups()
    middle_s = datetime.fromisoformat(query["at"]).timestamp() - datetime.fromisoformat(CHANGE).timestamp()
    return int(amount) * {"s": 1, "min": 60, "h": 3600, "d": 86_400}[unit], middle_s


async def plot_box(page):
    await expect(page.locator(".under")).to_contain_text("History")
    await page.locator(".chart").first.scroll_into_view_if_needed()
    return await page.locator(".u-over").first.bounding_box()


@pytest.mark.parametrize("page", [BERLIN], indirect=True)
async def test_the_cursor_can_be_read_anywhere_and_each_time_has_its_own_offset(page, tmp_path):
    alarms = [raised(second=CHANGE_S + seconds) for seconds in (-1800, 1800)]
    async with recorded(tmp_path, around_the_change(), alarms=alarms) as rig:
        await page.add_init_script(
            "window.drawn = new Set(); const pen = CanvasRenderingContext2D.prototype, draw = pen.fillText;"
            "pen.fillText = function (...all) { drawn.add(all[0]); draw.apply(this, all); }"
        )
        await page.goto(f"{rig.url}/#/sensor/mill?span=4h&at={CHANGE}")
        await expect(page.locator(".under")).to_contain_text("01:00:00 UTC+02:00 to 2025-10-26 04:00:00 UTC+01:00")
        times = ["2025-10-26 02:30:00 UTC+01:00", "2025-10-26 02:30:00 UTC+02:00"]
        await expect(page.locator(".log td.time")).to_have_text(times)
        box, readout = await plot_box(page), page.locator(".readout")
        await page.wait_for_function("() => drawn.has('UTC+02:00') && drawn.has('UTC+01:00')")
        for share, height, text in (
            (0.375, 0.5, f"{times[1]}Estimate97.0"),
            (0.625, 0.5, f"{times[0]}Estimate103.0"),
            (0.001, 0.01, "01:00:00 UTC+02:00"),
            (0.999, 0.99, "04:00:00 UTC+01:00"),
        ):
            await page.mouse.move(box["x"] + share * box["width"], box["y"] + height * box["height"])
            await expect(readout).to_contain_text(text)
            await expect(readout).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("page", [BERLIN], indirect=True)
async def test_a_date_outlasts_a_change_of_span_and_a_reload_and_all_works_by_keyboard(page, tmp_path):
    async with recorded(tmp_path, around_the_change()) as rig:
        await page.goto(f"{rig.url}/#/sensor/mill?span=0h&at=soon")
        under = page.locator(".under")
        await expect(under).to_contain_text("nothing was recorded")
        await page.get_by_label("Go to a time").fill("2025-10-26T04:00")
        for span in ("1 y", "1 h"):
            await page.get_by_role("button", name=span).press("Enter")
            await expect(page.get_by_role("button", name=span)).to_be_focused()
        assert page.url.endswith("#/sensor/mill?span=1h&at=2025-10-26T03:00:00Z")
        await page.reload()
        await expect(under).to_contain_text("History · 2025-10-26 03:30:00 UTC+01:00 to 2025-10-26 04:30:00")
        await expect(page.get_by_label("Go to a time")).to_have_value("2025-10-26T04:00")

        async with page.expect_download() as download:
            await page.get_by_role("link", name="CSV").press("Enter")
        _, first, *_, last = (await (saved := await download.value).path()).read_text().splitlines()
        assert saved.suggested_filename == "mill.csv"
        assert re.match(r"2025-10-26T02:30:00[.0]*Z,109,", first) and re.match(r"2025-10-26T03:30:00[.0]*Z,115,", last)

        await page.locator(".charts").focus()
        for _ in range(3):
            await page.keyboard.press("ArrowLeft")
        await expect(page.locator(".readout")).to_contain_text("04:28:00 UTC+01:00Estimate114.8")
        for key in ("Shift+ArrowLeft", "-"):
            await page.keyboard.press(key)
        assert view(page) == (7200, 7200 - 900)
        await page.keyboard.press("End")
        assert page.url.endswith("?span=2h")


@pytest.mark.parametrize("page", [PHONE], indirect=True)
async def test_on_a_phone_it_is_pinched_dragged_and_tapped_and_every_page_fits(page, tmp_path):
    async with recorded(tmp_path, around_the_change()) as rig:
        rig.offer(result(now_s(), 12345.6))
        rig.output.announce([raised()])
        await page.goto(f"{rig.url}/#/sensor/mill?span=4h&at={CHANGE}")
        box, touch = await plot_box(page), await page.context.new_cdp_session(page)
        y = box["y"] + box["height"] / 2

        async def swipe(*fingers):
            before = page.url
            for step in range(6):
                shares = [first + (last - first) * step / 5 for first, last in fingers]
                points = [{"id": one, "x": box["x"] + at * box["width"], "y": y} for one, at in enumerate(shares)]
                kind = "touchMove" if step else "touchStart"
                await touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            await touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            await expect(page).not_to_have_url(before)

        await swipe((0.3, 0.1), (0.7, 0.9))
        assert view(page) == pytest.approx((7200, 0), abs=100)
        await swipe((0.25, 0.75))
        assert view(page) == pytest.approx((7200, -3600), abs=100)
        await expect(page.locator(".under")).to_contain_text("History")
        await page.touchscreen.tap(box["x"] + box["width"] / 2, y)
        await expect(page.locator(".readout")).to_contain_text(re.compile(r"Estimate9[34]\."))
        await expect(page.locator(".readout")).to_be_in_viewport(ratio=1)

        for address in ("sensor/mill", "", "alarms", "alarms?list=log", "maintenance", "report"):
            await page.goto(f"{rig.url}/#/{address}")
            await expect(page.locator("main tbody tr:visible").first).to_be_visible()
            wider = "all => all.filter(node => node.scrollWidth > node.clientWidth + 1).map(node => node.className)"
            assert await page.locator("html, .scroll, .tile, .head").evaluate_all(wider) == [], address
            assert await page.evaluate("innerWidth") == 360
            lower = "all => all.filter(node => node.offsetHeight < 40).map(node => node.outerHTML)"
            assert await page.locator("nav a, main :is(button, input, select):visible").evaluate_all(lower) == []


async def test_a_year_shows_one_ticks_spike_gap_and_alarm(page, tmp_path):
    first_s = (now_s() - 200 * 86_400) // 86_400 * 86_400 - START_NS // 10**9 % 86_400
    minutes = [minute for minute in range(20 * 1440) if minute % 10 == 0 and not 10_000 < minute < 17_000]
    odd = {3000: {"value": 100.0}, 5000: {"value": None}, 25_000: {"drift": Drift.ALARM}}
    results = [result(first_s + 60 * minute, **{"value": 50.0} | odd.get(minute, {})) for minute in minutes]
    async with recorded(tmp_path, results, period_s=600, alarms=[raised(second=first_s + 60 * 25_000)]) as rig:
        await page.goto(f"{rig.url}/#/sensor/mill?span=1y")
        await expect(page.locator(".under")).to_contain_text("mean and extremes of every 12 h")
        assert len([stroke for stroke in await strokes(page) if len(stroke) > 5]) == 2
        upper, bottom = await page.evaluate(INK, [0.3, 0.4]), await page.evaluate(INK, [0.98, 1])
        assert upper["dark"] and upper["red"] and bottom["purple"]
        await expect(page.locator(".charts")).to_contain_text(re.compile("No estimate.*Drift alarm"))


async def test_the_tiles_fill_their_rows(page):
    async with Rig([sensor(), sensor("lab", hard_sensor=None)]) as rig:
        for name, expected in (("mill", [5, 4]), ("lab", [4])):
            await page.goto(f"{rig.url}/#/sensor/{name}")
            await expect(page.locator(".tile")).to_have_count(sum(expected))
            tops = await page.locator(".tile").evaluate_all("all => all.map(tile => tile.offsetTop)")
            assert [tops.count(top) for top in sorted(set(tops))] == expected
