"""No sampling field, and no pair of them, stops the engine or breaks an answer."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from tests import sampling_fields as fields
from tests.server.conftest import STEP_TOKENS

PROMPTS = {"short": "Fill in.", "chunked": "word " * STEP_TOKENS + "Fill in."}


@pytest.fixture(autouse=True)
def same_engine(own_server):
    yield
    assert len(own_server.vllm_processes("EngineCore")) == 1
    assert own_server.http.get("/health").status_code == 200


def requests(seed, *, constrained, length):
    random = Random(f"{seed} {constrained} {length}")
    groups = fields.groups(random, 12, constrained=constrained)
    return [fields.request_with(names, random, PROMPTS[length]) for names in groups]


@pytest.mark.parametrize("length", PROMPTS)
@pytest.mark.parametrize("constrained", [False, True])
def test_every_pair_alone(server, constrained, length):
    for request in requests("alone", constrained=constrained, length=length):
        fields.assert_answered(server, request)


def test_every_pair_in_mixed_batches(server):
    mixed = [
        request
        for length in PROMPTS
        for constrained in (False, True)
        for request in requests("mixed", constrained=constrained, length=length)
    ]
    Random(0).shuffle(mixed)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda request: fields.assert_answered(server, request), mixed))


@pytest.mark.parametrize("names", fields.REFUSED, ids=lambda names: "+".join(sorted(names)))
def test_fields_that_conflict_are_a_400(server, names):
    path, body = fields.request_with(names, Random(1), PROMPTS["short"])
    response = server.http.post(path, json=body)
    assert response.status_code == 400, response.text


def test_no_extreme_value_is_our_failure(server):
    for extreme in fields.extremes():
        fields.assert_survived(server, extreme)


def test_top_k_of_one_leaves_only_the_greedy_answer(server):
    def text(**sampling):
        return server.chat(max_tokens=6, **sampling).json()["choices"][0]["message"]["content"]

    assert text(temperature=2, top_k=1) == text()


def test_a_seed_gives_the_same_answer_however_the_prompt_is_chunked(server):
    def text():
        response = server.chat(PROMPTS["chunked"] * 2, seed=3, temperature=1.5, max_tokens=6)
        return response.json()["choices"][0]["message"]["content"]

    assert text() == text()  # the second prompt is in the prefix cache, and takes one step


def test_named_and_top_logprobs_are_each_right_in_one_batch(server):
    def top_logprobs(asked):
        body = {"prompt": "Fill in.", "temperature": 0, "guided_regex": r'\{"[a-z]{12}": 1\}'}
        body |= {"max_tokens": 24, "return_tokens_as_token_ids": True, "logprobs": 2, **asked}
        reply = server.http.post("/v1/completions", json=body).json()
        return reply["choices"][0]["logprobs"]["top_logprobs"]

    top = top_logprobs({})
    runners_up = [int(list(position)[-1].removeprefix("token_id:")) for position in top]
    with ThreadPoolExecutor(2) as pool:
        beside, named = pool.map(top_logprobs, [{}, {"logprob_token_ids": runners_up}])
    assert len(top) > 4
    for alone, together, by_name in zip(top, beside, named, strict=True):
        possible = {token: value for token, value in alone.items() if value > -9999}
        assert {f"token_id:{token}" for token in runners_up} <= by_name.keys()
        for got in (together, by_name):
            assert {token: got[token] for token in possible} == pytest.approx(possible, abs=1e-3)
