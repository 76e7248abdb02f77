"""Where in a schema `x-verbatim` may stand."""

import json

import pytest
from anthropic import transform_schema
from pydantic import BaseModel, Field, RootModel

from grammar_cache.check.verbatim import quoting
from grammar_cache.compiler.warnings import find_warnings
from grammar_cache.constraint import may_be_verbatim, read_constraint
from grammar_cache.errors import InvalidConstraint
from grammar_cache.partial.places import Places
from grammar_cache.partial.spans import Span, find_spans
from tests.grammar_cache.support import Compiled, dumps, record
from tests.steering.test_verbatim import MESSAGES, TEXT, Quoting


def quoted():
    return Field(description="As printed.", json_schema_extra={"x-verbatim": True})


class Names(RootModel[list[str]]):
    pass


class Lists(BaseModel):
    plain: list[str] = quoted()
    optional: list[str] | None = quoted()
    nested: list[list[str | None]] = quoted()
    pair: tuple[str, str] = quoted()
    shared: Names = quoted()
    free: Names


@pytest.mark.parametrize("engine", ["xgrammar", "llguidance"])
def test_on_a_list_it_applies_to_the_strings(engines, engine):
    schema, both = Lists.model_json_schema(), ["Rail", "Ely"]
    compiled = Quoting.on(engine, schema, engines)
    assert not compiled.checked_after and not find_warnings(compiled.constraint)
    good = dict.fromkeys(Lists.model_fields, both) | {"nested": [["to", None]], "free": ["Oslo"]}
    with quoting(MESSAGES):
        for answer in (good, good | {"optional": None}):
            assert compiled.allows(dumps(answer)) and compiled.is_valid(dumps(answer))
        for name in good.keys() - {"free"}:
            text = dumps(good | {name: [["Oslo"]] if name == "nested" else ["Rail", "Oslo"]})
            assert not compiled.allows(text) and not compiled.is_valid(text), name
    spans = find_spans(dumps(good), Places(schema), dict(enumerate(MESSAGES)))
    assert len(spans) == 9 and spans["/shared/1"] == Span(1, 8, 11)


@pytest.mark.parametrize(
    ("schema", "kind"),
    [
        ({"type": "integer"}, "integer"),
        ({"anyOf": [{"type": "number"}, TEXT]}, "number"),
        ({"type": "array", "items": {"$ref": "#"}}, "object"),
        ({"properties": {"name": TEXT}}, "object"),
    ],
)
def test_on_another_type_it_is_refused(engines, schema, kind):
    with pytest.raises(InvalidConstraint, match=f"allows the type {kind}") as refusal:
        Compiled.of({"json": record(a=schema | {"x-verbatim": True})}, engines)
    assert refusal.value.details() == {"pointer": "/properties/a/x-verbatim"}


def test_it_survives_anthropics_transform(engines):
    class Trip(BaseModel):
        to: str = Field(max_length=9, json_schema_extra={"x-verbatim": True, "x-unit": "town"})
        by: list[str] | None = quoted()
        note: str = Field(description="Unlike {x-verbatim: True}")

    schema = transform_schema(Trip)
    assert "x-verbatim" not in schema["properties"]["to"] and may_be_verbatim(json.dumps(schema))
    compiled, good = Quoting.of({"json": schema}, engines), {"to": "Ely", "by": [], "note": "Oslo"}
    assert compiled.allows(dumps(good))
    assert not compiled.allows(dumps(good | {"to": "Oslo"}))
    assert not compiled.allows(dumps(good | {"by": ["Bus"]}))
    tag = {"format": {"type": "json_schema", "json_schema": schema}}
    assert read_constraint({"structural_tag": tag}).text.count('"x-verbatim":true') == 2
