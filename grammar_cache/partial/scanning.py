"""Finding where each value lies in a JSON text that is well formed, but may be unfinished."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

Path = tuple[str | int, ...]

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],:]|[^\s"{}\[\],:]+|(?P<unfinished>".*)', re.S)


@dataclass
class Value:
    path: Path
    slot: int
    """The value may begin here, right after the punctuation before it."""
    start: int | None = None
    end: int | None = None
    """It is None while the value may go on."""
    data: Any = None
    """A container holds its finished members, and any open container."""
    members: list[Value] = field(default_factory=list)

    @property
    def span(self) -> tuple[int, int]:
        assert self.start is not None and self.end is not None
        return self.start, self.end

    @property
    def is_container(self) -> bool:
        return isinstance(self.data, dict | list)


class Scan:
    """A scan resumes where it stopped, so following a growing text takes linear time."""

    def __init__(self) -> None:
        self.values = [Value((), 0)]
        """They are in the order of the text, with the root first. The last may not have begun."""
        self.in_string = False
        self._containers: list[Value] = []
        self._due: Value | None = self.values[0]
        self._key = ""
        self._scanned = self._length = 0

    @property
    def open(self) -> list[Value]:
        """Return the unfinished values, from the root inwards."""
        return [*self._containers, *filter(None, [self._due])]

    def read(self, text: str, *, is_whole: bool = False) -> None:
        """Scan what `text` adds to the text of the last call."""
        length, self._length = self._length, len(text)
        if self.in_string and text.find('"', length) < 0:
            return
        for token in _TOKEN.finditer(text, self._scanned):
            first = text[token.start()]
            self.in_string = bool(token["unfinished"])
            may_go_on = token.end() == len(text) and first not in '"{}[],:' and not is_whole
            if self.in_string or may_go_on:
                if self._due is not None:
                    self._due.start = token.start()
                return
            self._take(token)
            self._scanned = token.end()

    def _take(self, token: re.Match[str]) -> None:
        due, self._due = self._due, None
        if token[0] in "}]":
            if due is not None:  # The array is empty.
                self.values.pop()
            self._containers.pop().end = token.end()
        elif token[0] == ":":
            self._expect(self._key, token.end())
        elif token[0] == ",":
            if isinstance(items := self._containers[-1].data, list):
                self._expect(len(items), token.end())
        elif due is None:
            self._key = json.loads(token[0])
        else:
            self._begin(due, token)

    def _expect(self, step: str | int, slot: int) -> None:
        self._due = Value((*self._containers[-1].path, step), slot)
        self.values.append(self._due)

    def _begin(self, value: Value, token: re.Match[str]) -> None:
        value.start = token.start()
        value.data = {} if token[0] == "{" else [] if token[0] == "[" else json.loads(token[0])
        if self._containers:
            parent = self._containers[-1]
            parent.members.append(value)
            if isinstance(parent.data, list):
                parent.data.append(value.data)
            else:
                parent.data[value.path[-1]] = value.data
        if not value.is_container:
            value.end = token.end()
            return
        self._containers.append(value)
        if token[0] == "[":
            self._expect(0, token.end())


def scan(text: str, *, is_whole: bool = False) -> Scan:
    scanned = Scan()
    scanned.read(text, is_whole=is_whole)
    return scanned
