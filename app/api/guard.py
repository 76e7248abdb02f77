"""The first middleware: known routes, API keys, and bounds on the body and on admission."""

import re
from contextlib import suppress
from dataclasses import replace

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.bounds import read_json
from app.api.connection import call_with_body
from app.api.dialects import DIALECTS, Dialect
from app.api.isolation import require_owner
from app.api.request_ids import with_request_id
from app.api.visit import Visit
from app.api.wire import error_response, read_body, request_id, route_path
from app.callers.admission import Admission
from app.callers.caller import Caller
from app.callers.keys import Keys
from app.errors import NotFound, own_faults
from app.metrics import ReplicaMetrics
from app.settings import Limits
from grammar_cache.errors import RailbedError

_OPEN_ROUTES = re.compile(r"(GET|HEAD) (/|/health|/playground/[\w.-]+)")
_READ_BY_VLLM = ("/detokenize",)
_KEYED_ROUTES = re.compile(
    r"GET (/v1/models(/.+)?|/version|/v1/responses/(?P<read>[\w-]+))"
    r"|POST (/v1/grammars|/v1/decisions|/v1/responses/(?P<cancelled>[\w-]+)/cancel|"
    + "|".join([*_READ_BY_VLLM, *DIALECTS])
    + ")"
)


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        keys: Keys,
        limits: Limits,
        admission: Admission,
        metrics: ReplicaMetrics,
    ) -> None:
        self._app = app
        self._keys = keys
        self._limits = limits
        self._admission = admission
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif not _OPEN_ROUTES.fullmatch(route := f"{scope['method']} {route_path(scope)}"):
            await self._visit(route, scope, receive, send)
        else:
            # vLLM's route for health takes no HEAD, and sends no body.
            method = "GET" if route == "HEAD /health" else scope["method"]
            try:
                await self._app({**scope, "method": method}, receive, send)
            except RailbedError as error:
                await _refuse(error, scope, receive, send)

    async def _visit(self, route: str, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(request_id(scope))
        visit.until_finished.callback(visit.close, self._metrics)
        send = with_request_id(send, visit.id, _dialect_of(scope))
        scope, send = visit.attached_to(scope), visit.watching(send)
        try:
            with own_faults(visit.id), suppress(ClientDisconnect):
                known = _KEYED_ROUTES.fullmatch(route)
                visit.route = route[:200] if known else None
                visit.caller = caller = self._identify(Headers(scope=scope))
                if known is None:
                    raise NotFound(f"This server has no route {route[:200]}.")
                if response_id := known["read"] or known["cancelled"]:
                    require_owner(caller, response_id)
                # A full replica still takes a cancellation, which makes room.
                if scope["method"] != "POST" or response_id:
                    await self._app(scope, receive, send)
                else:
                    visit.until_finished.enter_context(self._admission.admit(caller))
                    await self._post(scope, receive, send)
        except RailbedError as error:
            visit.error_code = error.code
            await _refuse(error, scope, receive, send)
        except Exception:
            visit.error_code = RailbedError.code  # vLLM's outer handler answers it
            raise
        finally:
            visit.until_finished.close()

    async def _post(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await read_body(scope, receive, self._limits.body_size)
        if route_path(scope) in _READ_BY_VLLM:
            read_json(body, self._limits)
        await call_with_body(self._app, scope, body, receive, send)

    def _identify(self, headers: Headers) -> Caller:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        bearer = token.strip() if scheme.lower() == "bearer" else ""
        caller = self._keys.identify([bearer, headers.get("x-api-key", "")])
        return replace(caller, is_low_priority=headers.get("x-priority", "").lower() == "low")


def _dialect_of(scope: Scope) -> type[Dialect]:
    return DIALECTS.get(route_path(scope), Dialect)


async def _refuse(error: RailbedError, scope: Scope, receive: Receive, send: Send) -> None:
    body = _dialect_of(scope).error_body(error, request_id(scope))
    await error_response(error, body)(scope, receive, send)
