"""The playground in headless Chromium, as tests drive it."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
NO_CHROMIUM = "no chromium: run .ci/install-tools"


@contextmanager
def chromium():
    """Playwright occupies the thread's event loop, so close it before an async test runs."""
    path = shutil.which("chromium") or pytest.skip(NO_CHROMIUM)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@contextmanager
def playground(browser, server):
    """Open the page, and fail if it throws, breaks its content policy or asks another host."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(f"{server.url}/") or faults.append(r.url))
        assert page.goto(f"{server.url}/").ok
        enter_key(page, server.api_key or "")
        expect(page.locator("#model")).to_have_text(server.model)
        page.get_by_label("Max tokens").fill("40")
        yield page
    assert faults == []


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_label("API key").blur()


def enter(page, kind, constraint):
    page.get_by_label("Kind").select_option(kind)
    page.locator("#constraint").fill(constraint)


def press(page, name):
    page.get_by_role("button", name=name).click()


def verdict(page, card):
    """Wait for the card's verdict, and return it."""
    shown = page.locator(f"#{card} .verdict")
    expect(shown).to_have_attribute("data-tone", re.compile("good|warning|bad"))
    return shown.text_content()


def generate(page):
    press(page, "Generate")
    assert verdict(page, "grammar") == "Compiled", page.text_content("#grammar .error")
    return verdict(page, "answer"), page.text_content("#output")


@contextmanager
def watching_the_engine_die(server):
    """Start a long answer in the page. The block must then kill the server's engine.

    Without Chromium, only the block runs.
    """
    if not shutil.which("chromium"):
        yield
        return
    with chromium() as browser, playground(browser, server) as page:
        enter(page, "regex", r"\d{900}")
        page.get_by_label("Max tokens").fill("900")
        press(page, "Generate")
        expect(page.locator("#output")).not_to_be_empty()
        yield
        assert verdict(page, "answer") == "Failed"
        assert page.text_content("#answer .error").startswith("engine_unavailable: ")
        assert page.text_content("#output").isdigit()
        expect(page.get_by_role("button", name="Stop")).to_be_disabled()
