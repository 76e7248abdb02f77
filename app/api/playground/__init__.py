"""The playground: one static page at `/`."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from app.errors import NotFound

_FOLDER = Path(__file__).parent / "static"
# The page shows a model's output, so it may load and run nothing but its own files.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # After an upgrade, a browser must not mix cached modules with new ones.
    "Cache-Control": "no-cache",
}


def playground_router() -> APIRouter:
    router = APIRouter()
    files = {path.name: path for path in _FOLDER.glob("*")}

    @router.get("/")
    @router.get("/playground/{name}")
    async def static_file(name: str = "index.html") -> FileResponse:
        if name not in files:
            raise NotFound("The playground has no such file.")
        return FileResponse(files[name], headers=_HEADERS)

    return router
