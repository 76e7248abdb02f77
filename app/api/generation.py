"""The way of a request that generates."""

import time
from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.connection import replaying
from app.api.dialects import DIALECTS
from app.api.final_check import FinalCheck
from app.api.reading import read_request
from app.api.relay import Relay
from app.api.wire import parse_body, route_path, to_bytes
from app.exchange import Exchange, current_exchange
from app.metrics import ReplicaMetrics
from app.settings import Limits


class Generation:
    """Sits behind the guard, which has read the body whole and answers errors raised from here."""

    def __init__(
        self,
        app: ASGIApp,
        limits: Limits,
        require_engine: Callable[[], None],
        final_check: FinalCheck,
        metrics: ReplicaMetrics,
    ) -> None:
        self._require_engine = require_engine
        self._app = app
        self._limits = limits
        self._final_check = final_check
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or route_path(scope) not in DIALECTS:
            await self._app(scope, receive, send)
            return
        self._require_engine()
        began = time.perf_counter()
        request = parse_body((await receive())["body"])
        exchange = Exchange(self._limits)
        dialect = DIALECTS[route_path(scope)](exchange, request)
        read_request(request, dialect, exchange)
        receive = replaying(to_bytes(request), receive)
        exchange.timings_ms["read"] = (time.perf_counter() - began) * 1e3

        current_exchange.set(exchange)  # for `ConstrainedLLM.generate`, which fetches the grammar
        relay = Relay(send, dialect, self._final_check)
        try:
            await self._app(scope, receive, relay.send)
        except Exception:
            if exchange.error is None:
                raise
        if exchange.error is not None:
            self._metrics.errors.inc(tags={"code": exchange.error.code})
            await exchange.stop_generating()
            await relay.fail(exchange.error)
