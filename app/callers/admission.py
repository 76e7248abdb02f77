"""Admission control: how many requests a replica accepts, and which callers get a 429."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace

from app.callers.caller import Caller
from app.callers.slots import Slots
from app.settings import Limits
from grammar_cache.errors import Overloaded

Weigh = Callable[[int], None]
"""This sets how many bytes a request holds, and raises if there is no room for it."""


class _Quota:
    """A full quota still admits a caller who has less than an equal share of it."""

    def __init__(self, limit: int, contents: str) -> None:
        self._limit = limit
        self._contents = contents
        self._counts: Counter[Caller] = Counter()

    def require_room(self, caller: Caller) -> None:
        """Raise if the caller is refused. Low-priority requests never count against other ones."""
        by_name = Counter({caller.name: 0})
        for each, count in self._counts.items():
            if count > 0 and (caller.is_low_priority or not each.is_low_priority):
                by_name[each.name] += count
        has_share = by_name[caller.name] * len(by_name) >= self._limit
        if by_name.total() >= self._limit and has_share:
            whose = f", and {by_name[caller.name]} are yours" if caller.is_isolated else ""
            raise Overloaded(
                f"This replica has its limit of {self._limit} {self._contents}{whose}."
            )

    @contextmanager
    def counting(self, caller: Caller, change: int = 1) -> Iterator[None]:
        self._counts[caller] += change
        try:
            yield
        finally:
            self._counts[caller] -= change


class Admission:
    """Requests that wait for the compiler have a separate quota, so that new grammars cannot
    crowd out cached ones."""

    def __init__(self, limits: Limits, compile_workers: int) -> None:
        self.in_flight = 0
        self._requests = _Quota(limits.admitted_requests, "requests in flight")
        self._memory = _Quota(int(limits.requests_memory), "bytes of requests in flight")
        self._compiling = _Quota(limits.waiting_for_compiler, "requests waiting for the compiler")
        self._compiles = Slots(limits.waiting_for_compiler)
        self._compiles_each = max(compile_workers - 1, 1)

    @contextmanager
    def admit(self, caller: Caller) -> Iterator[Weigh]:
        def weigh(size: int) -> None:
            weight.close()  # Its own size never refuses a request, or it could never run.
            self._memory.require_room(caller)
            weight.enter_context(self._memory.counting(caller, size))

        self._requests.require_room(caller)
        self.in_flight += 1
        try:
            with self._requests.counting(caller), ExitStack() as weight:
                yield weigh
        finally:
            self.in_flight -= 1

    @asynccontextmanager
    async def compile_permit(self, caller: Caller) -> AsyncIterator[None]:
        """Let one caller use all compiler workers but one, so that others never wait behind it."""
        self._compiling.require_room(caller)
        limited = replace(caller, max_concurrent=self._compiles_each)
        with self._compiling.counting(caller), self._requests.counting(caller, -1):
            async with self._compiles.hold(limited) if caller.is_isolated else nullcontext():
                yield
