"""The pages in headless Chromium."""

import asyncio
import re
from dataclasses import replace

import pytest
from playwright.async_api import expect

from edge_agent.core.alarms.alarm import Event
from edge_agent.core.result import Drift
from edge_agent.plugins.dashboard.views import Views
from edge_agent.plugins.recorder.output import Recorder
from edge_agent.tags import Quality
from tests.recorder.ticks import at, raised, result, sensor, tick
from tests.web.hands import renewed
from tests.web.rig import Rig, now_s, slow_sensor

pytestmark = pytest.mark.asyncio(loop_scope="module")

# For each column of the upper chart, whether the estimate's dark line crosses it. The labels at its top are left out.
INKED_COLUMNS = """() => {
  const canvas = document.querySelector("canvas"), plot = document.querySelector(".u-over");
  const [left, top, width, height] = [plot.offsetLeft, plot.offsetTop + 22, plot.offsetWidth, plot.offsetHeight - 22];
  const { data } = canvas.getContext("2d").getImageData(left, top, width, height);
  const inked = Array(width).fill("-");
  for (let at = 0; at < data.length; at += 4) if (data[at] < 60 && data[at + 3] > 128) inked[(at / 4) % width] = "x";
  return inked.join("");
}"""
COLOURED = """() => [...document.querySelectorAll("body *")].filter((node) => {
  const style = getComputedStyle(node);
  return node.checkVisibility() && [style.color, style.backgroundColor, style.borderLeftColor].some((colour) => {
    const rgb = colour.match(/[0-9.]+/g).slice(0, 3).map(Number);
    return Math.max(...rgb) - Math.min(...rgb) > 30;
  });
}).length"""


async def strokes(page):
    await expect(page.locator(".under")).not_to_contain_text("Loading")
    await page.evaluate("() => new Promise(requestAnimationFrame)")
    return re.findall("x+", await page.evaluate(INKED_COLUMNS))


async def test_one_alarm_among_a_thousand_sensors_is_on_top_and_any_other_can_be_found(page):
    names = [f"mill_{number:03}" for number in range(1000)]
    async with Rig([slow_sensor(name) for name in names]) as rig:
        rig.offer(*(result(now_s(), 80.0, name=name) for name in names))
        await page.goto(rig.url)
        rows = page.locator(".sensors tbody tr")
        await expect(rows).to_have_count(50)
        assert await page.evaluate(COLOURED) == 0

        rig.output.announce([raised("mill_777")])
        await renewed(page)
        await expect(rows.first).to_contain_text(re.compile("mill_777.*Drift.*80.0.*air_flow reads 4% high"))
        await expect(page.locator(".log")).to_contain_text("2027-01-15 13:30:00")
        await expect(page).to_have_title("ALARM · unit3")
        assert await page.evaluate(COLOURED) > 0

        await page.get_by_label("Next page").click()
        await expect(rows.first).to_contain_text("mill_049")
        await page.get_by_label("Filter").fill("MILL_12")
        await expect(rows).to_have_count(10)
        await page.get_by_role("button", name="In alarm").click()
        await expect(page.locator(".sensors")).to_have_text("No sensor matches.")
        await page.get_by_label("Filter").fill("")
        await rows.get_by_role("link").click()
        await expect(page.locator("h1")).to_have_text("mill_777")


@pytest.mark.parametrize("address", ["/", "/#/sensor/mill", "/#/maintenance"])
async def test_a_page_hides_its_values_while_it_cannot_know_them(page, address, monkeypatch):
    async with Rig([slow_sensor()]) as rig:
        rig.offer(result(now_s(), 123.4, residual=123.4), tags={"feed": 7.77, "dp": 2.0})
        await page.clock.install()
        await page.goto(rig.url + address)

        async def is_live():
            await page.clock.fast_forward(1000)
            await expect(page.locator("main")).to_contain_text("123.4")
            await expect(page.locator("#outage")).to_be_hidden()

        async def says(text):
            await page.clock.fast_forward(1000)
            await expect(page.locator("#outage")).to_contain_text(text)
            assert not re.search(r"123\.[49]|7\.77|Good", await page.locator("main").inner_text())
            assert (await page.title()).startswith("NOT LIVE")

        await is_live()
        rig.say(ticking=False)
        await says("stopped ticking")
        rig.say(ticking=True)
        await is_live()
        thawed, agent = asyncio.Event(), Views.agent

        async def frozen(views):
            await thawed.wait()
            return await agent(views)

        monkeypatch.setattr(Views, "agent", frozen)
        await page.clock.fast_forward(5000)
        await says("Connection to the agent lost")
        thawed.set()
        await is_live()
        await rig.output.close()
        await says("Connection to the agent lost")


async def test_the_sensor_page_shows_the_correction(page):
    async with Rig([slow_sensor()]) as rig:
        due_ns = at(now_s() + 3 * 86_400)
        rig.offer(result(now_s(), 80.0, gain=0.962, corrected=80.3, corrected_quality=Quality.GOOD, due_ns=due_ns))
        await page.goto(rig.url + "/#/sensor/mill")
        await expect(page.locator("#gain")).to_contain_text(re.compile("0.962.*Reads 3.8% low"))
        await expect(page.locator("#corrected")).to_contain_text(re.compile("80.3.*Good"))
        await expect(page.locator("#due")).to_contain_text("In 3 d")
        rig.offer(result(now_s() + 1, 80.0))
        await expect(page.locator("#gain")).to_contain_text("Not judged now")
        await expect(page.locator("#due")).to_contain_text("No clear trend")


async def test_names_and_messages_stay_text(page):
    text = "<script>alert(1)</script><img src=x onerror=alert(1)>"
    card = {
        "facts": [[text, text]],
        "listings": [{"title": text, "headings": [text], "rows": [[text]], "text_columns": 1}],
        "remarks": [text],
    }
    named = replace(slow_sensor("Mühle", unit=text, hard_sensor=text, inputs=(text, "a/#")), plant_unit=text)
    async with Rig([named], card=card) as rig:
        rig.offer(result(now_s(), 80.0, name="Mühle", suspect=text, reason=text), tags={text: 1.0, "a/#": 2.0})
        rig.output.announce([replace(raised("Mühle"), message=text).after(Event.ACKNOWLEDGED, at(1), text, text)])
        rig.say(links={"dcs": text}, warnings=[text])
        await page.goto(rig.url)
        for part in (".sensors", ".log", "#troubles"):
            await expect(page.locator(part)).to_contain_text(text)
        assert await page.locator("body script, main img, #troubles img").count() == 0
        for address, part in (
            ("alarms", ".standing"),
            ("maintenance", ".upkeep"),
            ("report", ".report"),
            ("", ".units"),
        ):
            await page.goto(f"{rig.url}/#/{address}")
            await expect(page.locator(part)).to_contain_text(text)
            assert await page.locator("body script, main img").count() == 0
        await page.get_by_role("link", name="Mühle").first.click()
        for part in (".alarms", "#estimate", "#hard", "#suspect", ".inputs", ".charts", ".log", ".card"):
            await expect(page.locator(part)).to_contain_text(text)
        assert await page.locator("body script, main img").count() == 0


async def test_no_line_crosses_bad_results_or_a_time_with_none(page):
    async with Rig([sensor()]) as rig:
        now = now_s()
        for ago in [*range(500, 300, -1), 250, *range(200, 100, -1)]:
            rig.offer(result(now - ago, None if 380 < ago < 420 else 80.0 + ago / 100))
        await page.goto(f"{rig.url}/#/sensor/mill")
        await expect(page.locator(".under")).to_contain_text(" to ")
        assert [len(stroke) > 20 for stroke in await strokes(page)] == [True, True, False, True]


async def test_the_past_can_be_paged_zoomed_and_read_off(page, tmp_path):
    recorder = Recorder(tmp_path, 10**8)
    recorder.describe([sensor()], [])
    now = now_s()
    for ago in range(1500, 700, -1):
        recorder.offer(tick(now - ago, [result(now - ago, 66.6, drift=Drift.ALARM)]))
    await recorder.flush()
    async with Rig([sensor()], recorder) as rig:
        await page.goto(f"{rig.url}/#/sensor/mill")
        under = page.locator(".under")
        await expect(under).to_contain_text("nothing was recorded")
        await page.get_by_role("button", name="1 h").click()
        await expect(under).to_contain_text("mean and extremes of every 5 s")
        assert len(await strokes(page)) == 1

        await page.locator(".charts").scroll_into_view_if_needed()
        box = await page.locator(".u-over").first.bounding_box()
        await page.mouse.move(box["x"] + 0.65 * box["width"], box["y"] + 50)
        await expect(page.locator(".readout")).to_contain_text("Estimate66.6")
        await page.mouse.down()
        await page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 50, steps=3)
        await page.mouse.up()
        await expect(under).to_contain_text("History")
        assert len((await strokes(page))[0]) > 0.95 * box["width"]
        await page.get_by_role("button", name="Now").click()
        await expect(under).to_contain_text("nothing was recorded")

        await page.goto(f"{rig.url}/#/sensor/gone%")
        await expect(page.locator("#outage")).to_contain_text("No such sensor")
    await recorder.close()
