"""GET /v1/models/{id}, which vLLM lacks."""

from typing import Any

from fastapi import APIRouter, Response

from app.errors import NotFound


def models_router(models: Any) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/models/{name:path}")
    async def retrieve(name: str) -> Response:
        for card in (await models.show_available_models()).data:
            if card.id == name:
                return Response(card.model_dump_json(), media_type="application/json")
        raise NotFound(f"The model {name!r:.200} does not exist.")

    return router
