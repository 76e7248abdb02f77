"""One piece of work per key, however many callers wait for it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")
Commit = Callable[[], None]


@dataclass
class _Running(Generic[T]):
    task: asyncio.Future[T]
    waiters: int = 0
    committed: bool = False


class SharedWork(Generic[T]):
    """Work is cancelled when its last caller leaves, unless it has called `commit`."""

    def __init__(self) -> None:
        self._running: dict[str, _Running[T]] = {}

    async def join(self, key: str, work: Callable[[Commit], Awaitable[T]]) -> T:
        running = self._running.get(key) or self._start(key, work)
        running.waiters += 1
        try:
            return await asyncio.shield(running.task)
        finally:
            running.waiters -= 1
            if not running.waiters and not running.committed:
                running.task.cancel()
                self._forget(key, running)

    def _start(self, key: str, work: Callable[[Commit], Awaitable[T]]) -> _Running[T]:
        def commit() -> None:
            running.committed = True

        def on_done(task: asyncio.Future[T]) -> None:
            self._forget(key, running)
            if not task.cancelled():
                task.exception()  # Every caller may have left, and asyncio would log it.

        running = self._running[key] = _Running(asyncio.ensure_future(work(commit)))
        running.task.add_done_callback(on_done)
        return running

    def _forget(self, key: str, running: _Running[T]) -> None:
        if self._running.get(key) is running:
            del self._running[key]
