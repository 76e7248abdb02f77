from uuid import uuid4

import pytest


def complete(server, prompt, **fields):
    body = {"prompt": prompt, "temperature": 0, "max_tokens": 1} | fields
    return server.http.post("/v1/completions", json=body).raise_for_status().json()


def tokens_of(server, **asked):
    return server.http.post("/tokenize", json=asked).raise_for_status().json()["tokens"]


@pytest.mark.parametrize("shared", [9, 47])
def test_a_hit_inside_a_block_gives_the_logprobs_of_a_cold_cache(server, shared):
    first = tokens_of(server, prompt="It has rained in Ely all day. " * 6)[:50]
    second = first[:shared] + tokens_of(server, prompt=" Paris is in")
    asked = {"max_tokens": 4, "logprobs": 0, "cache_salt": str(uuid4())}
    complete(server, first, **asked)
    warm = complete(server, second, **asked)
    cold = complete(server, second, **asked | {"cache_salt": str(uuid4())})
    cached = [each["usage"]["prompt_tokens_details"]["cached_tokens"] for each in (warm, cold)]
    assert cached == [shared, 0]
    warm, cold = (each["choices"][0]["logprobs"] for each in (warm, cold))
    assert warm["tokens"] == cold["tokens"]
    assert warm["token_logprobs"] == pytest.approx(cold["token_logprobs"], abs=1e-3)
