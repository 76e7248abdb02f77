import json
from functools import partial

import pytest

from app.engine.core.forced_text import Speller
from app.engine.core.meter import MeteredMatcher
from tests.live import record

NULLABLE = {"type": ["string", "null"]}


@pytest.fixture
def run(engines, matcher_of):
    speller, stops = Speller(engines), engines.vocabulary.stop_tokens

    def run(after, limit=64, **constraint):
        matcher = matcher_of(**constraint)
        assert all(map(matcher.accept, engines.encode(after)))
        forced = matcher.forced_bytes()
        tokens, ends_answer = speller.forced_run(matcher, stops, limit)
        assert matcher.forced_bytes() == forced
        return [speller.texts[token].decode() for token in tokens], ends_answer

    return run


def test_a_run_stops_before_a_token_that_could_reach_into_the_value(run):
    schema = record(album=NULLABLE, artist=NULLABLE)
    assert run('{"album": null', json=schema) == ([",", ' "', "artist", '":'], False)


def test_a_shared_beginning_is_not_split_inside_a_whole_word(run):
    assert run("", choice=["transfer", "transform"]) == ([], False)


def test_the_last_token_is_taken_where_nothing_can_merge_with_it(run):
    assert run("", regex=r"123\d") == (["1", "2", "3"], False)


def test_a_run_to_the_end_says_so(run):
    schema = record(mood={"enum": ["positive", "negative"]})
    assert run('{"mood": "positive', json=schema) == (['"}'], True)
    assert run('{"mood": "positive"}', json=schema) == ([], True)


@pytest.mark.parametrize("pattern", ["12(34)?", "12|1234", r"12(34(\w+\s?){1,450})?"])
def test_a_run_stops_where_the_answer_may(run, pattern):
    assert run("", regex=pattern) == (["1", "2"], False)


def test_a_long_run_is_found_whole_and_cut_at_the_limit(run):
    digits = "0123456789" * 40
    assert run("", limit=1000, regex=digits) == (list(digits), True)
    assert run("", limit=5, regex=digits) == (list("01234"), False)


def test_looking_ahead_stops_before_it_can_use_up_the_mask_budget(engines, matcher_of):
    """A position earns its budget once, and a jump that does not pay is looked at again."""
    speller, stops = Speller(engines), engines.vocabulary.stop_tokens
    matcher = MeteredMatcher(partial(matcher_of, regex="0123456789" * 10), ms_per_token=20)
    assert not all(speller.forced_run(matcher, stops, 64).tokens for _ in range(10**5))
    assert not matcher.has_slack and matcher.fault is None


def test_markup_that_is_a_special_token_stays_one_token(run):
    parts = [
        {"type": "const_string", "value": "1<|im_start|>2"},
        {"type": "regex", "pattern": r"\d"},
    ]
    tag = {"type": "structural_tag", "format": {"type": "sequence", "elements": parts}}
    assert run("", structural_tag=json.dumps(tag)) == (["1", "<|im_start|>", "2"], False)


def test_a_value_that_only_looks_like_a_special_token_is_left_to_the_model(run):
    assert run("", choice=["1<|im_start|>2"]) == (["1"], False)
