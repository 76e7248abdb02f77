"""The middleware that stores responses. It sees an answer only after the final check."""

import asyncio
import json
import time
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.connection import replaying, response_chunks
from app.api.context import context_of
from app.api.request.bounds import read_json
from app.api.stored.background import Backgrounds, Run
from app.api.stored.events import LAST_EVENTS, read_event, split_events, write_event
from app.api.stored.history import input_items, items_before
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

    def shown(self, store: Store) -> Json:
        """Return the fields of the response that vLLM cannot know."""
        fields = {
            "store": store.exists and self.store is not False,
            "background": bool(self.background),
        }
        return fields | {"previous_response_id": self.previous_response_id}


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
        asked, responses = (
            validated(_Asked, body),
            Responses(self.store, self.limits, context.caller.folder),
        )
        earlier = await items_before(asked.previous_response_id, responses)
        items, context = [*earlier, *input_items(body)], replace(context, earlier_items=earlier)
        if asked.store or asked.background:
            self.store.require()
        is_generating = route_path(scope) == _CREATE
        if is_generating and asked.background:
            scope = replace(context, is_background=True).attached_to(scope)
            await self._in_background(asked, responses, items, received, scope, receive, send)
            return
        if is_generating:
            send = _Keeper(send, responses, asked, asked.shown(self.store), items)
        await self.app(context.attached_to(scope), replaying(received, receive), send)

    async def _in_background(
        self,
        asked: _Asked,
        responses: Responses,
        items: list[Any],
        received: bytes,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        """Answer when the prompt is ready, so that an error in the request is still a status."""
        if asked.store is False:
            raise InvalidRequest("`background` needs `store`.")
        context, shown, never = (
            context_of(scope),
            asked.shown(self.store),
            asyncio.Queue[Message]().get,
        )
        chunks = response_chunks(self.app, scope, received, never)
        async with AsyncExitStack() as until_started:
            first = await anext(await until_started.enter_async_context(aclosing(chunks)))
            if first.status != 200:
                await anext(chunks, None)  # This raises an error of ours, which the guard sends.
                refusal = Response(first.body, first.status, Headers(raw=first.headers))
                await refusal(scope, receive, send)
                return
            begun = read_event(first.body)["response"] | shown
            run = Run(responses, StoredResponse(begun, items), shown)
            run.take(first)
            with refusing_deep_nesting():
                await responses.begin(run.stored)
            until_started.pop_all()
        context.finish_after(self.backgrounds.start(run, chunks, keeps_events=bool(asked.stream)))
        events = self.backgrounds.follow(responses, begun["id"], -1, context.id)
        stream = StreamingResponse(events, media_type="text/event-stream")
        await (stream if asked.stream else json_response(begun))(scope, receive, send)


@dataclass
class _Keeper:
    """This stores a response before the client sees its end, so the next turn always finds it."""

    send: Send
    responses: Responses
    asked: _Asked
    shown: Json
    items: list[Any]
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
            self._begun = event["response"] | self.shown
            return write_event(event | {"response": self._begun})
        return text

    async def _kept(self, response: Json) -> Json:
        """A failing store costs the answer only if the client has asked for `store` by name."""
        response |= self.shown
        if response["store"]:
            try:
                with refusing_deep_nesting():
                    await self.responses.put(StoredResponse(response, self.items))
            except StoreUnavailable:
                if self.asked.store:
                    raise
                response["store"] = False
        return response

    async def _keep_failure(self, error: Json) -> None:
        """Store a failure if the client knows the response's id."""
        if self._begun or self.asked.request_id:
            named = {
                "id": self.asked.request_id,
                "object": "response",
                "created_at": int(time.time()),
            }
            begun = StoredResponse(self._begun or named | {"output": []}, self.items)
            with suppress(StoreUnavailable):
                await self._kept(begun.failed(str(error["code"]), error["message"]).response)
