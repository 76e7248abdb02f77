"""Finding the JSON in an answer, its formatted text or its calls' arguments, and where it lies."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from app.demands import Demands
from app.families.grammar import has_markup
from app.families.markup import OutputMarkup
from app.families.reader import OutputReader, ParsedDelta
from grammar_cache.constraint import Constraint
from grammar_cache.json_text import to_pointer
from grammar_cache.partial.scanning import Scan, Value


class Scalar(NamedTuple):
    """A scalar is a finished value or an empty container, with its places in the answer's text."""

    call: int | None
    document: "Document"
    value: Value
    slot: int
    start: int
    end: int
    reach: int
    """A token that starts here or earlier may have been meant as part of it."""
    is_json: bool
    """It is false where the markup writes a string raw, between delimiters of its own."""

    @property
    def data(self) -> Any:
        return self.value.data

    @property
    def pointer(self) -> str:
        return to_pointer(self.value.path)

    @property
    def json(self) -> str:
        if isinstance(self.data, str):
            return json.dumps(self.data, ensure_ascii=False)
        return self.document.text[slice(*self.value.span)]

    @property
    def before(self) -> str:
        return self.document.text[: self.value.start]

    @property
    def constraint(self) -> Constraint:
        """Return the schema of its document. A choice is an `enum` of raw strings."""
        given = self.document.constraint
        assert given is not None
        return given if given.kind == "json" else Constraint("json", f'{{"enum":{given.text}}}')

    def spelled(self, json_text: str) -> str:
        """Write another value for its place, but for a closing quote, which joins what follows."""
        if not json_text.startswith('"'):
            return json_text
        return json_text[:-1] if self.is_json else str(json.loads(json_text))


@dataclass(eq=False)
class Document:
    constraint: Constraint | None
    text: str = ""
    places: list[int] = field(default_factory=list)
    """For each length of the text, it takes this much of the answer to write that much."""
    scan: Scan = field(default_factory=Scan)
    taken: int = 0
    """This many of the scan's values have been handed out."""

    @property
    def is_json(self) -> bool:
        return self.constraint is not None and self.constraint.kind == "json"

    @property
    def is_choice(self) -> bool:
        return self.constraint is not None and self.constraint.kind == "choice"

    @property
    def is_finished(self) -> bool:
        return self.scan.values[0].end is not None

    def take_scalars(self, call: int | None, answer: str, is_whole: bool) -> Iterator[Scalar]:
        if self.is_choice and is_whole and not self.taken:
            self.taken, start, end = 1, self.places[0], self.places[-1]
            value = Value((), 0, 0, len(self.text), self.text)
            yield Scalar(call, self, value, start, start, end, end, is_json=False)
        while self.is_json and self.taken < len(self.scan.values):
            value = self.scan.values[self.taken]
            start = value.start or 0
            if value.is_container and self.text[start + 1 : start + 2] not in "]}":
                self.taken += 1
                continue
            scalar = None if value.end is None else self._locate(call, value, answer)
            if not (scalar and (is_whole or scalar.reach < len(answer))):
                return
            self.taken += 1
            yield scalar

    def _locate(self, call: int | None, value: Value, answer: str) -> Scalar:
        first, last = value.span
        start, end = self.places[first], self.places[last]
        if not (is_json := answer[start:end] == self.text[first:last]):
            # A reader of raw values lags, so the value starts before its first character is read.
            raw = value.data if isinstance(value.data, str) else self.text[first:last]
            start = answer.rfind(raw, 0, self.places[min(first + 2, last)] + len(raw))
            start, end = (start, start + len(raw)) if start >= 0 else (end, end)
        slot = start - (answer[start - 1 : start] == " ")
        in_object = bool(value.path) and isinstance(value.path[-1], str)
        has_comma = in_object and answer[end - 1 : end].isdigit() and answer.startswith(",", end)
        reach = end + has_comma - (is_json and isinstance(value.data, str | list | dict))
        return Scalar(call, self, value, slot, start, end, reach, is_json)

    def add(self, piece: str, answer: str, at: int) -> None:
        """Add what reading the answer up to `at` gave. Only JSON markup has it as it is."""
        is_literal = answer.endswith(piece, 0, at)
        places = range(at - len(piece), at + 1) if is_literal else [at] * (len(piece) + 1)
        self.places += places[bool(self.places) :]
        self.text += piece

    def confidences(self, token_ends: Sequence[int], logprobs: Sequence[float]) -> dict[str, float]:
        """Return, by pointer, the probability of the tokens that have some of each scalar."""
        spans = {"": (0, len(self.text))}
        if self.is_json:
            spans = {
                to_pointer(value.path): (value.start, value.end)
                for value in self.scan.values
                if value.start is not None and value.end is not None and not value.members
            }
        found = {}
        for pointer, (start, end) in spans.items():
            first = bisect_right(token_ends, self.places[start])
            last = bisect_left(token_ends, self.places[end])
            found[pointer] = math.exp(sum(logprobs[first : last + 1]))
        return found


class Documents:
    def __init__(self, demands: Demands, markup: OutputMarkup | None) -> None:
        self.by_call: dict[int | None, Document] = {}
        """The formatted answer is under None."""
        self._demands = demands
        self._reader = (
            OutputReader(demands, markup) if markup and has_markup(demands, markup) else None
        )
        self._read = 0

    @property
    def calls(self) -> list[Document]:
        return [document for call, document in self.by_call.items() if call is not None]

    def take_scalars(self, answer: str, *, is_whole: bool) -> Iterator[Scalar]:
        """Yield each finished value once."""
        for call, document in self.by_call.items():
            yield from document.take_scalars(call, answer, is_whole)

    def open_scalar(self, answer: str, *, with_strings: bool) -> int:
        """Return where the first value that has not been taken begins, or the answer's length."""
        for document in self.by_call.values():
            if document.is_choice:
                return document.places[0]
            for value in document.scan.values[document.taken :][: document.is_json]:
                is_string = value.start is not None and document.text[value.start] == '"'
                if document.text and (with_strings or not is_string):
                    # A reader may have looked one character past the slot.
                    place = document.places[value.slot]
                    return max(place - (answer[place - 1 : place] not in ":,["), 0)
        return len(answer)

    def read(self, answer: str, *, is_whole: bool) -> None:
        """Read what the answer has gained."""
        if self._reader is None:
            self._take(ParsedDelta(content=[answer[self._read :]]), answer, len(answer))
        else:
            for at in range(self._read, len(answer)):
                self._take(self._reader.add(answer[at]), answer, at + 1)
            if is_whole:
                self._take(self._reader.finish("", ran_out_of_tokens=False), answer, len(answer))
        self._read = len(answer)
        for call, document in self.by_call.items():
            if document.is_json or call is not None:
                document.scan.read(document.text, is_whole=is_whole)

    def _take(self, parsed: ParsedDelta, answer: str, at: int) -> None:
        for number, name in parsed.names.items():
            is_custom = self._demands.tools[name].is_custom
            self.by_call[number] = Document(
                None if is_custom else self._demands.constraint_on(name)
            )
        for number, pieces in parsed.arguments.items():
            if piece := "".join(pieces):
                self.by_call[number].add(piece, answer, at)
        if self._demands.format is not None and (piece := "".join(parsed.content)):
            self.by_call.setdefault(None, Document(self._demands.format)).add(piece, answer, at)
