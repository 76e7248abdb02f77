"""A fault in a turn's grammar is placed in the part that the caller wrote."""

import pytest

from grammar_cache.errors import ConstraintError
from tests.grammar_cache.support import record

BAD = {"type": "string", "pattern": "a("}


def offering(schema, **fields):
    function = {"name": "f", "parameters": schema, **fields}
    return {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}


def call(arguments):
    return f'<tool_call>\n{{"name": "f", "arguments": {arguments}}}\n</tool_call>'


@pytest.mark.parametrize("name", ["plain", "first name", "dc:title", "a,b;c", "a/b~c", "/format"])
def test_one_bad_keyword_frees_only_itself(stand_in, name):
    exchange = stand_in.serving("hermes").ask(offering(record(**{name: BAD}, n={"enum": [1]})))
    assert exchange.loosen() == 2
    assert exchange.allows(call(f'{{"{name}": "x", "n": 1}}'))
    assert not exchange.allows(call(f'{{"{name}": 5, "n": 1}}'))
    assert not exchange.allows(call(f'{{"{name}": "x", "n": 2}}'))


def test_a_misspelt_required_name_frees_only_itself(stand_in):
    schema = record(name={"type": "string"}, n={"enum": [1]})
    schema |= {"required": ["nmae", "n"], "additionalProperties": False}
    exchange = stand_in.serving("hermes").ask(offering(schema))
    assert exchange.loosen() == 2
    assert exchange.allows(call('{"n": 1}')) and not exchange.allows(call('{"name": "a"}'))


def custom(grammar):
    form = {"type": "grammar", "grammar": {"syntax": "lark", "definition": grammar}}
    return {"tools": [{"type": "custom", "custom": {"name": "f", "format": form}}]}


IN_SCHEMA = {"pointer": "/properties/a b/pattern", "line": 1, "column": 2}
TAG = {"format": {"type": "optional", "content": {"type": "regex", "pattern": "a("}}}


@pytest.mark.parametrize(
    ("body", "details"),
    [
        (offering(record(**{"a b": BAD}), strict=True), {"tool": "f", **IN_SCHEMA}),
        (custom("start: a\na: b"), {"tool": "f", "line": 2, "column": 4}),
        ({"guided_json": record(**{"a b": BAD})}, IN_SCHEMA),
        ({"guided_json": {"minItems": 10**12}}, {"pointer": "/minItems"}),
        ({"guided_regex": "a("}, {"line": 1, "column": 2}),
        ({"guided_grammar": 'start: %json {"type": 1}'}, {"line": 1, "column": 23}),
        ({"structural_tag": TAG}, {"pointer": "/format/content/pattern", "line": 1, "column": 2}),
    ],
)
@pytest.mark.parametrize("reasoning", [None, "qwen3"])
def test_the_place_is_in_the_callers_document(stand_in, reasoning, body, details):
    with pytest.raises(ConstraintError) as raised:
        stand_in.serving("hermes", reasoning).ask(body).loosen()
    assert raised.value.details() == details


def test_a_limit_that_a_tool_passes_names_the_tool(stand_in):
    with pytest.raises(ConstraintError, match=r"^The tool 'f': /properties/a/minItems") as raised:
        stand_in.serving("hermes").ask(offering(record(a={"minItems": 10**12}))).loosen()
    assert raised.value.code == "constraint_too_complex"
    assert raised.value.details() == {"tool": "f", "pointer": "/properties/a/minItems"}
