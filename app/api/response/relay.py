"""Carrying vLLM's response to the client.

The response is buffered until the engine's first output, so that an earlier error is an HTTP status
even in a stream. Only a keep-alive comment or a background response opens it sooner.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

from starlette.datastructures import MutableHeaders
from starlette.types import Send

from app.api.connection import Chunk
from app.api.dialects import Dialect
from app.api.wire import error_response
from app.demands import Demands
from app.errors import InvalidRequest
from app.stats import RequestStats
from grammar_cache.artifact import Artifact
from grammar_cache.errors import RailbedError
from grammar_cache.service.client import Resolved

# Proxies take a few kilobytes of headers.
_MAX_SHOWN_WARNINGS = 4
_KEEP_ALIVE = Chunk(
    200, [(b"content-type", b"text/event-stream; charset=utf-8")], b": keep-alive\n\n", False
)


class Relay:
    _reader: Dialect

    def __init__(self, send: Send, read_ms: float, *, opens_at_once: bool = False) -> None:
        self._send = send
        self._opens_at_once = opens_at_once
        self._read_ms = read_ms
        self._buffered = b""
        self._opened = False
        self._ended = False
        self._writing = asyncio.Lock()
        self._written_at = time.monotonic()

    def begin(self, reader: Dialect) -> None:
        """Start relaying an attempt, and drop whatever an earlier one left unsent."""
        self._reader = reader
        self._buffered = b""

    @asynccontextmanager
    async def sending_errors(self) -> AsyncIterator[None]:
        """Send an error as a status, or as an event in an open stream. The guard then logs it."""
        try:
            yield
        except RailbedError as error:
            reader = self._reader
            response = error_response(error, reader.error_data(error))
            body = reader.error_event(error) if self._opened else bytes(response.body)
            await self._write(Chunk(response.status_code, response.raw_headers, body, is_last=True))
            raise

    @contextmanager
    def keeping_alive(self, interval_s: float) -> Iterator[None]:
        """Send a comment whenever the stream has been silent for the interval, unless that is 0."""
        task = asyncio.create_task(self._keep_alive(interval_s)) if interval_s > 0 else None
        try:
            yield
        finally:
            if task is not None:
                task.cancel()

    async def _keep_alive(self, interval_s: float) -> None:
        while not self._ended:
            if (wait_s := self._written_at + interval_s - time.monotonic()) > 0:
                await asyncio.sleep(wait_s)
            else:
                await asyncio.shield(self._write(_KEEP_ALIVE))

    async def send(self, chunk: Chunk) -> None:
        if self._opened and chunk.status != 200:  # A keep-alive has sent the status already.
            kind = InvalidRequest if chunk.status < 500 else RailbedError
            raise kind(json.loads(chunk.body)["error"]["message"])
        self._buffered += chunk.body
        if self._reader.attempt.started or chunk.is_last or self._opens_at_once:
            body, self._buffered = self._buffered, b""
            await self._write(replace(chunk, body=body))

    async def _write(self, chunk: Chunk) -> None:
        if self._ended:
            return
        is_first, self._opened, self._ended = not self._opened, True, chunk.is_last
        self._written_at = time.monotonic()
        async with self._writing:
            if is_first:
                start = {"status": chunk.status, "headers": self._headers(chunk).raw}
                await self._send({"type": "http.response.start", **start})
            part = {"body": chunk.body, "more_body": not chunk.is_last}
            await self._send({"type": "http.response.body", **part})

    def _headers(self, chunk: Chunk) -> MutableHeaders:
        attempt, headers = self._reader.attempt, MutableHeaders(raw=list(chunk.headers))
        if attempt.grammar is not None:
            headers.update(grammar_headers(attempt.stats, self._read_ms))
            headers.update(warning_headers(attempt.demands, attempt.grammar))
        if not chunk.is_stream:
            headers["content-length"] = str(len(chunk.body))
            if attempt.stats.forward_passes:
                headers["X-Forward-Passes"] = str(attempt.stats.forward_passes)
        return headers


def grammar_headers(stats: RequestStats, read_ms: float | None = None) -> dict[str, str]:
    grammar = stats.grammar
    assert grammar is not None
    times_ms = {"read": read_ms, "grammar": stats.grammar_ms, "check": stats.check_ms}
    timings = ", ".join(f"{name};dur={ms:.2f}" for name, ms in times_ms.items() if ms is not None)
    return {"X-Grammar-Id": grammar.key, "X-Grammar-Cache": grammar.tier, "Server-Timing": timings}


def warning_headers(demands: Demands, grammar: Resolved) -> dict[str, str]:
    corrected = [
        f"{tool.name}: {text}" for tool in demands.tools.values() for text in tool.warnings
    ]
    found = Artifact.decode(grammar.artifact).warnings
    headers = {"X-Grammar-Warnings": str(len(corrected) + len(found))} if corrected or found else {}
    if of_tools := corrected + [each.message for each in found if each.tool is not None]:
        shown = [warning[:160] for warning in of_tools[:_MAX_SHOWN_WARNINGS]]
        headers["X-Tool-Warnings"] = json.dumps(shown)
    return headers
