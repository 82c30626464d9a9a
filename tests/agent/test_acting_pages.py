"""Signing in and acting in Chromium: what goes wrong, and what must not."""

import asyncio
import json
import shutil
import sys

from aiohttp import web
from aiohttp.test_utils import TestServer as OtherSite
from playwright.async_api import expect

from edge_agent.agent.access import editing
from edge_agent.agent.control import retrainer
from edge_agent.agent.state.choices import handed_over
from edge_agent.core.shadow import ShadowScore
from edge_agent.storage.audit import read_audit
from tests.peers.users import PASSWORD, add_staff
from tests.web.hands import DESKTOP, PHONE, Finger, Keyboard, new_pages, renewed
from tests.web.staffed import staffed

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'

# All that a page of another origin can send, with the best luck: it has even been given the token.
FORGERIES = """async ([url, token]) => {
  const body = JSON.stringify({ id: "1", command: "begin_maintenance", sensor: "mill", duration: "1h" });
  const headers = { "Content-Type": "application/json", "X-Session-Token": token };
  const read = [];
  for (const path of ["/api/act", "/api/sign-out"]) {
    for (const mode of ["cors", "no-cors"]) {
      await fetch(url + path, { method: "POST", mode, credentials: "include", headers, body }).catch(() => {});
    }
    const frame = Object.assign(document.createElement("iframe"), { name: path });
    const form = Object.assign(document.createElement("form"), { action: url + path, method: "POST", target: path });
    form.enctype = "text/plain";
    const json = { name: body.slice(0, -1) + ',"comment":"', value: '"}' };
    form.append(Object.assign(document.createElement("input"), json));
    document.body.append(frame, form);
    await new Promise((done) => { frame.onload = done; form.submit(); });
  }
  for (const path of ["/api/session", "/api/overview"]) {
    await fetch(url + path, { credentials: "include" }).then((answer) => read.push(answer.status), () => {});
  }
  return read;
}"""


async def test_from_read_only_to_signed_in_and_out_and_no_other_site_can_act(mill, running):
    async def blank(_):
        return web.Response(text="<body>", content_type="text/html")

    (other := web.Application()).router.add_get("/", blank)
    async with (
        new_pages(DESKTOP) as (page,),
        staffed(mill, running, staff=False, hosts=["plant.example"]) as agent,
        OtherSite(other) as site,
    ):
        user = Keyboard(page)
        await page.goto(f"{agent.url}/#/sensor/mill")
        await expect(page.locator(".actions")).to_contain_text("edge-agent user add")
        await expect(page.locator("[data-act]")).to_have_count(0)
        await user.press("Read-only")
        await user.look("20-read-only")

        add_staff(agent.state)
        await expect(page.locator("main")).to_be_hidden()
        await user.sign_in("otto", "wrong")
        await expect(page.locator("#gate").get_by_role("alert")).to_contain_text("name or the password is wrong")
        await expect(page.get_by_label("Password")).to_be_focused()
        await user.look("21-closed")
        await user.sign_in("otto", PASSWORD)
        await expect(page.locator("[data-act]")).to_have_text(["Enter a sample", "Open calibration"])

        token, foreign = await page.evaluate("Object.values(localStorage)[0]"), await page.context.new_page()
        for host in ("127.0.0.1", "localhost"):  # The first is sent the cookie, since only its port differs.
            await foreign.goto(f"http://{host}:{site.port}/")
            assert await foreign.evaluate(FORGERIES, [agent.url, token]) == []
        assert not agent.done()

        await foreign.goto(agent.url.replace("127.0.0.1", "plant.example"))
        await expect(foreign.locator("#gate")).to_contain_text("not encrypted")
        await expect(foreign.locator("input[type=password]")).to_have_count(0)
        await Keyboard(foreign).look("22-in-clear")
        await foreign.close()

        await user.press("Open calibration")
        await user.press("Open calibration")
        await user.told("Calibration is open")
        editing.remove_user(agent.state, "otto")
        await expect(page.locator("#gate")).to_contain_text("Your session has ended")
        await user.sign_in("vera", PASSWORD)
        await expect(page.locator(".actions")).to_contain_text("Calibration is open")
        await expect(page.locator("[data-act]")).to_have_count(0)
        await user.press("Sign out")
        await expect(page.get_by_label("Password")).to_be_visible()
        assert "Calibration" not in await page.content()

        (agent.state / "users.json").write_text("{")
        await page.reload()
        await expect(page.locator("#gate")).to_contain_text("restore users.json")
        await expect(page.locator("main")).to_be_hidden()
        await user.look("23-users-lost")


async def test_on_a_phone_over_tls_text_stays_text_and_slips_do_no_harm(mill, running, ids):
    mill.config["sensors"]["mill"]["shadow"] = "next.npz"
    async with new_pages(PHONE, ignore_https_errors=True) as (page,), staffed(mill, running, "https") as agent:
        user, sent = Finger(page), []
        page.on("request", lambda request: request.url.endswith("/act") and sent.append(json.loads(request.post_data)))
        problem = page.locator("dialog").get_by_role("alert")

        async def double_tap(name):
            await user.pause()
            await user.button(name).tap(trial=True)
            box = await user.button(name).bounding_box()
            await asyncio.gather(*(page.touchscreen.tap(box["x"] + 9, box["y"] + 9) for _ in range(2)))

        await page.goto(f"{agent.url}/#/sensor/mill")
        await user.look("30-closed")
        await user.sign_in("erik", PASSWORD)
        await agent.next(quality="good")
        await expect(page.locator("#suspect")).to_be_in_viewport()  # Although a long name and a shadow take room.
        assert (await page.locator("header").bounding_box())["height"] < 100
        mill.hard_error = 10

        await user.press("Enter a sample")
        await user.write("Value", MARKUP[:30])
        await user.press("Enter sample")
        await expect(problem).to_contain_text("Say when")
        await user.tick("Earlier")
        await user.press("Enter sample")
        await expect(problem).to_contain_text("Set the time")
        for shown, why in (("2026-03-29T02:30", "skipped"), ("2026-10-25T02:30", "came twice")):
            await page.get_by_label("Date and time").fill(shown)
            await user.press("Enter sample")
            await expect(problem).to_contain_text(why)
        await page.get_by_label("Which of the two").select_option(label="The second time, in UTC+01:00")
        await user.press("Enter sample")
        await expect(problem).to_contain_text(f'"{MARKUP[:30]}" is not a number')
        await expect(page.locator("[aria-invalid]")).to_be_focused()
        assert [one["taken"] for one in sent] == ["2026-10-25T01:30:00.000Z"]
        await user.look("31-refused")
        await user.press("Cancel")

        await double_tap("Acknowledge the drift alarm")
        await user.told("Acknowledged")
        await user.press("Shelve the drift alarm")
        await user.write("Comment", MARKUP)
        await user.look("32-shelve")

        # The agent acts, and its answer is lost on the way.
        async def lose_answer(route):
            await route.fetch()
            await route.abort()

        await page.route("**/api/act", lose_answer, times=1)
        await user.press("Shelve")
        await expect(problem).to_contain_text("did not answer")
        await double_tap("Shelve")
        await user.told("Shelved")
        await expect(page.locator("main")).to_contain_text(f"Shelved by erik: {MARKUP}")
        await expect(page.locator("img[src=x], b:text-is('bold')")).to_have_count(0)
        await user.press("Unshelve the drift alarm")
        await user.told("Unshelved")

        mill.feed, mill.hard_error = 56, 0
        await expect(page.locator("#estimate")).to_contain_text("Uncertain")
        await agent.until(lambda status: "feed" in (status["sensors"][0]["result"]["reason"] or ""))
        await user.press("Accept new normal")
        await user.look("34-accept")
        await user.press("Accept as normal")
        await user.told("count as normal")
        await user.press("Undo acceptance")
        await user.look("35-undo")
        await user.press("Undo")
        await user.told("undone")

        await user.press("Promote")
        mill.config["sensors"]["mill"]["shadow"] = "third.npz"
        mill.save()
        await agent.ask("reload")
        await expect(page.locator("main .comparison")).to_contain_text(ids["third"])
        await user.press("Promote")
        await expect(problem).to_contain_text("changed since you looked")
        await user.look("33-stale")
        assert [action for name, action in agent.done() if name == "erik"] == [
            "alarm_acknowledged", "alarm_shelved", "alarm_unshelved", "normal_accepted", "acceptance_undone",
        ]  # fmt: skip
        assert [one["comment"] for one in read_audit(agent.state / "audit.jsonl") if "comment" in one] == [MARKUP]


async def test_a_slip_is_put_right_and_a_retraining_is_refused_stopped_and_discarded(mill, running, ids, monkeypatch):
    async def retrain(*news):
        """With a child that says this, or with none, works for ever."""
        script = "import sys, signal; sys.stdin.buffer.read(); print(*sys.argv[1:] or signal.pause(), sep='\\n')"
        monkeypatch.setattr(retrainer, "_COMMAND", (sys.executable, "-c", script, *map(json.dumps, news)))
        await user.press("Retrain")
        await user.press("Start retraining")
        await expect(page.locator("dialog")).to_have_count(0)

    mill.config["sensors"]["mill"]["shadow"] = "next.npz"
    async with new_pages(PHONE) as (page,), staffed(mill, running) as agent:
        user, account = Finger(page), page.locator(".retraining")
        await page.goto(f"{agent.url}/#/sensor/mill")
        await user.sign_in("erik", PASSWORD)
        await agent.next(quality="good")
        for value, when in (("101", "Just now"), ("100,1", "It replaces 101")):
            async with page.expect_response("**/api/sensor?*"):
                await renewed(page)
            await user.press("Enter a sample")
            await user.write("Value", value)
            await user.tick(when)
            await user.look("40-slip")
            await user.press("Enter sample")
            await user.told(f"Entered {value.replace(',', '.')}")
        learnt = (await agent.ask("status"))["sensors"][0]["learnt"]
        assert [one["sample"] for one in learnt["latest"]] == [100.1]

        await retrain({"note": f"Warning: {MARKUP} is odd. Try --method auto."}, {"refusal": "It drifts. Use `train`."})
        await expect(account).to_contain_text("It drifts. From here you can")
        shown = await account.inner_text()
        assert MARKUP in shown and "--" not in shown and "`" not in shown
        await user.look("41-no-model")
        await account.locator("summary").first.tap()
        await expect(account).to_contain_text("Use `train`.", use_inner_text=True)

        await retrain()
        await user.press("Stop retraining")
        await user.look("42-stop")
        await user.press("Stop")
        await expect(account).to_contain_text("stopped by erik")

        shutil.copy(mill.folder / "third.npz", handed_over(agent.state, ids["third"]))
        await retrain({"score": ShadowScore(ids["quick"], ids["third"]).fields(), "scored_from_ns": 1})
        await expect(page.locator(".comparison")).to_contain_text("neither was fitted to")
        await user.press("Discard candidate")
        await user.look("43-discard")
        await user.press("Discard")
        await user.told("discarded")
        await expect(page.locator(".comparison thead")).to_contain_text(ids["next"])

        # The same candidate, beside another model than the one that it was scored against.
        mill.config["sensors"]["mill"] |= {"model": "next.npz", "shadow": "third.npz"}
        mill.save()
        await agent.ask("reload")
        await expect(page.locator(".comparison thead small")).to_have_text([ids["next"], ids["third"]])
        await expect(page.locator(".comparison")).not_to_contain_text("neither was fitted to")
        assert [action for name, action in agent.done() if name == "erik"] == [
            "sample_accepted", "sample_accepted", "retraining_started", "retraining_started", "retraining_stopped",
            "retraining_started", "model_retrained", "candidate_discarded",
        ]  # fmt: skip
