"""What a request asks for, read once from its body."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from app.callers.caller import Caller
from app.settings import Answers, Limits
from grammar_cache.constraint import Constraint


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: Mapping[str, Any]
    """The schema of its arguments."""
    is_held: bool = True
    """False where it opts out, so that any arguments do."""
    is_strict: bool = False
    """A fault in its schema then fails the request."""
    is_custom: bool = False
    """The caller gets its one argument as text."""
    input: Constraint | None = None
    """What that text must satisfy."""
    namespace: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def schema(self) -> Mapping[str, Any] | None:
        return self.parameters if self.is_held else None


@dataclass(frozen=True)
class Demands:
    limits: Limits
    request_id: str = ""
    format: Constraint | None = None
    """What the answer's text must satisfy."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    """Those that may be called, by name."""
    must_call: bool = False
    single_call: bool = False
    prefill: str = ""
    """The caller has written this beginning of the formatted answer."""
    narrowing: Mapping[str, Any] = field(default_factory=dict)
    has_parsers: bool = False
    """Whether the route takes reasoning and calls out of the text."""
    wants_token_ids: bool = False
    may_mend: bool = False
    has_printed_dates: bool = False
    """The messages have a date in digits that is not spelled as `format: date` wants it."""
    options: Answers = field(default_factory=Answers)
    schema_note: str | None = None
    """What the prompt is to tell the model of the format."""
    quotable: dict[int, str] | None = None
    """The messages that verbatim strings are pieces of, by number, if there may be any."""
    caller: Caller = field(default_factory=Caller)

    @property
    def is_constrained(self) -> bool:
        return self.format is not None or bool(self.tools)

    def read(self, structured_outputs: Mapping[str, Any]) -> Constraint:
        """A constraint under this request's narrowing defaults and this server's limits."""
        return self.limits.read_constraint({**structured_outputs, **self.narrowing})

    def constraint_on(self, name: str) -> Constraint | None:
        """Of a call of that tool, as the caller gets it."""
        tool = self.tools[name]
        if tool.is_custom:
            return tool.input
        return None if tool.schema is None else self.read({"json": tool.schema})
