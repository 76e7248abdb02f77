"""/v1/completions and /generate, where no parser stands between the engine and the client."""

from collections.abc import Mapping
from typing import ClassVar

from app.api.dialects.base import Answer, Dialect
from app.api.wire import to_bytes
from grammar_cache.errors import RailbedError


class Completions(Dialect):
    has_parsers = False
    format_field = ""
    _read = 0

    def read(self, chunk: bytes, *, is_stream: bool) -> tuple[bytes, list[Answer]]:
        """The engine's own texts, which spares telling an echoed prompt from the answer."""
        endings = self.attempt.endings
        unread, self._read = endings[self._read :], len(endings)
        return chunk, [Answer(content=ending.text, ending=ending) for ending in unread]


class OutlinesGenerate(Completions):
    own_fields: ClassVar[Mapping[str, str]] = {"regex": "regex", "schema": "json", "cfg": "grammar"}

    def error_event(self, error: RailbedError) -> bytes:
        return to_bytes(self.error_body(error)) + b"\0"
