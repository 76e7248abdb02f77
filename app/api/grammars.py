"""POST /v1/grammars: compile and cache a constraint without generating."""

import time
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from app.api.bounds import read_json
from app.api.relay import grammar_headers
from app.api.wire import request_id
from app.errors import InvalidRequest, own_faults
from app.metrics import ReplicaMetrics
from app.precompile import CallGrammar, precompile
from app.settings import Limits
from grammar_cache.service.client import GrammarClient


def grammars_router(
    grammars: GrammarClient,
    limits: Limits,
    metrics: ReplicaMetrics,
    call_grammar: CallGrammar | None = None,
) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/grammars")
    async def compile_grammar(request: Request) -> Response:
        with own_faults(request_id(request.scope)):
            return await describe(await request.body())

    async def describe(sent: bytes) -> Response:
        began = time.perf_counter()
        body = read_json(sent, limits)
        samples = _read_samples(body.pop("samples", None), limits.samples)
        compiled = await precompile(body, limits, grammars.resolve, call_grammar)
        grammar = compiled.grammar
        headers = grammar_headers(grammar, {"grammar": (time.perf_counter() - began) * 1e3})
        metrics.lookups.inc(tags={"tier": grammar.tier})
        description = compiled.description() | {
            "cache": grammar.tier,
            "samples": await grammars.judge(grammar, samples) if samples else [],
        }
        return Response(
            msgspec.json.encode(description), headers=headers, media_type="application/json"
        )

    return router


def _read_samples(samples: Any, limit: int) -> list[str]:
    if samples is None:
        return []
    if not isinstance(samples, list) or not all(isinstance(text, str) for text in samples):
        raise InvalidRequest("`samples` must be a list of strings: whole answers, as text.")
    if len(samples) > limit:
        raise InvalidRequest(f"`samples` has more entries than the limit of {limit}.")
    try:
        "".join(samples).encode()
    except UnicodeEncodeError:
        raise InvalidRequest("`samples` holds a lone surrogate.") from None
    return samples
