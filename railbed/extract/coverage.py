"""Noticing the lines that a list has lost or doubled.

A model that tires of a list ends it validly, so only the text shows that items are missing. Each
item claims the line that has most of its values. A line that ends as the claimed ones do, but that
no item claims, was probably lost.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from grammar_cache.partial import readings
from railbed.extract.evidence import squeezed

_TOKEN = re.compile(r"(?P<percentage>[\d.,]+%)|(?P<number>\d+(?:[.,]\d+)*)|(?P<word>[^\W\d]+)")
_ENDING_TOKENS = 3


class Coverage(NamedTuple):
    is_sound: bool = True
    """Up to its last item, the answer has each line once."""
    rest: int | None = None
    """The answer stops at this offset, though more items seem to follow."""


class _Line:
    def __init__(self, text: str) -> None:
        tokens = list(_TOKEN.finditer(text))
        self.ending = tuple(token.lastgroup for token in tokens[-_ENDING_TOKENS:])
        self._text = squeezed(text)
        self._numbers = {float(n) for token in tokens for n in readings.numbers(token[0])}
        self.items: list[list[Any]] = []

    def likeness(self, item: list[Any]) -> tuple[int, int]:
        numbers = sum(abs(each) in self._numbers for each in item if not isinstance(each, str))
        texts = sum(squeezed(each) in self._text for each in item if isinstance(each, str))
        return numbers + texts, numbers

    def lacks_an_amount(self, item: list[Any]) -> bool:
        """A whole number does not count, since a quantity of one often goes unwritten."""
        return any(isinstance(n, float) and n % 1 and abs(n) not in self._numbers for n in item)


def coverage_of(lists: dict[str, Any], text: str, ends_the_document: bool) -> Coverage:
    texts = text.splitlines(keepends=True)
    lines, is_sound = [_Line(each) for each in texts], True
    for item in _items(lists):
        line = max(lines, key=lambda line: (line.likeness(item), not line.items))
        if line.likeness(item)[0]:
            is_sound &= item not in line.items or "number" not in line.ending
            line.items.append(item)
    # Where most amounts stand on their items' lines, the others were copied wrong.
    lacking = [line.lacks_an_amount(item) for line in lines for item in line.items]
    is_sound &= not 0 < sum(lacking) < len(lacking) / 2
    endings = {line.ending for line in lines if line.items and "number" in line.ending}
    if not endings:
        return Coverage()
    last = max(at for at, line in enumerate(lines) if line.items)
    lost = [at for at, line in enumerate(lines) if line.ending in endings and not line.items]
    # The totals below a list look like items that have one number.
    has_rest = any(
        at > last and (lines[at].ending.count("number") > 1 or not ends_the_document) for at in lost
    )
    rest = sum(map(len, texts[: last + 1])) if has_rest else None
    return Coverage(is_sound and all(at > last for at in lost), rest)


def repeats_a_property(item: Any, properties: dict[str, Any]) -> bool:
    """Return whether the item has nothing but the name of one of these, and has its value."""
    values = list(item.values()) if isinstance(item, dict) else []
    texts = {squeezed(each).rstrip(":") for each in values if isinstance(each, str) and each}
    return any(
        texts == {squeezed(name.replace("_", " "))} and value is not None and value in values
        for name, value in properties.items()
    )


def _items(value: Any, is_item: bool = False) -> Iterator[list[Any]]:
    """Yield the strings and numbers of each object that is in a list."""
    if isinstance(value, dict) and is_item:
        yield [each for each in value.values() if each and type(each) in (str, int, float)]
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _items(child, is_item or isinstance(value, list))
