"""Reading a constraint, and naming it."""

import json
import subprocess
import sys

import pytest

from grammar_cache.compiler.key import grammar_key
from grammar_cache.constraint import Constraint, read_constraint
from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint
from tests.grammar_cache.support import record

SCHEMA = record(title={"type": "string"}, b={"const": {"title": "x"}})


def key(digest="digest", **structured_outputs):
    return grammar_key(read_constraint(structured_outputs), digest)


def test_the_same_schema_however_it_is_sent():
    from_windows = "\ufeff" + json.dumps(SCHEMA, indent=2).replace("\n", "\r\n")
    assert read_constraint({"json": from_windows, "regex": None}) == read_constraint(
        {"json": SCHEMA}
    )
    assert read_constraint({"json_object": True}) == Constraint("json", '{"type":"object"}')


@pytest.mark.parametrize(
    ("structured_outputs", "reason"),
    [
        ({}, "exactly one .* got none"),
        ({"json_object": False}, "got none"),
        ({"json": {}, "regex": "a"}, "got json and regex"),
        ({"json": {}, "whitespace_pattern": " "}, "`whitespace_pattern` is not supported"),
        ({"jsn": {}}, "unknown field 'jsn'"),
        ({"json": {}, "disable_any_whitespace": "no"}, "must be true or false"),
        ({"json": '{\n"a": }'}, "line 2, column 6"),
        ({"json": "[]"}, "an object or a boolean"),
        ({"json": '{"minimum": NaN}'}, "/minimum: .* is not finite"),
        ({"json": {"enum": ["\ud800"]}}, "/enum/0: .* holds a lone surrogate"),
        ({"regex": "a\udfff"}, "lone surrogate at character 2"),
        ({"choice": ["a", 1]}, "/1: .* list of strings"),
        ({"choice": "a"}, "a list of strings"),
        ({"grammar": " \n"}, "is empty"),
        ({"structural_tag": {}}, "either `format`"),
        ({"structural_tag": {"structures": [{}]}}, "/structures/0: a structure needs"),
    ],
)
def test_a_malformed_request_is_refused(structured_outputs, reason):
    with pytest.raises(InvalidConstraint, match=reason):
        read_constraint(structured_outputs)


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ('{"not":' * 100_000 + "{}" + "}" * 100_000, "nested too deeply"),
        ('{"not":' * 200 + "{}" + "}" * 200, "more than 128 levels"),
        ({"const": "é" * 1_100_000}, "larger than the limit"),
    ],
    ids=["past the stack", "deep", "large"],
)
def test_limits(schema, reason):
    with pytest.raises(ConstraintTooComplex, match=reason):
        read_constraint({"json": schema})


def test_the_key_ignores_annotations():
    annotated = record(
        title={"type": "string", "description": "d", "examples": ["e"]}, b=SCHEMA["properties"]["b"]
    )
    assert key(json=annotated | {"title": "T", "$comment": "c"}) == key(json=SCHEMA)
    tags = [{"format": {"type": "json_schema", "json_schema": s}} for s in (annotated, SCHEMA)]
    assert key(structural_tag=tags[0]) == key(structural_tag=tags[1])


def test_the_key_tells_apart_whatever_changes_the_grammar():
    keys = [
        key(json=SCHEMA),
        key("another vocabulary", json=SCHEMA),
        key(json=SCHEMA, disable_any_whitespace=False),
        key(json=SCHEMA, disable_additional_properties=False),
        key(json=SCHEMA | {"properties": dict(reversed(SCHEMA["properties"].items()))}),
        key(json=record(title={"type": "integer"}, b={"const": {"title": "x"}})),
        key(json=record(title={"type": "string"}, b={"const": {"title": "y"}})),
        key(json={"$ref": "#/examples/0", "examples": [{"const": 1}]}),
        key(json={"$ref": "#/examples/0", "examples": [{"const": 2}]}),
        key(regex='["a"]'),
        key(choice=["a"]),
    ]
    assert len(set(keys)) == len(keys)


def test_what_the_event_loop_imports_is_light():
    modules = ", ".join(
        f"grammar_cache.{name}"
        for name in ("compiler.key", "vocabulary", "check", "engines.encoder")
    )
    script = (
        f"import sys, {modules}; print(sorted({{'torch', 'xgrammar', 'numpy'}} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
