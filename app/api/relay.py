"""Carrying vLLM's response to the client.

It is held back until the engine's first output, so that an error before then is an HTTP status
even in a stream. Nothing that finishes an answer is passed on before the final check.
"""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Send

from app.api.dialects import Dialect
from app.api.final_check import FinalCheck
from app.api.wire import error_response
from app.exchange import Exchange
from grammar_cache.errors import RailbedError


class Relay:
    def __init__(self, send: Send, dialect: Dialect, final_check: FinalCheck) -> None:
        self._send = send
        self._dialect = dialect
        self._exchange = dialect.exchange
        self._final_check = final_check
        self._start: Message = {}
        self._is_stream = False
        self._held = b""
        self._opened = False
        self._closed = False

    async def send(self, message: Message) -> None:
        """Raises the exchange's error, which unwinds vLLM's handler and stops its generation."""
        if self._exchange.error:
            raise self._exchange.error
        if message["type"] == "http.response.start":
            self._start = message
            self._is_stream = "content-length" not in Headers(raw=message["headers"])
            return
        is_last = not message.get("more_body")
        try:
            self._held += await self._checked(message.get("body", b""))
        except RailbedError as error:
            self._exchange.error = error
            raise
        if self._exchange.started or is_last:
            chunk, self._held = self._held, b""
            await self._write(chunk, is_last)

    async def fail(self, error: RailbedError) -> None:
        if self._closed:
            return
        if self._opened:
            await self._write(self._dialect.error_event(error), is_last=True)
            return
        response = error_response(error, self._dialect.error_body(error))
        self._start = {"status": response.status_code, "headers": response.raw_headers}
        self._is_stream = False
        await self._write(bytes(response.body), is_last=True)

    async def _checked(self, chunk: bytes) -> bytes:
        exchange = self._exchange
        if self._start["status"] != 200 or not (exchange.format or exchange.tools):
            return chunk
        chunk, answers = self._dialect.read(chunk, is_stream=self._is_stream)
        for answer in answers:
            await self._final_check.verify(answer, exchange)
        return chunk

    async def _write(self, chunk: bytes, is_last: bool) -> None:
        if not self._opened:
            self._opened = True
            headers = MutableHeaders(raw=list(self._start["headers"]))
            headers.update(grammar_headers(self._exchange))
            if not self._is_stream:
                headers["content-length"] = str(len(chunk))
            await self._send({**self._start, "type": "http.response.start", "headers": headers.raw})
        self._closed = is_last
        await self._send({"type": "http.response.body", "body": chunk, "more_body": not is_last})


def grammar_headers(exchange: Exchange) -> dict[str, str]:
    if exchange.grammar is None:
        return {}
    timings = ", ".join(f"{name};dur={ms:.2f}" for name, ms in exchange.timings_ms.items())
    return {
        "X-Grammar-Id": exchange.grammar.key,
        "X-Grammar-Cache": exchange.grammar.tier,
        "Server-Timing": timings,
    }
