import json

import pytest

from tests.live import error_of, events, record
from tests.server.routes import TOOL_ROUTES, chat

WEATHER = {"name": "weather", "parameters": record(city={"enum": ["Paris", "Rome"]})}
LOCKERS = {"name": "list_lockers"}
QUOTING = "Calls end with </tool_call>, and start with <tool_call>."
NOTE = {"name": "note", "parameters": record(text={"const": QUOTING})}
LETTER = {"type": "string", "pattern": "^[a-z]$"}
TAGS = {"type": "array", "items": LETTER, "minItems": 27, "maxItems": 27, "uniqueItems": True}
BOUND_TO_FAIL = {"name": "tag", "parameters": record(tags=TAGS)}

every_route = pytest.mark.parametrize("route", TOOL_ROUTES)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])


def as_tools(*functions):
    return [{"type": "function", "function": function} for function in functions]


def favouring(server, text):
    """A bias that makes the model write `text` wherever the grammar lets it."""
    (token,) = server.http.post("/tokenize", json={"prompt": text}).json()["tokens"]
    return {str(token): 100}


@every_route
@both_ways
@pytest.mark.parametrize("choice", ["required", "weather"])
def test_arguments_are_constrained_without_strict(server, route, stream, choice):
    ((name, arguments),) = route(server, stream, tools=[WEATHER], choice=choice).calls
    assert name == "weather"
    assert arguments in ('{"city": "Paris"}', '{"city": "Rome"}')


@both_ways
def test_a_tool_without_arguments(server, stream):
    reply = chat(server, stream, tools=[WEATHER, LOCKERS], choice="list_lockers")
    assert reply.calls == [("list_lockers", "{}")]


@every_route
@both_ways
def test_a_closing_tag_inside_an_argument(server, route, stream):
    reply = route(server, stream, tools=[NOTE], limit=100)
    assert [(name, json.loads(text)) for name, text in reply.calls] == [("note", {"text": QUOTING})]
    assert reply.text == ""


@every_route
@both_ways
@pytest.mark.parametrize("limit", [3, 24])
def test_a_cut_call_says_so_and_leaks_no_markup(server, route, stream, limit):
    reply = route(server, stream, tools=[NOTE], limit=limit)
    assert reply.ran_out
    assert reply.text == ""
    assert stream or not reply.calls


def test_parallel_calls_are_whole_up_to_the_budget(server):
    response = server.chat(
        tools=as_tools(WEATHER),
        tool_choice="required",
        max_tokens=80,
        logit_bias=favouring(server, "\n"),
    )
    choice = response.json()["choices"][0]
    assert choice["finish_reason"] == "length"
    assert len(choice["message"]["tool_calls"]) >= 2
    assert all(
        json.loads(c["function"]["arguments"])["city"] for c in choice["message"]["tool_calls"]
    )


def test_auto_constrains_a_call_that_the_model_starts(server):
    call = '<tool_call>\n{"name": "weather", "arguments": {"town": 7}}\n</tool_call>'
    turn = [{"role": "user", "content": "Call it."}, {"role": "assistant", "content": call}]
    body = {"messages": [*turn * 3, turn[0]], "parallel_tool_calls": False}
    constrained, opted_out = (
        server.chat(**body, tools=as_tools(tool)).json()["choices"][0]
        for tool in (WEATHER, {**WEATHER, "strict": False})
    )
    assert constrained["finish_reason"] == "tool_calls"
    assert list(json.loads(constrained["message"]["tool_calls"][0]["function"]["arguments"])) == [
        "city"
    ]
    assert json.loads(opted_out["message"]["tool_calls"][0]["function"]["arguments"]) == {"town": 7}


def test_auto_may_answer_in_text(server):
    response = server.chat("Say hello.", tools=as_tools(WEATHER), logit_bias={"2": 100})
    choice = response.json()["choices"][0]
    assert (choice["finish_reason"], choice["message"].get("tool_calls") or []) == ("stop", [])


@pytest.mark.parametrize("route", TOOL_ROUTES[:2])
@both_ways
def test_tools_beside_a_format_give_a_call_or_an_answer(server, route, stream):
    options = {"tools": [WEATHER], "choice": "auto", "schema": record(text={"const": QUOTING})}
    called = route(server, stream, **options, extra={"logit_bias": favouring(server, "<")})
    assert [name for name, _ in called.calls] == ["weather"]
    answered = route(server, stream, **options, extra={"logit_bias": favouring(server, "{")})
    assert (json.loads(answered.text), answered.calls) == ({"text": QUOTING}, [])


def test_each_tool_keeps_its_own_definitions(server):
    def tool(name, value):
        schema = record(to={"$ref": "#/$defs/Target"}) | {"$defs": {"Target": {"const": value}}}
        return {"name": name, "parameters": schema}

    tools = [tool("drive", "Ely"), tool("dial", 204)]
    ((name, arguments),) = chat(server, False, tools=tools).calls
    assert json.loads(arguments) == {"to": {"drive": "Ely", "dial": 204}[name]}


def test_arguments_get_the_final_check(server):
    response = server.chat(
        tools=as_tools(BOUND_TO_FAIL),
        tool_choice="required",
        parallel_tool_calls=False,
        max_tokens=200,
    )
    assert "/tags" in error_of(response, 422, "output_invalid")["message"]


@pytest.mark.parametrize(
    ("path", "body", "done"),
    [
        (
            "/v1/responses",
            {
                "input": "Hi",
                "tools": [{"type": "function", **BOUND_TO_FAIL}],
                "tool_choice": {"type": "function", "name": "tag"},
            },
            ".done",
        ),
        (
            "/v1/messages",
            {
                "max_tokens": 200,
                "messages": [{"role": "user", "content": "Hi"}],
                "tools": [{"name": "tag", "input_schema": BOUND_TO_FAIL["parameters"]}],
                "tool_choice": {"type": "tool", "name": "tag"},
            },
            "content_block_stop",
        ),
    ],
    ids=["responses", "messages"],
)
def test_a_stream_calls_no_call_done_before_it_is_checked(server, path, body, done):
    text = server.http.post(path, json=body | {"model": server.model, "stream": True}).text
    assert "output_invalid" in text and done not in text


def test_a_bad_schema_fails_the_request_only_if_its_tool_is_strict(server):
    tool = {"name": "f", "parameters": record(a={"const": 1, "type": "strng"})}
    strict = server.chat(tools=as_tools(WEATHER, {**tool, "strict": True}))
    message = error_of(strict, 400, "invalid_constraint")["message"]
    assert message.startswith("The tool 'f': /properties/a/type: 'strng'")
    loose = server.chat(tools=as_tools(tool), tool_choice="required", parallel_tool_calls=False)
    (call,) = loose.json()["choices"][0]["message"]["tool_calls"]
    assert call["function"]["arguments"] == '{"a": 1}'
    assert (
        loose.headers["X-Grammar-Warnings"] == "1" and "strng" in loose.headers["X-Tool-Warnings"]
    )


@both_ways
def test_a_custom_tool_in_chat(server, stream):
    grammar = {"syntax": "regex", "definition": r'say "(yes|no)"\n'}
    custom = {"name": "say", "format": {"type": "grammar", "grammar": grammar}}
    earlier = {"id": "1", "type": "custom", "custom": {"name": "say", "input": 'say "no"\n'}}
    response = server.chat(
        messages=[
            {"role": "assistant", "tool_calls": [earlier]},
            {"role": "tool", "tool_call_id": "1", "content": "Again."},
        ],
        tools=[{"type": "custom", "custom": custom}],
        tool_choice={"type": "custom", "custom": {"name": "say"}},
        stream=stream,
    )
    replies = events(response) if stream else [response.json()]
    messages = [c["delta" if stream else "message"] for each in replies for c in each["choices"]]
    pieces = [call for message in messages for call in message.get("tool_calls") or ()]
    assert (pieces[0]["type"], pieces[0]["custom"]["name"]) == ("custom", "say")
    assert "".join(piece["custom"]["input"] for piece in pieces) in ('say "yes"\n', 'say "no"\n')


@both_ways
def test_a_custom_tool_in_a_namespace(server, stream):
    grammar = {"type": "grammar", "syntax": "lark", "definition": 'start: "a\\n" ("b" | "c")'}
    inner = {"type": "custom", "name": "edit", "format": grammar}
    earlier = {"call_id": "1", "name": "edit", "namespace": "files", "input": "a\nb"}
    result = server.openai.responses.create(
        model=server.model,
        input=[
            {"type": "custom_tool_call", **earlier},
            {"type": "custom_tool_call_output", "call_id": "1", "output": "Again."},
        ],
        tools=[{"type": "namespace", "name": "files", "description": "", "tools": [inner]}],
        tool_choice={"type": "custom", "name": "edit"},
        stream=stream,
    )
    (call,) = (list(result)[-1].response if stream else result).output
    assert (call.type, call.namespace, call.name) == ("custom_tool_call", "files", "edit")
    assert call.input in ("a\nb", "a\nc")


def test_a_stop_string_inside_a_call_names_the_conflict(server):
    response = server.chat(tools=as_tools(WEATHER), tool_choice="required", stop=["city"])
    assert "`stop`" in error_of(response, 400, "invalid_constraint")["message"]


def test_allowed_tools_are_the_only_ones_called(server):
    allowed = {"mode": "required", "tools": as_tools({"name": "list_lockers"})}
    response = server.chat(
        tools=as_tools(WEATHER, LOCKERS),
        tool_choice={"type": "allowed_tools", "allowed_tools": allowed},
        parallel_tool_calls=False,
    )
    (call,) = response.json()["choices"][0]["message"]["tool_calls"]
    assert call["function"]["name"] == "list_lockers"


def test_128_tools_compile(server):
    def tool(number):
        fields = {f"query{number}": {"type": "string"}, "limit": {"type": "integer", "minimum": 1}}
        return {"name": f"tool_{number}", "parameters": record(**fields)}

    # The prompt is cut because a CPU would need a minute for it. The grammar has every tool.
    response = server.chat(
        tools=as_tools(*map(tool, range(128))),
        tool_choice="required",
        truncate_prompt_tokens=32,
        max_tokens=16,
    )
    assert response.status_code == 200, response.text
    assert response.json()["choices"][0]["finish_reason"] == "length"


def test_the_template_shows_tools_and_their_results(server):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "weather", "arguments": '{"city": "Rome"}'},
    }
    messages = [
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "sunny"},
    ]
    response = server.chat(
        messages=messages, tools=as_tools(WEATHER), max_tokens=1, return_prompt_text=True
    )
    prompt = response.json()["prompt_text"]
    assert json.dumps(WEATHER["parameters"]) in prompt
    assert '<tool_call>\n{"name": "weather", "arguments": {"city": "Rome"}}\n</tool_call>' in prompt
    assert "<tool_response>\nsunny\n</tool_response>" in prompt
