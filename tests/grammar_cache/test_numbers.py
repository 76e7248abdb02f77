import json
import random
from fractions import Fraction

import pytest

from grammar_cache.compiler.regular.derivatives import matches
from grammar_cache.compiler.rules.numbers import spellings
from grammar_cache.compiler.schema.intersection import admits_number, meet
from grammar_cache.compiler.schema.shapes import Bound, Number


def decimal(rng):
    whole = rng.choice([0, 0, 1, 9, 10, 99, 100, 101, rng.randrange(2000)])
    fraction = rng.choice(["", "", ".0", ".5", ".25", ".05", ".999", f".{rng.randrange(100)}"])
    return f"{rng.choice(['', '-']) if whole or fraction.strip('.0') else ''}{whole}{fraction}"


@pytest.mark.parametrize("step", [None, Fraction(1), Fraction(1, 100)])
def test_a_range_holds_exactly_its_numbers(step):
    rng, inside = random.Random(str(step)), 0
    for _ in range(120):
        ends = sorted((decimal(rng) for _ in "ab"), key=Fraction)
        low, high = (
            Bound(Fraction(e), rng.random() < 0.5) if rng.random() < 0.8 else None for e in ends
        )
        shape = Number(low=low, high=high, step=step, point=step != 1)
        if meet(shape, Number()) != shape:
            continue
        scientific = ["1e-05", "2.5e+20"] * (step is None)
        for text in [*ends, *scientific, *(decimal(rng) for _ in range(20))]:
            places = len(text.partition(".")[2])
            if step is None or places <= (0 if step == 1 else 2):
                expected = admits_number(shape, Fraction(text))
                assert matches(spellings(shape), text) == expected, (shape, text)
                inside += expected
    assert inside > 200


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer"}, ["0", "-7", str(2**64)], ["01", "1.5", "1e3", "9" * 21, "-"]),
        ({"type": "number"}, ["1E+5", "-0.5", "1e-07"], ["1.", ".5", "1e999", "0." + "1" * 21]),
        ({"type": "integer", "maximum": 2**63 - 1}, [str(2**63 - 1)], [str(2**63)]),
        ({"type": "integer", "minimum": 10**30}, [str(10**30)], [str(10**30 - 1)]),
        ({"type": "number", "maximum": 1.7976931348623157e308}, ["1e+300", "5"], ["9e+308"]),
        ({"type": "number", "exclusiveMaximum": 1}, ["0.999"], ["1.0", "0.99999999999999999999"]),
        ({"type": "number", "minimum": 1e-30, "maximum": 1e-25}, ["1e-28"], ["0", "1e-24"]),
        ({"type": "integer", "multipleOf": 7}, ["0", "-21", "700007"], ["1", "71", "7.5"]),
        ({"type": "number", "multipleOf": 0.01}, ["19.99", "3"], ["0.001"]),
        ({"type": "number", "multipleOf": 2.5}, ["7.5", "5", "10.0"], ["6", "2.6"]),
        ({"type": "number", "multipleOf": 5, "minimum": 0, "maximum": 20}, ["15", "5.0"], ["25"]),
        ({"enum": [1.0, 2.5]}, ["1.0", "1", "2.5"], ["2"]),
        ({"type": "number", "not": {"type": "integer"}}, ["1.5"], ["1", "1.0"]),
    ],
)
def test_numbers(build, schema, good, bad):
    compiled, rng = build(json=schema), random.Random(0)
    assert [text for text in good if not (compiled.accepts(text) and compiled.is_valid(text))] == []
    assert list(filter(compiled.accepts, bad)) == []
    assert compiled.checked_after == []
    if "not" not in schema:
        assert all(compiled.is_valid(compiled.walk(rng)) for _ in range(10))


def test_a_step_with_many_digits_is_checked_after(build):
    compiled = build(json={"type": "number", "multipleOf": 0.123456789})
    assert compiled.checked_after == [("", "multipleOf")]
    assert compiled.is_valid(json.dumps(0.246913578))
    assert not compiled.is_valid("1")
