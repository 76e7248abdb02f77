"""The final check."""

import pytest

from grammar_cache.check import SampleVerdict, is_quick, judge_samples, quick_validator
from grammar_cache.constraint import read_constraint
from tests.grammar_cache.support import dumps, record
from tests.grammar_cache.test_schemas import ORDER, Order


def violation(schema, text):
    return quick_validator(read_constraint({"json": schema})).violation(text)


def test_a_violation_points_into_the_answer():
    schema = record(**{"a/b": {"items": {"format": "date"}}})
    found = violation(schema, '{"a/b": ["2024-02-29", "2023-02-29"]}')
    assert found.pointer == "/a~1b/1" and "2023-02-29" in found.message


@pytest.mark.parametrize(
    "text", ["", "NaN", "1e999", '"\\ud800"', '"\ud800"', "{} {}", "[" * 50_000]
)
def test_what_is_not_json_is_a_violation_and_never_an_exception(text):
    assert violation(True, text) is not None


def test_a_long_value_gives_a_short_message():
    found = violation({"maxLength": 3}, dumps("x" * 10_000))
    assert len(found.message) < 400 and "longer than 3" in found.message


def test_inputs_that_stall_other_validators_get_a_verdict():
    assert violation({"pattern": "^(a+)+$"}, dumps("a" * 5000 + "b")) is not None
    assert violation({"uniqueItems": True}, dumps([{"n": n} for n in range(5000)])) is None


def test_samples_are_judged_by_the_grammar_and_by_the_check(build, engines):
    compiled = build(json={"type": "array", "uniqueItems": True})
    verdicts = judge_samples(
        compiled.constraint, compiled.artifact, engines, ["[1, 2]", "[1, 1]", "[1,2]", "[\ud800"]
    )
    assert verdicts == [
        SampleVerdict(*pair)
        for pair in [(True, True), (True, False), (False, True), (False, False)]
    ]


def test_ordinary_models_and_choices_are_quick():
    assert is_quick(read_constraint({"json": Order.model_json_schema()}), dumps(ORDER))
    assert is_quick(read_constraint({"json": {"pattern": r"^[A-Z]{2}\d{4}$"}}), '"AB1234"')
    assert is_quick(read_constraint({"choice": ["a", "b"]}), "a")


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(20)} | {
    "d20": {}
}


@pytest.mark.parametrize(
    ("structured_outputs", "text"),
    [
        ({"regex": "a"}, "a"),
        ({"json": {}}, dumps("x" * 100_000)),
        ({"json": {"pattern": r"^(a*)*\1$"}}, '"a"'),
        ({"json": {"pattern": r"((\w{99}){99}){99}"}}, '"a"'),
        ({"json": {"items": {"$ref": "#"}}}, "[]"),
        ({"json": {"$ref": "#/$defs/d0", "$defs": DOUBLING}}, "1"),
        ({"json": {"type": "strng"}}, "1"),
    ],
    ids=["regex", "long", "backtracking", "large pattern", "recursive", "doubling", "malformed"],
)
def test_whatever_could_be_slow_is_not_quick(structured_outputs, text):
    assert not is_quick(read_constraint(structured_outputs), text)
