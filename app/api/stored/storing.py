"""The middleware that stores responses. It sees an answer only after the final check."""

import asyncio
import json
import time
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, replace

from pydantic import BaseModel
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.connection import replaying, response_chunks
from app.api.context import context_of
from app.api.request.bounds import read_json
from app.api.stored.background import Backgrounds, Run
from app.api.stored.events import LAST_EVENTS, read_event, split_events, write_event
from app.api.stored.history import Turn, input_items, items_before
from app.api.wire import (
    Json,
    json_response,
    refusing_deep_nesting,
    route_path,
    to_bytes,
    validated,
)
from app.errors import InvalidRequest, StoreUnavailable
from app.settings import Limits
from app.store.objects import Store
from app.store.responses import Responses, StoredResponse

_CREATE, _COUNT = "/v1/responses", "/v1/responses/input_tokens"


class _Asked(BaseModel):
    store: bool | None = None
    background: bool | None = None
    previous_response_id: str | None = None
    stream: bool | None = None
    request_id: str | None = None


@dataclass(eq=False)
class Storing:
    app: ASGIApp
    store: Store
    limits: Limits
    backgrounds: Backgrounds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or route_path(scope) not in (_CREATE, _COUNT):
            await self.app(scope, receive, send)
            return
        context, received = context_of(scope), (await receive())["body"]
        body = read_json(received, self.limits)
        asked = validated(_Asked, body)
        if asked.store or asked.background:
            self.store.require()
        responses = Responses(self.store, self.limits, context.caller.folder)
        earlier = await items_before(asked.previous_response_id, responses)
        shown = {
            "store": self.store.exists and asked.store is not False,
            "background": bool(asked.background),
            "previous_response_id": asked.previous_response_id,
        }
        turn = Turn(responses, [*earlier, *input_items(body)], shown)
        context = replace(context, earlier_items=earlier, is_background=bool(asked.background))
        scope = context.attached_to(scope)
        if route_path(scope) == _COUNT:
            await self.app(scope, replaying(received, receive), send)
        elif asked.background:
            answer = await self._start_in_background(asked, turn, scope, received)
            await answer(scope, receive, send)
        else:
            await self.app(scope, replaying(received, receive), _Keeper(send, asked, turn))

    async def _start_in_background(
        self, asked: _Asked, turn: Turn, scope: Scope, received: bytes
    ) -> Response:
        """Return when the prompt is ready, so that an error in the request is still a status."""
        if asked.store is False:
            raise InvalidRequest("`background` needs `store`.")
        never_disconnect = asyncio.Queue[Message]().get
        chunks = response_chunks(self.app, scope, received, never_disconnect)
        async with AsyncExitStack() as until_started:
            first = await anext(await until_started.enter_async_context(aclosing(chunks)))
            if first.status != 200:
                await anext(chunks, None)  # This raises an error of ours, which the guard sends.
                return Response(first.body, first.status, Headers(raw=first.headers))
            run = Run(turn, first, keeps_events=bool(asked.stream))
            with refusing_deep_nesting():
                await turn.responses.begin(run.stored)
            until_started.pop_all()
        context = context_of(scope)
        context.finish_after(self.backgrounds.start(run, chunks))
        if not asked.stream:
            return json_response(run.stored.response)
        events = self.backgrounds.follow(turn.responses, run.id, -1, context.id)
        return StreamingResponse(events, media_type="text/event-stream")


@dataclass
class _Keeper:
    """This stores a response before the client sees its end, so the next turn always finds it."""

    send: Send
    asked: _Asked
    turn: Turn
    _start: Message | None = None
    _begun: Json | None = None

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            if "content-length" in MutableHeaders(scope=message):
                self._start = message
                return
        elif start := self._start:
            document = json.loads(message["body"])
            if start["status"] == 200:
                message = {**message, "body": to_bytes(await self._kept(document))}
                MutableHeaders(scope=start)["content-length"] = str(len(message["body"]))
            else:
                await self._keep_failure(document["error"])
            await self.send(start)
        else:
            events = [await self._event(*each) for each in split_events(message["body"])]
            message = {**message, "body": b"".join(events)}
        await self.send(message)

    async def _event(self, kind: str, text: bytes) -> bytes:
        if kind == "error":
            await self._keep_failure(read_event(text))
        elif kind in LAST_EVENTS:
            event = read_event(text)
            return write_event(event | {"response": await self._kept(event["response"])})
        elif kind in ("response.created", "response.in_progress"):
            event = read_event(text)
            self._begun = event["response"] | self.turn.shown
            return write_event(event | {"response": self._begun})
        return text

    async def _kept(self, response: Json) -> Json:
        """A failing store costs the answer only if the client has asked for `store` by name."""
        response |= self.turn.shown
        if response["store"]:
            try:
                with refusing_deep_nesting():
                    await self.turn.responses.put(StoredResponse(response, self.turn.items))
            except StoreUnavailable:
                if self.asked.store:
                    raise
                response["store"] = False
        return response

    async def _keep_failure(self, error: Json) -> None:
        """Store a failure without its input, if the client knows the response's id."""
        named = {"id": self.asked.request_id, "object": "response", "created_at": int(time.time())}
        response: Json = self._begun or named | {"output": []} | self.turn.shown
        if response["id"] and response["store"]:
            failed = StoredResponse(response, []).failed(str(error["code"]), error["message"])
            with suppress(StoreUnavailable):
                await self.turn.responses.put(failed)
