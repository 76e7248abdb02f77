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
    is_enforced: bool = True
    """A tool that is not enforced takes any arguments."""
    is_strict: bool = False
    """A fault in a strict tool's schema fails the request."""
    is_custom: bool = False
    """A custom tool has one argument, which the caller gets as text."""
    input: Constraint | None = None
    """A custom tool's text must satisfy this."""
    namespace: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def schema(self) -> Mapping[str, Any] | None:
        return self.parameters if self.is_enforced else None


@dataclass(frozen=True)
class Demands:
    limits: Limits
    request_id: str = ""
    format: Constraint | None = None
    """The answer's text must satisfy this."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    """The model may call these tools."""
    must_call: bool = False
    single_call: bool = False
    prefill: str = ""
    """The caller has written this beginning of the formatted answer."""
    narrowing: Mapping[str, Any] = field(default_factory=dict)
    has_parsers: bool = False
    """This is true if the route parses reasoning and calls out of the text."""
    wants_token_ids: bool = False
    may_mend: bool = False
    has_printed_dates: bool = False
    """The messages have a date in digits that is not spelled as `format: date` wants it."""
    options: Answers = field(default_factory=Answers)
    schema_note: str | None = None
    """This text tells the model of the format, in the prompt."""
    quotable: dict[int, str] | None = None
    """Verbatim strings may quote these messages, which are keyed by index."""
    caller: Caller = field(default_factory=Caller)

    @property
    def is_constrained(self) -> bool:
        return self.format is not None or bool(self.tools)

    def read(self, structured_outputs: Mapping[str, Any]) -> Constraint:
        """Return a constraint under this request's narrowing defaults and this server's limits."""
        return self.limits.read_constraint({**structured_outputs, **self.narrowing})

    def constraint_on(self, name: str) -> Constraint | None:
        """Return the constraint on a call of the tool, in the form that the caller gets."""
        tool = self.tools[name]
        if tool.is_custom:
            return tool.input
        return None if tool.schema is None else self.read({"json": tool.schema})
