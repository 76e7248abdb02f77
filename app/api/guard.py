"""The first middleware: known routes, API keys, and bounds on the body and on admission."""

import asyncio
import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.affinity import SESSION_HEADER
from app.api.connection import call_with_body
from app.api.context import BATCH_CALLER, RequestContext, context_of
from app.api.dialects import DIALECTS, Dialect
from app.api.request.body import read_body
from app.api.request.bounds import memory_of, read_json
from app.api.request_log import LogLine
from app.api.response.request_ids import with_request_id
from app.api.wire import ID, error_response, request_id, route_path, to_bytes
from app.callers.admission import Admission
from app.callers.caller import Caller
from app.callers.keys import Keys
from app.errors import NotFound, Unauthorized, own_faults
from app.metrics import ReplicaMetrics
from app.settings import Limits
from app.stats import RequestStats
from grammar_cache.errors import RailbedError

_OPEN_ROUTES = re.compile(r"(GET|HEAD) (/|/health|/playground/[\w.-]+)")
_READ_BY_VLLM = ("/detokenize",)
_UPLOAD = "/v1/files"
# A full replica still answers these. They make little work, and a cancellation makes room.
_LIGHT_ROUTES = (
    "GET (/v1/models(/.+)?|/version)",
    f"GET /v1/(files(/{ID}(/content)?)?|batches(/{ID})?|responses/{ID}(/input_items)?)",
    f"DELETE /v1/(files|responses)/{ID}",
    f"POST /v1/(batches|responses)/{ID}/cancel",
)
_ADMITTED_PATHS = (
    *("/v1/grammars", "/v1/decisions", "/v1/batches", "/v1/responses/input_tokens"),
    *(_UPLOAD, *_READ_BY_VLLM, *DIALECTS),
)
_KEYED_ROUTES = re.compile(
    f"(?P<light>{'|'.join(_LIGHT_ROUTES)})|POST ({'|'.join(_ADMITTED_PATHS)})"
)


@dataclass(eq=False)
class Guard:
    app: ASGIApp
    keys: Keys
    limits: Limits
    admission: Admission
    metrics: ReplicaMetrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif not _OPEN_ROUTES.fullmatch(route := f"{scope['method']} {route_path(scope)}"):
            await self._admit(route, scope, receive, send)
        else:
            # vLLM's route for health takes no HEAD, and sends no body.
            method = "GET" if route == "HEAD /health" else scope["method"]
            try:
                await self.app({**scope, "method": method}, receive, send)
            except RailbedError as error:
                await _refuse(error, scope, receive, send)

    async def _admit(self, route: str, scope: Scope, receive: Receive, send: Send) -> None:
        known = _KEYED_ROUTES.fullmatch(route)
        line, stats = LogLine(request_id(scope), route[:200] if known else None), RequestStats()
        send = line.watching(with_request_id(send, line.request_id, _dialect_of(scope)))
        background: list[asyncio.Future[str | None]] = []
        until_finished = ExitStack()
        until_finished.callback(line.write, stats, self.metrics)
        try:
            with own_faults(line.request_id), suppress(ClientDisconnect):
                caller = self._identify(scope)
                line.caller = caller.name
                if known is None:
                    raise NotFound(f"This server has no route {route[:200]}.")
                session = Headers(scope=scope).get(SESSION_HEADER, "")
                context = RequestContext(line.request_id, caller, stats, background.append, session)
                if known["light"]:
                    await self.app(context.attached_to(scope), receive, send)
                else:
                    weigh = until_finished.enter_context(self.admission.admit(caller))
                    await self._post(
                        replace(context, weigh=weigh).attached_to(scope), receive, send
                    )
        except RailbedError as error:
            line.error_code = error.code
            if line.status is None:  # Otherwise the relay has sent the error.
                await _refuse(error, scope, receive, send)
        except Exception:
            line.error_code = RailbedError.code  # vLLM's outer handler answers it.
            raise
        finally:
            if background:
                until_finished.callback(line.take_error_of, background[0])
                background[0].add_done_callback(lambda _: until_finished.close())
            else:
                until_finished.close()

    async def _post(self, scope: Scope, receive: Receive, send: Send) -> None:
        if route_path(scope) == _UPLOAD:  # Its route receives the body a piece at a time.
            await self.app(scope, receive, send)
            return
        weigh = context_of(scope).weigh
        body = await read_body(scope, receive, self.limits.body_size_with_images, weigh)
        weigh(memory_of(body))
        if route_path(scope) in _READ_BY_VLLM:
            read_json(body, self.limits)
        await call_with_body(self.app, scope, body, receive, send)

    def _identify(self, scope: Scope) -> Caller:
        headers = Headers(scope=scope)
        if BATCH_CALLER not in scope:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            bearer = token.strip() if scheme.lower() == "bearer" else ""
            caller = self.keys.identify([bearer, headers.get("x-api-key", "")])
        elif found := self.keys.find(scope[BATCH_CALLER]):
            caller = found
        else:
            raise Unauthorized("The batch's caller no longer has a key.")
        return replace(caller, is_low_priority=headers.get("x-priority", "").lower() == "low")


def _dialect_of(scope: Scope) -> type[Dialect]:
    return DIALECTS.get(route_path(scope), Dialect)


async def _refuse(error: RailbedError, scope: Scope, receive: Receive, send: Send) -> None:
    body = _dialect_of(scope).error_body(error, request_id(scope))
    await error_response(error, to_bytes(body))(scope, receive, send)
