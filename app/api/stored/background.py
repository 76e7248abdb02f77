"""Background responses: streams that the replica reads itself, and that clients may follow."""

import asyncio
import time
from bisect import bisect
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import replace

from app.api.connection import Chunk
from app.api.stored.events import LAST_EVENTS, read_event, split_events, write_event
from app.api.stored.history import Turn
from app.api.wire import Json, error_object
from app.errors import StoreUnavailable, own_faults
from app.store.responses import Responses, StoredResponse
from grammar_cache.errors import RailbedError

_BEAT_S = 2
_POLL_S = 0.5
_LAST_EVENT_OF = {"failed": "response.failed", "cancelled": "response.incomplete"}


class Run:
    def __init__(self, turn: Turn, first: Chunk, *, keeps_events: bool) -> None:
        self.responses, self._shown, self._keeps_events = turn.responses, turn.shown, keeps_events
        self.events: list[Json] = []
        self.changed = asyncio.Event()
        self._take(first)
        self.stored = StoredResponse(self.events[0]["response"], turn.items)
        """This stays as it began. The response's end is read from the store, by everyone."""
        self.id: str = self.stored.response["id"]

    async def read(self, chunks: AsyncGenerator[Chunk, None]) -> str | None:
        """Store the stream's end, and return the code of its error, if any."""
        ending, code = self.stored.failed("server_error", "The stream broke off."), None
        try:
            with own_faults(self.id):
                async with aclosing(chunks):
                    async for chunk in chunks:
                        if response := self._take(chunk):
                            ending = replace(self.stored, response=response)
        except RailbedError as error:
            ending, code = self.stored.failed(error.code, str(error)), error.code
        with suppress(StoreUnavailable):  # Readers will find it silent, and mark it as failed.
            events = self.events if self._keeps_events else []
            await self.responses.end(replace(ending, events=events))
        return code

    def _take(self, chunk: Chunk) -> Json | None:
        """Keep a chunk's events for followers, and return the finished response if it is there."""
        for kind, text in split_events(chunk.body):
            event = read_event(text)
            if "response" in event:
                event["response"] |= self._shown
            if kind in LAST_EVENTS:
                return dict(event["response"])
            # An attempt that is made again repeats the first events.
            if kind != "error" and (not self.events or _number(event) > _number(self.events[-1])):
                self.events.append(event)
        self.notify()
        return None

    def notify(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


class Backgrounds:
    """These are the runs of one replica."""

    def __init__(self, keep_alive_s: float = 0) -> None:
        self._keep_alive_s = keep_alive_s or float("inf")
        self._runs: dict[tuple[str, str], tuple[Run, asyncio.Task[str | None]]] = {}

    def start(self, run: Run, chunks: AsyncGenerator[Chunk, None]) -> asyncio.Task[str | None]:
        reading = asyncio.create_task(run.read(chunks))
        self._runs[run.responses.owner, run.id] = run, reading
        return asyncio.create_task(self._watch(run, reading))

    async def stop(self, responses: Responses, response_id: str) -> None:
        """Stop a run at once if it is this replica's. Another replica learns it from the store."""
        if found := self._runs.get((responses.owner, response_id)):
            found[1].cancel()
            await asyncio.wait([found[1]])

    async def _watch(self, run: Run, reading: asyncio.Task[str | None]) -> str | None:
        """Show that the run is alive, until it ends or any replica cancels it."""
        while not (await asyncio.wait([reading], timeout=_BEAT_S))[0]:
            with suppress(StoreUnavailable):
                if await run.responses.has_ended(run.id):
                    reading.cancel()
                else:
                    await run.responses.put(run.stored)
        self._runs.pop((run.responses.owner, run.id), None)
        run.notify()
        return None if reading.cancelled() else reading.result()

    async def follow(
        self, responses: Responses, response_id: str, after: int, request_id: str
    ) -> AsyncIterator[bytes]:
        """Yield the events after this number. Those of another replica's run come when it ends."""
        written_at = time.monotonic()
        try:
            while True:
                run, _ = self._runs.get((responses.owner, response_id), (None, None))
                changed = run.changed if run else asyncio.Event()
                stored = run.stored if run else await responses.require(response_id)
                events = (run.events if run else stored.events) or [_first_event(stored)]
                if new := events[bisect(events, after, key=_number) :]:
                    after, written_at = _number(new[-1]), time.monotonic()
                    yield b"".join(map(write_event, new))
                if not stored.is_running:
                    kind = _LAST_EVENT_OF.get(stored.response["status"], "response.completed")
                    last = {"type": kind, "response": stored.response}
                    break
                if time.monotonic() - written_at > self._keep_alive_s:
                    written_at = time.monotonic()
                    yield b": keep-alive\n\n"
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_S):
                        await changed.wait()
        except RailbedError as error:
            described = error_object(error, request_id)
            last = {**described, "type": "error", "error": described}
        yield write_event(last | {"sequence_number": after + 1})


def _number(event: Json) -> int:
    return int(event["sequence_number"])


def _first_event(stored: StoredResponse) -> Json:
    begun: Json = stored.response | {"status": "in_progress", "output": [], "error": None}
    return {"type": "response.created", "sequence_number": 0, "response": begun}
