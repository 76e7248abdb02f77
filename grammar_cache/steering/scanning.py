"""Where each value lies in a JSON text, which may be unfinished. The text is taken to be sound."""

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
    """Right after the punctuation before it."""
    start: int | None = None
    end: int | None = None
    """None while it may go on."""
    data: Any = None
    """A container has the members that are whole, and one that is an open container."""
    members: list[Value] = field(default_factory=list)


@dataclass
class Scan:
    values: list[Value]
    """In the order of the text, with the root first. The last may not have begun."""
    in_string: bool = False

    @property
    def open(self) -> list[Value]:
        """From the root inwards."""
        return [value for value in self.values if value.end is None]


def scan(text: str, *, is_whole: bool = False) -> Scan:
    values = [Value((), 0)]
    holders: list[Value] = []
    due: Value | None = values[0]
    key = ""

    def expect(step: str | int, slot: int) -> Value:
        values.append(Value((*holders[-1].path, step), slot))
        return values[-1]

    for token in _TOKEN.finditer(text):
        first = text[token.start()]
        if token["unfinished"] or (token.end() == len(text) and first not in '"{}[],:'):
            if due is not None:
                due.start = token.start()
            if token["unfinished"] or not is_whole:
                return Scan(values, in_string=first == '"')
        if first in "}]":
            if due is not None:  # the array is empty
                values.pop()
            holders.pop().end, due = token.end(), None
        elif first == ":":
            due = expect(key, token.end())
        elif first == ",":
            items = holders[-1].data
            due = expect(len(items), token.end()) if isinstance(items, list) else None
        elif due is None:
            key = json.loads(token[0])
        else:
            value, due = due, None
            _begin(value, token, holders)
            if first == "[":
                due = expect(0, token.end())
    return Scan(values)


def _begin(value: Value, token: re.Match[str], holders: list[Value]) -> None:
    value.start = token.start()
    value.data = {} if token[0] == "{" else [] if token[0] == "[" else json.loads(token[0])
    if holders:
        holders[-1].members.append(value)
        if isinstance(holders[-1].data, list):
            holders[-1].data.append(value.data)
        else:
            holders[-1].data[value.path[-1]] = value.data
    if token[0] in "{[":
        holders.append(value)
    else:
        value.end = token.end()
