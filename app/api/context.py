"""The values that the guard passes to a route."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from starlette.types import Scope

from app.callers.admission import Weigh
from app.callers.caller import Caller
from app.stats import RequestStats

_SCOPE_KEY = "railbed.context"
BATCH_CALLER = "railbed.batch_caller"
"""A batch's line has its caller's name under this key of its scope, which no client can set."""


@dataclass(frozen=True)
class RequestContext:
    id: str
    caller: Caller
    stats: RequestStats
    finish_after: Callable[[asyncio.Future[str | None]], None]
    """A background response calls this, to stay admitted and unlogged until the future is done.
    Its result is the code of the error, if there was one."""
    session: str = ""
    weigh: Weigh = lambda size: None
    earlier_items: Sequence[Any] = ()
    """These are the input and the output of the response that `previous_response_id` names."""
    is_background: bool = False

    def attached_to(self, scope: Scope) -> Scope:
        return {**scope, _SCOPE_KEY: self}


def context_of(scope: Scope) -> RequestContext:
    context: RequestContext = scope[_SCOPE_KEY]
    return context
