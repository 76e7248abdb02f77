"""Reading a JSON body and writing an error, at the level of ASGI."""

import json
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope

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
    """The path below the application's route prefix."""
    path: str = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
    return path or "/"


def request_id(scope: Scope) -> str:
    """The client's own or else Serve's, which returns it in the same header."""
    return Headers(scope=scope).get("x-request-id", "")[:_MAX_ID_CHARACTERS]


async def read_body(scope: Scope, receive: Receive, max_bytes: int) -> bytes:
    too_large = RequestTooLarge(f"The request body is larger than the limit of {max_bytes} bytes.")
    declared = Headers(scope=scope).get("content-length", "")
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
            return bytes(body)


def parse_body(body: bytes) -> Json:
    try:
        document = json.loads(body)
    except RecursionError:
        raise InvalidRequest("The request body is nested too deeply.") from None
    except ValueError as error:
        raise InvalidRequest(f"The request body is not JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InvalidRequest("The request body must be a JSON object.")
    return document


def to_bytes(document: Any) -> bytes:
    # ASCII, since a client's text may hold lone surrogates.
    return json.dumps(document, separators=(",", ":")).encode()


def error_object(error: RailbedError, request_id: str) -> Json:
    fallback = "invalid_request_error" if error.status < 500 else "api_error"
    return {
        "message": str(error),
        "type": _ERROR_TYPES.get(error.status, fallback),
        "param": None,
        "code": error.code,
        "request_id": request_id,
        **error.details(),
    }


def error_response(error: RailbedError, body: Json) -> Response:
    headers = {"Retry-After": str(error.retry_after_s)} if error.retry_after_s else {}
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return Response(to_bytes(body), error.status, headers, "application/json")
