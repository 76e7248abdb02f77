"""Sending a batch's lines to this replica's own app, where they meet the guard as any request."""

import math
import secrets
from dataclasses import dataclass

import httpx
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.context import BATCH_CALLER
from app.bulk.answers import Answer
from app.bulk.client import Client, Server
from app.callers.caller import Caller
from app.callers.slots import Slots


class LocalClient(Client):
    def __init__(self, door: "Door") -> None:
        super().__init__(Server("http://replica", None, None, math.inf), on_wait=lambda _: None)
        self._door = door

    def transport(self) -> httpx.AsyncBaseTransport:
        return httpx.ASGITransport(self._door, raise_app_exceptions=False)

    def require_final(self, refusal: Answer, model: object) -> None:
        """No gateway or mistyped option stands in between, so each refusal is about its line."""


@dataclass(frozen=True)
class Door:
    """This ASGI app does what Serve's proxy and a key would do for a request."""

    app: ASGIApp
    caller: Caller
    batch_id: str
    turns: Slots

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id = f"{self.batch_id}-{secrets.token_hex(6)}"
        headers = [*scope["headers"], (b"x-request-id", request_id.encode())]
        async with self.turns.hold(self.caller):
            await self.app(
                {**scope, "headers": headers, BATCH_CALLER: self.caller.name}, receive, send
            )
