"""Requests that are malformed or huge get their answer or their 400, and cost no more."""

import json
import time
from random import Random

import pytest

from app.settings import Limits
from bench.fuzz_server import server_faults
from tests.live import error_of, eventually, new_schema


def post(server, path, **body):
    headers = {"content-type": "application/json"}
    return server.http.post(path, content=json.dumps(body), headers=headers)


def test_no_odd_value_gets_a_server_error(server):
    assert server_faults(server.http, Random(0), 300) == []


@pytest.mark.parametrize(
    "field", [{"guided_grammer": 'root ::= "a"'}, {"extra_body": {"guided_regex": "a"}}]
)
def test_a_constraint_in_the_wrong_place_is_named(server, field):
    assert next(iter(field)) in error_of(server.chat(**field), 400, "invalid_constraint")["message"]


def test_a_lone_surrogate_in_bad_words_is_named(server):
    response = post(server, "/v1/chat/completions", **server.chat_body(bad_words=["\ud83d"]))
    assert "`bad_words`" in error_of(response, 400, "invalid_request")["message"]


def test_a_thousand_bad_items_are_reported_as_one(server):
    few, many = (
        post(server, "/v1/responses", input=[{"role": "user", "content": None}] * count)
        for count in (1, 1000)
    )
    assert few.status_code == many.status_code == 400
    assert few.json()["error"]["message"][:30] == many.json()["error"]["message"][:30]


@pytest.mark.parametrize("path", ["/tokenize", "/v1/completions"])
def test_a_prompt_past_the_limit_is_not_tokenized(server, path):
    limit = Limits().prompt_size
    response = post(server, path, prompt="a" * (limit + 1), truncate_prompt_tokens=8)
    assert response.status_code == 400 and f"limit of {limit}" in response.text


@pytest.mark.parametrize("words", [10, 10_000, 100_000])
def test_a_prompt_of_any_length_is_tokenized(server, words):
    assert post(server, "/tokenize", prompt=" word" * words).json()["count"] == words


def test_a_batch_of_prompts_looks_its_grammar_up_once(server):
    def lookups():
        return server.metric("railbed_grammar_lookups", 'tier="miss"')

    time.sleep(5)  # until the metrics have what earlier tests did
    before = lookups()
    body = {"prompt": list("abcdefgh"), "guided_json": new_schema(), "max_tokens": 1}
    assert len(post(server, "/v1/completions", **body).json()["choices"]) == 8
    assert eventually(lambda: lookups() - before) == 1


def test_repetition_detection_is_named_when_it_cuts_an_answer(server):
    detection = {"max_pattern_size": 2, "min_count": 3}
    response = server.chat(guided_regex="1{20}x?y", repetition_detection=detection)
    assert "`repetition_detection`" in error_of(response, 422, "output_invalid")["message"]


def test_health_answers_head(server):
    assert server.http.head("/health").status_code == 200
