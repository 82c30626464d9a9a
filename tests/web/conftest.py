import re

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.peers import chromium

expect.set_options(timeout=60_000)

HARMLESS = re.compile("Failed to load resource|getImageData")
DESKTOP = {"viewport": {"width": 1280, "height": 720}, "timezone_id": "Asia/Kolkata"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    if not chromium.PROGRAM:
        pytest.skip("no chromium on PATH")
    async with async_playwright() as playwright:
        yield await chromium.launch(playwright)


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, request):
    """It fails the test on a script's error, a breach of the page's policy, or a request to anyone else."""
    page = await browser.new_page(**DESKTOP | getattr(request, "param", {}))
    page.set_default_timeout(60_000)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: HARMLESS.search(line.text) or errors.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or errors.append(sent))
    yield page
    await page.close()
    assert not errors
