"""Schemas far larger than usual stay exact where they can, and past a limit are refused by it."""

import random

import pytest

from grammar_cache.compiler.rules.objects import MAX_OPTIONAL_IN_A_ROW
from grammar_cache.compiler.schema.linking import MAX_SUBSCHEMAS
from grammar_cache.errors import ConstraintTooComplex
from tests.grammar_cache.support import Compiled, dumps, record

INTEGER = {"type": "integer"}


def names(count):
    return [f"p{n}" for n in range(count)]


def optional(count):
    return {"type": "object", "properties": dict.fromkeys(names(count), INTEGER)}


@pytest.mark.parametrize("engine", ["xgrammar", "llguidance"])
def test_a_wide_object_takes_just_its_properties_in_their_order(engines, engine):
    required = ["p31", "p64", "p65", "p150"]
    compiled = Compiled.on(engine, optional(200) | {"required": required}, engines)
    rng = random.Random(0)
    for size in (0, 1, 2, 5, 20, 200):
        chosen = {*rng.sample(names(200), size), *required}
        members = [f'"{name}": 1' for name in names(200) if name in chosen]
        at = rng.randrange(len(members) - 1)
        twice = [*members[: at + 1], *members[at:]]
        swapped = [*members[:at], members[at + 1], members[at], *members[at + 2 :]]
        dropped = f'"{rng.choice(required)}": 1'
        lacking = [member for member in members if member != dropped]
        assert compiled.accepts(f"{{{', '.join(members)}}}")
        for wrong in (twice, swapped, lacking):
            assert not compiled.accepts(f"{{{', '.join(wrong)}}}")


def test_two_thousand_optional_properties_compile(build):
    compiled = build(json=optional(2000))
    assert compiled.accepts('{"p7": 1, "p1999": 2}') and not compiled.accepts('{"p2000": 1}')


def test_a_long_all_of_keeps_its_order(build):
    compiled = build(json={"allOf": [record(**{name: INTEGER}) for name in names(300)]})
    value = dict.fromkeys(names(300), 1)
    assert compiled.checked_after == [] and compiled.accepts(dumps(value))
    assert not compiled.accepts(dumps(value | {"p299": None}))


def test_a_one_of_with_a_discriminator_is_exact_at_any_length(build):
    branches = [record(kind={"const": name}, n=INTEGER) for name in names(300)]
    compiled = build(json={"oneOf": branches})
    assert compiled.checked_after == [] and compiled.accepts('{"kind": "p299", "n": 1}')


@pytest.mark.parametrize("rival", [{"const": 1.0}, {"enum": [2, 1]}, INTEGER])
def test_a_value_that_two_branches_share_is_no_discriminator(build, rival):
    compiled = build(json={"oneOf": [record(kind={"enum": [1, "a"]}), record(kind=rival)]})
    assert compiled.accepts('{"kind": "a"}') and not compiled.accepts('{"kind": 1}')


def test_many_dependencies_of_a_wide_object_are_checked_after(engines):
    needs = {name: ["p0"] for name in names(150)[1:]}
    compiled = Compiled.on("llguidance", optional(150) | {"dependentRequired": needs}, engines)
    assert compiled.checked_after == [("", "dependentRequired")]
    assert compiled.accepts('{"p0": 1, "p149": 1}') and not compiled.is_valid('{"p149": 1}')


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (optional(MAX_OPTIONAL_IN_A_ROW + 1), "limit of 4096 optional properties"),
        ({"prefixItems": [{}] * MAX_SUBSCHEMAS}, "limit of 50000 subschemas"),
        (
            optional(1000) | {"patternProperties": dict.fromkeys(names(201), INTEGER)},
            "/patternProperties: .* limit of 200000",
        ),
    ],
)
def test_a_schema_past_a_limit_is_refused_by_its_name(build, schema, reason):
    with pytest.raises(ConstraintTooComplex, match=reason):
        build(json=schema)
