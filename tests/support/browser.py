"""Debian's Chromium, or whichever is on PATH, with nothing but loopback to talk to."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def browse(url, width=1200, offline=False, **options):
    """A page at `url`. Leaving the block fails if it logged an error or asked another origin for anything."""
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        assert chromium, "Chromium is not on PATH"
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(viewport={"width": width, "height": 900}, offline=offline, **options).new_page()
        page.problems = []
        origin = "/".join(url.split("/")[:3])
        page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.on(
            "request", lambda sent: sent.url.startswith((origin, "data:", "blob:")) or page.problems.append(sent.url)
        )
        page.goto(url)
        yield page
        assert page.problems == []
        browser.close()
