"""JSON bodies and errors, at the level of ASGI."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Scope

from app.errors import InvalidRequest, first_fault
from grammar_cache.errors import RailbedError

Json = dict[str, Any]
_Model = TypeVar("_Model", bound=BaseModel)

ID = "[A-Za-z0-9_-]{1,200}"
"""An id of this form is safe as a part of a path in the store."""
_MAX_ID_CHARACTERS = 128
_ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}


def route_path(scope: Scope) -> str:
    """Return the path below the application's route prefix."""
    path: str = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
    return path or "/"


def request_id(scope: Scope) -> str:
    """Return the client's own id, or else the one that Serve has made up."""
    return Headers(scope=scope).get("x-request-id", "")[:_MAX_ID_CHARACTERS]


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


def json_response(document: Json) -> Response:
    return Response(to_bytes(document), media_type="application/json")


def validated(model: type[_Model], fields: Json) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise first_fault(error) from None


def entries(value: Any) -> list[Any]:
    """Return the value if it is a list. Anything else is left for vLLM to refuse."""
    return value if isinstance(value, list) else []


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
