"""/v1/files"""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, PositiveInt
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.api.context import context_of
from app.api.routes.pages import MOST_ENTRIES, Paging
from app.api.wire import Json, json_response, validated
from app.errors import InvalidRequest
from app.settings import Limits
from app.store.files import Files
from app.store.objects import CHUNK_BYTES, Store, new_id
from grammar_cache.errors import RequestTooLarge

# A form has this much room for its fields and boundaries.
_FORM_BYTES = 16 << 10


class _Upload(BaseModel):
    purpose: Literal["assistants", "batch", "evals", "fine-tune", "user_data", "vision"]
    seconds: PositiveInt | None = Field(None, alias="expires_after[seconds]")


def files_router(store: Store, limits: Limits) -> APIRouter:
    router = APIRouter(prefix="/v1/files")

    def files_of(request: Request) -> Files:
        return Files(store, limits, context_of(request.scope).caller.folder)

    @router.post("")
    async def create(request: Request) -> Response:
        files, form = files_of(request), await _read_form(request, limits.file_size)
        try:
            asked = validated(_Upload, dict(form))
            if not isinstance(file := form.get("file"), UploadFile):
                raise InvalidRequest("The form needs a `file`, with a file name.")
            if (file.size or 0) > limits.file_size:
                raise _too_large(limits.file_size)
            seconds = lifetime_s(asked.seconds, limits)
            await files.require_room(file.size or 0)
            name, chunks = file.filename or "", _chunks(file)
            return json_response(
                await files.add(new_id("file-"), chunks, name, asked.purpose, seconds)
            )
        finally:
            await form.close()

    @router.get("")
    async def list_files(request: Request, purpose: str | None = None) -> Response:
        files = files_of(request)
        paging = validated(Paging, {"limit": MOST_ENTRIES, **request.query_params})

        async def find(file_id: str) -> Json | None:
            file = await files.find(file_id)
            return file if file and purpose in (None, file["purpose"]) else None

        return json_response(await paging.of_ids(await files.ids(), find))

    @router.get("/{file_id}")
    async def retrieve(request: Request, file_id: str) -> Response:
        return json_response(await files_of(request).require(file_id))

    @router.get("/{file_id}/content")
    async def content(request: Request, file_id: str) -> Response:
        files = files_of(request)
        size = (await files.require(file_id))["bytes"]
        # With the length, a client notices a download that breaks off.
        headers = {"Content-Length": str(size), "X-Content-Type-Options": "nosniff"}
        chunks = store.chunks(files.content_path(file_id))
        return StreamingResponse(chunks, headers=headers, media_type="application/octet-stream")

    @router.delete("/{file_id}")
    async def delete(request: Request, file_id: str) -> Response:
        files = files_of(request)
        await files.require(file_id)
        await files.delete(file_id)
        return json_response({"id": file_id, "object": "file", "deleted": True})

    return router


def lifetime_s(asked: int | None, limits: Limits) -> int:
    if asked and asked > limits.stored_seconds:
        raise InvalidRequest(f"A file is kept for at most {limits.stored_seconds} `seconds`.")
    return asked or limits.stored_seconds


async def _read_form(request: Request, most_bytes: int) -> FormData:
    """Receive the form. Its file goes to a temporary one as it arrives."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidRequest("Send the file as `multipart/form-data`, with `file` and `purpose`.")

    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > most_bytes + _FORM_BYTES:
        raise _too_large(most_bytes)

    async def bounded() -> AsyncGenerator[bytes, None]:
        """Yield large pieces, since the parser hands each one to a thread."""
        received, piece = 0, bytearray()
        async for chunk in request.stream():
            if (received := received + len(chunk)) > most_bytes + _FORM_BYTES:
                raise _too_large(most_bytes)
            piece += chunk
            if len(piece) >= CHUNK_BYTES:
                yield bytes(piece)
                piece.clear()
        yield bytes(piece)

    parser = MultiPartParser(request.headers, bounded(), max_files=1, max_fields=8)
    try:
        return await parser.parse()
    except MultiPartException as error:
        raise InvalidRequest(f"The form cannot be read: {error.message}") from None


def _too_large(most_bytes: int) -> RequestTooLarge:
    return RequestTooLarge(f"The file is larger than the limit of {most_bytes} bytes.")


async def _chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(CHUNK_BYTES):
        yield chunk
