"""Watching a growing answer for a value that breaks a keyword which its grammar does not hold."""

import re
from typing import NamedTuple

from app.engine.steering.documents import Document, Documents
from grammar_cache.artifact import CheckedAfter
from grammar_cache.service.checker import Checker
from grammar_cache.steering.inspecting import Inspection
from grammar_cache.workers.messages import Inspect

_PLACE_IN_TAG = re.compile(r"^/format(?:/elements/\d+|/tags/\d+|/content)*/json_schema")
# Each inspection reads the whole document, so a long one is inspected less often.
_LEAST_GROWTH = 1 / 100


class Fault(NamedTuple):
    """A `Repair`, in the answer's own text."""

    keep: int
    insert: str
    avoid: list[str]
    in_set: bool


class Watch:
    def __init__(
        self, checker: Checker, unheld: tuple[CheckedAfter, ...], messages: dict[int, str] | None
    ) -> None:
        self._checker = checker
        self._messages = messages
        self._unheld = tuple(
            CheckedAfter(_PLACE_IN_TAG.sub("", entry.pointer), entry.keyword) for entry in unheld
        )
        self._last: dict[int | None, tuple[int, Inspection]] = {}
        """For each document, its length when it was inspected, and what that found."""

    def forget(self) -> None:
        self._last.clear()

    async def look(self, answer: str, documents: Documents, *, is_whole: bool) -> int | Fault:
        """How many characters are past doubt, unless there is a fault."""
        settled = len(answer)
        for call, document in documents.by_call.items():
            if not (document.is_json and document.text):
                continue
            length, found = await self._inspect(call, document, is_whole)
            places = document.places
            if repair := found.repair:
                avoid = [answer[places[start] : places[end]] for start, end in repair.avoid]
                return Fault(places[repair.keep], repair.insert, avoid, repair.in_set)
            if found.settled is not None or length < len(document.text):
                settled = min(settled, places[length if found.settled is None else found.settled])
        return settled

    async def _inspect(
        self, call: int | None, document: Document, is_whole: bool
    ) -> tuple[int, Inspection]:
        text = document.text
        if call in self._last and not is_whole:
            length, found = self._last[call]
            if found.in_string and '"' not in text[length:]:
                return len(text), found
            if len(text) - length <= length * _LEAST_GROWTH:
                return length, found
        assert document.constraint is not None
        job = Inspect(document.constraint, text, self._messages, self._unheld, is_whole)
        self._last[call] = len(text), await self._checker.run(job, Inspection)
        return self._last[call]
