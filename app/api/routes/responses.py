"""The routes below /v1/responses/, which take the place of vLLM's."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from app.api.context import context_of
from app.api.dialects import Responses as Dialect
from app.api.generation import prepare
from app.api.routes.pages import Paging
from app.api.stored.background import Backgrounds
from app.api.stored.history import listed_items
from app.api.wire import Json, json_response, validated
from app.demands import Demands
from app.errors import InvalidRequest
from app.settings import ReplicaSettings
from app.store.objects import Store
from app.store.responses import Responses


class _Retrieval(BaseModel):
    stream: bool = False
    starting_after: int = -1


def responses_router(
    store: Store,
    settings: ReplicaSettings,
    backgrounds: Backgrounds,
    count: Callable[[Demands, Json], Awaitable[int]],
) -> APIRouter:
    router = APIRouter(prefix="/v1/responses")

    def responses_of(request: Request) -> Responses:
        return Responses(store, settings.limits, context_of(request.scope).caller.folder)

    @router.post("/input_tokens")
    async def input_tokens(request: Request) -> Response:
        prepared = prepare(await request.body(), Dialect, settings, context_of(request.scope))
        return json_response(
            {"object": "response.input_tokens", "input_tokens": await count(*prepared)}
        )

    @router.get("/{response_id}")
    async def retrieve(request: Request, response_id: str) -> Response:
        asked, responses = validated(_Retrieval, dict(request.query_params)), responses_of(request)
        stored = await responses.require(response_id)
        if not asked.stream:
            return json_response(stored.response)
        request_id = context_of(request.scope).id
        events = backgrounds.follow(responses, response_id, asked.starting_after, request_id)
        return StreamingResponse(events, media_type="text/event-stream")

    @router.get("/{response_id}/input_items")
    async def input_items(request: Request, response_id: str) -> Response:
        paging = validated(Paging, dict(request.query_params))
        stored = await responses_of(request).require(response_id)
        return json_response(paging.of_list(listed_items(stored.input)))

    @router.post("/{response_id}/cancel")
    async def cancel(request: Request, response_id: str) -> Response:
        responses = responses_of(request)
        if (stored := await responses.require(response_id)).is_running:
            await responses.end(stored.cancelled())
            await backgrounds.stop(responses, response_id)
        elif not stored.response["background"]:
            raise InvalidRequest("Only a `background` response can be cancelled.")
        return json_response((await responses.require(response_id)).response)

    @router.delete("/{response_id}")
    async def delete(request: Request, response_id: str) -> Response:
        responses = responses_of(request)
        await responses.require(response_id)
        await responses.delete(response_id)
        await backgrounds.stop(responses, response_id)
        return json_response({"id": response_id, "object": "response", "deleted": True})

    return router
