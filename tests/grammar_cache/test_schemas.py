"""Schemas as people send them."""

import datetime
import enum
import json
import uuid
from typing import Annotated, Literal

import pydantic
import pytest

from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint
from tests.grammar_cache.support import LIFTED, dumps, record

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Book(pydantic.BaseModel):
    kind: Literal["book"]
    title: str


class Rank(pydantic.BaseModel):
    kind: Literal["rank"]
    title: int


class Order(pydantic.BaseModel):
    id: uuid.UUID
    description: str | None
    placed: datetime.datetime
    quantity: Annotated[int, pydantic.Field(ge=1, le=99)]
    price: Annotated[float, pydantic.Field(gt=0)]
    colours: set[Colour]
    items: list[Annotated[Book | Rank, pydantic.Field(discriminator="kind")]]
    notes: dict[str, int] = {}


ORDER = {
    "id": str(uuid.UUID(int=7)),
    "description": None,
    "placed": "2024-02-29T10:00:00Z",
    "quantity": 3,
    "price": 9.5,
    "colours": ["blue", "red"],
    "items": [{"kind": "book", "title": "Emma"}, {"kind": "rank", "title": 4}],
}


def test_a_pydantic_model_is_held_exactly_by_a_serialized_grammar(build):
    compiled = build(json=Order.model_json_schema())
    assert (compiled.artifact.engine, compiled.artifact.form) == ("xgrammar", "compiled")
    assert compiled.checked_after == []
    assert compiled.accepts(dumps(ORDER))
    for change in (
        {"placed": "2023-02-29T10:00:00Z"},
        {"quantity": 100},
        {"price": 0},
        {"colours": ["red", "red"]},
        {"items": [{"kind": "rank", "title": "four"}]},
        {"unlisted": 1},
    ):
        assert not compiled.accepts(dumps(ORDER | change)), change


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "nullable": True}, [None, "a"], [1]),
        ({"nullable": True, "allOf": [{"enum": [1]}]}, [None, 1], [2]),
        ({"type": "string", "format": "colour", "x-guidance": {"lenient": True}}, ["any"], [1]),
        ({"type": "string", "format": None, "enum": None}, ["a"], [None]),
        ({"type": "string", "format": "email"}, ["a.b+c@d-e.org"], ["a..b@c", "a@-b", "ab"]),
        ({"type": "string", "minLength": 2, "maxLength": 2}, ["😀é", '"\n'], ["😀", "abc"]),
        (
            {"type": "array", "items": STRING | {"maxLength": 2**53}, "maxItems": 2**63},
            [["a"]],
            [[1]],
        ),
        ({"type": "integer", "minimum": 1, "exclusiveMinimum": True}, [2], [1]),
        (record(**{'é"\\\n': INTEGER}), [{'é"\\\n': 1}], [{"é": 1}]),
        ({"$ref": "#x", "$defs": {"d": {"$anchor": "x", **INTEGER}}}, [1], ["a"]),
        ({"$ref": "#/components/a%20b", "components": {"a b": INTEGER}}, [1], ["a"]),
        ({"$id": "urn:x:y", "$ref": "urn:x:y#/$defs/d", "$defs": {"d": INTEGER}}, [1], ["a"]),
        ({"$ref": "n.json", "$defs": {"d": {"$id": "n.json", **INTEGER}}}, [1], ["a"]),
        ({"type": "array", "minItems": 20, "maxItems": 900}, [[0] * 20], [[0] * 19, [0] * 901]),
        ({"type": "array", "contains": {"const": 1}, "maxContains": 1}, [[0, 1]], [[0], [1, 1]]),
        (
            record(a=INTEGER) | {"additionalProperties": STRING},
            [{"a": 1, "b": ""}],
            [{"a": 1, "b": 1}],
        ),
        (
            {"properties": {"a": INTEGER}, "dependencies": {"a": ["b"]}},
            [{"a": 1, "b": 2}],
            [{"a": 1}],
        ),
        (
            {"properties": {"a": INTEGER}, "minProperties": 2, "required": ["a"]},
            [{"a": 1, "b": 2}],
            [{"a": 1}],
        ),
        (
            {"allOf": [record(a=INTEGER)], "unevaluatedProperties": STRING},
            [{"a": 1, "b": ""}],
            [{"a": 1, "b": 1}],
        ),
        ({"oneOf": [{"const": n, "title": str(n)} for n in range(600)]}, [599], [600]),
        (
            record(unit={"enum": ["m", "%"]}, n=INTEGER)
            | {
                "if": {"properties": {"unit": {"const": "%"}}},
                "then": {"properties": {"n": {"maximum": 100}}},
            },
            [{"unit": "m", "n": 101}, {"unit": "%", "n": 100}],
            [{"unit": "%", "n": 101}],
        ),
    ],
)
def test_the_grammar_and_the_check_agree_with_the_specification(build, schema, good, bad):
    compiled = build(json=schema)
    assert compiled.checked_after == []
    for value in good:
        assert compiled.accepts(dumps(value)) and compiled.is_valid(dumps(value)), value
    for value in bad:
        assert not compiled.accepts(dumps(value)) and not compiled.is_valid(dumps(value)), value


DRAFTS = {
    4: "http://json-schema.org/draft-04/schema#",
    7: "http://json-schema.org/draft-07/schema#",
    2020: "https://json-schema.org/draft/2020-12/schema",
}


@pytest.mark.parametrize("inner", DRAFTS)
@pytest.mark.parametrize("outer", [*DRAFTS, None])
def test_a_bundled_resource_is_read_under_its_own_draft(build, outer, inner):
    bounded = {"$ref": "#/definitions/whole", "maximum": 10}
    resource = {
        "$schema": DRAFTS[inner],
        "id" if inner == 4 else "$id": "urn:example:score",
        "allOf": [bounded],
        "definitions": {"whole": INTEGER | {"nullable": True}},
    }
    schema = record(own=dict(bounded), bundled={"$ref": "urn:example:score"})
    schema |= {"definitions": {"score": resource, "whole": {"type": "number"}}}
    compiled = build(json=schema | ({"$schema": DRAFTS[outer]} if outer else {}))
    for own, bundled, valid in [
        (0.5, 7, True),
        (0.5, 0.5, False),
        (0.5, None, False),
        (0.5, 99, inner != 2020),
        (99, 7, outer in (4, 7)),
    ]:
        text = dumps({"own": own, "bundled": bundled})
        assert compiled.accepts(text) == compiled.is_valid(text) == valid, text


def test_a_property_named_like_the_keyword_declares_no_draft(build):
    bounded = {"$ref": "#/$defs/whole", "maximum": 10}
    properties = {"$schema": {"const": DRAFTS[7]}, "n": bounded}
    compiled = build(json={"properties": properties, "$defs": {"whole": INTEGER}})
    assert compiled.accepts('{"n": 10}') and not compiled.accepts('{"n": 11}')


def test_an_empty_properties_closes_the_root_and_no_object_below_it(build):
    empty = {"type": "object", "properties": {}}
    filled = {"k": [1]}
    for root in (empty, {"$ref": "#/$defs/e", "$defs": {"e": empty}}):
        assert build(json=root).accepts("{}") and not build(json=root).accepts(dumps(filled))
    for inner, value in [
        ({"$ref": "#/$defs/e"}, filled),
        ({"items": empty}, [filled]),
        ({"anyOf": [empty, STRING]}, filled),
        (empty | {"nullable": True}, filled),
        (empty | {"required": ["a"]}, {"a": 1} | filled),
    ]:
        assert build(json=record(x=inner) | {"$defs": {"e": empty}}).accepts(dumps({"x": value}))
    for closed in (empty | {"additionalProperties": False}, {"allOf": [empty, record(a=INTEGER)]}):
        assert not build(json=record(x=closed)).accepts(dumps({"x": {"a": 1} | filled}))


@pytest.mark.parametrize(
    ("name", "pattern", "good", "bad"),
    [
        ("time", r"^\d\d:\d\d(:\d\d)?$", "08:30", "08:30:00Z"),
        ("date", r"^\d\d/\d\d/\d{4}$", "09/03/2031", "2031-03-09"),
        ("uuid", "^[0-9a-f]{32}$", "0" * 32, str(uuid.UUID(int=0))),
        ("email", r"^[\w.-]{3,64}$", "a.name", "a@b.c"),
        ("uri", "^/", "/a b", "http://a"),
        # Where both can hold, both do.
        ("date", "^2031", "2031-03-09", "2031-13-09"),
        ("email", r"@example\.org$", "a@example.org", "a b@example.org"),
    ],
)
def test_a_format_gives_way_to_a_pattern_that_rules_it_out(build, name, pattern, good, bad):
    formatted = STRING | {"format": name}
    for rest in (
        formatted,
        {"$ref": "#/$defs/f", "$defs": {"f": formatted}},
        {"anyOf": [formatted, {"type": "null"}]},
    ):
        compiled = build(json=rest | {"pattern": pattern})
        assert compiled.accepts(dumps(good)) and compiled.is_valid(dumps(good)), rest
        assert not compiled.accepts(dumps(bad)), rest


def test_a_format_stays_where_another_branch_meets_the_pattern(build):
    formats = [STRING | {"format": name} for name in ("date", "uuid")]
    compiled = build(json={"anyOf": formats, "pattern": r"^\d{4}-"})
    assert compiled.accepts('"2031-03-09"') and not compiled.accepts('"2031-x"')


@pytest.mark.parametrize(
    ("inner", "keyword", "good", "bad"),
    [
        (
            {"type": "array", "items": STRING, "uniqueItems": True},
            "uniqueItems",
            ["a", "b"],
            ["a", "a"],
        ),
        ({"type": "string", "pattern": r"^(.)\1$"}, "pattern", "aa", "ab"),
        ({"type": "string", "format": "regex"}, "format", "a+", "a("),
        ({"type": "integer", "not": {"multipleOf": 3}}, "not", 4, 6),
    ],
)
def test_what_no_grammar_holds_is_listed_and_checked(build, inner, keyword, good, bad):
    compiled = build(json=record(x=inner))
    assert compiled.checked_after == [("/properties/x", keyword)]
    assert compiled.accepts(dumps({"x": good})) and compiled.is_valid(dumps({"x": good}))
    assert compiled.accepts(dumps({"x": bad}))
    assert compiled.validator.violation(dumps({"x": bad})).pointer == "/x"


def test_a_union_that_would_multiply_without_bound_is_checked_after(build):
    names = [f"p{n}" for n in range(40)]
    pairs = {name: [other] for name, other in zip(names[::2], names[1::2], strict=True)}
    compiled = build(
        json={
            "type": "object",
            "properties": dict.fromkeys(names, INTEGER),
            "dependentRequired": pairs,
        }
    )
    assert compiled.checked_after == [("", "dependentRequired")]
    assert not compiled.accepts('{"p0": 1}')
    assert compiled.accepts('{"p38": 1}') and not compiled.is_valid('{"p38": 1}')


def test_the_default_layout_is_that_of_json_dumps_and_free_whitespace_is_bounded(build):
    schema, value = (
        record(a={"type": "array"}, b={"type": "object"}),
        {"a": [1, [], {"k": 2}], "b": {}},
    )
    others = [json.dumps(value, indent=4), json.dumps(value, separators=(",", ":"))]
    one_line, free = build(json=schema), build(json=schema, disable_any_whitespace=False)
    assert one_line.accepts(dumps(value)) and not any(map(one_line.accepts, others))
    assert all(map(free.accepts, [dumps(value), *others, '{ "a" : [ ] , "b" : { } }']))
    for spot in ("[", "1,", '"b": {', '"a":'):
        assert not free.accepts(dumps(value).replace(spot, spot + " " * 65, 1))


def test_order_is_the_schemas_by_default_and_any_when_lifted(build):
    schema = {"properties": dict.fromkeys("abc", INTEGER), "required": ["a", "c"]}
    strict, loose = build(json=schema), build(json=schema, **LIFTED)
    assert strict.accepts('{"a": 1, "b": 2, "c": 3}') and not strict.accepts(
        '{"b": 2, "a": 1, "c": 3}'
    )
    assert loose.accepts('{"x": null, "c": 3, "b": 2, "a": 1}')
    for text in (
        '{"c": 3, "b": 1}',
        '{"a": 1, "c": 3, "a": 1}',
        '{"a": 1, "b": 2, "b": 2, "c": 3}',
        '{"a": 1, "c": 3, "b": ""}',
    ):
        assert not loose.accepts(text)


def test_listed_names_stay_apart_from_names_whose_patterns_are_checked_after(build):
    listed = {f"p{n}": n for n in range(20)}
    patterns = {f"{word}$": STRING for word in ("one", "two", "three", "four")}
    schema = {"properties": dict.fromkeys(listed, INTEGER), "patternProperties": patterns}
    compiled = build(json=schema, **LIFTED)
    assert compiled.checked_after == [("", "patternProperties")]
    assert compiled.accepts(dumps(listed)) and not compiled.accepts('{"p1": null}')


def test_three_hundred_bounded_strings_compile(build):
    properties = {f"f{n}": {"type": "string", "maxLength": 50 + n} for n in range(300)}
    compiled = build(json={"type": "object", "properties": properties})
    assert compiled.accepts(dumps({"f0": "x" * 50, "f299": "x" * 349}))
    assert not compiled.accepts(dumps({"f0": "x" * 51}))


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (
            record(a={"type": "strng"}),
            "/properties/a/type: 'strng' is not a type; did you mean 'string'",
        ),
        (record(a={"required": True}), "/properties/a/required: .* must be a list"),
        (record(a={"type": None}), "/properties/a/type: .* must be a type name"),
        (record(a=5), "/properties/a: this must be a schema"),
        ({"items": [{"minimum": "1"}]}, "/items/0/minimum: .* must be a number"),
        (record(a={"pattern": "(x"}), "/properties/a/pattern, line 1, column 1: the regex is not"),
        (
            record(a={"$ref": "https://schemas.invalid/a.json"}),
            r"/properties/a/\$ref: .* never fetched",
        ),
        (record(a={"$ref": "#/$defs/gone"}), r"/properties/a/\$ref: .* points at nothing"),
        (record(a=INTEGER | {"minimum": 2, "maximum": 1}), "^/properties/a: .* nothing meets"),
        (
            record(a=STRING | {"pattern": "^a{3}$", "maxLength": 2}),
            "^/properties/a: .* nothing meets",
        ),
        ({"enum": [1], "not": {"const": 1}}, "no value can satisfy the schema: nothing meets"),
        (record(a={"$ref": "#"}), "requires itself"),
        ({"$ref": "#"}, "refers to itself"),
        (False, "no value can satisfy"),
    ],
)
def test_a_refusal_names_the_place_and_the_reason(build, schema, reason):
    with pytest.raises(InvalidConstraint, match=reason):
        build(json=schema)


def test_a_chain_of_references_deeper_than_the_stack_is_too_complex(build):
    chain = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}", "minimum": n} for n in range(1500)}
    with pytest.raises(ConstraintTooComplex, match="too deeply"):
        build(json={"$ref": "#/$defs/d0", "$defs": chain | {"d1500": INTEGER}})
