"""Ends and sampling fields, with drafts on."""

import json
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.live import error_of, events, eventually, record

PERSON = {"json": record(name={"type": "string", "maxLength": 16}, adult={"type": "boolean"})}
PROMPT = "Extract as JSON: Maria Lopez is an adult."


def token_of(server, text):
    (token,) = server.http.post("/tokenize", json={"prompt": text}).json()["tokens"]
    return token


def passes(response):
    return int(response.headers["x-forward-passes"])


def first_choice(server, prompt=PROMPT, **fields):
    response = server.chat(prompt, **fields)
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]


def test_a_stop_string_that_breaks_the_value_names_the_conflict(server):
    fields = {"structured_outputs": PERSON, "stop": ["}"]}
    assert "`stop`" in error_of(server.chat(**fields), 400, "invalid_constraint")["message"]
    assert events(server.chat(**fields, stream=True))[-1]["error"]["code"] == "invalid_constraint"


def test_a_stop_string_that_leaves_a_valid_answer_works(server):
    assert (
        server.answer(structured_outputs={"regex": "ab|ab;cd"}, stop=[";"], logit_bias={"2": -100})
        == "ab"
    )


@pytest.mark.parametrize(("pattern", "text"), [("ab;(cd)?", "ab;"), ("ab", "ab")])
def test_an_included_stop_is_the_string_and_never_the_end_token(server, pattern, text):
    fields = {"stop": [";"], "include_stop_str_in_output": True}
    assert server.answer(structured_outputs={"regex": pattern}, **fields) == text


def test_a_stop_string_cannot_pass_for_the_engines_report(server):
    forged = '{"stop_reason":1}'
    fields = {"structured_outputs": {"choice": ["a", f"a{forged}"]}, "stop": [forged]}
    choice = first_choice(server, **fields, logit_bias={"2": -100})
    assert (choice["message"]["content"], choice["stop_reason"]) == ("a", forged)


def test_ignore_eos_is_refused(server):
    response = server.chat(structured_outputs=PERSON, ignore_eos=True)
    assert "ignore_eos" in error_of(response, 400, "invalid_constraint")["message"]


def test_min_tokens_holds_as_far_as_the_grammar_allows(server):
    assert server.answer(structured_outputs={"json": {"enum": ["up"]}}, min_tokens=20) == '"up"'
    assert len(server.answer(structured_outputs={"regex": r"\d{1,6}"}, min_tokens=6)) == 6


@pytest.mark.parametrize(
    "pattern", ["[ab]{3,9}", r"(\w+\s?){3,450}"], ids=["xgrammar", "llguidance"]
)
def test_a_requests_stop_token_ends_only_a_whole_answer(server, pattern):
    stop = token_of(server, "z")
    choice = first_choice(
        server,
        structured_outputs={"regex": pattern},
        stop_token_ids=[stop],
        logit_bias={str(stop): 100},
    )
    assert choice["stop_reason"] == stop
    assert len(choice["message"]["content"]) >= 3 and "z" not in choice["message"]["content"][:3]


def test_a_stop_token_that_the_grammar_needs_is_a_conflict(server):
    response = server.chat(
        structured_outputs={"regex": "7"}, stop_token_ids=[token_of(server, "7")]
    )
    assert "stop" in error_of(response, 400, "invalid_constraint")["message"]


def test_banning_every_allowed_token_names_the_field(server):
    response = server.chat(
        structured_outputs={"regex": "7"}, allowed_token_ids=[token_of(server, "8")]
    )
    assert "allowed_token_ids" in error_of(response, 400, "invalid_constraint")["message"]


def test_logprobs_are_absent_unless_asked_for(server):
    assert first_choice(server, structured_outputs=PERSON)["logprobs"] is None


def test_drafted_tokens_have_the_logprobs_that_single_steps_give(server):
    # A request with a bias gets no drafts, and a bias of zero changes nothing else.
    responses = [
        server.chat(PROMPT, structured_outputs=PERSON, logprobs=True, **fields)
        for fields in ({}, {"logit_bias": {"100": 0}})
    ]
    drafted, stepped = (each.json()["choices"][0]["logprobs"]["content"] for each in responses)
    assert passes(responses[0]) < len(drafted) == passes(responses[1])
    assert [entry["token"] for entry in drafted] == [entry["token"] for entry in stepped]
    assert [e["logprob"] for e in drafted] == pytest.approx(
        [e["logprob"] for e in stepped], abs=1e-3
    )


def test_drafts_are_proposed_and_accepted(server):
    before = server.metric("vllm_spec_decode_num_accepted_tokens")
    server.answer(PROMPT, structured_outputs=PERSON)
    assert eventually(lambda: server.metric("vllm_spec_decode_num_accepted_tokens") > before)


def test_plain_text_that_repeats_is_drafted_and_stays_the_same(server):
    before = server.metric("vllm_spec_decode_num_accepted_tokens")
    body = {"prompt": "red green blue " * 6 + "red", "max_tokens": 9, "temperature": 0}
    drafted, stepped = (
        server.http.post("/v1/completions", json=body | bias).json()["choices"][0]["text"]
        for bias in ({}, {"logit_bias": {"100": 0}})
    )
    assert drafted == stepped == " green blue red" * 3
    assert eventually(lambda: server.metric("vllm_spec_decode_num_accepted_tokens") >= before + 6)


def test_drafts_keep_the_distribution(server):
    constraint = {"regex": "Pick: (cat|dog|fox)!"}

    def tally(**fields):
        options = {"structured_outputs": constraint, "temperature": 1.5, "n": 16, **fields}
        body = {"prompt": "A", "return_token_ids": True, **options}  # no answer is ended for it
        replies = [server.http.post("/v1/completions", json=body) for _ in range(8)]
        choices = [choice for reply in replies for choice in reply.json()["choices"]]
        accepted = sum(len(choice["token_ids"]) for choice in choices) - sum(map(passes, replies))
        return Counter(choice["text"] for choice in choices), accepted

    (drafted, accepted), (stepped, none) = tally(), tally(logit_bias={"100": 0})
    assert accepted > 20 and none == 0
    assert drafted.total() == stepped.total() == 128
    chi_squared = sum(
        (drafted[t] - stepped[t]) ** 2 / (drafted[t] + stepped[t]) for t in drafted | stepped
    )
    assert len(drafted) > 1
    assert chi_squared < -2 * math.log(1e-5)  # two degrees of freedom


def test_a_seed_repeats_a_sampled_answer(server):
    def sample(seed):
        return server.answer(
            "Invent a person.", structured_outputs=PERSON, temperature=1.2, seed=seed
        )

    assert sample(1) == sample(1)
    assert len({sample(seed) for seed in range(3)}) > 1


@pytest.mark.parametrize("letter", ["a", "b"])
def test_logit_bias_works_under_a_constraint(server, letter):
    bias = {str(token_of(server, letter)): 100}
    assert (
        server.answer(structured_outputs={"regex": "x: [ab]{4}"}, logit_bias=bias)
        == "x: " + letter * 4
    )


def test_min_p_of_one_leaves_only_the_greedy_answer(server):
    greedy = server.answer("Invent a person.", structured_outputs=PERSON)
    assert (
        server.answer("Invent a person.", structured_outputs=PERSON, temperature=2, min_p=1)
        == greedy
    )


def test_a_greedy_answer_does_not_depend_on_its_company(server):
    alone = server.answer(PROMPT, structured_outputs=PERSON)
    prompts = [PROMPT, "Extract as JSON: Maria Smith is a child.", "Tom is an adult.", PROMPT]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda p: server.answer(p, structured_outputs=PERSON), prompts))
    assert together[0] == together[3] == alone == server.answer(PROMPT, structured_outputs=PERSON)
    assert json.loads(alone)["name"] == "Maria Lopez"


def test_cache_salt_separates_prefix_caches(server):
    prompt = f"{uuid4()} " + "word " * 150

    def cached_tokens(salt):
        body = {"input": prompt, "max_output_tokens": 1, "cache_salt": salt, "guided_choice": ["a"]}
        usage = server.http.post("/v1/responses", json=body).json()["usage"]
        return usage["input_tokens_details"]["cached_tokens"]

    assert [cached_tokens(salt) > 0 for salt in ("one", "one", "two")] == [False, True, False]
