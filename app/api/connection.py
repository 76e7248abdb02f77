"""Calling the next ASGI app with a body that has already been read."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# The time that vLLM gets to notice a disconnect, before its task is cancelled too.
_GRACE_S = 0.1


@dataclass
class Chunk:
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    is_last: bool

    @property
    def is_stream(self) -> bool:
        return "content-length" not in Headers(raw=self.headers)


def replaying(body: bytes, receive: Receive) -> Receive:
    unread = [body]

    async def replay() -> Message:
        return {"type": "http.request", "body": unread.pop()} if unread else await receive()

    return replay


async def call_with_body(
    app: ASGIApp, scope: Scope, body: bytes, receive: Receive, send: Send
) -> None:
    """Call the app, and tell it when the client has gone.

    Serve signals a timeout or a disconnect by cancelling the task. vLLM's handlers run in tasks of
    their own, which stop only for `http.disconnect`.
    """
    gone = asyncio.ensure_future(receive())

    async def disconnect() -> Message:
        await asyncio.wait([gone])
        return {"type": "http.disconnect"}

    call = asyncio.ensure_future(app(scope, replaying(body, disconnect), send))
    try:
        await asyncio.wait([call, gone], return_when=asyncio.FIRST_COMPLETED)
    finally:
        gone.cancel()
        if not call.done():
            asyncio.get_running_loop().call_later(_GRACE_S, call.cancel)
            call.add_done_callback(lambda task: task.cancelled() or task.exception())
    if call.done():
        call.result()


async def response_chunks(
    app: ASGIApp, scope: Scope, body: bytes, receive: Receive
) -> AsyncGenerator[Chunk, None]:
    """Yield the app's response. The app waits at each chunk, and is cancelled on an early exit."""
    messages: asyncio.Queue[Message | None] = asyncio.Queue()

    async def send(message: Message) -> None:
        messages.put_nowait(message)
        await messages.join()

    call = asyncio.ensure_future(app(scope, replaying(body, receive), send))
    call.add_done_callback(lambda _: messages.put_nowait(None))
    try:
        while (message := await messages.get()) is not None:
            if message["type"] == "http.response.start":
                status, headers = message["status"], message["headers"]
            else:
                yield Chunk(status, headers, message.get("body", b""), not message.get("more_body"))
            messages.task_done()
        call.result()
    finally:
        call.cancel()
        await asyncio.gather(call, return_exceptions=True)
