"""Whole grammars against python-jsonschema: what they produce, and what they take."""

import json
import random

import jsonschema
import pytest

from grammar_cache.compiler.schema import string_formats
from grammar_cache.errors import InvalidConstraint
from tests.grammar_cache import random_schemas
from tests.grammar_cache.support import LIFTED, dumps

SCHEMAS = 70


def compiled_schemas(build, seed, **flags):
    rng = random.Random(seed)
    for _ in range(SCHEMAS):
        features = rng.sample(random_schemas.FEATURES, 5)
        schema = {"type": rng.sample(random_schemas.TYPES, 3)} | random_schemas.schema(
            rng, features
        )
        validator = jsonschema.Draft202012Validator(schema)
        try:
            yield rng, validator, build(json=schema, **flags)
        except InvalidConstraint:
            values = (random_schemas.value(rng) for _ in range(50))
            assert not any(map(validator.is_valid, values)), schema


@pytest.mark.parametrize("flags", [{}, LIFTED], ids=["defaults", "lifted"])
def test_random_paths_give_valid_answers(build, flags):
    answers = 0
    for rng, validator, compiled in compiled_schemas(build, 1, **flags):
        for text in filter(None, (compiled.walk(rng, steps=80) for _ in range(4))):
            if not compiled.checked_after and is_judged_alike(text):
                answers += 1
                assert validator.is_valid(json.loads(text)), (validator.schema, text)
                assert compiled.is_valid(text), (validator.schema, text)
    assert answers > 100


def is_judged_alike(text):
    """Python's regexes differ from ECMA-262's at line breaks, and a repeated key hides a value."""
    repeats = []
    json.loads(text, object_pairs_hook=lambda pairs: repeats.append(len(pairs) - len(dict(pairs))))
    return not any(repeats) and not any(mark in text for mark in ("\\n", "\\r", "\u2028", "\u2029"))


def test_with_the_defaults_lifted_a_grammar_takes_exactly_the_valid_values(build):
    verdicts = {True: 0, False: 0}
    for rng, validator, compiled in compiled_schemas(build, 2, **LIFTED):
        for value in (random_schemas.value(rng) for _ in range(20)):
            valid = validator.is_valid(value)
            taken = any(compiled.accepts(dumps(v)) for v in random_schemas.in_every_order(value))
            assert taken == valid or (taken and compiled.checked_after), (validator.schema, value)
            assert compiled.is_valid(dumps(value)) == valid, (validator.schema, value)
            verdicts[valid] += 1
    assert min(verdicts.values()) > 200


@pytest.mark.parametrize("name", sorted(filter(string_formats.is_exact, string_formats.CHECKED)))
def test_a_format_gives_only_what_the_final_check_passes(build, name):
    compiled, rng = build(json={"type": "string", "format": name}), random.Random(name)
    answers = list(filter(None, (compiled.walk(rng) for _ in range(12))))
    assert answers
    assert [text for text in answers if not compiled.is_valid(text)] == []
