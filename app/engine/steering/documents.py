"""The JSON in an answer: its formatted text or its calls' arguments, and where each lies in it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from app.demands import Demands
from app.families.grammar import has_markup
from app.families.markup import Turn
from app.families.reader import Reading, TurnReader
from grammar_cache.constraint import Constraint
from grammar_cache.json_text import to_pointer
from grammar_cache.steering.scanning import scan


@dataclass
class Document:
    constraint: Constraint | None
    text: str = ""
    places: list[int] = field(default_factory=list)
    """For each length of the text, how much of the answer it takes to write that much."""

    @property
    def is_json(self) -> bool:
        return self.constraint is not None and self.constraint.kind == "json"

    def add(self, piece: str, answer: str, at: int) -> None:
        """`piece` comes of reading the answer up to `at`. Only JSON markup has it as it is."""
        is_literal = answer.endswith(piece, 0, at)
        places = range(at - len(piece), at + 1) if is_literal else [at] * (len(piece) + 1)
        self.places += places[bool(self.places) :]
        self.text += piece

    def confidences(self, token_ends: Sequence[int], logprobs: Sequence[float]) -> dict[str, float]:
        """By pointer, the probability of the tokens that have some of each scalar."""
        spans = {"": (0, len(self.text))}
        if self.is_json:
            values = scan(self.text, is_whole=True).values
            spans = {
                to_pointer(value.path): (value.start, value.end)
                for value in values
                if value.start is not None and value.end is not None and not value.members
            }
        found = {}
        for pointer, (start, end) in spans.items():
            first = bisect_right(token_ends, self.places[start])
            last = bisect_left(token_ends, self.places[end])
            found[pointer] = math.exp(sum(logprobs[first : last + 1]))
        return found


class Documents:
    def __init__(self, demands: Demands, turn: Turn | None) -> None:
        self.by_call: dict[int | None, Document] = {}
        """The formatted answer is under None."""
        self._demands = demands
        self._reader = TurnReader(demands, turn) if turn and has_markup(demands, turn) else None
        self._read = 0

    def read(self, answer: str, *, is_whole: bool) -> None:
        """The answer has grown."""
        if self._reader is None:
            self._take(Reading(content=[answer[self._read :]]), answer, len(answer))
        else:
            for at in range(self._read, len(answer)):
                self._take(self._reader.add(answer[at]), answer, at + 1)
            if is_whole:
                self._take(self._reader.finish("", ran_out_of_tokens=False), answer, len(answer))
        self._read = len(answer)

    def _take(self, reading: Reading, answer: str, at: int) -> None:
        for number, name in reading.names.items():
            is_custom = self._demands.tools[name].is_custom
            self.by_call[number] = Document(
                None if is_custom else self._demands.constraint_on(name)
            )
        for number, pieces in reading.arguments.items():
            if piece := "".join(pieces):
                self.by_call[number].add(piece, answer, at)
        if self._demands.format is not None and (piece := "".join(reading.content)):
            self.by_call.setdefault(None, Document(self._demands.format)).add(piece, answer, at)
