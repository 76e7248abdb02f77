"""POST /v1/decisions"""

from collections.abc import Callable

from fastapi import APIRouter, Request, Response

from app.api.context import context_of
from app.api.request.bounds import read_json
from app.api.wire import to_bytes
from app.decisions.decider import Decider
from app.decisions.request import read_decision_request
from app.engine.client.failures import errors_translated
from app.settings import Limits


def decisions_router(
    decider: Decider, limits: Limits, require_engine: Callable[[], None]
) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/decisions")
    async def decide(request: Request) -> Response:
        require_engine()
        context = context_of(request.scope)
        with errors_translated(context.id):
            asked = read_decision_request(read_json(await request.body(), limits), limits)
            decided = await decider.decide(asked, context.caller, context.stats)
            return Response(to_bytes(decided), media_type="application/json")

    return router
