"""POST /v1/grammars: compile and cache a constraint without generating."""

import time
from functools import partial
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from app.api.context import context_of
from app.api.precompile import CallGrammar, precompile
from app.api.request.bounds import encoded, read_json
from app.api.response.relay import grammar_headers
from app.api.wire import Json
from app.callers.admission import Admission
from app.errors import InvalidRequest, check_length, own_faults
from app.metrics import ReplicaMetrics
from app.settings import Limits
from grammar_cache.service.client import GrammarClient


def grammars_router(
    grammars: GrammarClient,
    limits: Limits,
    metrics: ReplicaMetrics,
    admission: Admission,
    call_grammar: CallGrammar | None = None,
) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/grammars")
    async def compile_grammar(request: Request) -> Response:
        context = context_of(request.scope)
        with own_faults(context.id):
            began, body = time.monotonic(), read_json(await request.body(), limits)
            samples = _read_samples(body.pop("samples", None), limits.samples)
            permit = partial(admission.compile_permit, context.caller)
            resolve = partial(grammars.resolve, permit=permit)
            compiled = await precompile(body, limits, resolve, call_grammar)
            context.stats.record_grammar(grammar := compiled.grammar, began)
            metrics.lookups.inc(tags={"tier": grammar.tier})
            description: Json = compiled.description() | {"cache": grammar.tier, "samples": []}
            if samples:
                async with permit():
                    description["samples"] = await grammars.judge(grammar, samples)
            headers = grammar_headers(context.stats)
            return Response(msgspec.json.encode(description), 200, headers, "application/json")

    return router


def _read_samples(samples: Any, limit: int) -> list[str]:
    if samples is None:
        return []
    if not isinstance(samples, list) or not all(isinstance(text, str) for text in samples):
        raise InvalidRequest("`samples` must be a list of strings: whole answers, as text.")
    check_length("samples", samples, limit)
    encoded("samples", samples)  # This refuses a lone surrogate.
    return samples
