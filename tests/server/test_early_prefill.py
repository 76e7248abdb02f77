"""A long prompt runs while its grammar compiles."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from bench.hard_constraints import slow_to_compile, stuck_in_compiler
from tests.live import error_of, eventually

WORDS = 300


def respond(server, prompt, constraint):
    body = {"input": prompt, "max_output_tokens": 1, "structured_outputs": constraint}
    return server.http.post("/v1/responses", json=body)


def cached_tokens(response):
    return response.json()["usage"]["input_tokens_details"]["cached_tokens"]


def test_the_prompt_runs_before_a_refusal_which_is_still_a_400_and_frees_its_blocks(server):
    prompt, hits = f"{uuid4()} " + "word " * WORDS, server.metric("vllm_prefix_cache_queries")
    with ThreadPoolExecutor(1) as pool:
        refused = pool.submit(respond, server, prompt, stuck_in_compiler())
        eventually(lambda: server.metric("vllm_prefix_cache_queries") > hits + WORDS, 9)
        assert not refused.done()
        error_of(refused.result(), 400, "constraint_too_complex")
    assert cached_tokens(respond(server, prompt, {"choice": ["a"]})) > WORDS
    assert eventually(lambda: server.metric("vllm_kv_cache_usage_perc") == 0)


def test_what_ran_ahead_is_not_reported_as_cached(server):
    prompt, constraint = f"{uuid4()} " + "word " * WORDS, slow_to_compile(40)
    hits = server.metric("vllm_prefix_cache_hits")
    first, again = (respond(server, prompt, constraint) for _ in range(2))
    assert first.headers["x-grammar-cache"] == "miss"
    assert cached_tokens(first) <= 32 and cached_tokens(again) > WORDS  # 32: the chat template's
    assert eventually(lambda: server.metric("vllm_prefix_cache_hits") > hits + 2 * WORDS)
