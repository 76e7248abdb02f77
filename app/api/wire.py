"""Reading a JSON body and writing an error, at the level of ASGI."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope

from app.api.compression import decompress
from app.errors import InvalidRequest
from grammar_cache.errors import RailbedError, RequestTooLarge

Json = dict[str, Any]

_MAX_ID_CHARACTERS = 128
_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
}


def route_path(scope: Scope) -> str:
    """Return the path below the application's route prefix."""
    path: str = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
    return path or "/"


def request_id(scope: Scope) -> str:
    """Return the client's own id, or else the one that Serve has made up."""
    return Headers(scope=scope).get("x-request-id", "")[:_MAX_ID_CHARACTERS]


async def read_body(scope: Scope, receive: Receive, max_bytes: int) -> bytes:
    too_large = RequestTooLarge(f"The request body is larger than the limit of {max_bytes} bytes.")
    headers = Headers(scope=scope)
    declared = headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise too_large
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if len(body) > max_bytes:
            raise too_large
        if not message.get("more_body"):
            break
    has_body = declared.strip("0") or "transfer-encoding" in headers
    if has_body and not body and "upgrade" in headers:
        raise InvalidRequest(
            "Serve's proxy dropped the body because of the `Upgrade` header. Send plain HTTP/1.1, "
            "or start Ray with RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=deploy.proxy:use_h11."
        )
    encoding = headers.get("content-encoding", "").strip().lower()
    if not body or encoding in ("", "identity"):
        return bytes(body)
    content = await asyncio.to_thread(decompress, bytes(body), encoding, max_bytes + 1)
    if len(content) > max_bytes:
        raise too_large
    return content


@contextmanager
def refusing_deep_nesting() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InvalidRequest("The request body is nested too deeply.") from None


@refusing_deep_nesting()
def parse_body(body: bytes) -> Json:
    try:
        document = json.loads(body)
    except ValueError as error:
        raise InvalidRequest(f"The request body is not JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InvalidRequest("The request body must be a JSON object.")
    return document


def to_bytes(document: Any) -> bytes:
    # Write ASCII, since a client's text may hold lone surrogates.
    return json.dumps(document, separators=(",", ":")).encode()


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def error_type(status: int) -> str:
    return _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")


def error_object(error: RailbedError, request_id: str) -> Json:
    return {
        "message": str(error),
        "type": error_type(error.status),
        "param": None,
        "code": error.code,
        "request_id": request_id,
        **error.details(),
    }


def error_response(error: RailbedError, body: bytes) -> Response:
    headers = {"Retry-After": str(error.retry_after_s)} if error.retry_after_s else {}
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return Response(body, error.status, headers, "application/json")
