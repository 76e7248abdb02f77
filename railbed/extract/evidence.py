"""Finding the values of an answer in its document."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from grammar_cache.partial import readings
from grammar_cache.partial.scanning import Path as Steps
from grammar_cache.partial.spans import SpanFinder
from railbed.extract.documents import Document
from railbed.extract.pieces import Piece
from railbed.extract.schema import Field, Json

# Spaces may part a number's thousands or two numbers, so both readings are looked for.
_NUMBERS = re.compile(r"\d+(?:[.,'’]\d+)*%?|\.\d+"), re.compile(r"\d{1,3}(?:\s\d{3})+(?:[.,]\d+)?")
_DAY, _MONTH = r"\d\d?(?:st|nd|rd|th)?", r"[A-Za-z]{3,9}\.?"
_DATE = re.compile(
    rf"{readings.PRINTED_DATE.pattern}|\b\d{{4}}[/.年-]\d\d?[/.月-]\d\d?"
    rf"|\b(?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY}),? \d{{4}}\b"
)
_INSIDE_NUMBER = re.compile(r"(?<=\d)[.,]?\d")


@dataclass
class Value:
    """This is a string, number, boolean or null of an answer, with what is known about it."""

    data: Any
    confidence: float | None = None
    marks: list[str] = field(default_factory=list)
    """These are the reasons to review it."""
    page: int | None = None
    start: int | None = None
    end: int | None = None
    follows_its_key: bool = False

    def evidence(self) -> Json:
        return {name: getattr(self, name) for name in EVIDENCE}


EVIDENCE = ("confidence", "page", "start", "end")


class Locator:
    def __init__(self, document: Document, piece: Piece) -> None:
        self._document, self._piece = document, piece
        self._text = document.text[piece.start : piece.end]
        self._finder = SpanFinder({0: self._text})

    def locate(self, value: Value, path: Steps, field: Field) -> None:
        """Give the value its place, or mark it. Call this in the order of the answer."""
        if self._piece.scan:
            value.page = self._piece.scan.number
            return
        if value.data is None or isinstance(value.data, bool) or not str(value.data).strip():
            return
        # A list's key heads its column, and would draw every item to the first line.
        key = "" if any(isinstance(step, int) for step in path) else str(path[-1])
        if span := self._finder.find(self._spellings(value.data, field), key):
            start = self._piece.start + span.start
            at, page = [entry for entry in self._document.starts() if entry[0] <= start][-1]
            value.page, value.start = page.number, start - at
            value.end = value.start + span.end - span.start
            value.follows_its_key = self._finder.follows(span, key)
        elif not (field.is_choice or field.formats & {"time", "duration"}):
            value.marks.append("not in the document")

    def _spellings(self, data: str | float, field: Field) -> tuple[str, ...]:
        if not isinstance(data, str):
            return tuple(self._numbers[abs(Decimal(str(data)))])
        if field.formats & {"date", "date-time"}:
            return tuple(self._dates[data[:10]])
        found = self._loosely(data)
        if "number" in field.types:  # Pydantic's `Decimal` may be a string.
            found += (each for n in readings.numbers(data) for each in self._numbers[abs(n)])
        return tuple(dict.fromkeys(found))

    def _loosely(self, text: str) -> list[str]:
        """Return what differs from the text only in white space and letter case."""
        (haystack, offsets), needle = self._squeezed, squeezed(text)
        found, at = [], -1
        while (at := haystack.find(needle, at + 1)) >= 0:
            start, end = offsets[at], offsets[at + len(needle) - 1] + 1
            if not any(_INSIDE_NUMBER.match(self._text, edge) for edge in (start, end)):
                found.append(self._text[start:end])
        return found

    @cached_property
    def _squeezed(self) -> tuple[str, list[int]]:
        offsets = [at for at, each in enumerate(self._text) for _ in squeezed(each)]
        return squeezed(self._text), offsets

    @cached_property
    def _numbers(self) -> dict[Decimal, list[str]]:
        spellings = defaultdict(list)
        for text in dict.fromkeys(text for each in _NUMBERS for text in each.findall(self._text)):
            for number in readings.numbers(text):
                spellings[number].append(text)
        return spellings

    @cached_property
    def _dates(self) -> dict[str | None, list[str]]:
        spellings = defaultdict(list)
        for text in dict.fromkeys(_DATE.findall(self._text)):
            for day, _ in readings.moments(text, any_order=True):
                spellings[day].append(text)
        return spellings


def squeezed(text: str) -> str:
    """Return the text without its white space and letter case, and with one spelling of accents."""
    return unicodedata.normalize("NFD", "".join(text.split()).casefold())
