"""The way of a request that generates."""

import itertools
import time
from collections.abc import Callable
from contextlib import aclosing

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.bounds import read_json
from app.api.connection import response_chunks
from app.api.dialects import DIALECTS, Dialect
from app.api.final_check import FinalCheck
from app.api.isolation import isolate
from app.api.near_misses import refuse_near_misses
from app.api.notes import notes_on
from app.api.reading import read_request
from app.api.relay import Relay
from app.api.visit import caller_of, visit_of
from app.api.wire import Json, route_path, to_bytes
from app.attempt import attempting
from app.demands import Demands
from app.errors import own_faults
from app.families.blame import ToolRefused
from app.settings import ReplicaSettings
from app.sloppy_tools import loosened
from grammar_cache.errors import RailbedError


class Generation:
    """Sits behind the guard, which has read the body whole and answers errors raised from here."""

    def __init__(
        self,
        app: ASGIApp,
        settings: ReplicaSettings,
        require_engine: Callable[[], None],
        final_check: FinalCheck,
    ) -> None:
        self._require_engine = require_engine
        self._app = app
        self._limits = settings.limits
        self._defaults = settings.answers
        self._final_check = final_check

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (dialect := DIALECTS.get(route_path(scope))) is None:
            await self._app(scope, receive, send)
            return
        self._require_engine()
        began = time.perf_counter()
        body = read_json((await receive())["body"], self._limits)
        refuse_near_misses(body)
        visit, caller = visit_of(scope), caller_of(scope)
        demands = read_request(body, dialect, self._limits, visit.id, self._defaults, caller)
        isolate(body, dialect, caller)
        relay = Relay(send, visit, read_ms=(time.perf_counter() - began) * 1e3)
        try:
            with own_faults(demands.request_id):
                for attempts in itertools.count(1):
                    try:
                        await self._attempt(demands, body, dialect, relay, scope, receive)
                        break
                    except ToolRefused as refusal:  # by the compiler, so nothing has been sent
                        demands = loosened(demands, refusal, attempts)
        except RailbedError as error:
            await relay.fail(error)

    async def _attempt(
        self,
        demands: Demands,
        body: Json,
        dialect: type[Dialect],
        relay: Relay,
        scope: Scope,
        receive: Receive,
    ) -> None:
        """Generate, judge and relay. It keeps no state, and leaves nothing running if it raises,
        so it can be called again for as long as the relay has sent nothing."""
        # vLLM's app prepares the prompt, and calls `ConstrainedLLM.generate` for the grammar.
        chunks = response_chunks(self._app, scope, to_bytes(body), receive)
        async with attempting(demands) as attempt, aclosing(chunks):
            reader = dialect(attempt, body)
            relay.begin(reader)
            async for chunk in chunks:
                attempt.raise_if_failed()
                if demands.is_constrained and chunk.status == 200:
                    for answer in reader.read(chunk.body, is_stream=chunk.is_stream):
                        with relay.timing_check():
                            spans = await self._final_check.verify(answer, attempt)
                        reader.note(answer, notes_on(answer, attempt, spans))
                    chunk.body = reader.rewritten()
                await relay.send(chunk)
