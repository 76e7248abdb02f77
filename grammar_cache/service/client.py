"""How a replica gets a compiled grammar: from its own cache, or else from the compiler."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import msgspec

from grammar_cache.check import SampleVerdict
from grammar_cache.compiler.key import grammar_key
from grammar_cache.constraint import Constraint
from grammar_cache.errors import CompilerUnavailable, Failure, Overloaded, RailbedError
from grammar_cache.service.memory import MemoryCache
from grammar_cache.service.messages import (
    Done,
    Fetch,
    Fetched,
    Judge,
    Ping,
    Quarantine,
    Register,
    Reply,
    Request,
    Tier,
    UnknownVocabulary,
)
from grammar_cache.service.shared_work import SharedWork
from grammar_cache.service.workers.messages import Judged, JudgeSamples
from grammar_cache.vocabulary import Vocabulary

R = TypeVar("R", bound=Reply)
T = TypeVar("T")
Transport = Callable[[bytes], Awaitable[bytes]]
"""A transport sends a message to the compiler, and raises `CompilerUnavailable` if that dies."""
Permit = Callable[[], AbstractAsyncContextManager[object]]
"""A request takes its caller's permit to compile before it calls the compiler, and may wait."""

# A call to a compiler that is down just waits, as a slow compile does. A ping tells them apart.
_PING_EVERY_S = 2.0
_PING_TIMEOUT_S = 5.0


@dataclass(frozen=True)
class Resolved:
    """A request keeps its own reference to the artifact, so a cache eviction cannot affect it."""

    constraint: Constraint
    key: str
    artifact: bytes
    tier: Tier


class GrammarClient:
    def __init__(
        self, transport: Transport, vocabulary: Vocabulary, cache: MemoryCache, max_waiting: int
    ) -> None:
        self.vocabulary = vocabulary
        self.cache = cache
        self.waiting = 0
        self._transport = transport
        self._max_waiting = max_waiting
        self._fetches: SharedWork[Fetched] = SharedWork()
        self._pings: SharedWork[None] = SharedWork()
        self._reports: set[asyncio.Task[None]] = set()

    async def resolve(self, constraint: Constraint, permit: Permit = nullcontext) -> Resolved:
        key = grammar_key(constraint, self.vocabulary.digest)
        if artifact := self.cache.get(key):
            return Resolved(constraint, key, artifact, "replica")
        fetch = partial(self._fetch, Fetch(self.vocabulary.digest, key, constraint))

        async def fetch_with_permit() -> Fetched:
            async with permit():
                return await self._wait(lambda: self._fetches.join(key, lambda _: fetch()))

        fetched = await self._watched(fetch_with_permit())
        return Resolved(constraint, key, fetched.artifact, fetched.tier)

    async def judge(self, grammar: Resolved, samples: list[str]) -> list[SampleVerdict]:
        job = JudgeSamples(grammar.constraint, grammar.artifact, samples)
        request = Judge(self.vocabulary.digest, job)
        return (await self._watched(self._wait(lambda: self._ask(request, Judged)))).verdicts

    async def register(self) -> None:
        """Wait until the compiler has a worker ready, however long that takes."""
        await self._send(Register(self.vocabulary, wait=True))

    def quarantine(self, key: str, error: RailbedError) -> None:
        """Refuse the key here at once, and tell the compiler."""
        self.cache.fail(key, Failure.of(error))

        async def report() -> None:
            with suppress(RailbedError):
                await self._watched(self._ask(Quarantine(key, Failure.of(error)), Done))

        task = asyncio.create_task(report())
        self._reports.add(task)
        task.add_done_callback(self._reports.discard)

    async def _wait(self, call: Callable[[], Awaitable[R]]) -> R:
        if self.waiting >= self._max_waiting:
            raise Overloaded(f"{self._max_waiting} requests are waiting for the compiler already.")
        self.waiting += 1
        try:
            return await call()
        finally:
            self.waiting -= 1

    async def _fetch(self, request: Fetch) -> Fetched:
        if artifact := self.cache.get(request.key):  # It arrived while this request waited.
            return Fetched(artifact, "replica")
        fetched = await self._ask(request, Fetched)
        self.cache.put(request.key, fetched.artifact)
        return fetched

    async def _ask(self, request: Request, expect: type[R]) -> R:
        reply = await self._send(request)
        if isinstance(reply, UnknownVocabulary):
            await self._send(Register(self.vocabulary))
            reply = await self._send(request)
        if isinstance(reply, Failure):
            raise reply.error()
        if not isinstance(reply, expect):
            raise CompilerUnavailable("The grammar compiler is restarting.")
        return reply

    async def _watched(self, call: Awaitable[T]) -> T:
        """Give up on the call once a ping fails. All waiting requests share one series of pings."""
        reply = asyncio.ensure_future(call)
        watch = asyncio.ensure_future(self._pings.join("", lambda _: self._ping_until_silence()))
        try:
            await asyncio.wait([reply, watch], return_when=asyncio.FIRST_COMPLETED)
            if not reply.done():
                raise CompilerUnavailable("The grammar compiler is not answering.")
            return reply.result()
        finally:
            reply.cancel()
            watch.cancel()

    async def _ping_until_silence(self) -> None:
        with suppress(TimeoutError, CompilerUnavailable):
            while True:
                await asyncio.sleep(_PING_EVERY_S)
                async with asyncio.timeout(_PING_TIMEOUT_S):
                    await self._send(Ping())

    async def _send(self, request: Request) -> Reply:
        answer = await self._transport(msgspec.msgpack.encode(request))
        reply: Reply = msgspec.msgpack.decode(answer, type=Reply)
        return reply
