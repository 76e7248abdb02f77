"""The playground in headless Chromium, against the real server."""

import json
import os
import re
import shutil
import subprocess
import sys

import jsonschema
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.live import new_schema, record

PATIENCE_MS = 120_000
MARKUP = "<img src=x onerror=alert(1)><b>hi</b>"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("no chromium: run .ci/install-tools")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser, server):
    """Fails the test if the page throws, breaks its content policy or asks another host."""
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
    """Once the card has one."""
    shown = page.locator(f"#{card} .verdict")
    expect(shown).to_have_attribute("data-tone", re.compile("good|warning|bad"))
    return shown.text_content()


def facts(page, card):
    names, values = (page.locator(f"#{card} {tag}").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def generate(page):
    press(page, "Generate")
    assert verdict(page, "grammar") == "Compiled", page.text_content("#grammar .error")
    return verdict(page, "answer"), page.text_content("#output")


def test_the_first_example_streams_a_valid_answer(page):
    outcome, text = generate(page)
    assert outcome == "Valid"
    jsonschema.validate(json.loads(text), json.loads(page.input_value("#constraint")))
    assert facts(page, "grammar")["Engine"] in ("xgrammar", "llguidance")
    assert page.locator("#grammar li").all_text_contents() == [
        "uniqueItems at /properties/toppings"
    ]
    shown = facts(page, "answer")
    assert shown["Cache"] == "replica"
    assert 0 < int(shown["Tokens"]) <= 40
    for name in ("Grammar wait", "First token", "Total"):
        assert re.fullmatch(r"[\d.]+ m?s", shown[name])


@pytest.mark.parametrize(
    ("example", "form"),
    [
        ("Write a date", r"\d{4}-\d\d-\d\d"),
        ("Write a query", r"SELECT \w+ FROM users WHERE age [<=>] \d+;"),
        ("Classify a review", "positive|negative|mixed"),
    ],
)
def test_the_other_examples(page, example, form):
    page.get_by_label("Example").select_option(label=example)
    outcome, text = generate(page)
    assert outcome == "Valid"
    assert re.fullmatch(form, text)


def test_a_mistake_is_shown_with_its_place(page):
    page.get_by_label("Example").select_option(label="A mistake")
    press(page, "Generate")
    assert verdict(page, "grammar") == "Failed"
    assert re.match("invalid_constraint: .*/properties/city", page.text_content("#grammar .error"))
    expect(page.locator("#answer .verdict")).to_have_text("Not generated yet")


def test_a_new_schema_misses_then_hits_and_an_edit_clears_the_result(page):
    enter(page, "json", json.dumps(new_schema()))
    for tier in ("miss", "replica"):
        press(page, "Compile only")
        assert verdict(page, "grammar") == "Compiled"
        assert facts(page, "grammar")["Cache"] == tier
    page.locator("#constraint").press("x")
    assert facts(page, "grammar") == {}


def test_a_cut_answer_is_not_called_valid(page):
    page.get_by_label("Max tokens").fill("2")
    assert generate(page)[0] == "Cut off by max tokens"


def test_an_answer_that_fails_the_final_check_is_called_invalid(page):
    # Three such strings cannot all differ, and no grammar holds `uniqueItems`.
    items = {"type": "string", "pattern": "^[ab]$"}
    schema = {"type": "array", "items": items, "minItems": 3, "maxItems": 3}
    enter(page, "json", json.dumps({**schema, "uniqueItems": True}))
    outcome, text = generate(page)
    assert outcome == "Invalid"
    assert text.startswith("[")
    assert page.text_content("#answer .error").startswith("output_invalid: ")


def test_output_and_errors_stay_text(page):
    enter(page, "choice", MARKUP)
    assert generate(page) == ("Valid", MARKUP)
    assert page.locator("main :is(img, b)").count() == 0

    enter(page, "json", json.dumps(record(a={"$ref": "#/<b>hi"})))
    press(page, "Compile only")
    assert verdict(page, "grammar") == "Failed"
    assert "<b>hi" in page.text_content("#grammar .error")
    assert page.locator("main :is(img, b)").count() == 0


def test_the_keyboard_reaches_every_control_and_generates(page):
    controls = "input, select, textarea, button:enabled"
    ids = page.eval_on_selector_all(controls, "all => all.map(control => control.id)")
    page.get_by_label("API key").focus()
    reached = []
    for _ in range(2 * len(ids)):
        reached.append(page.evaluate("document.activeElement.id"))
        page.keyboard.press("Tab")
    assert set(ids) <= set(reached)

    page.get_by_label("Example").press("ArrowDown")
    page.keyboard.press("Control+Enter")
    assert verdict(page, "answer") == "Valid"
    assert re.fullmatch(page.input_value("#constraint"), page.text_content("#output"))


def test_escape_stops_a_request(page):
    page.route("**/chat/completions", lambda _: None)  # held, so that it cannot end first
    with page.expect_request("**/chat/completions"):
        press(page, "Generate")
    with page.expect_event("requestfailed"):
        page.keyboard.press("Escape")
    assert verdict(page, "answer") == "Stopped"
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()


def test_the_page_works_under_a_route_prefix(page, server):
    def strip_prefix(route):
        url = route.request.url
        if "/team/a/" in url:
            route.fulfill(response=route.fetch(url=url.replace("/team/a/", "/")))
        else:
            route.abort()

    page.route("**/*", strip_prefix)
    page.goto(f"{server.url}/team/a/")
    enter_key(page, server.api_key or "")
    press(page, "Compile only")
    assert verdict(page, "grammar") == "Compiled"
    assert f"{server.url}/team/a/v1/chat/completions" in page.text_content("#snippet")


def test_a_wrong_key_is_refused(page, server):
    if server.api_key is None:
        pytest.skip("this server asks for no key")
    enter_key(page, "wrong")
    expect(page.locator("#model")).to_have_text("This server needs a valid API key.")
    press(page, "Generate")
    assert verdict(page, "grammar") == "Failed"
    assert page.text_content("#grammar .error").startswith("invalid_api_key: ")


def test_the_key_is_sent_and_never_shown(page, server):
    key = server.api_key or "any-key"
    enter_key(page, key)
    with page.expect_request("**/grammars") as sent:
        press(page, "Compile only")
    assert sent.value.headers["authorization"] == f"Bearer {key}"
    assert key not in page.content()
    assert "$RAILBED_API_KEY" in page.text_content("#snippet")


@pytest.mark.parametrize(
    ("language", "kind", "constraint", "answer"),
    [
        ("curl", "choice", 'it\'s $HOME `id` \\n "é"!', 'it\'s $HOME `id` \\n "é"!'),
        ("python", "choice", 'it\'s $HOME \\n "é"', 'it\'s $HOME \\n "é"'),
        ("python", "regex", r"a'''b\\", "a'''b\\"),
        ("python", "json", '{\n"const": "it\'s \\"a\\"\\n"\n}', '"it\'s \\"a\\"\\n"'),
    ],
)
def test_the_copied_code_runs(page, server, language, kind, constraint, answer):
    enter(page, kind, constraint)
    page.get_by_label("Prompt").fill('Say \'$(echo hi)\' """ \\\nand stop.')
    page.get_by_label("Language").select_option(language)
    press(page, "Copy")
    expect(page.locator("#copied")).to_have_text("Copied")
    code = page.evaluate("navigator.clipboard.readText()")

    program = "bash" if language == "curl" else sys.executable
    env = {**os.environ, "RAILBED_API_KEY": server.api_key or ""}
    done = subprocess.run([program, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if language == "curl":
        assert json.loads(done.stdout)["choices"][0]["message"]["content"] == answer
    else:
        assert done.stdout == f"{answer}\n"
