"""POST /v1/grammars: compile and cache a constraint without generating."""

import time
from functools import partial
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from starlette.types import Scope

from app.api.bounds import read_json
from app.api.precompile import CallGrammar, precompile
from app.api.relay import grammar_headers
from app.api.visit import caller_of, visit_of
from app.api.wire import Json, request_id
from app.callers.admission import Admission
from app.errors import InvalidRequest, own_faults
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
        with own_faults(request_id(request.scope)):
            return await describe(await request.body(), request.scope)

    async def describe(sent: bytes, scope: Scope) -> Response:
        began = time.perf_counter()
        body = read_json(sent, limits)
        samples = _read_samples(body.pop("samples", None), limits.samples)
        visit, permit = visit_of(scope), partial(admission.compile_permit, caller_of(scope))
        resolve = partial(grammars.resolve, permit=permit)
        compiled = await precompile(body, limits, resolve, call_grammar)
        grammar = visit.grammar = compiled.grammar
        visit.grammar_ms = (time.perf_counter() - began) * 1e3
        headers = grammar_headers(grammar, {"grammar": visit.grammar_ms})
        metrics.lookups.inc(tags={"tier": grammar.tier})
        description: Json = compiled.description() | {"cache": grammar.tier, "samples": []}
        if samples:
            async with permit():
                description["samples"] = await grammars.judge(grammar, samples)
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
