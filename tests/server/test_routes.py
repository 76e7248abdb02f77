"""The same promise on every route, streaming or not."""

import json

import anthropic
import openai
import pytest

from tests.live import error_of, events, record
from tests.server.routes import ROUTES, chat

CITY = record(city={"enum": ["Paris", "Rome"]})
# No grammar keeps 27 strings apart, and there are only 26 letters.
LETTERS = {"type": "string", "pattern": "^[a-z]$"}
REPEATS = record(
    tags={"type": "array", "items": LETTERS, "minItems": 27, "maxItems": 27, "uniqueItems": True}
)

every_route = pytest.mark.parametrize("route", ROUTES)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
API_ERRORS = (openai.APIError, anthropic.APIError)


@every_route
@both_ways
def test_a_valid_answer(server, route, stream):
    reply = route(server, stream, schema=CITY)
    assert not reply.ran_out
    assert json.loads(reply.text)["city"] in ("Paris", "Rome")


@every_route
@both_ways
def test_a_bad_schema_is_a_status(server, route, stream):
    with pytest.raises(API_ERRORS, match="strng") as raised:
        route(server, stream, schema={"type": "strng"})
    assert raised.value.status_code == 400


@every_route
@both_ways
def test_an_answer_that_fails_the_final_check_is_an_error(server, route, stream):
    with pytest.raises(API_ERRORS, match="/tags") as raised:
        route(server, stream, schema=REPEATS, limit=200)
    error = raised.value.body.get("error", raised.value.body)
    assert error["code"] == "output_invalid"
    assert len(json.loads(error["text"])["tags"]) == 27
    assert stream or raised.value.status_code == 422


@every_route
@both_ways
def test_running_out_of_tokens_says_so(server, route, stream):
    assert route(server, stream, schema=CITY, limit=2).ran_out


def test_no_finish_event_comes_before_the_error(server):
    chunks = events(server.chat(structured_outputs={"json": REPEATS}, stream=True, max_tokens=200))
    assert chunks[-1]["error"]["code"] == "output_invalid"
    assert not any(choice["finish_reason"] for chunk in chunks[:-1] for choice in chunk["choices"])


@every_route
@pytest.mark.parametrize("field", ["disable_any_whitespace", "disable_additional_properties"])
def test_a_narrowing_default_is_lifted_beside_the_format(server, route, field):
    seen = []
    for client in (server.openai, server.anthropic):
        client._client.event_hooks = {
            "response": [lambda r: seen.append(r.headers["x-grammar-id"])]
        }
    try:
        route(server, False, schema=CITY, limit=1, extra={"structured_outputs": {field: False}})
    finally:
        for client in (server.openai, server.anthropic):
            client._client.event_hooks = {}
    assert seen == [server.compile(json=CITY, **{field: False}).json()["id"]]
    assert seen != [server.compile(json=CITY).json()["id"]]


def test_free_whitespace_reaches_the_model(server):
    lifted = {"structured_outputs": {"disable_any_whitespace": False}, "logit_bias": {"198": 100}}
    assert "\n" in chat(server, False, schema=CITY, extra=lifted, limit=4).text


@both_ways
def test_an_echoed_prompt_is_not_part_of_the_answer(server, stream):
    body = {"prompt": ["One: ", "Two: "], "echo": True, "n": 2, "stream": stream, "temperature": 1}
    response = server.http.post("/v1/completions", json={**body, "guided_regex": "[ab]"})
    assert response.status_code == 200 and "error" not in response.text
    if not stream:
        texts = [choice["text"] for choice in response.json()["choices"]]
        assert [text[:-1] for text in texts] == ["One: ", "One: ", "Two: ", "Two: "]


def test_vllms_own_refusal_is_a_status_in_a_stream_too(server):
    response = server.chat(stream=True, logit_bias={"99999999": 1})
    assert "logit_bias" in error_of(response, 400, "invalid_request")["message"]
