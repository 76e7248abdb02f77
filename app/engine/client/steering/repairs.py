"""Finding, as an answer grows, a value that breaks a keyword which its grammar lacks."""

import re

from app.engine.client.steering.context import Rewind
from app.engine.client.steering.documents import Document, Documents
from grammar_cache.artifact import CheckedAfter
from grammar_cache.partial.inspecting import Inspection
from grammar_cache.service.checker import Checker
from grammar_cache.service.workers.messages import Inspect

_PLACE_IN_TAG = re.compile(r"^/format(?:/elements/\d+|/tags/\d+|/content)*/json_schema")
# Each inspection reads the whole document, so a long one is inspected less often.
_LEAST_GROWTH = 1 / 100


class Repairer:
    def __init__(
        self,
        checker: Checker,
        checked_after: tuple[CheckedAfter, ...],
        messages: dict[int, str] | None,
    ) -> None:
        self._checker = checker
        self._messages = messages
        self._checked_after = tuple(
            CheckedAfter(_PLACE_IN_TAG.sub("", entry.pointer), entry.keyword)
            for entry in checked_after
        )
        self._last: dict[int | None, tuple[int, Inspection]] = {}
        """Each document has its length at the last inspection, and what that found."""

    def forget(self) -> None:
        self._last.clear()

    async def review(self, answer: str, documents: Documents, *, is_whole: bool) -> int | Rewind:
        """Return how many characters are past doubt, unless the answer has to go back."""
        settled = len(answer)
        for call, document in documents.by_call.items():
            if not (document.is_json and document.text):
                continue
            length, found = await self._inspect(call, document, is_whole)
            places = document.places
            if repair := found.repair:
                avoid = tuple(answer[places[start] : places[end]] for start, end in repair.avoid)
                return Rewind(places[repair.keep], repair.insert, avoid=avoid, in_set=repair.in_set)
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
        job = Inspect(document.constraint, text, self._messages, self._checked_after, is_whole)
        self._last[call] = len(text), await self._checker.run(job, Inspection)
        return self._last[call]
