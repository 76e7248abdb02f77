"""Images in the playground, in headless Chromium."""

import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.browser import chromium, enter, generate, playground, press, verdict
from tests.pictures import receipt, saved

RECEIPT, NAME = saved(receipt()), "it's a $receipt.png"
# This returns whether the page has kept the browser from handling the file itself.
HAND_OVER = """([how, name, type, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], name, { type }));
    const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
    const event = new (how === "drop" ? DragEvent : ClipboardEvent)(how, options);
    return !document.getElementById("prompt").dispatchEvent(event);
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    with playground(browser, server) as page:
        enter(page, "regex", r"\d\d\.\d\d")
        page.get_by_label("Prompt").fill("What is the total?")
        page.get_by_label("Show the model").uncheck()
        yield page


def attach(page, how):
    assert page.evaluate(HAND_OVER, [how, NAME, "image/png", list(RECEIPT)])
    expect(page.get_by_alt_text(NAME)).to_have_js_property("naturalWidth", 512)


def test_a_dropped_image_is_read_until_it_is_removed(page):
    assert page.evaluate(HAND_OVER, ["drop", "a.pdf", "application/pdf", []])
    expect(page.locator("#image-error")).to_have_text("a.pdf is not an image.")
    attach(page, "drop")
    assert generate(page) == ("Valid", "12.50")
    enter(page, "decision", "99.95\n12.50")
    page.get_by_label("Question").fill("What is the total?")
    with page.expect_request("**/decisions") as sent:
        press(page, "Generate")
    assert "input_image" in sent.value.post_data
    assert (verdict(page, "answer"), page.text_content("#output")) == ("Decided", "12.50")
    press(page, "Remove")
    expect(page.locator("#images")).to_be_empty()
    assert "image" not in page.text_content("#snippet")


@pytest.mark.parametrize(("language", "program"), [("curl", "bash"), ("python", sys.executable)])
def test_the_code_for_a_pasted_image_reads_its_file(page, server, tmp_path, language, program):
    attach(page, "paste")
    page.get_by_label("Language").select_option(language)
    (tmp_path / NAME).write_bytes(RECEIPT)
    command = [program, "-c", page.text_content("#snippet")]
    env = {**os.environ, "RAILBED_API_KEY": server.api_key or ""}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "12.50" in done.stdout, done.stderr
