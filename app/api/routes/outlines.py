"""POST /generate, the protocol of Outlines' vLLM server, on top of /v1/completions.

Its `regex` and `schema` have been read by the time a request gets here.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from app.api.wire import Json, parse_body, request_id, to_bytes
from app.errors import InvalidRequest, own_faults

Complete = Callable[[Json], Awaitable[Json | AsyncIterator[str]]]
"""This runs a completions request, and returns the response or the events of a stream."""

# vLLM has dropped these sampling fields, and old clients send them even when unused.
_OLD_DEFAULTS: Json = {
    "early_stopping": False,
    "detokenize": True,
    "logits_processors": [],
    "prompt_logprobs": None,
    "logprobs": None,
}


def outlines_router(complete: Complete, known_fields: set[str]) -> APIRouter:
    router = APIRouter()

    @router.post("/generate")
    async def generate(request: Request) -> Response:
        with own_faults(request_id(request.scope)):
            body = parse_body(await request.body())
            wants_stream, n = bool(body.get("stream")), body.get("n") or 1
            result = await complete(_as_completion(body, known_fields))
            if not isinstance(result, dict):
                chunks = _cumulative(result, body["prompt"], n)
                return StreamingResponse(chunks, media_type="application/octet-stream")
            choices = result["choices"][:n]
            texts = [body["prompt"] + choice["text"] for choice in choices]
            reply = _reply(texts, [choice["finish_reason"] for choice in choices])
            return Response(reply + b"\0" * wants_stream, media_type="application/json")

    return router


def _as_completion(body: Json, known_fields: set[str]) -> Json:
    if not isinstance(body.get("prompt"), str):
        raise InvalidRequest("`prompt` must be a string.")
    fields = {name: value for name, value in body.items() if value is not None}
    best_of = fields.pop("best_of", None)
    if fields.get("use_beam_search"):
        fields["stream"] = False  # Beams are known only at the end, and go out as one chunk.
    if best_of is not None and best_of != fields.get("n", 1):
        if not (fields.get("use_beam_search") and isinstance(best_of, int)):
            raise InvalidRequest("`best_of` must equal `n`, except in beam search.")
        fields["n"] = best_of
    for name in list(fields):
        if name in _OLD_DEFAULTS or name not in known_fields:
            value = fields.pop(name)
            if value != _OLD_DEFAULTS.get(name) and value not in (False, [], {}, ""):
                raise InvalidRequest(f"`{name[:80]}` is not supported on /generate.")
    return fields


async def _cumulative(events: AsyncIterator[str], prompt: str, n: int) -> AsyncIterator[bytes]:
    texts = [prompt] * n
    reasons: list[str | None] = [None] * n
    async for event in events:
        data = event.removeprefix("data: ").strip()
        if data == "[DONE]":
            continue
        chunk: Any = json.loads(data)
        for choice in chunk.get("choices", ()):
            texts[choice["index"]] += choice["text"]
            reasons[choice["index"]] = choice.get("finish_reason")
        yield (to_bytes(chunk) if "error" in chunk else _reply(texts, reasons)) + b"\0"


def _reply(texts: list[str], reasons: list[str | None]) -> bytes:
    # The protocol has no finish reason, and a cut answer must not pass for a whole one.
    cut = {"finish_reason": reasons} if "length" in reasons else {}
    return to_bytes({"text": texts, **cut})
