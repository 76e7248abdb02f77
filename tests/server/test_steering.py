"""The `railbed` object, on each route."""

import json

import jsonschema
import pytest

from tests.live import error_of, events, record
from tests.server.routes import PROMPT, ROUTES, TOOL_ROUTES, chat
from tests.steered import DIGITS, PIECE, Steered, complete, tokens_of

TEXT = {"type": "string"}
LONG = record(days={"type": "array", "minItems": 1, "items": {**TEXT, "minLength": 30}}, sky=TEXT)
# The model has to repeat one, long before it may stop.
FLAGS = record(flags=DIGITS | {"minItems": 10, "maxItems": 10, "items": {"enum": [*"abcdefghij"]}})
CLOSE = {"railbed": {"on_limit": "close"}}
on_every_route = pytest.mark.parametrize("route", ROUTES)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


class TestSteered(Steered):
    pass


@on_every_route
def test_closing(server, route):
    whole, streamed = (route(server, s, schema=LONG, limit=24, extra=CLOSE) for s in (False, True))
    jsonschema.validate(json.loads(whole.text), LONG)
    assert whole.notes["closed_early"] and not whole.ran_out and streamed == whole


@streamed_or_not
@pytest.mark.parametrize("route", TOOL_ROUTES)
def test_a_call_has_its_fields(server, route, stream):
    tool = {"name": "f", "parameters": record(city=PIECE, why={"const": "Xyzzy"})}
    reply = route(server, stream, tools=[tool], extra={"railbed": {"confidence": True}})
    arguments, fields = json.loads(reply.calls[0][1]), reply.notes["calls"][0]["fields"]
    assert 0 < fields["/why"]["confidence"] < 0.1
    span = fields["/city"]["span"]
    assert PROMPT[span["start"] : span["end"]] == arguments["city"]


@streamed_or_not
@pytest.mark.parametrize("route", TOOL_ROUTES)
def test_a_call_that_the_model_did_not_finish_is_never_closed(server, route, stream):
    parameters = record(why={**TEXT, "minLength": 400}, amount={"type": "number"})
    reply = route(server, stream, tools=[{"name": "f", "parameters": parameters}], extra=CLOSE)
    assert reply.ran_out and "closed_early" not in reply.notes


def test_closing_keeps_the_calls_that_are_whole(server):
    tools = [{"type": "function", "function": {"name": "f", "parameters": record(a={"const": 1})}}]
    asked = {"tools": tools, "tool_choice": "required", "min_tokens": 40, "max_tokens": 40}
    (choice,) = server.chat(**asked, **CLOSE).json()["choices"]
    assert choice["railbed"] == {"closed_early": True}
    assert [call["function"]["arguments"] for call in choice["message"]["tool_calls"]] == [
        '{"a": 1}'
    ]


@streamed_or_not
def test_a_made_up_ending_satisfies_what_the_grammar_leaves_out(server, stream):
    tags = {"type": "array", "items": TEXT, "uniqueItems": True, "minItems": 3}
    schema = record(why={**TEXT, "minLength": 8}, tags=tags, city=PIECE | {"minLength": 6})
    extra = {**CLOSE, "min_tokens": 40, "logit_bias": {str(tokens_of(server, "w")[0]): 100}}
    reply = chat(server, stream, schema=schema, limit=40, extra=extra)
    jsonschema.validate(answer := json.loads(reply.text), schema)
    assert reply.notes["closed_early"] and answer["city"] in PROMPT


def test_an_answer_that_fits_is_left_as_it_is(server):
    asked = {"guided_json": record(city={**TEXT, "maxLength": 12}), "logprobs": True}
    plain = server.chat(PROMPT, **asked).json()
    budget = plain["usage"]["completion_tokens"]
    closable = server.chat(PROMPT, **asked, **CLOSE, max_tokens=budget).json()
    assert closable["choices"][0]["message"] == plain["choices"][0]["message"]
    assert "closed_early" not in closable["choices"][0]["railbed"]
    assert closable["usage"]["total_tokens"] == plain["usage"]["total_tokens"]


def test_each_choice_is_closed_with_a_logprob_for_each_token(server):
    asked = {"n": 2, "temperature": 1, "seed": 0, "logprobs": True, "max_tokens": 24}
    choices = server.chat(PROMPT, guided_json=LONG, **asked, **CLOSE).json()["choices"]
    assert [choice["index"] for choice in choices] == [0, 1]
    assert choices[0]["message"] != choices[1]["message"]
    for choice in choices:
        tokens = [entry["token"] for entry in choice["logprobs"]["content"]]
        assert "".join(tokens) == choice["message"]["content"]
        inserted = [choice["logprobs"]["content"][at] for at in choice["railbed"]["inserted"]]
        assert inserted[-1]["token"].endswith("}") and all(e["logprob"] < 0 for e in inserted)


def test_prose_beside_tools_is_cut_as_ever(server):
    tools = [{"type": "function", "function": {"name": "f"}}]
    response = server.chat("Tell a story.", tools=tools, max_tokens=4, **CLOSE)
    assert response.json()["choices"][0]["finish_reason"] == "length"


@streamed_or_not
def test_a_budget_below_the_shortest_answer_is_refused_with_the_number(server, stream):
    response = server.chat(guided_json=LONG, max_tokens=3, stream=stream, **CLOSE)
    needed = int(error_of(response, 400, "invalid_request")["message"].split()[5])
    assert server.chat(guided_json=LONG, max_tokens=needed - 1, **CLOSE).status_code == 400
    assert server.answer(guided_json=LONG, max_tokens=needed, **CLOSE)


@streamed_or_not
@on_every_route
def test_a_set_that_may_not_end_is_repaired_with_new_items(server, route, stream):
    reply = route(server, stream, schema=FLAGS, extra={"railbed": {"show_schema": False}})
    assert sorted(json.loads(reply.text)["flags"]) == [*"abcdefghij"]
    assert reply.notes["repairs"] == 1


def test_usage_counts_what_a_repair_took_back_and_no_repair_is_a_422(server):
    prompt = "[7, 7, 7]\n[7, 7, 7]\n"
    _, usage = complete(server, prompt, DIGITS)
    assert usage["completion_tokens"] >= len("[7, 7,")
    assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
    body = {"prompt": prompt, "guided_json": DIGITS, "temperature": 0, "railbed": {"repairs": 0}}
    error_of(server.http.post("/v1/completions", json=body), 422, "output_invalid")


def test_a_stream_holds_back_only_the_value_in_doubt(server):
    schema = record(note={**TEXT, "minLength": 40, "maxLength": 60}, **FLAGS["properties"])
    sent = events(server.chat(guided_json=schema, max_tokens=96, stream=True))
    pieces = [event["choices"][0]["delta"].get("content", "") for event in sent]
    assert next(at for at, piece in enumerate(pieces) if "[" in piece) > 3
    jsonschema.validate(json.loads("".join(pieces)), schema)


def test_a_verbatim_span_names_its_message_and_no_other_is_quoted(server):
    messages = [
        {"role": "system", "content": "Paris"},
        {"role": "user", "content": ""},
        {"role": "assistant", "content": "Rome"},
        {"role": "user", "content": [{"type": "text", "text": "🚂 Øst"}]},
    ]
    schema = record(city={**PIECE, "pattern": "^([A-Z]|🚂).*t$"})
    (choice,) = server.chat(messages=messages, guided_json=schema).json()["choices"]
    assert choice["message"]["content"] == '{"city": "🚂 Øst"}'
    assert choice["railbed"]["fields"]["/city"]["span"] == {"message": 3, "start": 0, "end": 5}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"railbed": {"on_limt": "close"}}, "on_limt"),
        ({"railbed": {"repairs": "2"}}, "`railbed.repairs`"),
        ({"railbed": True}, "`railbed`"),
        ({"use_beam_search": True, **CLOSE}, "`use_beam_search`"),
        ({"vllm_xargs": {"railbed_scoring": "x"}}, "railbed_scoring"),
    ],
)
def test_a_wrong_option_is_named(server, fields, named):
    response = server.chat(guided_json=DIGITS, **fields)
    assert named in error_of(response, 400, "invalid_request")["message"]
