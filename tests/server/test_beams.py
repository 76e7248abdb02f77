import json
import re

import pytest

from tests.live import error_of, record


def test_every_beam_is_valid_and_its_own(server):
    schema = record(animal={"enum": ["cat", "dog", "cow"]}, wild={"type": "boolean"})
    response = server.chat(
        "Name an animal.", structured_outputs={"json": schema}, use_beam_search=True, n=3
    )
    choices = response.json()["choices"]
    assert [choice["finish_reason"] for choice in choices] == ["stop"] * 3
    answers = [json.loads(choice["message"]["content"]) for choice in choices]
    assert len({tuple(answer.values()) for answer in answers}) == 3
    assert all(answer["animal"] in ("cat", "dog", "cow") for answer in answers)
    assert "x-grammar-id" in response.headers


def test_beams_of_several_prompts_keep_their_own_states(server):
    # Each first letter allows different digits, so a state given to the wrong beam would show.
    pattern = "a[12]{2}|b[34]{3}|c[56]"
    body = {
        "prompt": ["One", "A longer prompt"],
        "guided_regex": pattern,
        "use_beam_search": True,
        "n": 3,
    }
    choices = server.http.post("/v1/completions", json=body).json()["choices"]
    assert len(choices) == 6
    assert all(re.fullmatch(pattern, choice["text"]) for choice in choices)


def test_an_unfinished_beam_says_length(server):
    response = server.chat(guided_regex=r"\d{9}", use_beam_search=True, n=2, max_tokens=2)
    assert [choice["finish_reason"] for choice in response.json()["choices"]] == ["length"] * 2


def test_plain_beam_search_still_works(server):
    assert len(server.chat(use_beam_search=True, n=2, max_tokens=2).json()["choices"]) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"stop": ["a"]},
        {"ignore_eos": True},
        {"tools": [{"type": "function", "function": {"name": "f"}}]},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_what_a_search_cannot_honour_is_refused(server, fields):
    response = server.chat(guided_regex="a", use_beam_search=True, **fields)
    assert next(iter(fields)) in error_of(response, 400, "invalid_constraint")["message"]
