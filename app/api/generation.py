"""The way of a request that generates."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.bounds import read_json
from app.api.connection import response_chunks
from app.api.dialects import DIALECTS, Dialect
from app.api.dialects.responses import Responses
from app.api.final_check import FinalCheck
from app.api.history import mark_prefill, mend_text, restate_history
from app.api.isolation import isolate
from app.api.lenient_tools import loosened
from app.api.near_misses import refuse_near_misses
from app.api.notes import notes_on
from app.api.reading import read_request
from app.api.relay import Relay
from app.api.unsupported import refuse_unsupported
from app.api.visit import Visit, caller_of, visit_of
from app.api.wire import Json, route_path, to_bytes
from app.attempt import attempting
from app.callers.caller import Caller
from app.demands import Demands
from app.engine.client.stored_responses import StoredResponses
from app.errors import InvalidRequest, own_faults
from app.families.blame import ToolRefused
from app.settings import ReplicaSettings
from grammar_cache.errors import RailbedError


def read_and_restate(
    body: Json,
    dialect: type[Dialect],
    settings: ReplicaSettings,
    stored: StoredResponses,
    request_id: str,
    caller: Caller,
) -> Demands:
    """Return what the request asks for, and leave `body` as vLLM is to get it."""
    try:
        refuse_near_misses(body)
        mend_text(body)
        mark_prefill(body, dialect)
        demands = read_request(body, dialect, settings.limits, request_id, settings.answers, caller)
        refuse_unsupported(body, dialect, has_tool_server=bool(settings.engine.get("tool_server")))
        isolate(body, dialect, caller)
        restate_history(body, dialect, stored)
    except RecursionError:
        raise InvalidRequest("The request body is nested too deeply.") from None
    return demands


class Generation:
    """Sits behind the guard, which has read the body whole and answers errors raised from here."""

    def __init__(
        self,
        app: ASGIApp,
        settings: ReplicaSettings,
        require_engine: Callable[[], None],
        final_check: FinalCheck,
        stored: StoredResponses | None = None,
        keep_alive_s: float = 0,
    ) -> None:
        self._require_engine = require_engine
        self._app = app
        self._settings = settings
        self._final_check = final_check
        self._stored = StoredResponses() if stored is None else stored
        self._keep_alive_s = keep_alive_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (dialect := DIALECTS.get(route_path(scope))) is None:
            await self._app(scope, receive, send)
            return
        self._require_engine()
        began, visit = time.perf_counter(), visit_of(scope)
        body = read_json((await receive())["body"], self._settings.limits)
        demands = read_and_restate(
            body, dialect, self._settings, self._stored, visit.id, caller_of(scope)
        )
        relay = Relay(send, visit, read_ms=(time.perf_counter() - began) * 1e3)
        has_events = dialect.has_events and body.get("stream") is True
        with self._stored_response(body, dialect, visit):
            try:
                with own_faults(visit.id), relay.keeping_alive(self._keep_alive_s * has_events):
                    for attempts in itertools.count(1):
                        try:
                            await self._attempt(demands, body, dialect, relay, scope, receive)
                            break
                        except ToolRefused as refusal:  # The compiler refuses before any output.
                            demands = loosened(demands, refusal, attempts)
            except RailbedError as error:
                self._stored.settle(_response_id(body, dialect), "failed")
                await relay.fail(error)

    @contextmanager
    def _stored_response(self, body: Json, dialect: type[Dialect], visit: Visit) -> Iterator[None]:
        """Fail a response that is left unchecked, and keep a background one admitted to its end."""
        response_id = _response_id(body, dialect)
        is_background = response_id and body.get("background")
        admitted = visit.until_finished.pop_all() if is_background else None
        try:
            yield
        finally:
            self._stored.settle(response_id, "failed")
            if admitted and (task := self._stored.background_tasks.get(str(response_id))):
                task.add_done_callback(lambda _: admitted.close())
            elif admitted:
                admitted.close()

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
        # vLLM's app prepares the prompt, and calls `Generator.generate` for the grammar.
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
                        self._stored.settle(_response_id(body, dialect), "completed")
                    chunk.body = reader.rewritten()
                await relay.send(chunk)


def _response_id(body: Json, dialect: type[Dialect]) -> str | None:
    return str(body["request_id"]) if dialect is Responses else None
