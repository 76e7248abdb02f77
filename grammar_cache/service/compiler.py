"""The compiler. It tries memory, then disk, then compiles once per key in a killable worker."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from grammar_cache.artifact import Artifact
from grammar_cache.errors import (
    CompilerUnavailable,
    Failure,
    InternalError,
    Overloaded,
    RailbedError,
)
from grammar_cache.service.disk import DiskCache, default_cache_dir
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
    UnknownVocabulary,
)
from grammar_cache.service.metrics import CompilerMetrics
from grammar_cache.service.settings import CompilerSettings
from grammar_cache.service.shared_work import Commit, SharedWork
from grammar_cache.service.workers.messages import Compile, Compiled, Judged, Setup
from grammar_cache.service.workers.pool import WorkerPool
from grammar_cache.service.workers.process import Template
from grammar_cache.vocabulary import Vocabulary

logger = logging.getLogger("railbed")

# While one model replaces another, replicas of both are running.
_MAX_VOCABULARIES = 2


class _NotRegistered(Exception):
    pass


class Compiler:
    """Build it on the event loop that will serve it."""

    def __init__(self, settings: CompilerSettings) -> None:
        self._settings = settings
        self._memory = MemoryCache(settings.memory_cache, settings.remember_failures_s)
        self._disk = DiskCache(settings.cache_dir or default_cache_dir(), settings.disk_cache)
        self._fetches: SharedWork[Fetched] = SharedWork()
        self._pools: dict[str, WorkerPool] = {}
        self._first_template: Template | None = Template("compiling")
        self._has_started = asyncio.Event()
        self._jobs = 0
        self._metrics = CompilerMetrics()
        self._loop = asyncio.get_running_loop()
        self._loop.run_in_executor(None, self._disk.trim)

    async def warm_up(self) -> None:
        """Call this before any message. The compiler that this one replaces serves meanwhile."""
        if self._first_template:
            await self._first_template.imported()

    async def handle(self, message: bytes) -> bytes:
        reply: Reply
        try:
            reply = await self._dispatch(msgspec.msgpack.decode(message, type=Request))
        except _NotRegistered:
            reply = UnknownVocabulary()
        except RailbedError as error:
            reply = Failure.of(error)
        except Exception as error:
            reply = Failure.of(InternalError.of(error))
        return msgspec.msgpack.encode(reply)

    def report(self) -> None:
        """Ray drops a gauge that is not set again, so call this every few seconds."""
        self._metrics.queue_depth.set(self._jobs)
        self._metrics.cache_bytes.set(self._memory.size_bytes, {"tier": "actor"})
        self._metrics.cache_bytes.set(self._disk.size_bytes, {"tier": "disk"})

    def close(self) -> None:
        if self._first_template:
            self._first_template.kill()
        for pool in self._pools.values():
            pool.close()

    async def _dispatch(self, request: Request) -> Reply:
        match request:
            case Fetch(key=key):
                if artifact := self._memory.get(key):
                    return Fetched(artifact, "actor")
                return await self._fetches.join(key, lambda commit: self._load(request, commit))
            case Judge(digest, job):
                with self._place_in_queue():
                    return await self._pool(digest).run(job, Judged)
            case Register(vocabulary, wait):
                pool = self._pools.get(vocabulary.digest) or self._start_pool(vocabulary)
                if wait:
                    await pool.ready()
            case Quarantine(key, failure):
                logger.warning("quarantined key=%s", key)
                self._memory.fail(key, failure)
            case Ping():
                # After a restart the compiler counts as down until it can compile.
                await self._has_started.wait()
        return Done()

    async def _load(self, request: Fetch, commit: Commit) -> Fetched:
        if artifact := await asyncio.to_thread(self._disk.get, request.key):
            fetched = Fetched(artifact, "disk")
        else:
            with self._place_in_queue():
                fetched = Fetched(await self._compile(request, commit), "miss")
            # The caller does not wait for the disk.
            self._loop.run_in_executor(None, self._disk.put, request.key, fetched.artifact)
        self._memory.put(request.key, fetched.artifact)
        return fetched

    async def _compile(self, request: Fetch, commit: Commit) -> bytes:
        pool = self._pool(request.digest)
        started_at = None

        def on_start() -> None:
            # From here it runs to its end even if the client leaves: a retry then finds the
            # artifact or the failure, and does not start over.
            nonlocal started_at
            started_at = time.monotonic()
            commit()

        try:
            artifact = (await pool.run(Compile(request.constraint), Compiled, on_start)).artifact
        except RailbedError as error:
            if error.status == 400:
                self._memory.fail(request.key, Failure.of(error))
            self._record(request.key, error.code, started_at, 0)
            raise
        made = Artifact.decode(artifact)
        if made.key != request.key:  # This happens in the middle of an upgrade.
            raise CompilerUnavailable("The compiler runs another version than this replica.")
        self._record(request.key, made.engine, started_at, len(artifact))
        return artifact

    def _record(self, key: str, outcome: str, started_at: float | None, size: int) -> None:
        if started_at is None:
            return
        seconds = time.monotonic() - started_at
        logger.info("compile key=%s outcome=%s ms=%.1f bytes=%d", key, outcome, seconds * 1e3, size)
        self._metrics.compile_seconds.observe(seconds)
        self._metrics.compiles.inc(tags={"outcome": outcome})

    @contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        if self._jobs >= self._settings.workers + self._settings.max_queued:
            raise Overloaded(f"{self._settings.max_queued} compiles are queued already.")
        self._jobs += 1
        try:
            yield
        finally:
            self._jobs -= 1

    def _pool(self, digest: str) -> WorkerPool:
        if digest not in self._pools:
            raise _NotRegistered
        return self._pools[digest]

    def _start_pool(self, vocabulary: Vocabulary) -> WorkerPool:
        if len(self._pools) >= _MAX_VOCABULARIES:
            self._pools.pop(next(iter(self._pools))).close()
        settings = self._settings
        setup = Setup(vocabulary, int(settings.memory_cap), idle_priority=True)
        template, self._first_template = self._first_template or Template("compiling"), None
        pool = WorkerPool(
            template, setup, settings.workers, settings.deadline_s, "Compiling the constraint"
        )
        self._pools[vocabulary.digest] = pool
        self._starting = asyncio.gather(pool.ready(), return_exceptions=True)
        self._starting.add_done_callback(lambda _: self._has_started.set())
        return pool
