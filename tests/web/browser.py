"""A page in real Chromium that fails its test on a console error, an outside request or a serious axe finding."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
SIZES = {"phone": PHONE, "desktop": DESKTOP}
WAIT_MS = 60_000

expect.set_options(timeout=WAIT_MS)


@contextmanager
def chromium(program):
    """Keep it in a fixture of module scope: while it runs, its thread cannot start another event loop."""
    # The same engine with no browser window around it, which takes a third of the time.
    path = shutil.which("chromium-headless-shell") or program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@contextmanager
def visit(browser, url, statuses=(), **options):
    """A new page whose relative addresses are under `url`. `statuses` are the HTTP errors that it should meet."""
    problems = []
    expected = [f"status of {status}" for status in statuses]

    def on_console(message):
        if message.type == "error" and not any(text in message.text for text in expected):
            problems.append(message.text)

    def on_request(request):
        if not request.url.startswith((url.rstrip("/") + "/", "data:", "blob:")):
            problems.append(f"outside request: {request.url}")

    with browser.new_context(base_url=url, **options) as context:
        context.set_default_timeout(WAIT_MS)
        context.on("console", on_console)
        context.on("request", on_request)
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        yield context.new_page()
    assert problems == []


def check(page):
    """The page as it stands has no serious axe finding, and does not scroll sideways."""
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    serious = [
        (each["id"], [node["html"] for node in each["nodes"][:3]])
        for each in found
        if each["impact"] in ("serious", "critical")
    ]
    assert serious == [], serious
    width = page.evaluate("document.documentElement.scrollWidth")
    assert width <= page.viewport_size["width"], f"{page.url} is {width} px wide"
