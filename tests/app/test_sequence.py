from functools import partial

import pytest
import torch

from app.engine.core.forced_text import Speller
from app.engine.core.meter import MeteredMatcher
from app.engine.core.sequence import SequenceGrammar
from app.handoff import Handle

HANDLE = Handle("", "", False)
BOTH_ENGINES = pytest.mark.parametrize("pattern", ["abc[0-9]", r"(\w+\s?){1,450}"])


@pytest.fixture
def sequence(matcher_of, pattern, engines):
    make_matcher = partial(matcher_of, regex=pattern)
    return SequenceGrammar(HANDLE, MeteredMatcher(make_matcher, 1000), Speller(engines))


def mask(sequence, vocabulary):
    bitmask = torch.zeros(2, len(vocabulary.tokens) // 32, dtype=torch.int32)
    sequence.fill_bitmask(bitmask, 1)
    assert not bitmask[0].any()
    return bitmask[1].tolist()


@BOTH_ENGINES
def test_checking_a_draft_leaves_the_matcher_as_it_was(sequence, engines, vocabulary):
    before = mask(sequence, vocabulary)
    whole = [*engines.encode("abc1"), vocabulary.stop_tokens[0]]
    assert sequence.validate_tokens([*whole, *whole]) == whole
    assert sequence.validate_tokens(
        [*engines.encode("ab"), *engines.encode("!")]
    ) == engines.encode("ab")
    assert mask(sequence, vocabulary) == before


@BOTH_ENGINES
def test_rollback_crosses_the_end(sequence, engines, vocabulary):
    sequence.accept_tokens("id", engines.encode("abc"))
    before = mask(sequence, vocabulary)
    assert sequence.accept_tokens("id", [*engines.encode("1"), vocabulary.stop_tokens[0]])
    assert sequence.is_terminated()
    sequence.rollback(2)
    assert not sequence.is_terminated() and mask(sequence, vocabulary) == before


@BOTH_ENGINES
def test_an_exception_in_a_matcher_fails_its_sequence_alone(sequence, engines):
    assert not sequence.accept_tokens("id", ["not a token"])
    fault = sequence.report(None).fault
    assert (fault.code, fault.message) == (
        "internal_error",
        "TypeError",
    ) and "accept" in fault.trace
    assert not sequence.accept_tokens("id", engines.encode("a"))


def test_a_grammar_that_fails_to_load_is_our_fault_and_is_reported(engines):
    sequence = SequenceGrammar(HANDLE, MeteredMatcher(partial(int, "x"), 20), Speller(engines))
    assert not sequence.accept_tokens("id", [1])
    assert sequence.report(None).fault.code == "internal_error"


@BOTH_ENGINES
def test_tokens_are_taken_all_or_not_at_all(sequence, engines, vocabulary):
    before = mask(sequence, vocabulary)
    assert not sequence.accept_tokens("id", [*engines.encode("ab"), *engines.encode("!")])
    assert mask(sequence, vocabulary) == before


def test_drafting_stops_before_it_can_use_up_the_mask_budget(matcher_of):
    matcher = MeteredMatcher(partial(matcher_of, regex="abc"), 20)
    assert matcher.forced_bytes() == b"abc"
    assert not all(matcher.forced_bytes() for _ in range(10**6))
    assert not matcher.has_slack and matcher.fault is None
