"""What real clients send, on a small server that keeps streams alive."""

import gzip
import json
from pathlib import Path
from random import Random

import anthropic
import openai
import pytest

from bench.fuzz_server import server_faults
from bench.hard_constraints import stuck_in_compiler
from bench.servers import default_config
from tests.live import error_of, events, new_schema, record, running

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
HI = [{"role": "user", "content": "Hi"}]
# These SDK fields leave the prompt alone. The tests below show what they do.
DELIVERY = ("chat.model", "completions.model", "responses.model", "messages.model")
DELIVERY += ("include_usage", "responses.background", "responses.store", "previous_response_id")
WEATHER = {"type": "function", "name": "weather", "parameters": record(city={"enum": ["a", "b"]})}
AS_JSON = {"content-type": "application/json"}
with (Path(__file__).parent / "data" / "reported-requests.jsonl").open() as lines:
    REPORTED = list(map(json.loads, lines))
ENDLESS = {"input": "Hi", "background": True, "ignore_eos": True, "max_output_tokens": 1900}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    config = default_config(
        engine={"max_model_len": 2048, "sse_keep_alive_interval": 1},
        limits={"running_requests": 1, "queued_requests": 1},
        compiler={"cache_dir": str(folder / "cache"), "deadline_s": 5},
        drain_s=1,
    )
    with running(config, folder) as server:
        yield server


def body_for(live, route, text="Hi", **fields):
    messages = [{"role": "user", "content": text}]
    return {
        CHAT: {"messages": messages, "max_tokens": 2},
        "/v1/completions": {"prompt": text, "max_tokens": 2},
        RESPONSES: {"input": text, "max_output_tokens": 2},
        MESSAGES: {"messages": messages, "max_tokens": 2},
    }[route] | {"model": live.model, **fields}


ROUTES = [CHAT, "/v1/completions", RESPONSES, MESSAGES]


@pytest.mark.parametrize("route", ROUTES)
def test_vllms_own_errors_have_the_request_id(live, route):
    for fields, status in (({"model": "other"}, 404), ({"temperature": "hot"}, 400)):
        response = live.http.post(route, json=body_for(live, route, **fields))
        assert response.status_code == status
        assert response.json()["error"]["request_id"] == response.headers["x-request-id"]
        assert response.json().get("type") == ("error" if route == MESSAGES else None)


@pytest.mark.parametrize("route", ROUTES[:2])
def test_usage_is_streamed_when_asked_for(live, route):
    for wanted in (True, False):
        body = body_for(live, route, stream=True, stream_options={"include_usage": wanted})
        assert bool(events(live.http.post(route, json=body))[-1].get("usage")) == wanted


def test_anthropics_sdk_gets_the_request_id_and_a_continued_turn(live):
    prefill = {"role": "assistant", "content": "Monday, Tuesday, Wednesday, Thursday, Fr"}
    messages = [{"role": "user", "content": "Write the days of the week in order."}, prefill]
    message = live.anthropic.messages.create(
        model=live.model,
        max_tokens=3,
        messages=messages,
        extra_body={"temperature": 0},
        extra_headers={"X-Request-Id": "id-7"},
    )
    assert message.content[0].text.startswith("iday") and message._request_id == "id-7"


def test_a_model_is_retrieved_by_name(live):
    assert live.openai.models.retrieve(live.model).id == live.model
    with pytest.raises(openai.NotFoundError, match="other"):
        live.openai.models.retrieve("other")


def test_a_compressed_body_is_read(live):
    sent = gzip.compress(json.dumps(live.chat_body(guided_choice=["yes"])).encode())
    headers = AS_JSON | {"content-encoding": "gzip"}
    reply = live.http.post(CHAT, content=sent, headers=headers).json()
    assert reply["choices"][0]["message"]["content"] == "yes"


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_context_is_each_apis_own_error(live, stream):
    messages = [{"role": "user", "content": " word" * 3000}]
    size = live.http.post("/tokenize", json={"messages": messages}).json()["count"]
    asked = {"model": live.model, "stream": stream}
    with pytest.raises(anthropic.BadRequestError, match=f"too long: {size} tokens > 2048 maximum"):
        live.anthropic.messages.create(messages=messages, max_tokens=2, **asked)
    for create, fields in (
        (live.openai.chat.completions.create, {"messages": messages}),
        (live.openai.responses.create, {"input": messages}),
        (live.openai.completions.create, {"prompt": " word" * size}),
    ):
        with pytest.raises(openai.BadRequestError, match=f"in {size} tokens") as caught:
            create(**fields, **asked)
        assert caught.value.code == "context_length_exceeded"


def test_tokenize_gives_the_prompt_of_chat(live):
    definition = {"name": "a", "schema": new_schema()}
    body = live.chat_body(
        response_format={"type": "json_schema", "json_schema": definition}, max_tokens=1
    )
    prompt = live.http.post(CHAT, json=body | {"return_token_ids": True}).json()["prompt_token_ids"]
    assert live.http.post("/tokenize", json=body).json()["tokens"] == prompt
    assert live.http.post("/tokenize", json=live.chat_body()).json()["count"] < len(prompt)


def test_a_clients_tool_search_comes_back_as_one(live):
    search = {"type": "tool_search", "execution": "client", "parameters": WEATHER["parameters"]}
    asked = {"model": live.model, "input": HI, "tools": [search], "tool_choice": "required"}
    asked |= {"max_output_tokens": 40, "parallel_tool_calls": False}
    with live.openai.responses.stream(**asked) as stream:
        streamed = stream.get_final_response()
    for response in (streamed, live.openai.responses.create(**asked)):
        call = response.output[-1]
        assert call.type == "tool_search_call" and call.arguments["city"] in "ab"


def test_background_responses_stay_admitted_until_they_end(live):
    started = [live.http.post(RESPONSES, json=ENDLESS).json()["id"] for _ in range(2)]
    error_of(live.http.post(RESPONSES, json=ENDLESS), 429, "overloaded")
    error_of(live.chat(), 429, "overloaded")

    def cancel(response_id):
        return live.http.post(f"{RESPONSES}/{response_id}/cancel").json()["status"]

    assert list(map(cancel, started)) == ["cancelled"] * 2
    short = live.http.post(RESPONSES, json=ENDLESS | {"max_output_tokens": 2})
    assert live.log_line(short)["completion_tokens"] == 2
    assert live.openai.responses.retrieve(short.json()["id"]).status == "incomplete"


@pytest.mark.parametrize("route", ROUTES)
def test_a_stream_is_kept_alive_while_it_waits(live, route):
    ahead = live.http.post(RESPONSES, json=ENDLESS).json()["id"]
    with live.http.stream("POST", route, json=body_for(live, route, stream=True)) as stream:
        lines = stream.iter_lines()
        assert next(lines) == ": keep-alive"
        assert live.openai.responses.cancel(ahead).status == "cancelled"
        rest = "\n".join(lines)
    assert "data: {" in rest and '"error":{' not in rest
    assert stream.headers["content-type"].startswith("text/event-stream")


def test_an_error_after_a_keep_alive_is_an_event(live):
    stream = live.chat(stream=True, structured_outputs=stuck_in_compiler())
    assert stream.text.startswith(": keep-alive")
    assert events(stream)[-1]["error"]["code"] == "constraint_too_complex"


def test_generate_has_the_railbed_object(live):
    schema = record(text={"type": "string", "pattern": "^[a-z]+( [a-z]+)*$"})
    asked = {"prompt": "a", "schema": schema, "railbed": {"confidence": True, "on_limit": "close"}}
    for stream in (False, True):
        reply = live.http.post("/generate", json=asked | {"max_tokens": 12, "stream": stream})
        (notes,) = json.loads(reply.text.rstrip("\0").rpartition("\0")[2])["railbed"]
        assert "/text" in notes["fields"]


@pytest.mark.parametrize("case", REPORTED, ids=lambda case: case["id"])
def test_a_reported_request_is_answered(live, case):
    sent = json.dumps(case["request"] | {"model": live.model})
    response = live.http.post(case["path"], content=sent, headers=AS_JSON)
    assert response.status_code == case["status"], response.text


def test_no_odd_value_gets_a_server_error_in_a_stream_or_a_store(live):
    assert server_faults(live.http, Random(1), 150) == []
