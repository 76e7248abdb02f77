"""Each pass against python-jsonschema, which neither the rewriting nor the final check uses."""

import random

import jsonschema
import pytest

from grammar_cache.compiler.regular.derivatives import matches
from grammar_cache.compiler.schema.assertions import exact
from grammar_cache.compiler.schema.intersection import admits_number, admits_string
from grammar_cache.compiler.schema.linking import link
from grammar_cache.compiler.schema.normal_form import NormalForm
from grammar_cache.compiler.schema.shapes import Array, Number, Object, String, Word, term_of
from tests.grammar_cache import random_schemas
from tests.grammar_cache.support import dumps

SCHEMAS = 60


class Meaning:
    """What the normal form says of a value, and whether it owned to leaving something out."""

    def __init__(self, schema, *, close_objects=False, **options):
        self._form = NormalForm(close_objects=close_objects, **options)
        self._root = term_of(link(schema))

    def judge(self, value):
        self._left_out = False
        return self._admits(self._root, value), self._left_out

    def _admits(self, term, value):
        cases = [case for case in self._form.cases(term) if self._fits(case.shape, value)]
        self._left_out |= any(case.checked_after for case in cases)
        return bool(cases)

    def _fits(self, shape, value):
        match shape, value:
            case Word(text), None | bool():
                return text == dumps(value)
            case _, bool():
                return False
            case Number(values), int() | float():
                return exact(value) in values if values else admits_number(shape, exact(value))
            case String(values), str():
                return value in values if values else admits_string(shape, value)
            case Array(), list():
                return self._sized(shape, len(value)) and self._fits_array(shape, value)
            case Object(), dict():
                return self._sized(shape, len(value)) and self._fits_object(shape, value)
        return False

    def _sized(self, bounds, size):
        return bounds.least <= size and (bounds.most is None or size <= bounds.most)

    def _fits_array(self, shape, items):
        return (
            all(self._admits(shape.item(at), item) for at, item in enumerate(items))
            and (not shape.unique or len({dumps(item) for item in items}) == len(items))
            and all(
                self._sized(count, sum(self._admits(count.term, i) for i in items[count.start :]))
                for count in shape.contains
            )
        )

    def _fits_object(self, shape, members):
        def terms(name):
            rules = [rule.value for rule in shape.rules if matches(rule.names, name)]
            return [term for listed, term in shape.properties if listed == name] or rules

        return shape.required <= members.keys() and all(
            self._admits(shape.names, name) and all(self._admits(t, held) for t in terms(name))
            for name, held in members.items()
        )


def judged(features, **options):
    rng = random.Random(features[0])
    for _ in range(SCHEMAS):
        schema = random_schemas.schema(rng, features)
        meaning, validator = Meaning(schema, **options), jsonschema.Draft202012Validator(schema)
        for _ in range(25):
            value = random_schemas.value(rng)
            yield (schema, value), validator.is_valid(value), *meaning.judge(value)


@pytest.mark.parametrize("feature", random_schemas.FEATURES)
def test_the_normal_form_means_what_the_schema_does_or_says_what_it_left_out(feature):
    exactly = {True: 0, False: 0}
    for example, valid, admitted, left_out in judged([feature, "not", "arrays", "oneOf"]):
        assert admitted == valid or (admitted and left_out), example
        exactly[valid] += not left_out
    assert min(exactly.values()) > 100


def test_past_its_bound_negation_is_left_to_the_final_check():
    let_through = 0
    for example, valid, admitted, left_out in judged(["oneOf", "not"], negation_work=0):
        assert admitted == valid or (admitted and left_out), example
        let_through += admitted and not valid
    assert let_through


@pytest.mark.parametrize("feature", ["objects", "allOf", "oneOf", "not", "if", "dependencies"])
def test_closing_objects_never_lets_an_invalid_value_in(feature):
    narrowed = 0
    for example, valid, admitted, left_out in judged([feature, "objects"], close_objects=True):
        assert valid or not admitted or left_out, example
        narrowed += valid and not admitted
    assert narrowed


def old_schema(rng, draft):
    def inner():
        return rng.choice([{"type": "string"}, {"minimum": 1}, {"required": ["b"]}, {}])

    bound = rng.choice([0, 1, 3])
    exclusive = rng.random() < 0.5 if draft == 4 else bound
    parts = [
        {"items": [inner(), inner()], "additionalItems": rng.choice([False, inner()])},
        {"items": inner(), "additionalItems": False},
        {"minimum": bound, "exclusiveMinimum": exclusive},
        {"maximum": bound, "exclusiveMaximum": exclusive},
        {"dependencies": {"a": ["b"], "ab": inner()}},
        {"properties": {"a": {"$ref": "#/definitions/x", "type": "null"}}},
        {"properties": {"b": {"$ref": "#anchored"}}},
    ]
    anchored = {"id" if draft == 4 else "$id": "#anchored", **inner()}
    return {
        "$schema": f"http://json-schema.org/draft-0{draft}/schema#",
        "definitions": {"x": inner(), "y": anchored},
        **{keyword: held for part in rng.sample(parts, 3) for keyword, held in part.items()},
    }


@pytest.mark.parametrize("draft", [4, 6, 7])
def test_an_older_draft_means_the_same_in_the_normal_form(draft):
    rng = random.Random(draft)
    verdicts = set()
    for _ in range(SCHEMAS):
        schema = old_schema(rng, draft)
        before = jsonschema.validators.validator_for(schema)(schema)
        meaning = Meaning(schema)
        for _ in range(25):
            value = random_schemas.value(rng)
            assert meaning.judge(value) == (before.is_valid(value), False), (schema, value)
            verdicts.add(before.is_valid(value))
    assert verdicts == {True, False}
