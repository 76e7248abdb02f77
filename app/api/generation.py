"""The path of a request that generates: read, restate, generate, check and relay."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.connection import response_chunks
from app.api.context import RequestContext, context_of
from app.api.dialects import DIALECTS, Dialect, Responses
from app.api.request.bounds import read_json
from app.api.request.history import without_surrogates
from app.api.request.lenient_tools import loosened
from app.api.request.reading import read_request
from app.api.request.restating import restate_request
from app.api.response.final_check import FinalCheck
from app.api.response.notes import notes_on
from app.api.response.relay import Relay
from app.api.wire import Json, route_path, to_bytes
from app.attempt import attempting
from app.demands import Demands
from app.engine.client.stored_responses import StoredResponses
from app.errors import own_faults
from app.families.blame import ToolRefused
from app.settings import ReplicaSettings
from app.stats import ms_since


@dataclass(eq=False)
class Generation:
    """This middleware runs behind the guard, which has already received the whole body."""

    app: ASGIApp
    settings: ReplicaSettings
    require_engine: Callable[[], None]
    final_check: FinalCheck
    stored: StoredResponses
    keep_alive_s: float = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (dialect := DIALECTS.get(route_path(scope))) is None:
            await self.app(scope, receive, send)
            return
        self.require_engine()
        began, context = time.monotonic(), context_of(scope)
        limits, defaults = self.settings.limits, self.settings.answers
        sent = without_surrogates(read_json((await receive())["body"], limits))
        demands = read_request(sent, dialect, limits, context.id, defaults, context.caller)
        has_server = bool(self.settings.engine.get("tool_server"))
        body = restate_request(sent, dialect, demands, self.stored, has_tool_server=has_server)
        relay = Relay(send, read_ms=ms_since(began))
        has_events = dialect.has_events and body.get("stream") is True
        async with relay.sending_errors():
            with (
                self._stored_response(body, dialect, context),
                own_faults(context.id),
                relay.keeping_alive(self.keep_alive_s if has_events else 0),
            ):
                for attempts in itertools.count(1):
                    try:
                        await self._attempt(demands, body, dialect, relay, scope, receive)
                        return
                    except ToolRefused as refusal:  # The compiler refuses before any output.
                        demands = loosened(demands, refusal, attempts)

    async def _attempt(
        self,
        demands: Demands,
        body: Json,
        dialect: type[Dialect],
        relay: Relay,
        scope: Scope,
        receive: Receive,
    ) -> None:
        """Generate, check and relay. A failure leaves nothing running, so the caller may retry."""
        stats = context_of(scope).stats
        # vLLM's app prepares the prompt, and calls `Generator.generate` for the grammar.
        chunks = response_chunks(self.app, scope, to_bytes(body), receive)
        async with attempting(demands, stats) as attempt, aclosing(chunks):
            reader = dialect(attempt, body)
            relay.begin(reader)
            async for chunk in chunks:
                attempt.raise_if_failed()
                if demands.is_constrained and dialect.generates and chunk.status == 200:
                    for answer in reader.read(chunk.body, is_stream=chunk.is_stream):
                        with stats.timing_check():
                            spans = await self.final_check.verify(answer, attempt)
                        reader.note(answer, notes_on(answer, attempt, spans))
                        self.stored.settle(_response_id(body, dialect), "completed")
                    chunk.body = reader.rewritten()
                await relay.send(chunk)

    @contextmanager
    def _stored_response(
        self, body: Json, dialect: type[Dialect], context: RequestContext
    ) -> Iterator[None]:
        """Fail a response that is left unchecked, and keep a background one admitted to its end."""
        response_id, ended = _response_id(body, dialect), asyncio.Future[object]()
        if is_background := response_id and body.get("background"):
            context.finish_after(ended)
        try:
            yield
        finally:
            self.stored.settle(response_id, "failed")
            if is_background and (task := self.stored.background_tasks.get(str(response_id))):
                task.add_done_callback(ended.set_result)
            else:
                ended.set_result(None)


def _response_id(body: Json, dialect: type[Dialect]) -> str | None:
    return str(body["request_id"]) if dialect is Responses else None
