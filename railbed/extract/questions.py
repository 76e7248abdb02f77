"""The requests that a document needs, given the answers so far."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from app.bulk.answers import Answer, Outcome
from app.bulk.errors import Unanswered
from app.bulk.requests import Request
from railbed.extract.coverage import Coverage, coverage_of, repeats_a_property
from railbed.extract.documents import Document
from railbed.extract.examples import Example
from railbed.extract.pieces import Piece, halves, halves_for, pieces_of
from railbed.extract.schema import Json, RowSchema

UNFINISHED = Outcome.RAN_OUT | Outcome.CLOSED_EARLY
_TASK = "Extract the fields from the document."


class Question(NamedTuple):
    piece: Piece
    request: Request
    answer: Answer | Unanswered | None
    """This is None until the request has been sent."""
    doubted: tuple[str, ...] = ()
    """These lists seem to have lost or doubled an item, in a piece too short to cut."""


@dataclass(frozen=True)
class Asker:
    schema: RowSchema
    model: str
    instructions: str
    max_tokens: int
    list_characters: int
    wants_confidence: bool
    recorded_answer: Callable[[Request], Answer | Unanswered | None]

    def questions(self, document: Document, examples: Sequence[Example]) -> Iterator[Question]:
        for piece in pieces_of(document, self.schema, self.list_characters):
            yield from self._fitting(document, piece, () if piece.scan else examples)

    def _fitting(
        self, document: Document, piece: Piece, examples: Sequence[Example]
    ) -> Iterator[Question]:
        """Yield the piece's question or, if that has proved too much, smaller ones in its place.
        So only the server counts tokens."""
        request = self._request(document, piece, examples)
        answer = self.recorded_answer(request)
        question, parts = Question(piece, request, answer), []
        if not isinstance(answer, Answer):
            yield question
        elif _fills_the_context(answer):
            parts = halves(piece, document.text)
            shown = sum(len(example.text) for example in examples)
            if examples and (shown > piece.end - piece.start or not parts):
                parts, examples = [piece], examples[1:]
            elif not parts:
                yield question
        elif answer.outcome & UNFINISHED:
            if not (parts := halves_for(self.schema.lists, piece, document.text)):
                yield question
        else:
            lists = tuple(name for name in piece.names if name in self.schema.record_lists)
            is_sound, rest = _coverage(answer, lists, piece, document)
            if is_sound or not (parts := halves_for(lists, piece, document.text)):
                yield question._replace(doubted=() if is_sound else lists)
                parts = [Piece(lists, piece.start + rest, piece.end)] if rest else []
        for part in parts:
            yield from self._fitting(document, part, examples)

    def _request(self, document: Document, piece: Piece, examples: Sequence[Example]) -> Request:
        messages: list[Json] = [
            {"role": "system", "content": f"{_TASK}\n\n{self.instructions}".strip()}
        ]
        names = piece.names
        if self.schema.record_lists & set(names):
            # Asked for a list alone, a model makes an item of the total. Asked for another property
            # first, it fills that with the piece's first item.
            names += tuple(name for name in self.schema.names if name not in names)
        for example in examples:
            values = {name: example.values[name] for name in names if name in example.values}
            messages.append({"role": "user", "content": example.text})
            messages.append(
                {"role": "assistant", "content": json.dumps(values, ensure_ascii=False)}
            )
        content: str | list[Json] = document.text[piece.start : piece.end]
        options: Json = {"on_limit": "close", "confidence": self.wants_confidence}
        if piece.scan:
            content = [{"type": "image_url", "image_url": {"url": piece.scan.picture}}]
        elif examples:
            options["sources"] = [len(messages)]
        schema = self.schema.part(names, (piece.start, piece.end) == (0, len(document.text)))
        body = {
            "model": self.model,
            "messages": [*messages, {"role": "user", "content": content}],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "row", "schema": schema},
            },
            "temperature": 0,
            "max_tokens": self.max_tokens,
            "railbed": options,
        }
        # A request is named by its content, so rows can be added, changed or moved between runs.
        request = Request(0, "", "/v1/chat/completions", body)
        return replace(request, custom_id=request.digest())


def content_of(answer: Answer) -> Any:
    return json.loads(answer.body["choices"][0]["message"]["content"])


def stray_items(answer: Answer, names: Sequence[str]) -> list[tuple[str, int]]:
    """Return the lists and indexes at which a piece has an item such as the invoice's total."""
    content = content_of(answer)
    others = {name: value for name, value in content.items() if name not in names}
    return [
        (name, index)
        for name in names
        if isinstance(content.get(name), list)
        for index, item in enumerate(content[name])
        if repeats_a_property(item, others)
    ]


def _coverage(answer: Answer, lists: Sequence[str], piece: Piece, document: Document) -> Coverage:
    if not lists or piece.scan or answer.outcome is Outcome.REFUSED:
        return Coverage()
    values = {name: value for name, value in content_of(answer).items() if name in lists}
    text = document.text
    return coverage_of(values, text[piece.start : piece.end], piece.end == len(text))


def _fills_the_context(answer: Answer) -> bool:
    match answer.body:
        case {"error": {"code": "context_length_exceeded"}}:
            return True
        # The server leaves the schema out of a prompt that has no room for it.
        case {"choices": [{"railbed": {"schema_shown": False}}]}:
            return True
    return answer.status_code == 413
