"""The path of a request that generates: read, restate, generate, check and relay."""

import itertools
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.affinity import new_response_id
from app.api.connection import response_chunks
from app.api.context import RequestContext, context_of
from app.api.dialects import DIALECTS, Dialect, Responses
from app.api.request.bounds import memory_of, read_json
from app.api.request.history import without_surrogates
from app.api.request.lenient_tools import loosened
from app.api.request.reading import read_request
from app.api.request.restating import restate_request
from app.api.response.final_check import FinalCheck
from app.api.response.notes import notes_on
from app.api.response.relay import Relay
from app.api.stored.history import input_items
from app.api.wire import Json, refusing_deep_nesting, route_path, to_bytes
from app.attempt import attempting
from app.demands import Demands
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
    keep_alive_s: float = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (dialect := DIALECTS.get(route_path(scope))) is None:
            await self.app(scope, receive, send)
            return
        self.require_engine()
        began, context = time.monotonic(), context_of(scope)
        demands, body = prepare((await receive())["body"], dialect, self.settings, context)
        relay = Relay(send, read_ms=ms_since(began), opens_at_once=context.is_background)
        has_events = dialect.has_events and body.get("stream") is True and not context.is_background
        async with relay.sending_errors():
            with (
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
                    chunk.body = reader.rewritten()
                await relay.send(chunk)


@refusing_deep_nesting()
def prepare(
    received: bytes, dialect: type[Dialect], settings: ReplicaSettings, context: RequestContext
) -> tuple[Demands, Json]:
    """Return what a request asks for, and the body that vLLM gets."""
    limits = settings.limits
    sent = without_surrogates(read_json(received, limits))
    if dialect is Responses:  # `Storing` has seen to these fields, and vLLM keeps nothing.
        sent |= {"store": False, "background": False, "previous_response_id": None}
        sent.setdefault("request_id", new_response_id(context.session))
        if context.is_background:
            sent["stream"] = True
    whole = sent
    if context.earlier_items:
        joined = to_bytes(sent | {"input": [*context.earlier_items, *input_items(sent)]})
        context.weigh(memory_of(joined))
        whole = dialect.with_all_tools(without_surrogates(read_json(joined, limits)))
        # Earlier items can bring tools. Indexes of messages count only those that were sent.
        sent = whole | {"input": input_items(sent)}
    demands = read_request(sent, dialect, limits, context.id, settings.answers, context.caller)
    has_server = bool(settings.engine.get("tool_server"))
    return demands, restate_request(whole, dialect, demands, has_tool_server=has_server)
