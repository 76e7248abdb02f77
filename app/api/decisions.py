"""POST /v1/decisions"""

from collections.abc import Callable

from fastapi import APIRouter, Request, Response

from app.api.bounds import read_json
from app.api.visit import caller_of, visit_of
from app.api.wire import request_id, to_bytes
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
        with errors_translated(request_id(request.scope)):
            asked = read_decision_request(read_json(await request.body(), limits), limits)
            scope = request.scope
            decided = await decider.decide(asked, caller_of(scope), visit_of(scope).tally)
            return Response(to_bytes(decided), media_type="application/json")

    return router
