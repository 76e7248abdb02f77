"""Set-up for Serve's HTTP proxies, named by `RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH`."""

import asyncio
import re
from dataclasses import dataclass

from ray.serve._private import proxy
from ray.serve._private.http_util import MessageQueue
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.config import HTTP_PROTOCOLS

import deploy.import_path  # noqa: F401
from app.api.affinity import SESSION_HEADER, session_of

_MOST_UNREAD_BYTES = 2 << 20
_WITH_PROMPTS = re.compile("/v1/((chat/)?completions|messages|responses|decisions)$")


def use_h11() -> list[Middleware]:
    """Parse HTTP with h11. uvicorn's default, httptools, drops the body of a request that has
    `Upgrade: h2c`, which Java's HttpClient sends. Serve has no option for the parser."""
    HTTP_PROTOCOLS["auto"] = HTTP_PROTOCOLS["h11"]
    # Operators have this function's name in their environment, so all the set-up is here.
    proxy.MessageQueue = BodyQueue  # type: ignore[attr-defined]
    return [Middleware(DerivedSessions)]


@dataclass
class DerivedSessions:
    """Serve's router sees no body, so this gives it a session where the client has named none."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_prompt = scope.get("method") == "POST" and _WITH_PROMPTS.search(scope["path"])
        if not has_prompt or SESSION_HEADER in Headers(scope=scope):
            await self.app(scope, receive, send)
            return
        unread = [await _first_piece(receive)]
        if not unread[0].get("more_body") and (session := session_of(unread[0].get("body", b""))):
            header = SESSION_HEADER.encode(), session.encode()
            scope = {**scope, "headers": [*scope["headers"], header]}

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self.app(scope, replay, send)


async def _first_piece(receive: Receive) -> Message:
    """Return the whole body as one message, or as much of it as may lie unread."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if not message.get("more_body") or len(body) > _MOST_UNREAD_BYTES:
            return {**message, "body": bytes(body)}
    return message


class BodyQueue(MessageQueue):
    """This stops reading a body while the replica is behind. Serve's own would hold a whole upload
    in memory, and stall the replica by handing it over in one piece."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._unread_bytes, self._is_read = 0, asyncio.Event()

    async def __call__(self, message: Message) -> None:
        await super().__call__(message)
        self._unread_bytes += len(message.get("body", b""))
        if self._unread_bytes > _MOST_UNREAD_BYTES and message.get("more_body"):
            self._is_read.clear()
            await self._is_read.wait()

    def get_messages_nowait(self) -> list[Message]:
        self._unread_bytes = 0
        self._is_read.set()
        return super().get_messages_nowait()
