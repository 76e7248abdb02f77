"""/v1/batches. These routes only read and write the store, so any replica can answer them."""

import time
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, PositiveInt

from app.api.context import context_of
from app.api.request.bounds import read_json
from app.api.routes.files import lifetime_s
from app.api.routes.pages import Paging
from app.api.wire import ID, Json, json_response, validated
from app.bulk.requests import ROUTES
from app.errors import InvalidRequest, NotFound
from app.settings import ReplicaSettings
from app.store.batches import Order, StoredBatch
from app.store.files import Files
from app.store.objects import Store, new_id
from grammar_cache.errors import Overloaded

_WINDOW_S = 24 * 3600
_Label = Annotated[str, Field(max_length=512)]


class _Expiry(BaseModel):
    seconds: PositiveInt


class _Asked(BaseModel):
    input_file_id: str = Field(pattern=f"^{ID}$")
    endpoint: str
    completion_window: Literal["24h"]
    metadata: dict[_Label, _Label] | None = Field(None, max_length=16)
    output_expires_after: _Expiry | None = None


def batches_router(store: Store, settings: ReplicaSettings, wake: Callable[[], None]) -> APIRouter:
    router, limits = APIRouter(prefix="/v1/batches"), settings.limits

    def batch_of(request: Request, batch_id: str) -> StoredBatch:
        return StoredBatch(store, context_of(request.scope).caller.folder, batch_id)

    @router.post("")
    async def create(request: Request) -> Response:
        caller = context_of(request.scope).caller
        asked = validated(_Asked, read_json(await request.body(), limits))
        if asked.endpoint not in ROUTES:
            raise InvalidRequest(f"`endpoint` must be one of {', '.join(ROUTES)}.")
        expiry = asked.output_expires_after
        seconds = lifetime_s(expiry.seconds if expiry else None, limits)
        files = Files(store, limits, caller.folder)
        if (await files.require(asked.input_file_id))["purpose"] != "batch":
            raise InvalidRequest('The input file must have the `purpose` "batch".')
        await files.require_room(0)
        if len(await store.names(f"queue/{caller.folder}")) >= limits.batches:
            raise Overloaded(f"You have the limit of {limits.batches} unfinished batches.")
        batch = batch_of(request, new_id("batch_"))
        order = Order(_new_batch(batch.id, asked), caller.name, settings.model, seconds)
        await batch.create(order, files.content_path(asked.input_file_id))
        wake()
        return json_response(order.batch)

    @router.get("")
    async def list_batches(request: Request) -> Response:
        paging = validated(Paging, dict(request.query_params))
        ids = await store.names(f"batches/{context_of(request.scope).caller.folder}")
        return json_response(await paging.of_ids(ids, lambda id: batch_of(request, id).describe()))

    @router.get("/{batch_id}")
    async def retrieve(request: Request, batch_id: str) -> Response:
        return json_response(await _described(batch_of(request, batch_id)))

    @router.post("/{batch_id}/cancel")
    async def cancel(request: Request, batch_id: str) -> Response:
        batch = batch_of(request, batch_id)
        if (status := (await _described(batch))["status"]) in ("completed", "failed", "expired"):
            raise InvalidRequest(f"The batch cannot be cancelled, since it has {status}.")
        if status != "cancelled":
            await batch.cancel()
            wake()
        return json_response(await _described(batch))

    return router


def _new_batch(batch_id: str, asked: _Asked) -> Json:
    return {
        "id": batch_id,
        "object": "batch",
        **asked.model_dump(exclude={"output_expires_after"}),
        "status": "validating",
        "created_at": (now := int(time.time())),
        "expires_at": now + _WINDOW_S,
        "request_counts": {"total": 0, "completed": 0, "failed": 0},
        **dict.fromkeys(("output_file_id", "error_file_id", "errors")),
    }


async def _described(batch: StoredBatch) -> Json:
    if (description := await batch.describe()) is None:
        raise NotFound(f"The batch {batch.id!r} does not exist, or has expired.")
    return description
