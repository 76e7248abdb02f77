"""A number of places, for which waiting jobs take turns."""

import asyncio
from collections.abc import Hashable
from weakref import WeakValueDictionary


class Lane:
    """Only the first of an owner's jobs stands in the line, so its many cannot bury another's."""

    def __init__(self, size: int) -> None:
        self.waiting = 0
        self._places = asyncio.Semaphore(size)
        self._turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def enter(self, owner: Hashable) -> None:
        turn = self._turns.setdefault(owner, asyncio.Lock())
        self.waiting += 1
        try:
            async with turn:
                await self._places.acquire()
        finally:
            self.waiting -= 1

    def leave(self) -> None:
        self._places.release()
