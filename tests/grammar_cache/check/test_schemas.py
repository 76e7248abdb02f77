"""The final check on JSON."""

import pytest

from grammar_cache.check import SampleVerdict
from grammar_cache.check.by_regex import Pattern
from grammar_cache.compiler.samples import judge_samples
from grammar_cache.errors import InvalidConstraint
from tests.grammar_cache.support import dumps, record

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
INTEGER = {"type": "integer"}
LOCAL_TIME = {"pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d$"}
BOUNDED = {"allOf": [{"$ref": "#/$defs/n", "maximum": 9}], "$defs": {"n": INTEGER}}
TREE = {"$id": "tree", "$recursiveAnchor": True, "items": {"$recursiveRef": "#"}}

LENIENCIES = {
    "a tuple": ({"items": [INTEGER], "additionalItems": False}, [[1]], [["a"], [1, 2]]),
    "a tuple evaluates": ({"items": [INTEGER], "unevaluatedItems": False}, [[1]], [[1, 2]]),
    "dependencies": ({"dependencies": {"a": ["b"]}}, [{"a": 1, "b": 1}], [{"a": 1}]),
    "repeated names": (
        {"required": ["a", "a"], "dependentRequired": {"a": ["b", "b"]}},
        [{"a": 1, "b": 1}],
        [{"a": 1}],
    ),
    "a boolean bound": ({"minimum": 1, "exclusiveMinimum": True}, [2], [1]),
    "new keywords in an old draft": (DRAFT_4 | {"prefixItems": [{"const": 1}]}, [[1]], [[2]]),
    "nulls": ({"const": None, "pattern": None, "items": None}, [None], [1]),
    "odd annotations": ({"$schema": "mine", "title": 3, "examples": 1} | INTEGER, [1], ["a"]),
    "content is an annotation": (DRAFT_7 | {"contentMediaType": "application/json"}, ["{"], []),
    "faults out of reach": (
        INTEGER
        | {
            "$defs": {
                "a": {"type": "strng", "pattern": "(", "patternProperties": {"(": {}}},
                "b": {"$ref": "https://far.invalid/a b#/c"},
                "c": {"$ref": "#/nowhere"},
            }
        },
        [1],
        ["a"],
    ),
    "nullable": ({"nullable": True, "enum": [1]}, [1, None], [2]),
    "nullable in a draft": (DRAFT_7 | {"nullable": True, "enum": [1]}, [1], [None]),
    "a nullable reference": (
        {"nullable": True, "$ref": "#/x/A<b c>", "x": {"A<b c>": {"items": [INTEGER]}}},
        [None, [1]],
        [["a"]],
    ),
    "siblings count": (BOUNDED, [9], [10, "a"]),
    "siblings do not count": (DRAFT_7 | BOUNDED, [10], ["a"]),
    "a reference among ignored siblings": (
        DRAFT_7 | {"$ref": "#/properties/a", "properties": {"a": INTEGER}, "type": "object"},
        [1],
        [{}],
    ),
    "an anchor among ignored siblings": (
        DRAFT_7 | {"$ref": "#n", "definitions": {"a": {"$id": "#n"} | INTEGER}},
        [1],
        ["a"],
    ),
    "a bundled newer draft": (
        DRAFT_7 | {"$ref": "urn:b", "definitions": {"b": DRAFT_2020 | BOUNDED | {"$id": "urn:b"}}},
        [9],
        [10],
    ),
    "a bundled older draft": (
        {"$ref": "b", "$defs": {"b": DRAFT_7 | BOUNDED | {"$id": "b"}}},
        [10],
        ["a"],
    ),
    "pointers to what moves": (
        record(
            a={"items": [INTEGER]},
            b={"$ref": "#/properties/a/items/0"},
            c={"$ref": "#/patternProperties/^x"},
        )
        | {"patternProperties": {"^x": {"const": 2}}},
        [{"a": [], "b": 1, "c": 2}],
        [{"a": [], "b": "a", "c": 2}, {"a": [], "b": 1, "c": 3}],
    ),
    "an id on everything": (
        {"id": "/", "items": {"id": "an item", "items": {"id": "/", "$ref": "#/definitions/n"}}}
        | {"definitions": {"n": INTEGER}},
        [[[1]]],
        [[["a"]]],
    ),
    "recursion": (
        DRAFT_2019
        | {"$recursiveAnchor": True, "$ref": "tree", "maxItems": 1, "$defs": {"t": TREE}},
        [[[[]]]],
        [[[[], []]]],
    ),
    "a pattern rules a format out": (
        LOCAL_TIME | {"format": "date-time"},
        ["2031-03-09T08:30"],
        ["tomorrow"],
    ),
    "even from afar": (
        {"allOf": [record(a={"format": "date-time"}), record(a=LOCAL_TIME)]},
        [{"a": "2031-03-09T08:30"}],
        [{"a": "tomorrow"}],
    ),
    "but not for another value": (
        record(a={"format": "date-time"}, b=LOCAL_TIME),
        [],
        [{"a": "2031-03-09T08:31", "b": "2031-03-09T08:30"}],
    ),
    "nor from another branch": (
        {"anyOf": [{"pattern": "^x", "not": {"pattern": "y"}}, {"format": "date"}]},
        [],
        ["xy"],
    ),
    "nor where both can hold": (
        {"pattern": r"^\d{4}-\d\d-\d\d$", "format": "date"},
        ["2024-02-29"],
        ["2023-02-29"],
    ),
    "names by JavaScript's patterns": (
        {"patternProperties": {r"^(?!-)[\w-.]+$": INTEGER, "^$": INTEGER, "^z$": INTEGER}}
        | {"additionalProperties": False},
        [{"a.b": 1, "": 2}, {}],
        [{"a.b": "a"}, {"-a": 1}, {"a.b": 1, "a b": 1}, {"a\n": 1}],
    ),
}


@pytest.mark.parametrize(("schema", "good", "bad"), LENIENCIES.values(), ids=LENIENCIES)
def test_what_a_schema_may_take_liberties_with(passing, schema, good, bad):
    assert passing(map(dumps, good + bad), json=schema) == list(map(dumps, good))


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "https://far.invalid/a"},
        {"$ref": "#/nowhere"},
        {"pattern": "("},
        {"patternProperties": {"(": {}}},
        {"type": "strng"},
    ],
)
def test_a_schema_that_cannot_be_read_is_refused(validator, schema):
    with pytest.raises(InvalidConstraint, match="cannot be checked"):
        validator(json=schema)


def test_the_labels_of_a_sample_of_maskbench(suite, validator):
    judged = 0
    for entry in suite("maskbench-dev")[::16]:
        check = validator(json=entry["schema"])
        for test in entry["tests"]:
            assert (check.violation(dumps(test["data"])) is None) == test["valid"], entry["name"]
            judged += 1
    assert judged > 300


def test_a_pattern_that_fails_to_run_is_not_taken_for_a_mismatch(validator, monkeypatch):
    def exhausted(self, text):
        raise MemoryError

    monkeypatch.setattr(Pattern, "is_found_in", exhausted)
    with pytest.raises(MemoryError):
        validator(json={"not": {"pattern": "a"}}).violation('"a"')


def test_a_violation_points_into_the_answer(validator):
    schema = record(**{"a/b": {"items": {"format": "date"}}})
    found = validator(json=schema).violation('{"a/b": ["2024-02-29", "2023-02-29"]}')
    assert found.pointer == "/a~1b/1" and "2023-02-29" in found.message


def test_what_is_not_json_is_a_violation_and_never_an_exception(passing):
    texts = ["", "NaN", "1e999", '"\\ud800"', '"\ud800"', "{} {}", "[" * 50_000]
    assert passing(texts, json=True) == []


def test_a_long_value_gives_a_short_message(validator):
    found = validator(json={"maxLength": 3}).violation(dumps("x" * 10_000))
    assert len(found.message) < 400 and "longer than 3" in found.message


def test_inputs_that_stall_other_validators_get_a_verdict(passing):
    assert not passing([dumps("a" * 5000 + "b")], json={"pattern": "^(a+)+$"})
    assert passing([dumps([{"n": n} for n in range(5000)])], json={"uniqueItems": True})


def test_samples_are_judged_by_the_grammar_and_by_the_check(build, engines):
    compiled = build(json={"type": "array", "uniqueItems": True})
    verdicts = judge_samples(
        compiled.constraint, compiled.artifact, engines, ["[1, 2]", "[1, 1]", "[1,2]", "[\ud800"]
    )
    assert verdicts == [
        SampleVerdict(*pair)
        for pair in [(True, True), (True, False), (False, True), (False, False)]
    ]
