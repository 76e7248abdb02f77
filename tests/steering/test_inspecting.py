"""Catching a wrong value when it ends, and keeping the model from it afterwards."""

import json

import pytest

from grammar_cache.artifact import CheckedAfter
from grammar_cache.engines.avoiding import AvoidingMatcher
from grammar_cache.partial.inspecting import Inspector
from grammar_cache.partial.scanning import scan
from tests.grammar_cache.support import Compiled, dumps, record

TEXT = {"type": "string"}
SET = {"type": "array", "items": TEXT, "uniqueItems": True}
DOUBLED = {**TEXT, "pattern": r"^(.)\1"}


def inspect(engines, schema, text, is_whole=False):
    checked_after = Compiled.of({"json": schema}, engines).artifact.checked_after
    return Inspector(schema).inspect(text, checked_after, is_whole=is_whole)


def test_a_scan_finds_each_value_of_each_beginning():
    data = {"a": [1, -2.5, {"b": 'x"]\\'}, []], "c": {}, "d": None}
    text = json.dumps(data, indent=1)
    assert scan(text).values[0].data == data
    for end in range(len(text) + 1):
        for value in scan(text[:end]).values:
            assert value.end is None or json.loads(text[value.start : value.end]) == value.data
    assert [value.path for value in scan('{"a": [1, {"b": "x').open] == [
        (),
        ("a",),
        ("a", 1),
        ("a", 1, "b"),
    ]


@pytest.mark.parametrize(
    ("schema", "settled", "held"),
    [
        (record(note=TEXT, tags=SET), '{"note": "so fa', ""),
        (record(tags=SET), '{"tags": ["fir', ""),
        (record(tags=SET), '{"tags": ["a", "b"', ', "c'),
        (record(tags=SET, note=TEXT), '{"tags": ["a", "b"], "note": "so', ""),
        (record(a=TEXT, b=DOUBLED), '{"a": "x", "b":', ' "aa'),
        (record(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": DOUBLED}}, '{"a":', " "),
    ],
)
def test_only_the_value_in_doubt_is_held_back(engines, schema, settled, held):
    found = inspect(engines, schema, settled + held)
    assert (found.settled, found.repair) == (len(settled) if held else None, None)


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: {"anyOf": [s, {"type": "null"}]}])
@pytest.mark.parametrize("rest", ["", ', "c', "]}"])
def test_a_repeated_item_ends_the_array(engines, wrap, rest):
    repair = inspect(engines, record(tags=wrap(SET)), '{"tags": ["a", "b", "a"' + rest).repair
    assert (repair.keep, repair.insert) == (len('{"tags": ["a", "b"'), "]")


def test_an_array_that_may_not_end_goes_on_without_its_items(engines):
    text = "[1, 20, 1.0, "
    repair = inspect(engines, {"type": "array", "uniqueItems": True, "minItems": 3}, text).repair
    assert text[: repair.keep] == "[1, 20," and repair.in_set
    assert [text[start:end] for start, end in repair.avoid] == ["1", "20", "1.0"]


def test_a_wrong_value_is_taken_back(engines):
    text = '{"a": "ab"'
    repair = inspect(engines, record(a=DOUBLED, b=TEXT), text).repair
    assert (text[: repair.keep], repair.avoid) == ('{"a":', ((6, 10),))


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "array", "uniqueItems": True}, "[12, 1"),
        ({"type": "array", "uniqueItems": True}, '[{"a": 1}, {"a": 1'),
        ({"anyOf": [SET, {"type": "array", "minItems": 5}]}, '["a", "a",'),
        ({"if": {"required": ["z"]}, "else": {"properties": {"a": SET}}}, '{"a": ["a", "a"]'),
    ],
)
def test_what_the_rest_could_mend_is_no_fault(schema, text):
    checked_after = [CheckedAfter("", "uniqueItems")]
    assert Inspector(schema).inspect(text, checked_after, is_whole=False).repair is None


def is_writable(compiled, matcher, text):
    """Through the masks, in the tokenizer's own split or a character at a time."""
    encode, outcomes = compiled.engines.encode, []
    for tokens in (encode(text), [token for each in text for token in encode(each)]):
        taken = 0
        while taken < len(tokens) and tokens[taken] in compiled.allowed(matcher):
            taken += matcher.accept(tokens[taken])
        matcher.rollback(taken)
        outcomes.append(taken == len(tokens))
    return any(outcomes)


@pytest.mark.parametrize(
    ("items", "first", "second", "third"),
    [
        (TEXT, "apple", "pear", "fig"),
        ({"enum": ["red", "rose", *"abcdefgh"]}, "red", "rose", "a"),
        ({"type": "integer"}, 1, 12, 123),
        (
            record(a={"type": "boolean"}, b={"enum": [1, 2]}),
            *({"a": True, "b": 1}, {"a": True, "b": 2}, {"a": False, "b": 1}),
        ),
    ],
)
def test_no_item_can_come_again(engines, items, first, second, third):
    compiled = Compiled.of({"json": {"type": "array", "items": items}}, engines)
    inner = compiled.matcher(f"[{dumps(first)},")
    matcher = AvoidingMatcher(inner, engines.index, [dumps(first).encode()], in_set=True)
    for rest, is_new in [([first], False), ([second, second], False), ([second, third], True)]:
        assert is_writable(compiled, matcher, f" {dumps(rest)[1:]}") == is_new
