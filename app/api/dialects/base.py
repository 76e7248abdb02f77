"""The interface of a dialect."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from app.api.wire import Json, error_object, to_bytes
from app.attempt import Attempt, Ending
from grammar_cache.errors import RailbedError


class Declaration(NamedTuple):
    """A declaration is a tool as the request gives it."""

    name: str
    parameters: Any = None
    strict: Any = None
    is_custom: bool = False
    input: Json | None = None
    """A custom tool's text must satisfy this `structured_outputs` object."""
    namespace: str | None = None
    """The tool's name begins with its namespace."""


@dataclass
class Call:
    name: str = ""
    """The name is empty if the call was cut off."""
    arguments: str | None = ""
    """A custom tool has its text here, and a tool that vLLM runs has None."""


@dataclass
class Answer:
    """An answer is one choice as the client gets it, after vLLM's parsers."""

    index: int = 0
    content: str = ""
    calls: dict[int, Call] = field(default_factory=dict)
    ending: Ending | None = None
    """The ending is given where several prompts make the index ambiguous."""
    holder: Json | None = None
    """This part of the response gets the answer's `railbed` object."""


class Dialect:
    """The static methods read a request, and an instance reads one response."""

    has_parsers: ClassVar[bool] = True
    generates: ClassVar[bool] = True
    has_events: ClassVar[bool] = True
    """This is true if the route's streams are server-sent events."""
    format_field: ClassVar[str] = "response_format"
    own_fields: ClassVar[Mapping[str, str]] = {}
    """Only this route has these constraint fields. Each maps to its kind of constraint."""

    def __init__(self, attempt: Attempt, request: Json) -> None:
        self.attempt = attempt
        self.request = request
        self.edited = False
        """A subclass sets this when it has changed the chunk's document."""
        self._chunk = b""
        self._document: Json = {}
        self._around = (b"", b"")

    @staticmethod
    def with_all_tools(body: Json) -> Json:
        """Return a body whose `tools` has every tool, with all that defines it."""
        return body

    @staticmethod
    def with_tools_restated(body: Json) -> Json:
        """Return a body in which the tools that vLLM does not know are functions."""
        return body

    @staticmethod
    def tools(body: Json) -> Iterator[Declaration]:
        """Yield the tools that may be called. A malformed one is left for vLLM to refuse."""
        return iter(())

    def read_whole(self, response: Json) -> list[Answer]:
        raise NotImplementedError

    def read_event(self, event: Json) -> list[Answer]:
        """Return the answers that this event finishes, or the call that it announces as done."""
        return self.read_whole(event)

    def read(self, chunk: bytes, *, is_stream: bool) -> list[Answer]:
        """Return the answers in a chunk. vLLM sends one event a chunk."""
        self._chunk, self.edited = chunk, False
        head, marker, data = chunk.partition(b"data: ") if is_stream else (b"", b"", chunk)
        if not data.startswith(b"{"):
            return []
        document = self._document = json.loads(data)
        self._around = (head + marker, b"\n\n" if is_stream else b"")
        self._count_discarded(document.get("response", document).get("usage") or {})
        return self.read_event(document) if is_stream else self.read_whole(document)

    def note(self, answer: Answer, notes: Json) -> None:
        if notes and answer.holder is not None:
            answer.holder["railbed"] = notes
            self.edited = True

    def rewritten(self) -> bytes:
        """Return the last chunk, as it is to be sent."""
        return to_bytes(self._document).join(self._around) if self.edited else self._chunk

    def _count_discarded(self, usage: Json) -> None:
        """Add the tokens that repairs discarded, which vLLM has not counted."""
        if usage and (count := sum(end.steering.discarded_tokens for end in self.attempt.endings)):
            for name in usage.keys() & {"completion_tokens", "output_tokens", "total_tokens"}:
                usage[name] += count
            self.edited = True

    @classmethod
    def error_body(cls, error: RailbedError, request_id: str) -> Json:
        return {"error": error_object(error, request_id)}

    @classmethod
    def restated_error(cls, error: Json, status: int, request_id: str) -> Json:
        """Return the body for an error that vLLM has answered itself."""
        return {"error": error | {"request_id": request_id}}

    def error_data(self, error: RailbedError) -> bytes:
        return to_bytes(self.error_body(error, self.attempt.demands.request_id))

    def error_event(self, error: RailbedError) -> bytes:
        return b"data: " + self.error_data(error) + b"\n\ndata: [DONE]\n\n"
