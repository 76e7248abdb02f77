"""What each runner has to do for closing, repairs, verbatim strings, confidence and decisions."""

import json
import math

import pytest

from tests.live import record

DIGITS = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
ENDS = ("<|im_end|>", ".", "\n")
PIECE = {"type": "string", "x-verbatim": True, "minLength": 1, "maxLength": 12}


def complete(server, prompt, schema, **fields):
    body = {"prompt": prompt, "guided_json": schema, "temperature": 0, "max_tokens": 24, **fields}
    response = server.http.post("/v1/completions", json=body)
    assert response.status_code == 200, response.text
    return response.json()["choices"][0], response.json()["usage"]


def tokens_of(server, text):
    return server.http.post("/tokenize", json={"prompt": text}).json()["tokens"]


def probability(server, prompt, tokens):
    """By vLLM's own prompt logprobs, which share nothing."""
    body = {"prompt": prompt + tokens, "echo": True, "logprobs": 0, "max_tokens": 1}
    logprobs = server.http.post("/v1/completions", json=body).json()["choices"][0]["logprobs"]
    return math.exp(sum(logprobs["token_logprobs"][len(prompt) : -1]))


class Steered:
    def test_an_answer_is_closed_within_its_budget(self, server):
        schema = record(story={"type": "string"}, stars={"type": "integer"})
        options = {"max_tokens": 18, "min_tokens": 18, "railbed": {"on_limit": "close"}}
        choice, usage = complete(
            server,
            '{"story": "Once upon a time there was a small grey cat who lived by the sea"}\n' * 2,
            schema,
            **options,
        )
        assert (choice["finish_reason"], choice["railbed"]) == ("stop", {"closed_early": True})
        assert json.loads(choice["text"])["story"] and usage["completion_tokens"] <= 18

    def test_a_repeat_ends_its_array(self, server):
        choice, _ = complete(server, "[7, 7, 7]\n[7, 7, 7]\n", DIGITS)
        assert (choice["text"], choice["railbed"]) == ("[7]", {"repairs": 1})

    def test_a_verbatim_string_is_a_piece_of_the_prompt(self, server):
        prompt = 'Zoë "Q"\tØr'
        choice, _ = complete(server, prompt, {**PIECE, "maxLength": 4})
        span = choice["railbed"]["fields"][""]["span"]
        assert prompt[span["start"] : span["end"]] == json.loads(choice["text"])

    def test_confidence_is_the_probability_before_the_mask(self, server):
        prompt = "The capital of France, in quotes:\n"
        options = {"railbed": {"confidence": True}, "return_token_ids": True}
        choice, _ = complete(server, prompt, {"const": "Oslo"}, **options)
        expected = probability(server, choice["prompt_token_ids"], choice["token_ids"][:-1])
        assert choice["railbed"]["fields"][""]["confidence"] == pytest.approx(expected, rel=0.01)
        assert expected < 1e-3

    def test_options_that_share_a_prompt_score_as_they_would_alone(self, server):
        options = ["Paris", "Paris in Texas", "Rome"]
        choices = [{"value": option} for option in options]
        body = {
            "input": "France",
            "questions": [{"type": "choice", "instructions": "Capital?", "choices": choices}],
            "railbed": {"calibrate": False},
        }
        reply = server.http.post("/v1/decisions", json=body).json()
        listed = "".join(f"- {option}\n" for option in options)
        content = f"Input:\nFrance\n\nQuestion: Capital?\nOptions:\n{listed}"
        content += "Answer with one of the options only."
        asked = {"messages": [{"role": "user", "content": content}]}
        tokens = server.http.post("/tokenize", json=asked).json()["tokens"]
        weights = [
            sum(probability(server, tokens, tokens_of(server, option + end)) for end in ENDS)
            for option in options
        ]
        given = [each["probability"] for each in reply["answers"][0]["probabilities"]]
        assert given == pytest.approx([weight / sum(weights) for weight in weights], rel=0.01)
        # "Paris" is computed for one option, and each computes the token before its own again.
        assert reply["usage"]["input_tokens"] == len(tokens) + len(options) + 4
