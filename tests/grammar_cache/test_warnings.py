import json

import pytest

from grammar_cache.compiler.warnings import MAX_WARNINGS, find_warnings
from grammar_cache.constraint import read_constraint
from tests.grammar_cache.support import record

TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
PERSON = {"type": "object", "properties": {"email": TEXT, "line1": TEXT}}


def warnings(**structured_outputs):
    found = find_warnings(read_constraint(structured_outputs))
    return [(each.pointer, each.message) for each in found]


@pytest.mark.parametrize(
    ("schema", "pointer", "said"),
    [
        (record(tags=TEXTS | {"uniqueitems": True}), "/properties/tags/uniqueitems", "uniqueItems"),
        (PERSON | {"requird": ["email"]}, "/requird", "'required'"),
        (PERSON | {"additional_properties": False}, "/additional_properties", "additionalProp"),
        (record(a={"tpye": "string"}), "/properties/a/tpye", "'type'"),
        (TEXT | {"minlength": "3"}, "/minlength", "'minLength'"),
        (TEXT | {"max": 3}, "/max", "'maxLength'"),
        (TEXT | {"x-verbatm": True}, "/x-verbatm", "'x-verbatim'"),
        (TEXT | {"verbatim": True}, "/verbatim", "'x-verbatim'"),
        (TEXT | {"format": "emial"}, "/format", "'email'"),
        (TEXT | {"format": "datetime"}, "/format", "'date-time'"),
        (TEXT | {"format": "url"}, "/format", "'uri'"),
        (TEXT | {"minimum": 1}, "/minimum", "'minLength'"),
        (TEXTS | {"maxLength": 3}, "/maxLength", "'maxItems', or to put it in `items`"),
        (TEXTS | {"pattern": "a"}, "/pattern", "put it in `items`"),
        ({"type": "integer", "format": "date"}, "/format", "ignored for the type integer"),
        (PERSON | {"required": ["line1", "Email"]}, "/required/1", "'email'"),
        ({"properties": {"café": TEXT}, "required": ["cafe\u0301"]}, "/required/0", "'café'"),
        ({"allOf": [PERSON, {"required": ["emial"]}]}, "/allOf/1/required/0", "'email'"),
        ({"name": "a", "strict": True, "schema": PERSON}, "", "the value of `schema`"),
        ({"name": "string", "age": "integer"}, "", "any JSON value"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"title": "A"}}}, "", "any JSON value"),
        (True, "", "any JSON value"),
        ({"$ref": "#/x/a~1b", "x": {"a/b": TEXT | {"patern": "a"}}}, "/x/a~1b/patern", "'pattern'"),
        (TEXT | {"nullable": True, "maxlength": 1}, "/maxlength", "'maxLength'"),
    ],
)
def test_a_mistake_has_its_place_and_the_likely_word(schema, pointer, said):
    ((at, message),) = warnings(json=schema)
    assert at == pointer and said in message


@pytest.mark.parametrize(
    "schema",
    [
        TEXT | {"x-type": "a", "x-enum": ["a"], "x-verbatim": True, "_format": "a", "@type": "a"},
        TEXT | {"title": "t", "default": "", "example": "e", "readOnly": True, "deprecated": True},
        TEXT | {"note": "a remark", "href": "#", "id": "a", "descripton": "constrains nothing"},
        TEXT | {"format": "password"},
        TEXT | {"uniqueItems": False, "minItems": 0, "required": [], "minimum": None},
        {"type": "integer", "format": "int32", "minimum": 1},
        {"type": ["string", "array"], "minLength": 1, "minItems": 1},
        {"minLength": 1},
        record(requird=TEXT, anything={}, schema=TEXT),
        {"const": {"uniqueitems": True}, "default": {"requird": []}},
        PERSON | {"required": ["line2", "phone"]},
        PERSON | {"required": ["email", "emails"]},
        PERSON | {"required": ["emails"], "allOf": [{"properties": {"emails": TEXTS}}]},
        {"properties": {"emails": TEXTS}, "anyOf": [PERSON | {"required": ["emails"]}]},
        TEXT | {"$defs": {"unused": {"requird": []}}},
        {"type": "object"},
    ],
)
def test_what_may_be_meant_gets_none(schema):
    assert warnings(json=schema) == []


def test_in_a_callers_tag_the_pointer_is_into_the_tag():
    content = {"type": "json_schema", "json_schema": TEXT | {"format": "emial"}}
    tag = {"format": {"begin": "<a>", "content": content, "end": "</a>"}}
    assert [at for at, _ in warnings(structural_tag=tag)] == ["/format/content/json_schema/format"]


def test_their_number_and_size_are_bounded():
    wrong = record(**{f"p{n}": TEXT | {"minlength": 1} for n in range(3 * MAX_WARNINGS)})
    found = warnings(json=record(**{"n" * 100_000: wrong}))
    assert [at for at, _ in found] == ["/properties"] * MAX_WARNINGS


def test_the_artifact_keeps_them(build):
    (warning,) = build(json=json.dumps(TEXTS | {"uniqueitems": True})).artifact.warnings
    assert warning.pointer == "/uniqueitems"
