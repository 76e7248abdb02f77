"""A semaphore with a fair queue."""

import asyncio
from collections.abc import Callable, Hashable
from itertools import count, cycle
from weakref import WeakValueDictionary


class Lane:
    """Only one job of each owner is queued at a time, so that no owner can starve the others."""

    def __init__(self, size: int, *, from_both_ends: bool = False) -> None:
        """With `from_both_ends`, every other slot goes to the newest job, which skips a backlog."""
        self.waiting = 0
        self._free = size
        self._tickets = count()
        self._queue: dict[int, asyncio.Future[None]] = {}
        ends: list[Callable[[dict[int, asyncio.Future[None]]], int]] = [min, max]
        self._ends = cycle(ends if from_both_ends else ends[:1])
        self._owner_locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def enter(self, owner: Hashable) -> None:
        if self._free and not self.waiting:
            self._free -= 1
            return
        ticket, slot = next(self._tickets), asyncio.get_running_loop().create_future()
        self.waiting += 1
        try:
            async with self._owner_locks.setdefault(owner, asyncio.Lock()):
                self._queue[ticket] = slot
                self._admit()
                await slot
        except asyncio.CancelledError:
            if slot.done() and not slot.cancelled():
                self.leave()
            raise
        finally:
            self.waiting -= 1
            self._queue.pop(ticket, None)

    def leave(self) -> None:
        self._free += 1
        self._admit()

    def _admit(self) -> None:
        while self._free and self._queue:
            slot = self._queue.pop(next(self._ends)(self._queue))
            if not slot.cancelled():
                self._free -= 1
                slot.set_result(None)
