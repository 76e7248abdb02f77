"""Every request has an id, and one line in the log under it."""

from uuid import uuid4

import httpx
import pytest

from tests.live import events, new_schema, record


@pytest.mark.parametrize("stream", [False, True])
def test_the_line_says_where_the_time_and_the_tokens_went(own_server, stream):
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    response = own_server.chat(guided_json=new_schema(), n=2, temperature=1, stream=stream, **usage)
    usage = (events(response)[-1] if stream else response.json())["usage"]
    line = own_server.log_line(response)
    expected = {
        "caller": "default",
        "route": "POST /v1/chat/completions",
        "status": 200,
        "outcome": "ok",
        "grammar_id": response.headers["x-grammar-id"],
        "grammar_cache": "miss",
        "prompt_tokens": usage["prompt_tokens"],
        "completion_tokens": usage["completion_tokens"],
    }
    assert line.items() >= expected.items()
    assert 0 < line["drafted_tokens"] < line["completion_tokens"] - line["jumped_tokens"]
    assert 0 < line["grammar_ms"] + line["queue_ms"] < line["first_token_ms"] < line["total_ms"]
    assert 0 < line["check_ms"] < line["total_ms"]


@pytest.mark.parametrize(
    ("fields", "status", "outcome"),
    [
        ({"guided_regex": r"\d{9}", "max_tokens": 2}, 200, "length"),
        ({"guided_regex": "("}, 400, "invalid_constraint"),
        ({"temperature": -1}, 400, "invalid_request"),
        ({"model": "other"}, 404, "not_found"),
    ],
)
def test_the_outcome_is_named(own_server, fields, status, outcome):
    line = own_server.log_line(own_server.chat(**fields))
    assert (line["status"], line["outcome"]) == (status, outcome)


def test_an_error_in_a_stream_has_the_id_and_is_the_outcome(own_server):
    only_a = {"type": "string", "pattern": "^a$"}
    two = {"type": "array", "minItems": 2, "maxItems": 2}
    twice = record(a=two | {"items": only_a, "uniqueItems": True})
    response = own_server.chat(guided_json=twice, stream=True, railbed={"repairs": 0})
    error, line = events(response)[-1]["error"], own_server.log_line(response)
    assert error["request_id"] == line["request_id"]
    assert (line["status"], line["outcome"]) == (200, "output_invalid")


def test_a_client_that_leaves_is_logged_so(own_server):
    body = own_server.chat_body(guided_regex=r"\d{500}", max_tokens=500, stream=True)
    with own_server.http.stream("POST", "/v1/chat/completions", json=body) as response:
        next(response.iter_lines())
    line = own_server.log_line(response)
    assert line["outcome"] == "disconnected" and 0 < line["completion_tokens"] < 500


def test_a_refusal_at_the_door_has_the_clients_own_id_as_text(own_server):
    own = f'{uuid4().hex}", "caller": "forged'
    response = httpx.post(f"{own_server.url}/v1/messages", headers={"X-Request-Id": own})
    assert response.json()["request_id"] == response.json()["error"]["request_id"] == own
    line = own_server.log_line(response)
    assert (line["request_id"], line["caller"], line["outcome"]) == (own, None, "invalid_api_key")
