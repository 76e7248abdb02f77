"""The four generating routes behind one interface, as their SDKs present them."""

import json
from dataclasses import dataclass, field

PROMPT = "What is the weather in Paris?"


@dataclass
class Reply:
    text: str
    ran_out: bool
    calls: list = field(default_factory=list)
    notes: dict = field(default_factory=dict)
    """Its `railbed` object."""


def chat(server, stream, *, schema=None, tools=None, choice="required", limit=64, extra=None):
    options = {"model": server.model, **server.chat_body(PROMPT, max_tokens=limit)}
    if schema is not None:
        definition = {"name": "answer", "schema": schema}
        options["response_format"] = {"type": "json_schema", "json_schema": definition}
    if tools:
        options["tools"] = [{"type": "function", "function": tool} for tool in tools]
        named = {"type": "function", "function": {"name": choice}}
        options["tool_choice"] = choice if choice in ("auto", "required") else named
        options["parallel_tool_calls"] = False
    result = server.openai.chat.completions.create(**options, stream=stream, extra_body=extra)
    pieces = [c.choices[0] for c in result] if stream else result.choices
    messages = [piece.delta if stream else piece.message for piece in pieces]
    functions = [call.function for message in messages for call in message.tool_calls or []]
    calls = _joined((f.name, f.arguments or "") for f in functions)
    text = "".join(message.content or "" for message in messages)
    return Reply(text, pieces[-1].finish_reason == "length", calls, _notes(pieces[-1]))


def completions(server, stream, *, schema, limit=64, extra=None):
    extra = {
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        **(extra or {}),
    }
    result = server.openai.completions.create(
        model=server.model,
        prompt=PROMPT,
        temperature=0,
        max_tokens=limit,
        stream=stream,
        extra_body=extra,
    )
    pieces = [chunk.choices[0] for chunk in result] if stream else result.choices
    text = "".join(piece.text for piece in pieces)
    return Reply(text, pieces[-1].finish_reason == "length", notes=_notes(pieces[-1]))


def responses(server, stream, *, schema=None, tools=None, choice="required", limit=64, extra=None):
    options = {"model": server.model, "input": PROMPT, "temperature": 0, "max_output_tokens": limit}
    if schema is not None:
        options["text"] = {"format": {"type": "json_schema", "name": "answer", "schema": schema}}
    if tools:
        options["tools"] = [{"type": "function", **tool} for tool in tools]
        named = {"type": "function", "name": choice}
        options["tool_choice"] = choice if choice in ("auto", "required") else named
        options["parallel_tool_calls"] = False
    result = server.openai.responses.create(**options, stream=stream, extra_body=extra)
    response = list(result)[-1].response if stream else result
    calls = [
        (item.name, item.arguments)
        for item in response.output
        if item.type == "function_call" and item.status != "incomplete"
    ]
    return Reply(response.output_text, response.status == "incomplete", calls, _notes(response))


def messages(server, stream, *, schema=None, tools=None, choice="required", limit=64, extra=None):
    body = {"temperature": 0, **(extra or {})}
    if schema is not None:
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    if tools:
        body["tools"] = [
            {"name": t["name"], "input_schema": t.get("parameters", {"properties": {}})}
            for t in tools
        ]
        kind = {"auto": {"type": "auto"}, "required": {"type": "any"}}.get(choice)
        body["tool_choice"] = {
            **(kind or {"type": "tool", "name": choice}),
            "disable_parallel_tool_use": True,
        }
    options = {"model": server.model, "max_tokens": limit, "extra_body": body}
    options["messages"] = [{"role": "user", "content": PROMPT}]
    if stream:
        with server.anthropic.messages.stream(**options) as streamed:
            (last,) = (event for event in streamed if event.type == "message_delta")
            message = streamed.get_final_message()
    else:
        last = message = server.anthropic.messages.create(**options)
    text = "".join(block.text for block in message.content if block.type == "text")
    calls = [(b.name, json.dumps(b.input)) for b in message.content if b.type == "tool_use"]
    return Reply(text, message.stop_reason == "max_tokens", calls, _notes(last))


def _notes(holder):
    return holder.model_extra.get("railbed", {})


def _joined(pieces):
    calls = []
    for name, arguments in pieces:
        if name:
            calls.append((name, ""))
        calls[-1] = (calls[-1][0], calls[-1][1] + arguments)
    return calls


TOOL_ROUTES = [chat, responses, messages]
ROUTES = [*TOOL_ROUTES, completions]
