"""Cutting a document into pieces that a model can read. They do not overlap, and leave no gap."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from railbed.extract.documents import Document, Page
from railbed.extract.schema import RowSchema

# A longer text is cut before it is sent. A shorter one is cut only if the server refuses it.
_MOST_CHARACTERS = 200_000
_LEAST_CHARACTERS = 100
# The first of these that is near enough gives the cut. An item's further lines are often indented,
# and its last line often ends in its amount.
_BREAKS = tuple(
    map(re.compile, (r"\n\s*\n", r"\d\n(?=[^\W\d])", r"\n(?=\S)", r"\n", r"[.!?;]\s|。", r"\s"))
)


@dataclass(frozen=True)
class Piece:
    names: tuple[str, ...]
    """These properties are taken from it."""
    start: int
    end: int
    scan: Page | None = None


def pieces_of(document: Document, schema: RowSchema, list_characters: int) -> Iterator[Piece]:
    """A model loses items of a long list well before its context is full. So lists of objects are
    read from short pieces, and the other properties from as much of the document as fits."""
    lists = tuple(name for name in schema.names if name in schema.record_lists)
    others = tuple(name for name in schema.names if name not in lists)
    for is_scanned, group in groupby(document.starts(), lambda entry: bool(entry[1].picture)):
        pages = list(group)
        start, end = pages[0][0], pages[-1][0] + len(pages[-1][1].text)
        if is_scanned:
            yield from (Piece(schema.names, at, at, page) for at, page in pages)
        elif end - start <= list_characters:
            yield Piece(schema.names, start, end)
        else:
            for names, size in ((others, _MOST_CHARACTERS), (lists, list_characters)):
                yield from _cut(Piece(names, start, end), document.text, size) if names else ()


def halves(piece: Piece, text: str) -> list[Piece]:
    """Return no pieces if this one is too short to cut."""
    if (length := piece.end - piece.start) < 2 * _LEAST_CHARACTERS:
        return []
    middle = _last_break(text, piece.start + length // 3, piece.end - length // 3)
    return [replace(piece, end=middle), replace(piece, start=middle)]


def halves_for(lists: Container[str], piece: Piece, text: str) -> list[Piece]:
    """Halve the piece for these properties only, so that the others still see all of it."""
    inside = tuple(name for name in piece.names if name in lists)
    others = tuple(name for name in piece.names if name not in lists)
    parts = halves(replace(piece, names=inside), text) if inside else []
    return [replace(piece, names=others), *parts] if parts and others else parts


def _cut(piece: Piece, text: str, size: int) -> Iterator[Piece]:
    while (length := piece.end - piece.start) > size:
        # The last two pieces share what is left, since a scrap makes a model invent items.
        most = size if length > size * 3 // 2 else length * 2 // 3
        end = _last_break(text, piece.start + most // 2, piece.start + most)
        yield replace(piece, end=end)
        piece = replace(piece, start=end)
    yield piece


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
