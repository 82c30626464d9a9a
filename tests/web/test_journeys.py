"""A night's work on the demo's plant, in Chromium and with no shell: by touch on a phone, and by keyboard alone."""

import math
import re
from dataclasses import replace

import pytest
from playwright.async_api import expect

from edge_agent.demo.site import AGED_SENSOR, MILL_SENSOR
from edge_agent.demo.story import DRIFT, running_demo
from edge_agent.storage.audit import read_audit
from tests.peers.loopback import eventually
from tests.web.hands import DESKTOP, PHONE, Finger, Keyboard, new_pages


async def go_to(user, sensor):
    await user.follow("Overview")
    await user.follow(sensor)


async def start_retraining(user):
    await go_to(user, AGED_SENSOR)
    await expect(user.page.locator("#model-health .word")).to_have_text("Retrain")
    await user.look("02-verdict")
    await user.press("Retrain")
    await user.look("03-retrain")
    await user.press("Start retraining")
    await expect(user.page.get_by_role("progressbar")).to_be_visible()
    await user.look("04-progress")


async def clear_the_drift(user, mill):
    """Returns the sample that was entered."""
    page = user.page
    await go_to(user, MILL_SENSOR)
    await expect(page.locator("#residual")).to_contain_text("Drift alarm")
    await user.look("05-alarm")
    await user.press("Acknowledge the drift alarm")
    await user.told("Acknowledged")
    await user.press("Enter a sample")
    await user.tick("Just now")
    await user.write("Comment", "Pitot traverse")
    true_flow = round(mill.plant.truth, 1)
    await user.write("Value in t/h", str(true_flow).replace(".", ","))
    await user.look("06-sample")
    await user.press("Enter sample")
    await user.told(f"Entered {true_flow}")
    await user.look("07-entered")
    await user.press("Open calibration")
    await user.write("As found", "8,0")
    await user.look("08-open")
    await user.press("Open calibration")
    await user.told("Calibration is open")
    await expect(page.locator("#alarm-count .mark")).to_have_class("mark held")  # Suppressed, and not returned.
    await eventually(lambda: abs(mill.results[-1].hard - mill.results[-1].value) < 0.5)
    await user.press("Close calibration")
    await user.look("09-close")
    await user.press("Close calibration")
    await expect(page.locator("#residual")).to_contain_text("No drift")
    await expect(page.get_by_role("button", name="the drift alarm")).to_have_count(0)
    await user.look("10-cleared")
    return true_flow


async def promote_and_roll_back(user, aged):
    """Returns the two models."""
    page, old = user.page, aged.results[-1].model
    await go_to(user, AGED_SENSOR)
    await expect(page.locator(".retraining b")).not_to_have_text("Retraining", timeout=240_000)
    await expect(page.locator(".retraining")).to_contain_text("Retrained")
    await expect(page.locator(".comparison")).to_contain_text(re.compile("fitted to.*RMSE.*side by side.*RMSE"))
    await page.locator(".comparison").scroll_into_view_if_needed()
    await user.look("11-compare")
    new = await page.locator(".comparison thead small").last.inner_text()
    await user.press("Promote")
    await user.look("12-promote")
    await user.press("Promote")
    await user.told(f"Model {new} is in service, in place of {old}")
    result = await eventually(lambda: aged.results[-1].model == new and aged.results[-1])
    assert result.raw == pytest.approx(aged.plant.truth, abs=2) and result.model_health != "retrain"
    await user.look("13-promoted")
    await user.press("Roll back")
    await user.look("14-roll-back")
    await user.press("Roll back")
    await eventually(lambda: aged.results[-1].model == old)
    return old, new


async def test_from_a_drift_alarm_to_a_calibration_and_from_a_verdict_to_a_new_model(tmp_path, monkeypatch):
    """The two users share one plant, and one training, which goes on while they see to the other mill."""
    drift = replace(DRIFT, at_s=40, ramp_s=20)
    monkeypatch.setattr("edge_agent.demo.site._TRUST_AFTER_CALIBRATION", "1s")  # Over before the second drift.
    monkeypatch.setattr("edge_agent.demo.aged_mill._PAST_TICKS", 6000)  # Enough for the loads of this minute.
    async with new_pages(PHONE, DESKTOP) as (phone, desktop), running_demo(tmp_path, drift) as demo:
        users = finger, keyboard = Finger(phone), Keyboard(desktop)
        mill, aged = demo.seen.sensors[MILL_SENSOR], demo.seen.sensors[AGED_SENSOR]
        for user in users:
            await user.page.goto(f"http://127.0.0.1:{demo.ports.dashboard}/")
            await user.press("Sign in")
            await user.look("01-sign-in")
            await user.sign_in("Engineer", demo.password)
            await expect(user.page.locator("#user")).to_contain_text("Sign out")

        await start_retraining(keyboard)
        await keyboard.press("Stop retraining")
        await keyboard.press("Stop")
        await expect(desktop.locator(".retraining")).to_contain_text("stopped by engineer")
        await start_retraining(finger)
        samples = [await clear_the_drift(finger, mill)]
        await eventually(lambda: mill.plant._drifts[0][1].at_s < math.inf)  # The demo has set its own next drift.
        mill.plant.calibrate(drifts_again_at_s=mill.plant.time_s + 15)
        samples.append(await clear_the_drift(keyboard, mill))
        ((old, new),) = {await promote_and_roll_back(user, aged) for user in users}

    done = [one for one in read_audit(tmp_path / "state" / "audit.jsonl") if one["user"] == "engineer"]
    assert [one["action"] for one in done if one["sensor"] == MILL_SENSOR] == 2 * [
        "alarm_acknowledged", "sample_accepted", "maintenance_begun", "maintenance_ended",
    ]  # fmt: skip
    assert [(one["action"], one.get("to")) for one in done if one["sensor"] == AGED_SENSOR] == [
        ("retraining_started", None), ("retraining_stopped", None), ("retraining_started", None),
        ("model_retrained", new), *2 * [("model_promoted", new), ("model_rolled_back", old)],
    ]  # fmt: skip
    assert [(one["sample"], one["comment"]) for one in done if "sample" in one] == [
        (sample, "Pitot traverse") for sample in samples
    ]
