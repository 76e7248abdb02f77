"""Both engines behind one interface."""

import random

import numpy as np
import pytest

from grammar_cache.engines.matcher import empty_row
from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint
from tests.grammar_cache.support import Compiled, record

PERSON = record(
    name={"type": "string"}, city={"enum": ["Zürich", "Zöblitz"]}, age={"type": "integer"}
)
ANSWER = '{"name": "Ada", "city": "Zürich", "age": 36}'
ENGINES = ["xgrammar", "llguidance"]


@pytest.fixture(scope="module", params=ENGINES)
def person(request, engines):
    return Compiled.on(request.param, PERSON, engines)


def test_both_engines_give_the_same_masks_through_rollbacks_and_forced_text(engines):
    schema = record(tags={"type": "array", "items": PERSON, "maxItems": 2}, n={"type": "number"})
    pair = [Compiled.on(engine, schema, engines) for engine in ENGINES]
    rng, rows = random.Random(0), [empty_row(engines.vocabulary) for _ in pair]
    for _ in range(6):
        matchers, length = [compiled.matcher() for compiled in pair], 0
        while not matchers[0].is_terminated():
            for matcher, row in zip(matchers, rows, strict=True):
                if rng.random() < 0.5:
                    matcher.forced_bytes()
                matcher.fill_mask(row)
            assert np.array_equal(*rows)
            token = engines.walker.choose(rows[0], rng, haste=0.5)
            assert all(matcher.accept(token) for matcher in matchers)
            length += 1
            if rng.random() < 0.15:
                back = rng.randint(1, min(length, 4))
                length -= back
                for matcher in matchers:
                    matcher.rollback(back)
        assert matchers[1].is_terminated()


def test_a_rejected_token_changes_nothing(person, engines):
    matcher = person.matcher('{"name": "Ada", ')
    before = person.allowed(matcher)
    for token in (engines.encode("x")[0], engines.vocabulary.stop_tokens[0], -1, 10**7):
        assert not matcher.accept(token)
    assert person.allowed(matcher) == before


def test_a_stop_token_ends_only_a_whole_answer_and_can_be_rolled_back(person, engines):
    (stop,) = engines.vocabulary.stop_tokens
    matcher = person.matcher(ANSWER)
    assert person.allowed(matcher) == {stop}
    assert matcher.can_stop() and not matcher.is_terminated()
    assert matcher.accept(stop) and matcher.is_terminated()
    assert not matcher.accept(stop)
    matcher.rollback(2)
    assert not matcher.can_stop() and stop not in person.allowed(matcher)
    assert matcher.accept(engines.encode("}")[0]) and matcher.can_stop()
    with pytest.raises(ValueError, match="fewer were accepted"):
        matcher.rollback(1000)


def test_a_requests_stop_token_is_never_text(person, engines):
    (word,) = engines.encode(" cat")
    assert word in person.allowed(person.matcher('{"name": "A'))
    inside = person.matcher('{"name": "A', stops=[word])
    assert word not in person.allowed(inside) and not inside.accept(word)
    assert person.allowed(person.matcher(ANSWER, stops=[word])) == {word}


def test_a_stop_token_that_the_grammar_needs_is_an_error_and_not_an_empty_mask(build, engines):
    compiled = build(choice=["7"])
    with pytest.raises(InvalidConstraint, match="stop_token_ids"):
        compiled.allowed(compiled.matcher(stops=engines.encode("7")))


def test_special_tokens_are_not_text_though_their_spelling_is(person, engines):
    matcher, special = person.matcher('{"name": "'), engines.vocabulary.special_tokens
    assert person.allowed(matcher).isdisjoint(special)
    assert not any(map(matcher.accept, special))
    assert person.accepts(ANSWER.replace("Ada", "<|im_end|>"))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("short_forced_text", [True, False], ids=["searched", "probed"])
def test_forced_text_spans_keys_and_punctuation(engines, engine, short_forced_text):
    compiled = Compiled.on(engine, PERSON, engines, short_forced_text=short_forced_text)
    assert compiled.matcher().forced_bytes() in (b'{"name": "', b'{"name": ')
    assert compiled.matcher('{"name": "A').forced_bytes() == b""
    assert compiled.matcher('{"name": "A"').forced_bytes() in (b', "city": "Z', b', "city": "Z\xc3')
    assert compiled.matcher(ANSWER).forced_bytes() == b""
    inside_a_character = compiled.matcher('{"name": "A", "city": "Z')
    assert inside_a_character.accept(engines.vocabulary.tokens.index(b"\xc3"))
    assert inside_a_character.forced_bytes() == b""
    assert inside_a_character.accept(engines.vocabulary.tokens.index(b"\xbc"))
    assert inside_a_character.forced_bytes() == b'rich", "age": '


def test_forced_text_that_doubles_at_each_level_is_cut_short(build):
    levels = {
        f"d{n}": record(a={"$ref": f"#/$defs/d{n + 1}"}, b={"$ref": f"#/$defs/d{n + 1}"})
        for n in range(40)
    }
    compiled = build(json={"$ref": "#/$defs/d0", "$defs": levels | {"d40": {"const": 1}}})
    assert not compiled.artifact.short_forced_text
    assert compiled.matcher().forced_bytes() == (b'{"a": ' * 6)[:32]


def test_matchers_of_one_grammar_share_no_state(person):
    first, second = person.matcher(ANSWER), person.matcher()
    assert first.can_stop() and not second.can_stop()


def test_a_row_of_the_wrong_size_is_refused_before_an_engine_writes_to_it(person):
    with pytest.raises(ValueError, match="int32 words"):
        person.matcher().fill_mask(np.zeros(3, dtype=np.int32))


def test_llguidance_at_a_limit_raises_and_does_not_look_like_an_end(engines):
    words = ["customer", "maker", "operator", "admin", "designer"]
    schema = {"type": "string", "oneOf": [{"pattern": word} for word in words]}
    with pytest.raises(ConstraintTooComplex, match="limit of its engine"):
        engines.walker.time(Compiled.on("llguidance", schema, engines).grammar, 200)


@pytest.mark.parametrize("text", ["plain", " leading blank", "Zürich 港 😀\n\t", "<|im_end|>", ""])
def test_encoding_spells_the_text_and_no_more(engines, text):
    tokens = engines.encode(text)
    assert b"".join(engines.vocabulary.tokens[token] for token in tokens) == text.encode()
    assert set(tokens).isdisjoint(engines.vocabulary.special_tokens)
