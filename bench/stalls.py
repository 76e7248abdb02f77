"""How long others wait beside a costly request: `python -m bench.stalls URL`, on your own server.

The other request is a small `/tokenize`, which needs the event loop and the tokenizer but no step
of the model. Each costly one is as large as the default limits allow.
"""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import uuid4

import httpx

from app.settings import Limits

_JSON = {"content-type": "application/json"}
_CHAT, _COMPLETIONS = "/v1/chat/completions", "/v1/completions"


def costly_requests(limits: Limits) -> Iterator[tuple[str, str, dict[str, Any]]]:
    user, words = {"role": "user", "content": "a"}, "a few words of text. "
    text, most = words * 150_000, words * (limits.prompt_size // len(words))
    cut = {"truncate_prompt_tokens": 8}
    tokens = [1] * (limits.body_separators - 100)
    yield "1,000 bad items", "/v1/responses", {"input": [user | {"content": None}] * 1000}
    yield "most items", "/v1/responses", {"input": [user] * limits.messages}
    yield "most messages", _CHAT, {"messages": [user] * limits.messages}
    yield "most messages", "/v1/messages", {"messages": [user] * limits.messages}
    for path, field, kind in (
        (_CHAT, "messages", "text"),
        ("/v1/messages", "messages", "text"),
        ("/v1/responses", "input", "input_text"),
    ):
        parts = [{"type": kind, "text": "a b"}] * limits.content_parts
        yield "most parts", path, {field: [user | {"content": parts}]}
        yield "most bad parts", path, {field: [user | {"content": [{"type": 1}] * len(parts)}]}
    yield "3 MB, truncated", _COMPLETIONS, {"prompt": text, **cut}
    yield "3 MB", "/tokenize", {"prompt": text}
    yield "longest prompt", "/tokenize", {"prompt": most}
    yield (
        "most strings",
        "/tokenize",
        {"prompt": "1" * (limits.token_strings_size - 200), "return_token_strs": True},
    )
    yield "64 long prompts", _COMPLETIONS, {"prompt": [text[:200_000]] * limits.n, **cut}
    yield "most tokens", _COMPLETIONS, {"prompt": tokens, **cut}
    yield "most tokens", "/detokenize", {"tokens": tokens}
    yield "most lists", _COMPLETIONS, {"prompt": [[]] * (limits.body_separators // 2 - 9)}
    calls = [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}]
    called = {"role": "assistant", "tool_calls": calls * (limits.body_values // 7)}
    yield "most calls", _CHAT, {"messages": [user, called]}
    yield (
        "longest bad word",
        _COMPLETIONS,
        {"prompt": "a", "bad_words": [text[: limits.words_size]]},
    )
    fields = {f"{uuid4()}": {"description": words} for _ in range(20_000)}
    schema = {"type": "boolean", "$defs": fields}
    yield "1.5 MB schema, 64 prompts", _COMPLETIONS, {"prompt": ["a"] * 64, "guided_json": schema}
    parameters = {"type": "object", "properties": {name: {"type": "string"} for name in "abcdefgh"}}
    functions = [{"name": f"f{n}", "parameters": parameters} for n in range(limits.tools)]
    tools = [{"type": "function", "function": function} for function in functions]
    yield "most tools", _CHAT, {"messages": [user], "tools": tools, **cut}


def main(url: str) -> None:
    with (
        httpx.Client(base_url=url, headers=_JSON, timeout=300) as http,
        ThreadPoolExecutor() as pool,
    ):
        common = {"model": http.get("/v1/models").json()["data"][0]["id"], "max_tokens": 1}
        for name, path, body in costly_requests(Limits()):
            sent = json.dumps(common | {"max_output_tokens": 1} | body, separators=(",", ":"))
            costly, waits = pool.submit(http.post, path, content=sent), [0.0]
            while not costly.done():
                began = time.perf_counter()
                http.post("/tokenize", json={"prompt": "a"}).raise_for_status()
                waits.append(time.perf_counter() - began)
            status = costly.result().status_code
            print(f"{max(waits):5.2f} s  {status}  {path}: {name}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
