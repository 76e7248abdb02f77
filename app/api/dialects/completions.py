"""/v1/completions and /generate, where no parser stands between the engine and the client."""

import json
from collections.abc import Mapping
from typing import ClassVar

from app.api.dialects.base import Answer, Dialect
from app.api.wire import Json, to_bytes
from app.attempt import Attempt
from grammar_cache.errors import RailbedError


class Completions(Dialect):
    has_parsers = False
    format_field = ""

    def __init__(self, attempt: Attempt, request: Json) -> None:
        super().__init__(attempt, request)
        self._read = 0
        self._notes: dict[int, Json] = {}
        self._finished: list[Json] = []

    def read(self, chunk: bytes, *, is_stream: bool) -> list[Answer]:
        """Return the engine's own texts, which never contain an echoed prompt."""
        self._finished = []
        super().read(chunk, is_stream=is_stream)
        endings = self.attempt.endings
        unread, self._read = endings[self._read :], len(endings)
        n = self.request.get("n") or 1
        return [Answer(end.prompt * n + end.index, end.text, ending=end) for end in unread]

    def read_whole(self, response: Json) -> list[Answer]:
        self._finished = [one for one in response.get("choices", ()) if one.get("finish_reason")]
        return []

    def note(self, answer: Answer, notes: Json) -> None:
        """Keep the notes for later, since a sequence can end before its last chunk comes."""
        self._notes[answer.index] = notes

    def rewritten(self) -> bytes:
        for choice in self._finished:
            super().note(Answer(holder=choice), self._notes.get(choice["index"], {}))
        return super().rewritten()


class OutlinesGenerate(Completions):
    own_fields: ClassVar[Mapping[str, str]] = {"regex": "regex", "schema": "json", "cfg": "grammar"}
    has_events = False

    def read(self, chunk: bytes, *, is_stream: bool) -> list[Answer]:
        """Read only the engine's texts, since this route's chunks are not events."""
        answers = super().read(b"", is_stream=is_stream)
        self._chunk = chunk
        return answers

    def rewritten(self) -> bytes:
        if not self._chunk or not any(self._notes.values()):
            return self._chunk
        text, end, _ = self._chunk.partition(b"\0")
        reply = json.loads(text)
        notes = [self._notes.get(index, {}) for index in range(len(reply.get("text", ())))]
        return to_bytes(reply | {"railbed": notes}) + end

    def error_event(self, error: RailbedError) -> bytes:
        return self.error_data(error) + b"\0"
