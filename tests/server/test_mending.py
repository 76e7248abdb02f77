"""A constraint does not turn a right answer into a wrong one."""

import json

import pytest

from tests.live import error_of, events, record
from tests.mended import INTEGER, NUMBER, OVERRULED, Mended, copying

TEXT = {"type": "string"}
DATE = {**TEXT, "format": "date"}
PATTERNED_DECIMAL = {"anyOf": [NUMBER, {**TEXT, "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}]}


class TestMended(Mended):
    pass


@pytest.mark.parametrize(
    ("written", "schema", "right"),
    [
        ('"25 DEC 2018"', DATE, "2018-12-25"),
        ('"2018/05/12"', {"anyOf": [DATE, {"type": "null"}]}, "2018-05-12"),
        ('"3:45 PM"', {**TEXT, "format": "time"}, "15:45:00Z"),
        ('"10:30 PM"', {**TEXT, "format": "time"}, "22:30:00Z"),
        ('"$1,249.00"', NUMBER, 1249),
        ('"$1,249.00"', {"type": ["number", "null"]}, 1249),
        ('"$1,249.00"', {"anyOf": [NUMBER, TEXT]}, 1249),
        ('"$1,249.00"', PATTERNED_DECIMAL, 1249),
        ("1274,50", NUMBER, 1274.5),
        ("1 274.50", NUMBER, 1274.5),
        ("12.00", INTEGER, 12),
        ('"card lost"', {"enum": ["card_arrival", "card_lost"]}, "card_lost"),
        ("42", {"type": ["string", "null"]}, "42"),
    ],
)
def test_a_value_keeps_its_meaning(server, written, schema, right):
    answer = copying(server, f'{{"a": {written}, "b": 7}}', record(a=schema, b=INTEGER))
    assert answer == ({"a": right, "b": 7}, {})


@pytest.mark.parametrize(
    ("written", "schema"),
    [
        ("2.5", INTEGER),
        ("12", {"enum": [1, 2, 3]}),
        ('"green"', {"enum": ["red", "blue"]}),
        ('"Oslo Lufthavn"', {**TEXT, "maxLength": 4}),
        ('"12345-6789"', {**TEXT, "pattern": r"^\d{5}$"}),
        ('"next week"', DATE),
    ],
)
def test_a_value_with_no_valid_spelling_is_marked(server, written, schema):
    assert copying(server, f'{{"a": {written}}}', record(a=schema))[1] == OVERRULED


def test_a_choice_between_two_readings_is_marked(server):
    answer, notes = copying(server, '{"a": "05/12/2025"}', record(a=DATE))
    assert answer["a"] in ("2025-05-12", "2025-12-05")
    assert notes == {"fields": {"/a": {"ambiguous": True}}}


def test_without_repairs_it_is_only_marked(server):
    _, notes = copying(server, '{"a": "12/25/2025"}', record(a=DATE), railbed={"repairs": 0})
    assert notes == OVERRULED


def test_layout_is_not_an_overruling(server):
    line = json.dumps({"a": 7, "b": ["x", "y"], "c": "z"}, indent=2)
    schema = record(a=INTEGER, b={"type": "array", "items": TEXT}, c={"enum": ["z", "w"]})
    assert copying(server, line, schema) == (json.loads(line), {})


def test_a_stream_sends_only_the_mended_value(server):
    line = '{"a": "12/25/2025", "b": [1.5, 2], "c": 1,249.50}'
    schema = record(a=DATE, b={"type": "array", "items": NUMBER}, c=NUMBER)
    body = {"prompt": f"{line}\n" * 3, "guided_json": schema, "temperature": 0, "max_tokens": 64}
    sent = events(server.http.post("/v1/completions", json=body | {"stream": True}))
    pieces = [event["choices"][0]["text"] for event in sent]
    assert "".join(pieces) == '{"a": "2025-12-25", "b": [1.5, 2], "c": 1249.50}' and pieces[2]


def test_a_choice_in_another_case(server):
    body = {"prompt": "yes\n" * 4, "guided_choice": ["NO", "YES"], "temperature": 0}
    (choice,) = server.http.post("/v1/completions", json=body).json()["choices"]
    assert (choice["text"], choice.get("railbed")) == ("YES", None)


def continuing(server, prefill, **fields):
    messages = [
        {"role": "user", "content": "Her name is Maria Lopez."},
        {"role": "assistant", "content": prefill},
    ]
    schema = record(name={**TEXT, "maxLength": 12}, tags={**TEXT, "minLength": 20})
    asked = {"continue_final_message": True, "add_generation_prompt": False}
    return server.chat(messages=messages, guided_json=schema, **asked, **fields)


@pytest.mark.parametrize("prefill", ['{"name": "Maria', '{\n  "name":"Maria'])
def test_the_grammar_goes_on_from_a_prefill(server, prefill):
    options = {"railbed": {"on_limit": "close", "confidence": True}, "max_tokens": 24}
    (choice,) = continuing(server, prefill, **options).json()["choices"]
    assert json.loads(prefill + choice["message"]["content"])["name"] == "Maria Lopez"
    assert choice["railbed"]["fields"]["/name"]["confidence"] > 0.1


def test_a_prefill_that_no_answer_begins_with_is_refused(server):
    error = error_of(continuing(server, "Sure! "), 400, "invalid_constraint")
    assert "no valid answer begins so" in error["message"]
