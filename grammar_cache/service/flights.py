"""One piece of work per key, however many callers wait for it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")
Commit = Callable[[], None]


@dataclass
class _Flight(Generic[T]):
    task: asyncio.Future[T]
    waiters: int = 0
    committed: bool = False


class Flights(Generic[T]):
    """Work is cancelled when its last caller leaves, unless it has called `commit`."""

    def __init__(self) -> None:
        self._flights: dict[str, _Flight[T]] = {}

    async def join(self, key: str, work: Callable[[Commit], Awaitable[T]]) -> T:
        flight = self._flights.get(key) or self._launch(key, work)
        flight.waiters += 1
        try:
            return await asyncio.shield(flight.task)
        finally:
            flight.waiters -= 1
            if not flight.waiters and not flight.committed:
                flight.task.cancel()
                self._forget(key, flight)

    def _launch(self, key: str, work: Callable[[Commit], Awaitable[T]]) -> _Flight[T]:
        def commit() -> None:
            flight.committed = True

        def land(task: asyncio.Future[T]) -> None:
            self._forget(key, flight)
            if not task.cancelled():
                task.exception()  # every caller may have left, and asyncio would log it

        flight = self._flights[key] = _Flight(asyncio.ensure_future(work(commit)))
        flight.task.add_done_callback(land)
        return flight

    def _forget(self, key: str, flight: _Flight[T]) -> None:
        if self._flights.get(key) is flight:
            del self._flights[key]
