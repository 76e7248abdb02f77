"""Hits inside a block."""

import random

import pytest

from app.handoff import SCORING_ARGUMENT
from app.prefixes import as_tree
from tests.app.scheduling import BLOCK

PROMPT = list(range(100, 140))


def test_a_prompt_is_shared_to_its_last_token(start_engine):
    engine = start_engine()
    assert engine.hit(PROMPT) == 0
    for length in (3, 16, 21, 39, 40):
        assert engine.hit([*PROMPT[:length], length, 7]) == length
    assert engine.hit(PROMPT) == 39  # The last token gives the logits.
    assert engine.hit([*PROMPT[:21], 21, 8, 9]) == 22


@pytest.mark.parametrize(("field", "apart_from"), [("salt", 0), ("adapter", 0), ("image", BLOCK)])
def test_callers_adapters_and_images_share_nothing(start_engine, field, apart_from):
    engine = start_engine()
    hits = [engine.hit(PROMPT[:30], **{field: name}) for name in ("a", "b", None, "a")]
    assert hits == [0, apart_from, apart_from, 29]


def test_tokens_whose_logprobs_are_asked_for_are_computed(start_engine):
    engine = start_engine()
    engine.hit(PROMPT)
    assert engine.hit(PROMPT, extra_args={SCORING_ARGUMENT: 3}) == 36
    assert engine.hit(PROMPT, prompt_logprobs=0) == 0


def test_a_few_tokens_are_not_worth_a_copy_where_tokens_are_cheap(start_engine):
    engine = start_engine(step_cost=200)
    engine.hit(PROMPT)
    assert [engine.hit([*PROMPT[:length], 7]) for length in (20, 28)] == [16, 28]
    assert engine.hit([*PROMPT[:20], 8], extra_args={SCORING_ARGUMENT: 0}) == 20


def test_a_reset_cache_shares_nothing(start_engine):
    engine = start_engine()
    engine.hit(PROMPT[:9])
    assert engine.scheduler.reset_prefix_cache()
    assert engine.hit(PROMPT[:9]) == 0


def test_a_request_that_fills_the_cache_still_runs(start_engine):
    engine = start_engine(blocks=9)
    engine.hit(range(100, 220))
    assert engine.hit(range(100, 222)) == 7 * BLOCK


def test_each_request_reads_its_own_tokens_under_eviction_and_preemption(start_engine):
    engine, rng = start_engine(blocks=14), random.Random(0)
    for _ in range(60):
        for _ in range(rng.randint(1, 6)):
            tokens = PROMPT[: rng.randrange(40)] + rng.choices([0, 1], k=rng.randint(1, 20))
            engine.add(tokens, salt=rng.choice(["a", "b"]), max_tokens=rng.randint(1, 30))
        engine.run()
    assert engine.copies > 50 and any(request.num_preemptions for request in engine.requests)


def test_options_branch_from_the_first_that_has_their_beginning():
    options = [[1, 2, 4], [5], [1, 2], [1, 3], [1, 2, 3], [1, 2]]
    assert as_tree(options) == [
        ((1, 2), 0, None),
        ((1, 2, 3), 2, 0),
        ((1, 2, 4), 2, 0),
        ((1, 3), 1, 0),
        ((5,), 0, None),
    ]
