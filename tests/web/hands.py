"""A user at the page, who has either a finger or a keyboard."""

import os
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from tests.peers import chromium

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 720}}

_MOST_TABS = 80
_PLANT_NAME = "--host-resolver-rules=MAP plant.example 127.0.0.1"  # A browser takes it for another machine.

expect.set_options(timeout=60_000)


@asynccontextmanager
async def new_pages(*devices, **options):
    """One on each device, in Berlin. A script's error, or a request that leaves loopback, fails the test."""
    if not chromium.PROGRAM:
        pytest.skip("no chromium on PATH")
    async with async_playwright() as playwright:
        browser = await chromium.launch(playwright, _PLANT_NAME)
        errors, hosts, pages = [], set(), []
        for device in devices:
            context = await browser.new_context(**device, locale="de-DE", timezone_id="Europe/Berlin", **options)
            context.set_default_timeout(60_000)
            context.on("weberror", lambda failure: errors.append(failure.error))
            context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
            pages.append(await context.new_page())
        yield pages
        assert not errors and hosts <= {"127.0.0.1", "localhost", "plant.example", None}


async def renewed(page):
    """Without waiting for its next second."""
    await page.evaluate("dispatchEvent(new Event('acted'))")


class Hands:
    def __init__(self, page):
        self.page = page

    def button(self, name):
        """The dialog's, while one is open."""
        return self.page.locator("body:not(:has(dialog)), dialog").get_by_role("button", name=name)

    async def press(self, name):
        await self.use(self.button(name), "Enter")

    async def follow(self, name):
        await self.use(self.page.get_by_role("link", name=name, exact=True).first, "Enter")

    async def tick(self, label):
        await self.use(self.page.locator("form").get_by_label(label), "Space")

    async def write(self, label, text):
        await self.use(self.page.locator("form").get_by_label(label), None)
        await self.page.keyboard.press("Control+A")
        await self.page.keyboard.type(text)

    async def sign_in(self, name, password):
        await self.write("Name", name)
        await self.write("Password", password)
        await self.use(self.page.locator("form").get_by_role("button", name="Sign in"), "Enter")

    async def pause(self):
        """As for the half second in which the page takes no input, but at once."""
        await self.page.evaluate("document.body.classList.remove('settling')")

    async def told(self, text):
        await expect(self.page.locator("#told")).to_contain_text(text)

    async def look(self, name):
        """Nothing may stick out sideways. EDGE_AGENT_SCREENS names a folder for pictures of every screen."""
        width = self.page.viewport_size["width"]
        assert await self.page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("EDGE_AGENT_SCREENS"):
            await self.page.screenshot(path=Path(folder, f"{type(self).__name__.lower()}-{width}-{name}.png"))


class Finger(Hands):
    async def use(self, control, key):
        await self.pause()
        await control.tap()


class Keyboard(Hands):
    async def use(self, control, key):
        await expect(control).to_be_visible()
        for _ in range(_MOST_TABS):
            if await control.evaluate_all("([node]) => node === document.activeElement"):  # One round trip, not three.
                break
            await self.page.keyboard.press("Tab")
        await expect(control).to_be_focused()
        if key:
            await self.pause()
            await self.page.keyboard.press(key)
