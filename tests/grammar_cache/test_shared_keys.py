"""Schemas share a key only where they have one grammar."""

import json
from typing import Literal

import pytest
from openai.lib._pydantic import to_strict_json_schema
from pydantic import BaseModel, Field

from grammar_cache.compiler.key import grammar_key, keyed_text
from grammar_cache.compiler.rules.json_values import JsonRules
from grammar_cache.compiler.rules.lark import to_lark
from grammar_cache.constraint import read_constraint
from grammar_cache.errors import RailbedError
from tests.grammar_cache.support import record

NUMBER = {"type": "integer"}
OPEN = record(a=NUMBER)
SHUT = {"additionalProperties": False}


class Line(BaseModel):
    unit: Literal["kg", "l"]
    amount: float = Field(gt=0, description="How much.")


class Order(BaseModel):
    lines: list[Line]
    gift: Line | None
    notes: dict[str, str]
    parts: list["Order"]


def key(schema, **flags):
    return grammar_key(read_constraint({"json": schema, **flags}), "")


def grammar(schema):
    values = JsonRules(read_constraint({"json": schema}))
    root = values.add(schema).rule
    rules, checked_after = values.finish([root])
    return to_lark(rules, root), checked_after


class Basket(BaseModel):
    order: Order


@pytest.mark.parametrize("model", [Line, Basket])
def test_a_pydantic_schema_has_the_key_and_the_grammar_of_what_the_sdk_sends(model):
    saved, sent = model.model_json_schema(), to_strict_json_schema(model)
    assert saved != sent and key(saved) == key(sent)
    assert grammar(saved) == grammar(sent)


@pytest.mark.parametrize(
    "around",
    [
        lambda it: it | {"required": ["a", "b"]},
        lambda it: it | {"properties": {}, "required": []},
        lambda it: it | {"minProperties": 2},
        lambda it: it | {"propertyNames": {"maxLength": 1}},
        lambda it: it | {"patternProperties": {"b": NUMBER}},
        lambda it: it | {"const": {"a": 1, "b": 2}},
        lambda it: {"allOf": [it, record(b=NUMBER)]},
        lambda it: {"oneOf": [it, record(a=NUMBER, b=NUMBER)]},
        lambda it: {"type": "object", "not": it},
        lambda it: {"anyOf": [it], "required": ["b"]},
        lambda it: {"$ref": "#/$defs/it", "$defs": {"it": it}, "required": ["b"]},
        lambda it: {"$ref": "#/x", "x": {"not": {"$ref": "#/$defs/it"}}, "$defs": {"it": it}},
        lambda it: {"$ref": "#/$defs/0", "$defs": [{"not": {"$ref": "#/items"}}], "items": it},
        lambda it: record(x=it, y={"$ref": "#/properties/x/additionalProperties"}),
        lambda it: record(x=it) | {"enum": [{"x": {"a": 1, "b": 2}}]},
        lambda it: {"items": it, "contains": record(b=NUMBER)},
    ],
)
def test_where_the_keyword_may_say_more_than_the_default_it_is_in_the_key(around):
    assert key(around(OPEN)) != key(around(OPEN | SHUT))


def test_with_the_default_lifted_it_is_in_the_key():
    lifted = {"disable_additional_properties": False}
    assert key(OPEN, **lifted) != key(OPEN | SHUT, **lifted)


def test_real_schemas_have_the_grammar_of_the_text_that_their_key_is_made_of(suite):
    compared = 0
    for entry in suite("maskbench-dev"):
        constraint = read_constraint({"json": entry["schema"]})
        keyed, closing = keyed_text(constraint), '"additionalProperties":false'
        if len(keyed) < 800 and keyed.count(closing) < constraint.text.count(closing):
            try:
                expected = grammar(entry["schema"])
            except RailbedError:
                with pytest.raises(RailbedError):
                    grammar(json.loads(keyed))
                continue
            assert grammar(json.loads(keyed)) == expected, entry["name"]
            compared += 1
    assert compared > 50
