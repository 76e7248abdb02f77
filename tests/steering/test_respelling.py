import json

import pytest

from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.check.verbatim import quoting
from grammar_cache.partial.filling import fill
from grammar_cache.partial.inspecting import Inspector
from tests.grammar_cache.support import record

DATE, TIME, MOMENT = ({"type": "string", "format": name} for name in ("date", "time", "date-time"))
NUMBER, INTEGER = {"type": "number"}, {"type": "integer"}
DECIMAL = {"anyOf": [NUMBER, {"type": "string"}]}
TEAMS = {"enum": ["billing", "Tech_Support", "C", "C++", "-1", "1"]}


def spellings(schema, written, is_whole=True):
    inspector = Inspector(record(a={"type": "string"}, b=schema, c=NUMBER))
    return inspector.respell('{"a": "x", "b": ', written, is_whole=is_whole)


@pytest.mark.parametrize(
    ("schema", "written", "right"),
    [
        (DATE, "12/25/2025", "2025-12-25"),
        (DATE, "25.12.2025", "2025-12-25"),
        (DATE, "2025/05/12", "2025-05-12"),
        (DATE, "001 16/04/2018 (MON)", "2018-04-16"),
        (DATE, "20250512", "2025-05-12"),
        (DATE, "05/05/2025", "2025-05-05"),
        (DATE, "3 APR 2018 18:21", "2018-04-03"),
        (DATE, "Thursday, December 25th, 2025", "2025-12-25"),
        (DATE, "2025年5月12日", "2025-05-12"),
        ({"anyOf": [DATE, {"type": "null"}]}, "Feb 29, 2024", "2024-02-29"),
        ({"type": "string", "pattern": r"^\d{4}-\d\d-\d\d$"}, "25/12/2025", "2025-12-25"),
        (TIME, "3:45 PM", "15:45:00Z"),
        (TIME, "12:05 a.m.", "00:05:00Z"),
        (TIME, "09:30+02:00", "09:30:00+02:00"),
        ({"type": "string", "pattern": r"^\d\d:\d\d$"}, "7pm", "19:00"),
        (MOMENT, "25 Dec 2025 3:45 PM", "2025-12-25T15:45:00Z"),
        (NUMBER, "$1,249.00", 1249),
        (NUMBER, "1.249,50 €", 1249.5),
        (NUMBER, "1\u202f274,05", 1274.05),
        (NUMBER, "CHF 1'249.50", 1249.5),
        (NUMBER, "₹12,34,567", 1234567),
        (NUMBER, "RM7.60", 7.6),
        (NUMBER, "(5.25)", -5.25),
        (NUMBER, "−$0,125", -0.125),
        (NUMBER, ".5", 0.5),
        (INTEGER, "007", 7),
        (INTEGER, "12.00", 12),
        (DECIMAL, "$1,249.50", 1249.5),
        ({"type": "string", "pattern": r"^\d+\.\d\d$"}, "$1,249.00", "1249.00"),
        ({"type": "string", "pattern": "^[0-9,]+$"}, "1,249", "1,249"),
        ({"type": "string", "pattern": "^[A-Z]{3}$"}, "usd", "USD"),
        (TEAMS, "BILLING", "billing"),
        (TEAMS, "tech support", "Tech_Support"),
        (TEAMS, "c++", "C++"),
        ({"type": ["string", "null"]}, "5", "5"),
    ],
)
def test_a_text_with_one_reading_gets_its_valid_spelling(schema, written, right):
    found = spellings(schema, written)
    assert ([json.loads(text) for text in found.texts], found.is_ambiguous) == ([right], False)


@pytest.mark.parametrize(
    ("schema", "written", "readings"),
    [
        (DATE, "05/12/2025", {"2025-05-12", "2025-12-05"}),
        (DATE, "22-11-17", {"2017-11-22"}),
        (NUMBER, "1,249", {1249, 1.249}),
        (INTEGER, "2.500", {2500}),
        (NUMBER, "15%", {15, 0.15}),
    ],
)
def test_no_locale_is_guessed(schema, written, readings):
    found = spellings(schema, written)
    assert ({json.loads(text) for text in found.texts}, found.is_ambiguous) == (readings, True)


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        (DATE, "December 2025"),
        (DATE, "25 December"),
        (DATE, "31/02/2025"),
        (DATE, "16/04/2018 to 18/04/2018"),
        (DATE, "Friday"),
        (DATE, "1" * 40),
        (TIME, "3:45 PM CET"),
        (TIME, "25/12/2025"),
        (INTEGER | {"maximum": 100}, "250"),
        (INTEGER, "2.5"),
        (NUMBER, "1.2 million"),
        (NUMBER, "5K"),
        (NUMBER, "5 kg"),
        (NUMBER, "1,2,3"),
        (TEAMS, "bill"),
        ({"type": "string", "maxLength": 3}, "Oslo"),
    ],
)
def test_nothing_is_made_up_for_a_text_with_no_valid_reading(schema, written):
    assert spellings(schema, written).texts == ()


def test_the_model_is_asked_for_the_rest_only_where_that_can_help():
    assert spellings(TEAMS, "Tech", False).needs_rest and spellings(DATE, "25/", False).needs_rest
    assert not spellings(TEAMS, "Sales", False).needs_rest
    assert not spellings({"type": "string", "maxLength": 3}, "Oslo", False).needs_rest


@pytest.mark.parametrize(
    ("written", "quotation"),
    [("1274.50", "1\u00a0274,50"), ("Acme Ltd", "ACME, LTD"), ("12.7450", None), ("Acm", None)],
)
def test_a_verbatim_value_is_spelled_as_the_input_has_it(written, quotation):
    inspector = Inspector({"type": "string", "x-verbatim": True, "minLength": 4})
    with quoting(messages := ["ACME, LTD\nTotal 1\u00a0274,50"]):
        texts = inspector.respell("", written, messages, is_whole=True).texts
        assert inspector.respell("", written[:2], messages, is_whole=False).needs_rest
    assert [json.loads(text) for text in texts] == ([quotation] if quotation else [])


@pytest.mark.parametrize(
    ("printed", "written", "texts", "is_ambiguous"),
    [
        ("$8.60", "RM8.60", ('"8.60"',), True),
        ("8,60 €", "8.60 EUR", ('"8,60"',), True),
        ("8.60", "Rs. 8.60", ('"8.60"',), True),
        ("RM8.60", "$8.60", ('"8.60"',), False),
        ("8,60EUR", "€8.60", ('"8,60"',), False),
        ("RM8.60", "RM 8.60", ('"RM8.60"',), False),
        ("18.60", "RM8.60", (), False),
        ("86.0", "RM8.60", (), False),
        ("8.60", "RM-8.60", (), False),
        ("Gate 860", "Room 860", (), False),
    ],
)
def test_a_verbatim_amount_is_found_under_another_currency(printed, written, texts, is_ambiguous):
    inspector = Inspector({"type": "string", "x-verbatim": True})
    with quoting(messages := [f"FARM SHOP\nTotal {printed}"]):
        found = inspector.respell("", written, messages, is_whole=True)
    assert (found.texts, found.is_ambiguous) == (texts, is_ambiguous)


def test_the_rest_of_a_verbatim_value_is_asked_for_only_if_the_input_may_have_it():
    inspector = Inspector({"type": "string", "x-verbatim": True})
    with quoting(messages := ["Total 8.60"]):
        asked = [
            begun
            for begun in ("$", "USD", "RM8", "8.60 E", "TOT", "Oslo", "Room 4")
            if inspector.respell("", begun, messages, is_whole=False).needs_rest
        ]
    assert asked == ["$", "USD", "RM8", "8.60 E", "TOT"]


def test_a_spelling_does_not_repeat_an_item_of_a_set():
    inspector = Inspector({"type": "array", "items": DATE, "uniqueItems": True})
    found = inspector.respell('["2025-05-12", ', "05/12/2025", is_whole=True)
    assert found.texts == ('"2025-12-05"',)


@pytest.mark.parametrize("key", ["2024", "007", "+5"])
def test_a_repair_finds_its_value_under_a_key_of_digits(key):
    inspector = Inspector({"additionalProperties": {"type": "array", "uniqueItems": True}})
    begun = f'{{"{key}": ["a"'
    repair = inspector.inspect(f'{begun}, "a"', (), is_whole=False).repair
    assert (repair.keep, repair.insert) == (len(begun), "]")


def unique(items):
    return {"type": "array", "items": items, "uniqueItems": True, "minItems": 3}


@pytest.mark.parametrize(
    ("schema", "written", "ending"),
    [
        (unique({"type": "string"}), '["a"', ', "", ""]'),
        (unique(INTEGER | {"maximum": 0}), "[", "0, 0, 0]"),
        (unique({"enum": ["x", "y", "z"]}), '["y"', ', "x", "x"]'),
        (unique(record(n=INTEGER)), '[{"n": 0}', ', {"n": 0}, {"n": 0}]'),
        ({"type": "string", "x-verbatim": True, "minLength": 5}, "", '"aaaaa"'),
        ({"type": "string", "x-verbatim": True, "minLength": 5}, '"Li', 'aaa"'),
    ],
)
def test_a_made_up_ending_is_made_valid_and_what_was_written_stays(schema, written, ending):
    with quoting(messages := ["Fly to Lisbon"]):
        assert SchemaValidator(schema).violation(written + ending)
        text = fill(written + ending, len(written), Inspector(schema), messages).text
        assert text.startswith(written) and SchemaValidator(schema).violation(text) is None


def test_a_made_up_quotation_is_not_white_space():
    inspector = Inspector({"type": "string", "x-verbatim": True, "minLength": 3})
    with quoting(messages := ["Fly to Lisbon"]):
        assert fill('"   "', 0, inspector, messages).text == '"Fly"'


def test_no_ending_is_given_where_none_is_valid():
    assert fill("[true, true, true]", 1, Inspector(unique({"type": "boolean"})), []).text is None
