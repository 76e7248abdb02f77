"""A fair semaphore: a free slot goes to the waiting caller that holds the fewest."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

from app.callers.caller import Caller

# Low-priority sequences slow down every step, so they get only this share while others run.
_LOW_PRIORITY_SHARE = 1 / 4


@dataclass(eq=False)
class _Claim:
    caller: Caller
    width: int
    arrival: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    def __init__(self, size: int) -> None:
        self.size = size
        self._held: Counter[Caller] = Counter()
        self._by_name: Counter[str] = Counter()
        self._taken = self._taken_low = 0
        self._queues: dict[Caller, deque[_Claim]] = {}
        self._arrivals = count()

    @asynccontextmanager
    async def hold(self, caller: Caller, width: int = 1) -> AsyncIterator[None]:
        """Take `width` slots. A claim that is wider than a limit runs alone under that limit."""
        claim = _Claim(caller, min(width, self.size), next(self._arrivals))
        self._queues.setdefault(caller, deque()).append(claim)
        try:
            self._hand_out()
            await claim.granted.wait()
            yield
        finally:
            if claim.granted.is_set():
                self._count(caller, -claim.width)
            else:
                self._dequeue(claim)
            self._hand_out()

    def _hand_out(self) -> None:
        """Grant claims strictly by rank. If narrow ones could pass, a wide one might starve."""
        while ready := [queue[0] for queue in self._queues.values() if self._is_allowed(queue[0])]:
            claim = min(ready, key=self._rank)
            if not self._has_room(claim):
                return
            self._dequeue(claim)
            self._count(claim.caller, claim.width)
            claim.granted.set()

    def _has_room(self, claim: _Claim) -> bool:
        return self._taken + claim.width <= self.size

    def _rank(self, claim: _Claim) -> tuple[bool, int, int]:
        return claim.caller.is_low_priority, self._by_name[claim.caller.name], claim.arrival

    def _is_allowed(self, claim: _Claim) -> bool:
        caller, running = claim.caller, self._by_name[claim.caller.name]
        if running and caller.max_concurrent and running + claim.width > caller.max_concurrent:
            return False
        must_yield = caller.is_low_priority and self._taken > self._taken_low
        return not (must_yield and self._taken_low >= self.size * _LOW_PRIORITY_SHARE)

    def _count(self, caller: Caller, change: int) -> None:
        self._held[caller] += change
        self._by_name[caller.name] += change
        self._taken += change
        self._taken_low += change * caller.is_low_priority

    def _dequeue(self, claim: _Claim) -> None:
        queue = self._queues[claim.caller]
        queue.remove(claim)
        if not queue:
            del self._queues[claim.caller]


class EngineSlots(Slots):
    """A caller with less than an equal share gets a slot even when all are taken, since the engine
    makes room for it. Low-priority sequences never count against other ones."""

    def _has_room(self, claim: _Claim) -> bool:
        caller = claim.caller
        if self._taken < self.size or caller.is_low_priority:
            return self._taken < self.size
        rivals = {caller, *(each for each in +self._held if not each.is_low_priority)}
        return self._held[caller] * len(rivals) < self.size
