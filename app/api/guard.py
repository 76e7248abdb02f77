"""The outer door: allow-listed routes, API keys, a bound on the body and on requests in flight."""

import hashlib
import hmac
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.bounds import read_json
from app.api.connection import call_with_body
from app.api.dialects import DIALECTS, Dialect
from app.api.wire import error_response, read_body, request_id, route_path
from app.errors import NotFound, Unauthorized, own_faults
from app.metrics import ReplicaMetrics
from app.settings import Limits
from grammar_cache.errors import Overloaded, RailbedError

_OPEN_ROUTES = re.compile(r"(GET|HEAD) (/|/health|/playground/[\w.-]+)")
_READ_BY_VLLM = ("/tokenize", "/detokenize")
_KEYED_ROUTES = re.compile(
    r"GET (/v1/models|/version|/v1/responses/[\w-]+)"
    r"|POST (/v1/grammars|/v1/decisions|/v1/responses/[\w-]+/cancel|"
    + "|".join([*_READ_BY_VLLM, *DIALECTS])
    + ")"
)


def take_api_keys() -> list[str]:
    """vLLM's variable is honoured, and removed so that its own partial guard stays off."""
    keys = [*os.environ.get("RAILBED_API_KEYS", "").split(","), os.environ.pop("VLLM_API_KEY", "")]
    return [key.strip() for key in keys if key.strip()]


class Admission:
    """Counts requests in flight. Those that wait for the compiler have a limit of their own, so
    that new grammars cannot crowd out cached ones."""

    def __init__(self, limit: int, waiting_for_compiler: Callable[[], int]) -> None:
        self.in_flight = 0
        self._limit = limit
        self._waiting_for_compiler = waiting_for_compiler

    @contextmanager
    def admit(self) -> Iterator[None]:
        if self.in_flight - self._waiting_for_compiler() >= self._limit:
            raise Overloaded(f"This replica has its limit of {self._limit} requests in flight.")
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        api_keys: list[str],
        limits: Limits,
        admission: Admission,
        metrics: ReplicaMetrics,
    ) -> None:
        self._app = app
        self._key_digests = [_digest(key) for key in api_keys]
        self._limits = limits
        self._admission = admission
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            try:
                with own_faults(request_id(scope)), suppress(ClientDisconnect):
                    await self._pass(scope, receive, send)
            except RailbedError as error:
                self._metrics.errors.inc(tags={"code": error.code})
                body = DIALECTS.get(route_path(scope), Dialect).error_body(error)
                await error_response(error, body)(scope, receive, send)

    async def _pass(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = f"{scope['method']} {route_path(scope)}"
        if not _OPEN_ROUTES.fullmatch(route):
            self._check_key(Headers(scope=scope))
            if not _KEYED_ROUTES.fullmatch(route):
                raise NotFound(f"This server has no route {route[:200]}.")
        if route == "HEAD /health":
            scope = {**scope, "method": "GET"}  # vLLM's route takes no HEAD, and sends no body
        if scope["method"] != "POST":
            await self._app(scope, receive, send)
            return
        with self._admission.admit():
            body = await read_body(scope, receive, self._limits.body_size)
            if route_path(scope) in _READ_BY_VLLM:
                read_json(body, self._limits)
            await call_with_body(self._app, scope, body, receive, send)

    def _check_key(self, headers: Headers) -> None:
        if not self._key_digests:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = [
            token.strip() if scheme.lower() == "bearer" else "",
            headers.get("x-api-key", ""),
        ]
        if not any(
            hmac.compare_digest(_digest(key), known)
            for key in offered
            for known in self._key_digests
        ):
            raise Unauthorized(
                "Send a valid API key as `Authorization: Bearer KEY` or `x-api-key`."
            )


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
