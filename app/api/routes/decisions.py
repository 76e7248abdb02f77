"""POST /v1/decisions"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Request, Response

from app.api.context import context_of
from app.api.request.bounds import read_json
from app.api.wire import to_bytes
from app.decisions.decider import Decider
from app.decisions.request import DecisionRequest, read_decision_request
from app.engine.client.failures import errors_translated
from app.settings import Limits

# Reading a larger body on the event loop would hold up other requests.
_QUICK_BYTES = 64 << 10


def decisions_router(
    decider: Decider, limits: Limits, require_engine: Callable[[], None]
) -> APIRouter:
    router, reader = APIRouter(), ThreadPoolExecutor(1)

    def read(body: bytes) -> DecisionRequest:
        return read_decision_request(read_json(body, limits), limits)

    @router.post("/v1/decisions")
    async def decide(request: Request) -> Response:
        require_engine()
        context = context_of(request.scope)
        with errors_translated(context.id):
            if len(body := await request.body()) <= _QUICK_BYTES:
                asked = read(body)
            else:
                asked = await asyncio.wrap_future(reader.submit(read, body))
            decided = await decider.decide(asked, context.caller, context.stats)
            return Response(to_bytes(decided), media_type="application/json")

    return router
