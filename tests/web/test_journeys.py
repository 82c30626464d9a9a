"""A night's work on the demo's plant, in Chromium and with no shell."""

import re
from dataclasses import replace

import pytest
from playwright.async_api import expect

from edge_agent.demo.site import AGED_SENSOR, MILL_SENSOR
from edge_agent.demo.story import DRIFT, running_demo
from edge_agent.storage.audit import read_audit
from tests.peers.loopback import eventually
from tests.web.hands import DESKTOP, PHONE, Finger, Keyboard, new_page


@pytest.mark.parametrize(("kind", "device"), [(Finger, PHONE), (Keyboard, DESKTOP)], ids=["phone", "keyboard"])
async def test_from_a_drift_alarm_to_a_calibration_and_from_a_verdict_to_a_new_model(tmp_path, kind, device):
    async with new_page(device) as page, running_demo(tmp_path, replace(DRIFT, at_s=40, ramp_s=20)) as demo:
        user, mill, aged = kind(page), demo.seen.sensors[MILL_SENSOR], demo.seen.sensors[AGED_SENSOR]
        await page.goto(f"http://127.0.0.1:{demo.ports.dashboard}/")
        await user.press("Sign in")
        await user.look("01-sign-in")
        await user.sign_in("Engineer", demo.password)
        await expect(page.locator("#user")).to_contain_text("Sign out")

        # Retraining goes on while the other mill is seen to.
        await user.follow(AGED_SENSOR)
        await expect(page.locator("#model-health .word")).to_have_text("Retrain")
        old = aged.results[-1].model
        await user.look("02-verdict")
        await user.press("Retrain")
        await user.look("03-retrain")
        await user.press("Start retraining")
        await expect(page.get_by_role("progressbar")).to_be_visible()
        await user.look("04-progress")

        await user.follow("Overview")
        await user.follow(MILL_SENSOR)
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
        await eventually(lambda: abs(mill.results[-1].hard - mill.results[-1].value) < 0.5)
        await user.press("Close calibration")
        await user.look("09-close")
        await user.press("Close calibration")
        await expect(page.locator("#residual")).to_contain_text("No drift")
        await expect(page.get_by_role("button", name="the drift alarm")).to_have_count(0)
        await user.look("10-cleared")

        await user.follow("Overview")
        await user.follow(AGED_SENSOR)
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

    done = [one for one in read_audit(tmp_path / "state" / "audit.jsonl") if one["user"] == "engineer"]
    assert [one["action"] for one in done if one["sensor"] == MILL_SENSOR] == [
        "alarm_acknowledged", "sample_accepted", "maintenance_begun", "maintenance_ended",
    ]  # fmt: skip
    assert [(one["action"], one["to"]) for one in done if one["sensor"] == AGED_SENSOR] == [
        ("model_retrained", new), ("model_promoted", new), ("model_rolled_back", old),
    ]  # fmt: skip
    assert [(one["sample"], one["comment"]) for one in done if "sample" in one] == [(true_flow, "Pitot traverse")]
