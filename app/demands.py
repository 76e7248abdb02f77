"""What a request asks for, read once from its body."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from app.settings import Limits
from grammar_cache.constraint import Constraint

Tools = Mapping[str, Mapping[str, Any] | None]
"""Each tool that may be called, and the schema of its arguments, or None where they are free."""


@dataclass(frozen=True)
class Demands:
    limits: Limits
    request_id: str = ""
    format: Constraint | None = None
    """What the answer's text must satisfy."""
    tools: Tools = field(default_factory=dict)
    must_call: bool = False
    narrowing: Mapping[str, Any] = field(default_factory=dict)
    has_parsers: bool = False
    """Whether the route takes reasoning and calls out of the text."""
    wants_token_ids: bool = False

    @property
    def is_constrained(self) -> bool:
        return self.format is not None or bool(self.tools)

    def read(self, structured_outputs: Mapping[str, Any]) -> Constraint:
        """A constraint under this request's narrowing defaults and this server's limits."""
        return self.limits.read_constraint({**structured_outputs, **self.narrowing})
