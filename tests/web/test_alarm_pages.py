"""Alarms and lists of sensors, in headless Chromium."""

import re
import time
from dataclasses import replace

import pytest
from playwright.async_api import expect

from edge_agent.agent.wiring import sensor_info
from edge_agent.core.actions import ACTIONS, Acknowledge
from edge_agent.core.alarms.alarm import Cause, Event
from edge_agent.core.result import Concern, Drift, Health, ModelHealth
from edge_agent.errors import InputError
from edge_agent.plugins.recorder.output import Recorder
from edge_agent.tags import Quality
from tests.core.plant import moment
from tests.core.wired import Wired
from tests.recorder.ticks import at, raised, result
from tests.web.hands import renewed
from tests.web.rig import Rig, now_s, slow_sensor

pytestmark = pytest.mark.asyncio(loop_scope="module")

OPERATOR = {
    "user": {"name": "anna", "role": "operator"},
    "left_ms": 10**8,
    "has_users": True,
    "may_look": True,
    "commands": ["ack", "shelve", "unshelve"],
}


class Plant(Rig):
    """The real engine behind the dashboard. The test moves its time."""

    def __init__(self, names, monkeypatch, recorder=None):
        monkeypatch.setattr("edge_agent.core.present.life_ns", lambda _: 10**15)
        self.wired, self.recorder = Wired(names), recorder
        super().__init__([sensor_info(one, None) for one in self.wired.settings], recorder)

    def run(self, seconds):
        for _ in range(seconds):
            self.present.take(tick := self.wired.tick(time.monotonic_ns()))
            self.output.offer(tick)
            if tick.alarms:
                self.announce(tick.alarms)

    def announce(self, alarms):
        for output in filter(None, (self.output, self.recorder)):
            output.announce(alarms)

    async def act(self, route):
        asked = route.request.post_data_json
        kind, _ = ACTIONS[asked.pop("command")], asked.pop("id")
        try:
            self.announce(self.wired.engine.apply(kind(**asked), moment(self.wired.second), "anna").alarms)
        except InputError as refusal:
            return await route.fulfill(status=409, json={"error": str(refusal)})
        return await route.fulfill(json={"unsaved": []})


async def test_a_lost_link_is_one_alarm_everywhere_and_hides_no_other(page, monkeypatch, tmp_path):
    recorder = Recorder(tmp_path, 10**8)
    async with Plant([f"mill{number}" for number in range(1, 121)], monkeypatch, recorder) as plant:
        await page.route("**/api/session", lambda route: route.fulfill(json=OPERATOR))
        await page.route("**/api/act", plant.act)
        plant.run(60)
        plant.wired.gains["mill7.flow"] = 1.05
        plant.run(100)
        plant.wired.down.add("dcs")
        plant.run(2)
        await page.goto(plant.url)
        rows = page.locator(".sensors tbody tr")
        await expect(rows).to_have_text([re.compile("mill7.*Drift"), re.compile("Connection dcs lost.*120 sensors")])

        plant.run(70)
        await recorder.flush()
        await renewed(page)
        await expect(page.locator("#alarm-count")).to_contain_text("2 new")
        await expect(rows).to_have_count(2)
        log = page.locator(".log tbody tr")
        await expect(log.first).to_contain_text(re.compile("120 sensors.*Connection dcs lost.*Raised"))
        await expect(log.last).to_contain_text(re.compile("mill7.*Drift.*Raised"))
        assert await log.count() <= 3
        for asked in ({"state": "Connection dcs lost"}, {"filter": "connection"}, {"group": "alarm"}):
            assert [link["count"] for link in (await plant.json("/api/overview", **asked))["links"]] == [120]
        assert not (await plant.json("/api/overview", group="normal"))["links"]
        await page.get_by_role("link", name="Show its 120 sensors").click()
        await expect(rows).to_have_count(1 + 50)

        await page.get_by_role("link", name="Alarms").click()
        alarms = page.locator(".standing tbody tr")
        await expect(alarms).to_have_count(2)
        await alarms.locator("summary").click()
        await expect(alarms.locator("details a")).to_have_text([f"mill{number}" for number in range(1, 121)])
        await page.get_by_role("button", name="Acknowledge the alarms of the connection dcs").click()
        await expect(page.locator("#alarm-count")).to_contain_text("1 new")
        await expect(alarms.locator("details")).to_have_attribute("open", "")

        plant.wired.down.clear()
        plant.wired.dead.add("mill99.dp")
        plant.run(130)
        await page.get_by_role("button", name="Unacknowledged").click()
        await expect(alarms).to_have_text([re.compile("Drift.*mill7"), re.compile("No estimate.*mill99.dp is broken")])
    await recorder.close()


async def test_a_list_is_acknowledged_at_once_and_no_alarm_that_it_did_not_show(page, monkeypatch):
    async with Plant(["mill1", "mill2", "mill3", "mill4", "fan"], monkeypatch) as plant:
        await page.route("**/api/session", lambda route: route.fulfill(json=OPERATOR))
        await page.route("**/api/act", plant.act)
        plant.run(60)
        plant.wired.gains |= {f"{name}.flow": 1.05 for name in ("mill1", "mill2", "mill3", "fan")}
        plant.run(100)
        await page.goto(f"{plant.url}/#/alarms?filter=mill")
        await expect(page.locator("#alarm-count")).to_have_text("!4 new")
        await page.get_by_role("button", name="Acknowledge these 3").click()
        plant.wired.gains["mill4.flow"] = 1.05
        plant.run(100)
        plant.announce(plant.wired.engine.apply(Acknowledge(sensor="mill2"), moment(plant.wired.second), "bo").alarms)
        await renewed(page)
        await expect(page.locator(".standing tbody tr")).to_have_count(4)
        await page.locator("dialog").get_by_role("button", name="Acknowledge").click()
        await expect(page.locator("#refused")).to_contain_text(re.compile('2 of 3 alarms.*"mill2" needs no'))
        assert {alarm.sensor for alarm in plant.wired.standing() if not alarm.acknowledged} == {"mill4", "fan"}


async def test_no_figure_of_a_drift_passes_for_a_later_or_a_live_one(page, monkeypatch):
    async with Plant(["mill"], monkeypatch) as plant:
        plant.run(100)
        while not plant.wired.standing():
            plant.wired.gains["mill.flow"] = plant.wired.gains.get("mill.flow", 1) + 0.0002
            plant.run(1)
        then = plant.present.result("mill", 0).residual
        plant.wired.gains["mill.flow"] = 1.05
        plant.run(200)
        plant.announce(plant.wired.engine.apply(Acknowledge(sensor="mill"), moment(plant.wired.second), "bo").alarms)
        plant.wired.dead.add("mill.dp")  # The advice changes, and changes back.
        plant.run(20)
        plant.wired.dead.clear()
        plant.run(400)
        assert plant.wired.standing()[0].event is Event.REWORDED
        await page.goto(f"{plant.url}/#/sensor/mill")
        await expect(page.locator(".alarms")).to_contain_text(f"(by {then:.3g} t/h")
        assert (await page.locator(".alarms").inner_text()).lower().count("when") == 1
        await expect(page.locator(".log tbody tr").first).to_contain_text(re.compile("Reworded.*Last handled by bo"))
        await expect(page.locator("#residual .figure")).to_have_text(re.compile(r"^\+[23]\.\d\dt/h"))
        await expect(page.locator("#suspect")).to_contain_text("t/h high")

        plant.wired.down.add("dcs")
        plant.run(1)
        await renewed(page)
        await expect(page.locator(".values .figure")).to_have_text(
            [re.compile(f"^×?{text}$") for text in ("—", "—", "—", "—", "mill.flow", "—", "—", ".+", ".+")]
        )
        await expect(page.locator("#suspect")).not_to_contain_text("t/h")

        plant.wired.down.clear()
        plant.wired.gains["mill.feed"] = 2  # Nothing can be judged so far from training, so the filter stands still.
        plant.run(3)
        for address, part in (("sensor/mill", "#residual"), ("", ".sensors"), ("maintenance", ".upkeep")):
            await page.goto(f"{plant.url}/#/{address}")
            await renewed(page)
            await expect(page.locator(part)).to_contain_text(re.compile(r"held \+[23]"))


async def test_a_shelved_alarm_is_listed_with_its_end_and_the_focus_stays_on_its_button(page):
    async with Rig([slow_sensor(name) for name in "abc"]) as rig:
        await page.route("**/api/session", lambda route: route.fulfill(json=OPERATOR))

        def shelve(name, until_s):
            alarm = replace(raised(name), shelved_until_ns=at(until_s))
            rig.output.announce([alarm.after(Event.SHELVED, at(1), "anna", "Until the outage")])

        shelve("a", 7200)
        shelve("b", 3600)
        await page.goto(f"{rig.url}/#/alarms")
        await expect(page.locator(".standing")).to_have_text("No alarm is standing.")
        await page.get_by_role("button", name="Shelved").press("Enter")
        await page.reload()
        rows = page.locator(".standing tbody tr")
        await expect(rows.first).to_contain_text(re.compile(r"b2027-01-15 14:30:00 UTC\+05:30.*anna: Until the outage"))
        button = page.get_by_role("button", name="Unshelve the drift alarm of a")
        await button.focus()
        shelve("a", 60)
        shelve("c", 30)
        await renewed(page)
        await expect(rows.locator(".name")).to_have_text(["c", "a", "b"])
        await expect(button).to_be_focused()


async def test_every_state_that_is_shown_can_be_filtered_and_the_filter_is_in_the_address(page):
    results = {
        "normal": {},
        "stopped": {"value": None, "health": Health.OFF_SPEC},
        "bad": {"value": None},
        "kept": {"health": Health.CHECK_FUNCTION},
        "failed": {"health": Health.FAILURE},
        "doubted": {"quality": Quality.UNCERTAIN, "drift": Drift.ALARM},
        "aged": {"model_health": ModelHealth.RETRAIN, "model_concern": Concern.ERRORS},
        "suspected": {"suspect": "dp"},
        "seen": {},
    }
    names = {f"s{number}": fields for number, fields in enumerate(results.values())}
    async with Rig([slow_sensor(name) for name in (*names, "s9")]) as rig:
        rig.offer(*(result(now_s(), **{"value": 5.0, "name": name} | fields) for name, fields in names.items()))
        rig.output.announce([raised("s5"), raised("s8", Cause.INPUT).after(Event.ACKNOWLEDGED, at(1), "anna")])
        await page.goto(rig.url)
        rows = page.locator(".sensors tbody tr")
        await expect(rows).to_have_count(10)
        shown = await rows.evaluate_all(
            "rows => rows.map(({cells}) => [cells[0], cells[1].firstChild.lastChild, cells[5]].map(c => c.textContent))"
        )
        states = {state for _, *both in shown for state in both} - {"—"}
        assert len(states) == 12
        for state in sorted(states):
            expected = {name for name, *both in shown if state in both}
            await page.get_by_label("State", exact=True).select_option(state)
            await expect(rows.locator(".name")).to_have_text([name for name, *_ in shown if name in expected])
            assert expected <= {one["name"] for one in (await rig.json("/api/overview", filter=state))["sensors"]}
        await page.reload()
        await expect(page.get_by_label("State", exact=True)).to_have_value("Uncertain")
        await expect(rows.locator(".name")).to_have_text(["s5"])

        await page.get_by_label("State", exact=True).select_option("Retrain")
        await rows.filter(has_text="s6").locator(".state").click()
        await expect(page.locator(".title")).to_contain_text(f"Retrain{Concern.ERRORS.capitalize()}")


async def test_sensors_are_grouped_by_plant_unit_in_natural_order(page):
    units = {"mill10_b": "mill10", "mill2_a10": "mill2", "fan": None, "mill2_a9": "mill2", "Mill10_a": "mill10"}
    async with Rig([replace(slow_sensor(name), plant_unit=unit) for name, unit in units.items()]) as rig:
        rig.offer(*(result(now_s(), 5.0, name=name) for name in units))
        rig.say(links={"plc10": None, "plc2": None})
        await page.goto(rig.url)
        firsts = page.locator(".sensors tbody tr > :first-child")
        await expect(firsts).to_have_text(
            ["Unit mill2", "mill2_a9", "mill2_a10", "Unit mill10", "Mill10_a", "mill10_b", "In no plant unit", "fan"]
        )
        await expect(page.locator("#links")).to_have_text("plc2upplc10up")
        rig.output.announce([raised("mill10_b")])
        await renewed(page)
        await expect(page.locator(".units button")).to_have_text(["mill2", "1mill10"])
        await page.get_by_role("button", name="mill10").press("Enter")
        await expect(page.locator(".sensors td.name a")).to_have_text(["mill10_b", "Mill10_a"])
        await expect(page.get_by_role("button", name="mill10")).to_be_focused()
        await page.keyboard.press("/")
        await expect(page.get_by_label("Filter", exact=True)).to_be_focused()
