"""What the HTTP layer and the engine layer know about one request.

vLLM's own app stands between the two, so they meet through a context variable.
"""

from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from app.settings import Limits
from grammar_cache.constraint import Constraint, read_constraint
from grammar_cache.errors import RailbedError
from grammar_cache.service.client import Resolved


@dataclass(frozen=True)
class Ending:
    """One finished sequence, before any parser has seen it."""

    index: int
    text: str
    ran_out_of_tokens: bool
    by_stop_string: bool


@dataclass
class Exchange:
    limits: Limits

    # Read from the request.
    format: Constraint | None = None
    """What the answer's text must satisfy."""
    narrowing: dict[str, Any] = field(default_factory=dict)
    must_call: bool = False
    has_parsers: bool = False
    wants_token_ids: bool = False

    # Learnt on the way through vLLM.
    tools: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    """Each tool's schema, or None where it opted out."""
    grammar: Resolved | None = None
    started: bool = False
    endings: list[Ending] = field(default_factory=list)
    call_was_cut: bool = False
    error: RailbedError | None = None
    timings_ms: dict[str, float] = field(default_factory=dict)
    generations: list[AsyncGenerator[Any, None]] = field(default_factory=list)

    async def stop_generating(self) -> None:
        """When one choice fails in a stream, vLLM's handler drops the others without an abort."""
        for generation in self.generations:
            with suppress(RuntimeError):  # it is running, and will see the error by itself
                await generation.aclose()

    def read(self, structured_outputs: Mapping[str, Any]) -> Constraint:
        """A constraint under this request's narrowing defaults and this server's limits."""
        return read_constraint(
            {**structured_outputs, **self.narrowing},
            max_bytes=self.limits.constraint_size,
            max_depth=self.limits.constraint_depth,
        )

    def ending(self, index: int) -> Ending | None:
        return next((end for end in reversed(self.endings) if end.index == index), None)

    def ran_out_of_tokens(self, index: int) -> bool:
        return (ending := self.ending(index)) is not None and ending.ran_out_of_tokens


current_exchange: ContextVar[Exchange] = ContextVar("exchange")
