"""Each kind of constraint, end to end."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jsonschema
import openai
import pytest
from pydantic import BaseModel, Field

from tests.live import error_of, events, new_schema, record

OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
SQL = """
root ::= "SELECT " column " FROM " table " WHERE " column " = " [0-9]{1,2} ";"
column ::= "name" | "age"
table ::= "users" | "orders"
"""
LARK = 'start: MOVE (" " MOVE)?\nMOVE: /[LR][1-9]/\n'
PERSON = record(name={"type": "string", "maxLength": 16}, age={"type": "integer", "maximum": 120})


class Person(BaseModel):
    title: Literal["Mr", "Ms", "Dr"]
    name: str = Field(max_length=20)
    age: int = Field(ge=0, le=120)


def test_a_pydantic_model_is_parsed(server):
    completion = server.openai.chat.completions.parse(
        model=server.model,
        **server.chat_body("Extract as JSON: Dr Maria Lopez is 34."),
        response_format=Person,
    )
    assert completion.choices[0].message.parsed.age == 34


@pytest.mark.parametrize(
    ("constraint", "language"),
    [
        ({"regex": rf"({OCTET}\.){{3}}{OCTET}"}, rf"({OCTET}\.){{3}}{OCTET}"),
        ({"choice": ["yes", "no", "hold\nfor review"]}, "yes|no|hold\nfor review"),
        ({"grammar": SQL}, r"SELECT (name|age) FROM (users|orders) WHERE (name|age) = \d\d?;"),
        ({"grammar": LARK}, "[LR][1-9]( [LR][1-9])?"),
        ({"json": {"enum": ["Zürich", "Zöblitz"]}}, '"Zürich"|"Zöblitz"'),
        ({"json": '\ufeff{"const": "春天"}'}, '"春天"'),
    ],
    ids=["ipv4", "choice", "sql", "lark", "non-ascii enum", "schema as a string"],
)
def test_an_answer_is_in_its_language(server, constraint, language):
    assert re.fullmatch(language, server.answer(structured_outputs=constraint))


def test_a_regex_that_could_go_on_ends_on_a_match(server):
    pattern = r"\d+(\s*,\s*\d+)*\s*"
    text = server.answer(structured_outputs={"regex": pattern}, min_tokens=4, logit_bias={"2": 20})
    assert re.fullmatch(pattern, text)


def test_json_object(server):
    prompt = 'Repeat exactly: {"a": 1}'
    assert isinstance(
        json.loads(server.answer(prompt, response_format={"type": "json_object"})), dict
    )


def test_a_structural_tag(server):
    content = {"type": "json_schema", "json_schema": record(ok={"type": "boolean"})}
    tag = {"type": "tag", "begin": "<a>", "content": content, "end": "</a>"}
    text = server.answer(response_format={"type": "structural_tag", "format": tag})
    assert re.fullmatch(r'<a>\{"ok": (true|false)\}</a>', text)


def test_json_is_one_line_by_default_even_when_sampled(server):
    response = server.chat(structured_outputs={"json": PERSON}, n=3, temperature=1, max_tokens=80)
    choices = response.json()["choices"]
    assert [choice["finish_reason"] for choice in choices] == ["stop"] * 3
    for choice in choices:
        text = choice["message"]["content"]
        jsonschema.validate(json.loads(text), PERSON)
        assert re.fullmatch(r'\{"name": ".*", "age": -?\d+\}', text)


def test_one_batch_holds_both_engines_and_plain_requests(server):
    ambiguous = {"regex": r"(\w+\s?){1,450}"}
    constraints = [{"json": PERSON}, ambiguous, {"choice": ["a", "b"]}]
    engines = {server.compile(**constraint).json()["engine"] for constraint in constraints}
    assert engines == {"xgrammar", "llguidance"}
    with ThreadPoolExecutor(4) as pool:
        person, words, choice, plain = (
            response.json()["choices"][0]["message"]["content"]
            for response in pool.map(
                lambda constraint: server.chat("Maria is 34.", structured_outputs=constraint),
                [*constraints, None],
            )
        )
    jsonschema.validate(json.loads(person), PERSON)
    assert re.fullmatch(r"[\w\s]+", words)
    assert choice in ("a", "b")
    assert plain == server.chat("Maria is 34.").json()["choices"][0]["message"]["content"]


def test_a_bad_schema_in_a_stream_is_a_400(server):
    with pytest.raises(openai.BadRequestError, match="strng") as raised:
        server.openai.chat.completions.create(
            model=server.model,
            **server.chat_body(),
            stream=True,
            extra_body={"structured_outputs": {"json": record(a={"type": "strng"})}},
        )
    assert raised.value.code == "invalid_constraint"
    assert "/properties/a" in raised.value.message


@pytest.mark.parametrize("stream", [False, True])
def test_headers_name_the_grammar_and_its_tier(server, stream):
    constraint = {"json": new_schema()}
    first, second = (server.chat(structured_outputs=constraint, stream=stream) for _ in range(2))
    assert [r.headers["x-grammar-cache"] for r in (first, second)] == ["miss", "replica"]
    assert first.headers["x-grammar-id"] == server.compile(**constraint).json()["id"]
    assert re.search(r"grammar;dur=[\d.]+", first.headers["server-timing"])
    assert "x-grammar-id" not in server.chat(max_tokens=1, stream=stream).headers


def test_grammars_route_judges_samples(server):
    schema = record(tags={"type": "array", "items": {"type": "string"}, "uniqueItems": True})
    samples = ['{"tags": ["a", "b"]}', '{"tags": ["a", "a"]}', '{"tags": 1}', '{ "tags": []}']
    described = server.compile(json=schema, samples=samples).json()
    assert described["checked_after"] == [{"pointer": "/properties/tags", "keyword": "uniqueItems"}]
    assert [(s["accepted"], s["valid"]) for s in described["samples"]] == [
        (True, True),
        (True, False),
        (False, False),
        (False, True),
    ]
    assert (described["engine"], described["form"]) == ("xgrammar", "compiled")
    assert described["bytes"] > 0 and described["compile_ms"] > 0


def test_special_tokens_never_pass_as_text(server):
    start = server.http.post("/tokenize", json={"prompt": "<|im_start|>"}).json()["tokens"][0]
    response = server.chat(
        structured_outputs={"json": {"type": "string", "maxLength": 20}},
        logit_bias={str(start): 100, "0": 100},
        return_token_ids=True,
    )
    choice = response.json()["choices"][0]
    assert choice["finish_reason"] == "stop"
    assert not {start, 0} & set(choice["token_ids"])


@pytest.mark.parametrize(
    "schema",
    [
        {
            "type": "object",
            "required": ["a"],
            "maxProperties": 1,
            "properties": {"a": {"const": 1}},
        },
        {"type": "string", "pattern": "^[a-c]+$", "minLength": 5, "maxLength": 6},
        {"type": "string", "format": "date"},
        {"type": "array", "items": [{"type": "boolean"}], "minItems": 1, "maxItems": 1},
        {"type": "integer", "minimum": 1, "maximum": 3, "not": {"enum": [1, 2]}},
    ],
    ids=["required", "pattern and length", "date", "draft-07 tuple", "not"],
)
def test_keywords_that_engines_drop_are_enforced(server, schema):
    value = json.loads(server.answer(structured_outputs={"json": schema}))
    validator = jsonschema.Draft7Validator
    validator(schema, format_checker=validator.FORMAT_CHECKER).validate(value)


def test_a_name_that_is_only_required_is_generated(server):
    response = server.chat(structured_outputs={"json": {"type": "object", "required": ["a"]}})
    assert '"a": ' in response.json()["choices"][0]["message"]["content"]


def test_an_unsatisfiable_schema_is_refused(server):
    response = server.chat(structured_outputs={"json": {"enum": [1], "not": {"const": 1}}})
    error_of(response, 400, "invalid_constraint")


def test_a_stream_gives_the_same_text(server):
    fields = {"structured_outputs": {"json": PERSON}}
    chunks = events(server.chat("Maria is 34.", stream=True, **fields))
    streamed = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
    assert streamed == server.answer("Maria is 34.", **fields)
    assert chunks[-1]["choices"][0]["finish_reason"] == "stop"
