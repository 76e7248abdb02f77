"""Ending an answer within a budget of tokens."""

import json
from itertools import accumulate

import pytest

from grammar_cache.constraint import read_constraint
from grammar_cache.engines.encoder import Encoder
from grammar_cache.errors import InvalidConstraint
from grammar_cache.partial.closing import NEAR_TOKENS, Closer
from grammar_cache.partial.endings import Endings
from grammar_cache.partial.parsing import Parser
from grammar_cache.partial.rules import rules_of
from tests.grammar_cache.support import LIFTED, Compiled, dumps, record

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
PEOPLE = {"type": "array", "items": record(name=TEXT, age=WHOLE, city=TEXT)}
TREE = record(name=TEXT, kids={"type": "array", "items": {"$ref": "#"}})
DETAILED = {
    "type": "object",
    "properties": {
        "when": {**TEXT, "format": "date-time"},
        "skipped": TEXT,
        "code": {**TEXT, "pattern": r"^(?=.*\d)[A-Z]{2}\w{3,}$"},
        "price": {"type": "number", "minimum": 7, "multipleOf": 0.25},
        "rows": {"type": "array", "minItems": 2, "items": {"anyOf": [PEOPLE["items"], WHOLE]}},
        "kind": {"enum": ["a long one", "short"]},
    },
    "required": ["when", "code", "price", "rows", "kind"],
}
DETAILS = {
    "when": "2024-02-29T23:59:01.5+01:00",
    "skipped": "no",
    "code": "ABcde4",
    "price": 12.75,
    "rows": [{"name": "Ada", "age": 36, "city": "Ely"}, 2, 3],
    "kind": "a long one",
}
SUMS = 'start: sum ";"\nsum: sum "+" term | term\nterm: /[a-z]{2}/ | "(" sum ")"'


def parser_of(vocabulary, **structured_outputs):
    rules, root = rules_of(read_constraint(structured_outputs), vocabulary)
    return Parser(Endings(rules), root)


@pytest.fixture(scope="module")
def close(engines):
    spell = Encoder.by_longest(engines.vocabulary).encode

    def close(schema, text, budget):
        """The whole answer and its tokens, or how many it would need."""
        tokens = engines.encode(text)[:budget]
        ends = list(accumulate(len(engines.vocabulary.tokens[token]) for token in tokens))
        closer = Closer(parser_of(engines.vocabulary, json=schema), spell, True)
        closing = closer.close(text[: ends[-1] if ends else 0], ends, budget, 0)
        if closing.tokens_kept is None:
            return closing.tokens_needed
        tokens = tokens[: closing.tokens_kept] + spell(closing.text)
        return engines.encoder.decode(tokens).decode(), len(tokens)

    return close


@pytest.mark.parametrize(
    ("constraint", "answer"),
    [
        ({"json": DETAILED}, dumps(DETAILS)),
        ({"json": DETAILED, **LIFTED}, json.dumps(dict(reversed(DETAILS.items())), indent=1)),
        ({"json": TREE}, dumps({"name": 'a"\n', "kids": [{"name": "é", "kids": []}] * 2})),
        ({"json": {"additionalProperties": WHOLE, "required": ["a"]}}, '{"a": 1, "more": 2}'),
        ({"regex": r"(\d{2}-)+[a-z]{3}"}, "12-34-abc"),
        ({"choice": ["yes", "yes, but", "no"]}, "yes, but"),
        ({"grammar": SUMS}, "ab+((cd+ef)+gh);"),
    ],
)
def test_every_beginning_of_an_answer_gets_a_valid_ending(engines, constraint, answer):
    compiled, parser = Compiled.of(constraint, engines), parser_of(engines.vocabulary, **constraint)
    parser.read(answer)
    for at in range(len(answer)):
        if "json" not in constraint or answer[max(at - 1, 0) : at + 1].strip("0123456789."):
            text = answer[:at] + parser.ending(at)  # nothing is cut inside a number
            assert compiled.is_valid(text) and compiled.accepts(text), text
    assert parser.ending(len(answer)) == ""


@pytest.mark.parametrize(
    ("constraint", "shortest"),
    [
        ({"json": TREE}, '{"name": "", "kids": []}'),
        ({"json": record(a={"type": ["integer", "string", "null"]})}, '{"a": null}'),
        ({"json": record(b=WHOLE, a={"enum": ["long", "x"]}), **LIFTED}, '{"b":0,"a":"x"}'),
        ({"grammar": SUMS}, "aa;"),
    ],
)
def test_the_ending_is_the_shortest_and_prefers_null(vocabulary, constraint, shortest):
    assert parser_of(vocabulary, **constraint).ending(0) == shortest


def test_a_list_ends_with_a_whole_item(close):
    people = [{"name": f"Ada {n}", "age": 1815 + n, "city": "Ely"} for n in range(30)]
    for budget in range(100, 125):
        text, tokens = close(PEOPLE, dumps(people), budget)
        kept = json.loads(text)
        assert kept == people[: len(kept)]
        assert budget - NEAR_TOKENS <= tokens <= budget


def test_a_long_text_is_cut_as_late_as_can_be_and_leaves_room_for_the_rest(close):
    text, tokens = close(record(story=TEXT, stars=WHOLE), dumps({"story": "on and " * 99}), 40)
    assert json.loads(text)["stars"] == 0 and 39 <= tokens <= 40


def test_a_number_is_never_cut_short(close):
    for budget in range(3, 20):
        text, _ = close({"type": "array", "items": WHOLE}, dumps([123456789] * 9), budget)
        assert set(json.loads(text)) <= {123456789}


def test_a_branch_that_cannot_be_finished_is_taken_back(close):
    schema = {"properties": {"a": WHOLE, "b": {**TEXT, "minLength": 5000}}, "type": "object"}
    assert close(schema, dumps({"a": 1, "b": "so " * 99}), 30)[0] == '{"a": 1}'


def test_the_number_needed_is_the_least_that_is_enough(close):
    needed = close(DETAILED, "", 5)
    assert close(DETAILED, "", needed)[1] == needed == close(DETAILED, "", needed - 1)
    grid = {"type": "array", "minItems": 999, "items": {**TEXT, "minLength": 999}}
    assert close(grid, "", 5) is None


def test_a_constraint_that_it_cannot_read_is_refused(vocabulary):
    tag = {"format": {"type": "json_schema", "style": "qwen_xml", "json_schema": record(a=TEXT)}}
    with pytest.raises(InvalidConstraint, match="on_limit"):
        parser_of(vocabulary, structural_tag=tag)
