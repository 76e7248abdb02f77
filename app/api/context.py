"""The values that the guard passes to a route."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from starlette.types import Scope

from app.callers.caller import Caller
from app.stats import RequestStats

_SCOPE_KEY = "railbed.context"


@dataclass(frozen=True)
class RequestContext:
    id: str
    caller: Caller
    stats: RequestStats
    finish_after: Callable[[asyncio.Future[object]], None]
    """A background response calls this, to stay admitted and unlogged until the future is done."""

    def attached_to(self, scope: Scope) -> Scope:
        return {**scope, _SCOPE_KEY: self}


def context_of(scope: Scope) -> RequestContext:
    context: RequestContext = scope[_SCOPE_KEY]
    return context
