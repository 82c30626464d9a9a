"""The maintenance view, its report and its CSV."""

import csv
import io
import re
from dataclasses import replace

import pytest
from playwright.async_api import expect

from edge_agent.core.alarms.alarm import Cause
from edge_agent.core.result import Concern, Drift, Health, ModelHealth
from edge_agent.core.wear import Wear
from tests.recorder.ticks import at, raised, result
from tests.web.rig import Rig, slow_sensor

pytestmark = pytest.mark.asyncio(loop_scope="module")

DAY_S = 86_400
WORST_FIRST = {
    "Repair": {"health": Health.FAILURE},
    "Calibrate": {"drift": Drift.ALARM, "suspect": "air_flow", "residual": 4.4, "gain": 1.055},
    "Take a reference": {"drift": Drift.ALARM, "suspect": "unknown"},
    "Overdue": {"due_ns": at(-1)},
    "Retrain": {"model_health": ModelHealth.RETRAIN, "model_concern": Concern.ERRORS},
    "Drifting soon": {"due_ns": at(3 * DAY_S)},
    "Drifting later": {"due_ns": at(30 * DAY_S), "residual": 1.9},
    "Watch the model": {"model_health": ModelHealth.WATCH},
    "In maintenance": {"health": Health.CHECK_FUNCTION},
    "Not judged": {"value": None},
    "Sound, nearer its limit": {"residual": -1.5},
    "Sound": {},
}
NAMES = [f"s{number}" for number in reversed(range(len(WORST_FIRST)))]


async def spreadsheet(rig):
    response = await rig.get("/api/maintenance.csv")
    return list(csv.DictReader(io.StringIO((await response.text()).removeprefix("\ufeff"), newline="")))


async def test_the_worst_come_first_on_the_page_in_its_report_and_in_its_csv(page):
    sound = [f"t{number}" for number in range(60)]
    async with Rig([slow_sensor(name) for name in (*NAMES, *sound)]) as rig:
        fields = dict(zip(NAMES, WORST_FIRST.values(), strict=True)) | {name: {"residual": 0.1} for name in sound}
        rig.offer(*(result(0, **{"value": 80.0, "name": name} | some) for name, some in fields.items()))
        rig.output.announce([raised(NAMES[0], Cause.HARD_SENSOR)])
        rig.wears[NAMES[1]] = Wear([at(-9 * DAY_S), at(-DAY_S), at(-60)], [0.001, 0.04, 0.055], True, 0.025)
        await page.goto(f"{rig.url}/#/maintenance")
        rows = page.locator(".upkeep tbody tr")
        await expect(rows.locator(".name a")).to_have_text([*NAMES, *sound][:50])
        labels = [re.sub(" soon| later|, .*", "", label) for label in WORST_FIRST]
        await expect(rows.locator(".badge")).to_contain_text(labels)
        await expect(rows.nth(1)).to_contain_text(
            re.compile(r"\+4.4 t/h.*5.5% high.*\+0.1% 2027-01-06.*\+5.5% 2027-01-15")
        )
        await expect(rows.nth(5)).to_contain_text("In 3 d")

        async with page.expect_download() as download:
            await page.get_by_role("link", name="CSV").click()
        text = (await (await download.value).path()).read_text("utf-8-sig")
        saved = list(csv.DictReader(io.StringIO(text)))
        assert [row["sensor"] for row in saved] == [*NAMES, *sound]
        assert (saved[1]["verdict"], saved[1]["error"], saved[1]["trend_last_error"]) == ("Calibrate", "4.4", "5.5")
        assert (saved[8]["error"], saved[8]["held_error"], saved[9]["error"]) == ("", "0.5", "")

        await page.get_by_role("link", name="Report").click()
        await expect(rows).to_have_count(72)
        await expect(page.locator(".report")).to_contain_text(re.compile("As of .* not live. 72 sensors. Act now: 3"))
        await page.emulate_media(media="print")
        await expect(page.locator("nav:visible, button:visible")).to_have_count(0)
        assert len(re.findall(rb"/Type /Page\b", await page.pdf(prefer_css_page_size=True))) > 2


async def test_a_lab_target_with_no_estimate_is_not_counted_as_sound():
    async with Rig([slow_sensor(name, hard_sensor=None) for name in "ab"]) as rig:
        rig.offer(result(0, None, name="a"), result(0, 80.0, name="b"))
        assert [row["verdict"] for row in await spreadsheet(rig)] == ["Not judged", "No hard sensor"]


async def test_the_csv_keeps_text_as_text_and_has_no_old_number():
    texts = ["=1+1", " @SUM(A1)", "-2+3", "\t+1", "1-2", "007", "12e3", 'a;=1,"b"\n=2', "10HFE01 Mühle"]
    sensors = [
        replace(slow_sensor(f"s{n}", unit=text, hard_sensor=text), plant_unit=text) for n, text in enumerate(texts)
    ]
    async with Rig(sensors) as rig:
        rig.offer(*(result(0, 80.0, name=one.name, residual=-0.5, gain=0.99) for one in sensors))
        rows = {row["sensor"]: row for row in await spreadsheet(rig)}
        for number, text in enumerate(texts):
            row, written = rows[f"s{number}"], text if number >= 7 else f"'{text}"
            assert (row["unit"], row["hard_sensor"], row["plant_unit"], row["error"]) == (*[written] * 3, "-0.5")
        rig.present.keep_only([])
        old = {row[name] for row in await spreadsheet(rig) for name in ("error", "held_error", "gain", "time")}
        assert old == {""}
