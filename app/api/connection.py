"""Handing a body that has been read to the next app, and telling it when the client has gone."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# The time that vLLM gets to notice a disconnect, before its task is cancelled too.
_GRACE_S = 0.1


def replaying(body: bytes, receive: Receive) -> Receive:
    unread = [body]

    async def replay() -> Message:
        return {"type": "http.request", "body": unread.pop()} if unread else await receive()

    return replay


async def call_with_body(
    app: ASGIApp, scope: Scope, body: bytes, receive: Receive, send: Send
) -> None:
    """Serve signals a timeout or a disconnect by cancelling the task. vLLM's handlers run in tasks
    of their own, which would go on generating: they stop only for `http.disconnect`."""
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
