"""Set-up for Serve's HTTP proxies, named by `RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH`."""

import asyncio

from ray.serve._private import proxy
from ray.serve._private.http_util import MessageQueue
from starlette.types import Message
from uvicorn.config import HTTP_PROTOCOLS

_MOST_UNREAD_BYTES = 2 << 20


def use_h11() -> None:
    """Parse HTTP with h11. uvicorn's default, httptools, drops the body of a request that has
    `Upgrade: h2c`, which Java's HttpClient sends. Serve has no option for the parser."""
    HTTP_PROTOCOLS["auto"] = HTTP_PROTOCOLS["h11"]
    # Operators have this function's name in their environment, so all the set-up is here.
    proxy.MessageQueue = BodyQueue  # type: ignore[attr-defined]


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
