"""Odd values in every field of every route, sent to your own server:
`python -m bench.fuzz_server URL [CASES] [SEED]`. It prints each request that got a 5xx."""

import copy
import json
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any

import httpx
from vllm.entrypoints.anthropic.protocol import AnthropicMessagesRequest
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest

from bench.fuzz import ODD, mutate

Body = dict[str, Any]

_TOOL = {"name": "f", "description": "d", "parameters": {"type": "object"}}
_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_USER = {"role": "user", "content": "a"}
_CHAT = {
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "a"}]},
        {"role": "assistant", "tool_calls": [_CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "b"},
    ],
    "tools": [{"type": "function", "function": _TOOL}],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
}
_RESPONSES = {
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "a"}]},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "b"},
    ],
    "tools": [{"type": "function", **_TOOL}],
    "tool_choice": {"type": "function", "name": "f"},
}
_MESSAGES = {
    "messages": [
        _USER,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "b"}]},
    ],
    "tools": [{"name": "f", "input_schema": {"type": "object"}}],
    "tool_choice": {"type": "tool", "name": "f"},
}
# Each route has vLLM's request class, a minimal request, and one with a history and tools.
_ROUTES: dict[str, tuple[Any, Body, Body]] = {
    "/v1/chat/completions": (ChatCompletionRequest, {"messages": [_USER]}, _CHAT),
    "/v1/completions": (CompletionRequest, {"prompt": "a"}, {"prompt": ["a", "b"]}),
    "/generate": (CompletionRequest, {"prompt": "a"}, {"prompt": "a", "regex": "b"}),
    "/v1/responses": (ResponsesRequest, {"input": "a"}, _RESPONSES),
    "/v1/messages": (AnthropicMessagesRequest, {"messages": [_USER]}, _MESSAGES),
    "/v1/messages/count_tokens": (AnthropicMessagesRequest, {"messages": [_USER]}, _MESSAGES),
    "/tokenize": (CompletionRequest, {"prompt": "a"}, _CHAT),
    "/detokenize": (CompletionRequest, {"tokens": [1]}, {"tokens": [1, 2]}),
}
_VALUES = [*ODD, *([odd] for odd in ODD), *({"1": odd} for odd in ODD), {"\ud800": 1}]
_BUDGETS = ("max_tokens", "max_output_tokens", "max_completion_tokens")


def odd_requests(random: Random, cases: int, model: str) -> Iterator[tuple[str, Body]]:
    for _ in range(cases):
        path, (fields, shortest, longer) = random.choice(list(_ROUTES.items()))
        if random.random() < 0.4:
            body = copy.deepcopy(longer)
            mutate(body, [longer], random)
        else:
            body = shortest | {random.choice(list(fields.model_fields)): random.choice(_VALUES)}
        budget = _BUDGETS[path == "/v1/responses"]
        if body.get(budget) is None:
            body[budget] = 1
        yield path, {"model": model, "stream": random.random() < 0.3} | body


def server_faults(client: httpx.Client, random: Random, cases: int) -> list[str]:
    def fault(request: tuple[str, Body]) -> str | None:
        path, body = request
        sent = json.dumps(body)
        reply = client.post(path, content=sent, headers={"content-type": "application/json"})
        failed_in_stream = any(
            mark in reply.text for mark in ('"internal_error"', '"InternalServerError"')
        )
        if reply.is_server_error or failed_in_stream:
            return f"{reply.status_code} {path} {sent} {reply.text[-300:]!r}"
        return None

    model = client.get("/v1/models").json()["data"][0]["id"]
    with ThreadPoolExecutor(8) as pool:
        return list(filter(None, pool.map(fault, odd_requests(random, cases, model))))


if __name__ == "__main__":
    count, seed = [*map(int, sys.argv[2:]), 0][:2] if sys.argv[2:] else (5000, 0)
    key = {"Authorization": f"Bearer {os.environ.get('RAILBED_API_KEY', 'none')}"}
    with httpx.Client(base_url=sys.argv[1], headers=key, timeout=120) as http:
        faults = server_faults(http, Random(seed), count)
    print(*faults, f"{len(faults)} faults in {count} requests", sep="\n")
    sys.exit(bool(faults))
