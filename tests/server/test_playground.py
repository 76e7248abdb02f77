"""The playground in headless Chromium, against the real server."""

import json
import os
import re
import subprocess
import sys

import jsonschema
import pytest
from playwright.sync_api import expect

from tests.browser import chromium, enter, enter_key, generate, playground, press, verdict
from tests.live import new_schema, record

PHONE = {"width": 375, "height": 667}
MISSPELT = record(name={"type": "string"}) | {"required": ["nmae"], "additionalProperties": False}
# Three such strings cannot all differ, and no grammar enforces `uniqueItems`.
THREE_OF_TWO = {
    "type": "array",
    "items": {"type": "string", "pattern": "^[ab]$"},
    "minItems": 3,
    "maxItems": 3,
    "uniqueItems": True,
}
MARKUP = "<img src=x onerror=alert(1)><b>hi</b>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    with playground(browser, server) as page:
        yield page


def facts(page, card):
    names, values = (page.locator(f"#{card} {tag}").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def selection(page):
    return page.locator("#constraint").evaluate(
        "a => a.value.slice(a.selectionStart, a.selectionEnd)"
    )


def marked_lines(page):
    return page.locator("#lines [data-tone]").all_text_contents()


def bars(page):
    rows = page.locator("#answer tr").all()
    return {
        row.locator("th").text_content(): row.locator("meter").evaluate("m => m.value")
        for row in rows
    }


def test_the_first_example_streams_a_valid_answer(page):
    outcome, text = generate(page)
    assert outcome == "Valid"
    jsonschema.validate(json.loads(text), json.loads(page.input_value("#constraint")))
    assert facts(page, "grammar")["Engine"] in ("xgrammar", "llguidance")
    assert page.locator("#grammar li").all_text_contents() == [
        "uniqueItems at /properties/toppings"
    ]
    shown = facts(page, "answer")
    assert "Cache" not in shown  # the compile before it would always make that a hit
    assert 0 < int(shown["Tokens"]) <= 40
    for name in ("First token", "Total"):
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
    assert (selection(page), marked_lines(page)) == ('"strng"', ["3"])


def test_a_new_schema_misses_then_hits_and_an_edit_clears_the_result(page):
    enter(page, "json", json.dumps(new_schema()))
    for tier in ("miss", "replica"):
        press(page, "Compile only")
        assert verdict(page, "grammar") == "Compiled"
        assert facts(page, "grammar")["Cache"] == tier
    page.locator("#constraint").press("x")
    assert facts(page, "grammar") == {}


def test_a_warning_is_shown_at_its_line(page):
    schema = record(**{"a/b": {"type": "array", "items": {"const": 1}, "maxItems": 1}})
    schema["properties"]["a/b"]["uniqueitems"] = True
    enter(page, "json", json.dumps(schema, indent=2))
    press(page, "Generate")
    assert verdict(page, "answer") == "Valid, but see the warnings"
    assert re.match("line 10 .*uniqueItems", page.text_content("#warnings"))
    assert "whole constraint" not in page.text_content("#grammar")
    press(page, "line 10")
    assert (selection(page), marked_lines(page)) == ("true", ["10"])


@pytest.mark.parametrize(
    ("kind", "constraint", "selected", "line"),
    [
        ("json", '{\n"title": "😀",\n"😀" ; 1}', ";", "3"),
        ("json", '{"title": "a\n"}', "\n", "1"),
        ("regex", "/ab(c/i\n", "(", "1"),
        ("regex", "\n😀a{2,1}", "{", "2"),
        ("regex", "/😀b[c/", "[", "1"),
        ("grammar", 'start: a b\na: "x"\nb: "y" missing', "m", "3"),
        ("grammar", 'start: a b\na: "x"\nb: "y" )', ")", "3"),
        ("json", '{"type": "string",\n"pattern": "\\\\d\\u00e9😀(a"}', "(", "2"),
        ("json", json.dumps(record(**{"a b: c": {"enum": []}}), indent=0), "[]", "5"),
        ("json", json.dumps(MISSPELT, indent=0), '"nmae"', "9"),
        ("grammar", "\n" * 60 + "root ::= x", "x", "61"),
    ],
)
def test_the_editor_goes_to_a_fault(page, kind, constraint, selected, line):
    enter(page, kind, constraint)
    page.locator("#constraint").press("Control+Home")
    press(page, "Compile only")
    assert verdict(page, "grammar") == "Failed"
    assert (selection(page), marked_lines(page)) == (selected, [line])
    expect(page.locator("#lines [data-tone]")).to_be_in_viewport()
    assert " at at " not in page.text_content("#grammar .error")


@pytest.mark.parametrize("regex", ["^ab$\n", "/^ab$/", "/^ab$/g\n"])
def test_a_regex_as_people_paste_it_works(page, regex):
    enter(page, "regex", regex)
    assert generate(page) == ("Valid", "ab")
    assert page.is_visible("#slashes") == regex.startswith("/")


def test_what_was_typed_outlasts_a_reload_and_an_edited_example(page):
    enter(page, "regex", "mine+")
    page.get_by_label("Prompt").fill("My prompt.")
    page.reload()
    assert page.input_value("#example") == "Yours: mine+"
    page.get_by_label("Example").select_option(label="Write a date")
    page.locator("#constraint").fill("other")
    assert page.input_value("#example") == "Yours: other"
    page.get_by_label("Example").select_option(label="Yours: mine+")
    typed = [page.input_value(f"#{name}") for name in ("kind", "constraint", "prompt")]
    assert typed == ["regex", "mine+", "My prompt."]


def test_two_tabs_keep_each_others_drafts_and_their_own_forms(page):
    enter(page, "regex", "both")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#constraint")).to_have_value("both")
    other.locator("#constraint").fill("second")
    page.locator("#constraint").fill("first")
    other.get_by_label("Example").select_option(label="Write a date")
    for tab, chosen in ((page, "Yours: first"), (other, "Write a date")):
        tab.reload()
        expect(tab.locator("#example")).to_have_value(chosen)
        drafts = tab.locator("#example option", has_text="Yours").all_text_contents()
        assert {"Yours: first", "Yours: second"} <= set(drafts)


def test_drafts_that_an_earlier_release_stored_still_open(page):
    drafts = [{"kind": "regex", "constraint": "old+", "prompt": "Mine."}]
    stored = json.dumps({"drafts": drafts, "chosen": 7})
    page.evaluate("stored => localStorage.setItem('railbed-playground', stored)", stored)
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#example")).to_have_value("Yours: old+")
    assert other.input_value("#prompt") == "Mine."


def test_the_sampling_fields_outlast_a_reload_and_a_change_of_example(page):
    page.get_by_label("Temperature").fill("0.7")
    page.get_by_label("Example").select_option(label="Write a date")
    page.reload()
    expect(page.locator("#example")).to_have_value("Write a date")
    assert [page.input_value(f"#{name}") for name in ("max-tokens", "temperature")] == ["40", "0.7"]


@pytest.mark.parametrize(
    ("card", "schema"),
    [
        ("grammar", record(a={"type": "strng"})),
        ("answer", record(tags=THREE_OF_TWO)),
    ],
)
def test_on_a_phone_the_error_is_in_sight(page, card, schema):
    page.set_viewport_size(PHONE)
    enter(page, "json", json.dumps(schema, indent=2))
    press(page, "Generate")
    assert verdict(page, card) in ("Failed", "Invalid")
    error = page.locator(f"#{card} .error")
    expect(error).to_be_in_viewport(ratio=1)
    error.click(trial=True)  # Nothing covers it.
    if card == "grammar":
        press(page, "line 5")
        expect(page.locator("#lines [data-tone]")).to_be_in_viewport()


def test_on_a_phone_each_mark_in_a_long_input_can_be_reached(page):
    page.set_viewport_size(PHONE)
    page.get_by_label("Prompt").fill("\n" * 40 + "Oslo" + "\n." * 40 + "Rome")
    cities = {name: {"const": name, "x-verbatim": True} for name in ("Oslo", "Rome")}
    enter(page, "json", json.dumps(record(**cities)))
    assert generate(page)[0] == "Valid"
    for name in ("Rome", "Oslo"):
        press(page, f"/{name}")
        expect(page.locator("#quoted .chosen")).to_have_text(name)
        expect(page.locator("#quoted .chosen")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("size", [(1280, 800), (375, 667)])
def test_stop_stays_in_its_place_and_the_answer_is_in_sight(page, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    enter(page, "choice", "word " * 12)
    page.locator("#stop").scroll_into_view_if_needed()
    before = page.locator("#stop").bounding_box()
    generate(page)
    assert page.locator("#stop").bounding_box() == before
    expect(page.locator("#output")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]


def test_verbatim_values_are_marked_in_the_input_and_have_a_confidence(page):
    page.get_by_label("Example").select_option(label="Quote the input")
    page.get_by_label("Prompt").fill(prompt := "😀 <b>Zoë</b> lives in Zürich.")
    word = {"type": "string", "x-verbatim": True, "minLength": 1}
    enter(page, "json", json.dumps(record(city=word)))
    _, text = generate(page)
    assert page.text_content("#quoted") == prompt
    assert page.text_content("#quoted mark") == json.loads(text)["city"]
    assert list(bars(page)) == ["/city"] and 0 <= bars(page)["/city"] < 1


def test_an_answer_that_was_closed_early_or_repaired_says_so(page):
    page.get_by_label("Close at the limit").check()
    page.get_by_label("Max tokens").fill("12")
    page.get_by_label("Prompt").fill("Tell a long story, as JSON.")
    enter(page, "json", json.dumps(record(story={"type": "string", "minLength": 12})))
    assert generate(page)[0] == "Valid, and closed early"
    page.get_by_label("Max tokens").fill("40")
    page.get_by_label("Prompt").fill('Repeat: ["a", "a", "a"]')
    letters = {"type": "string", "pattern": "^[a-c]$"}
    enter(
        page,
        "json",
        json.dumps(
            {"type": "array", "items": letters, "minItems": 3, "maxItems": 3, "uniqueItems": True}
        ),
    )
    assert generate(page)[0] == "Valid" and int(facts(page, "answer")["Repairs"]) > 0


@pytest.mark.parametrize("is_call", [False, True])
def test_an_overruled_value_is_named(page, is_call):
    schema = record(quantity={"type": "integer", "minimum": 1, "maximum": 100})
    enter(page, "json", json.dumps(schema))
    page.get_by_label("Show the model").uncheck()
    page.get_by_label("Prompt").fill('Repeat exactly: {"quantity": 2500}')

    def as_a_tool(route):
        body = route.request.post_data_json
        del body["structured_outputs"]
        tools = [{"type": "function", "function": {"name": "order", "parameters": schema}}]
        route.continue_(post_data=body | {"tools": tools, "tool_choice": "required"})

    if is_call:
        page.route("**/chat/completions", as_a_tool)
    outcome, text = generate(page)
    assert outcome == "Valid" and facts(page, "answer")["Overruled values"] == "1"
    assert page.text_content("#answer th") == "call 1 " * is_call + "/quantity overruled"
    if not is_call:
        assert page.text_content("#output mark") == str(json.loads(text)["quantity"])


def test_a_decision_has_a_bar_for_each_option_and_needs_no_sampling_fields(page):
    page.get_by_label("Max tokens").clear()
    page.get_by_label("Example").select_option(label="Route a ticket")
    press(page, "Generate")
    assert verdict(page, "answer") == "Decided"
    shown = bars(page)
    assert sorted(shown) == ["billing", "delivery", "technical support"]
    assert sum(shown.values()) == pytest.approx(1)
    assert page.text_content("#output") == max(shown, key=shown.get)


def test_an_outage_is_named_and_the_page_recovers(page, server):
    page.route("**/v1/**", lambda route: route.abort())
    page.reload()
    expect(page.locator("#model")).to_contain_text("The server does not answer")
    enter_key(page, server.api_key or "")
    press(page, "Compile only")
    assert verdict(page, "grammar") == "Failed"
    assert "did not complete" in page.text_content("#grammar .error")
    page.route("**/v1/**", lambda route: route.fulfill(status=502, body=MARKUP))  # as a gateway
    press(page, "Compile only")
    expect(page.locator("#grammar .error")).to_have_text(f"HTTP 502: {MARKUP}")
    page.unroute("**/v1/**")
    press(page, "Compile only")
    expect(page.locator("#model")).to_have_text(server.model)


def test_the_constraint_is_shown_to_the_model_only_if_the_box_is_checked(page):
    enter(page, "choice", "a")
    for is_shown in (True, False):
        page.get_by_label("Show the model").set_checked(is_shown)
        with page.expect_request("**/chat/completions") as sent:
            generate(page)
        assert sent.value.post_data_json["railbed"]["show_schema"] is is_shown


def test_a_cut_answer_is_not_called_valid(page):
    page.get_by_label("Max tokens").fill("2")
    assert generate(page)[0] == "Cut off by max tokens"


def test_an_answer_that_fails_the_final_check_is_called_invalid(page):
    enter(page, "json", json.dumps(record(n={"const": 1}, tags=THREE_OF_TWO)))
    outcome, text = generate(page)
    assert outcome == "Invalid"
    assert json.loads(page.text_content("#output mark")) == json.loads(text)["tags"]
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
    ids = page.locator(controls).filter(visible=True).evaluate_all("all => all.map(c => c.id)")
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
    page.locator("#constraint").press("x")
    assert key not in page.content() + page.evaluate("JSON.stringify(localStorage)")
    assert "$RAILBED_API_KEY" in page.text_content("#snippet")


@pytest.mark.parametrize(
    ("language", "kind", "constraint", "answer"),
    [
        ("curl", "choice", 'it\'s $HOME `id` \\n "é"!', 'it\'s $HOME `id` \\n "é"!'),
        ("python", "choice", 'it\'s $HOME \\n "é"', 'it\'s $HOME \\n "é"'),
        ("python", "decision", "billing\nzzqx", "billing"),
        ("python", "regex", r"a'''b\\", "a'''b\\"),
        ("python", "json", '{\n"const": "it\'s \\"a\\"\\n"\n}', '"it\'s \\"a\\"\\n"'),
    ],
)
def test_the_copied_code_runs(page, server, language, kind, constraint, answer):
    enter(page, kind, constraint)
    page.get_by_label("Prompt").fill('Say \'$(echo hi)\' """ \\\nand stop.')
    if kind == "json":
        page.get_by_label("Confidence").check()
    elif kind == "decision":
        page.get_by_label("Prompt").fill("This is about billing.")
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
