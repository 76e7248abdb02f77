import json
import re

import pytest

from tests.live import error_of, record

FLAG = record(ok={"type": "boolean"})


@pytest.mark.parametrize(
    ("fields", "language"),
    [
        ({"guided_json": FLAG}, r'\{"ok": (true|false)\}'),
        ({"guided_json": json.dumps(FLAG)}, r'\{"ok": (true|false)\}'),
        ({"guided_regex": "[xy]{2}"}, "[xy]{2}"),
        ({"guided_choice": ["left", "right"]}, "left|right"),
        ({"guided_grammar": 'root ::= "go " [0-9]'}, r"go \d"),
    ],
)
def test_guided_fields_are_honoured(server, fields, language):
    assert re.fullmatch(language, server.answer(**fields, guided_decoding_backend="outlines"))


def generate(server, **fields):
    return server.http.post("/generate", json={"prompt": "Q: ", **fields})


def test_generate_returns_prompt_and_completion(server):
    old_defaults = {"best_of": 2, "early_stopping": False, "logits_processors": None, "top_k": -1}
    reply = generate(server, schema=FLAG, n=2, **old_defaults).json()
    assert reply.keys() - {"railbed"} == {"text"} and len(reply["text"]) == 2
    assert all(re.fullmatch(r'Q: \{"ok": (true|false)\}', text) for text in reply["text"])


@pytest.mark.parametrize("beams", [False, True])
def test_generate_streams_growing_texts(server, beams):
    response = generate(server, regex=r"\d{4}", stream=True, n=2, use_beam_search=beams)
    chunks = [json.loads(chunk)["text"] for chunk in response.content.split(b"\0")[:-1]]
    assert len(chunks[-1]) == 2 and all(re.fullmatch(r"Q: \d{4}", text) for text in chunks[-1])
    assert all(chunks[-1][0].startswith(texts[0]) for texts in chunks)


def test_generate_marks_a_cut_answer(server):
    assert generate(server, regex=r"\d{9}", max_tokens=2).json()["finish_reason"] == ["length"]


def test_generate_refuses_what_it_cannot_do(server):
    error_of(generate(server, schema={"type": "strng"}, stream=True), 400, "invalid_constraint")
    error_of(generate(server, schema=FLAG, regex="a"), 400, "invalid_constraint")
    assert (
        "early_stopping"
        in error_of(generate(server, early_stopping=True), 400, "invalid_request")["message"]
    )
    assert (
        "temperature"
        in error_of(generate(server, temperature="hot"), 400, "invalid_request")["message"]
    )
