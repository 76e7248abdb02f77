"""Finding llguidance's additions to Lark in a grammar's text."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from grammar_cache import json_text
from grammar_cache.compiler.grammars.model import MAX_COUNT, Schema, Unreadable
from grammar_cache.constraint import MAX_DEPTH
from grammar_cache.errors import InvalidConstraint, Place

_PIECE = re.compile(
    r"""
      (?: // | \# ) [^\n]* | " (?: [^"\\\n] | \\. )*+ " | / (?: [^/\\] | \\. )++ /
    | (?P<schema> %json \s* )
    | (?P<tokens> < (?: \[ [^\]\n]* \] | [^<>\s]+ ) > )
    | (?P<counts> \{ [ ]* (?= [, ]* \d ) (\d{0,9}) [ ]* (,?) [ ]* (\d{0,9}) [ ]* \} )
    """,
    re.VERBOSE | re.DOTALL,
)


class _Edit(NamedTuple):
    start: int
    end: int
    new: str


class Rewritten:
    """The text has each `%json` and token replaced, and for the lark package each `{m,n}` too."""

    def __init__(
        self,
        text: str,
        pointer: str,
        for_schema: Callable[[Schema], str],
        for_tokens: Callable[[str], str],
        *,
        for_package: bool = False,
    ) -> None:
        self._edits: list[_Edit] = []
        schemas = 0
        for found, end in _additions(text, pointer):
            if found.lastgroup == "schema":
                schema = json_text.write(json.loads(text[found.end() : end]), "%json", MAX_DEPTH)
                new = for_schema(Schema(schema, f"{pointer}/%json/{schemas}"))
                schemas += 1
            elif found.lastgroup == "tokens":
                try:
                    new = for_tokens(found[0])
                except Unreadable as error:
                    raise Unreadable(str(error), found.start()) from None
            elif for_package:
                low, comma, high = found.groups()[-3:]
                new = f"~{low or 0}..{(high or MAX_COUNT + 1) if comma else low}"
            else:
                continue
            self._edits.append(_Edit(found.start(), end, new))
        pieces, at = list[str](), 0
        for start, end, new in self._edits:
            pieces += (text[at:start], new)
            at = end
        self.text = "".join(pieces) + text[at:]

    def original_offset(self, offset: int) -> int:
        for start, end, new in self._edits:
            if offset < start + len(new):
                return min(offset, start)
            offset += end - start - len(new)
        return offset


def place_in_text(fault: str, text: str, pointer: str) -> Place | None:
    """Turn `fault`, a pointer into an inline schema of the grammar, into a line and column."""
    if not fault.startswith(f"{pointer}/%json/"):
        return None
    number, *path = json_text.to_path(fault.removeprefix(f"{pointer}/%json"))
    starts = (found.end() for found, _ in _additions(text, pointer) if found.lastgroup == "schema")
    offset = json_text.offset_of(path, text, next(islice(starts, int(number), None)))
    return Place.in_text(text, offset, pointer or None)


def _additions(text: str, pointer: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each addition with its end, which for `%json` is the end of its schema."""
    at = 0
    while found := _PIECE.search(text, at):
        at = _end_of_schema(text, found.end(), pointer) if found["schema"] else found.end()
        if found.lastgroup:
            yield found, at


def _end_of_schema(text: str, start: int, pointer: str) -> int:
    try:
        schema, end = json.JSONDecoder().raw_decode(text, start)
    except ValueError as error:
        reason = f"what follows `%json` is not JSON: {getattr(error, 'msg', error)}"
        place = Place.in_text(text, getattr(error, "pos", start), pointer or None)
        raise InvalidConstraint(reason.removesuffix(" at"), place) from None
    if not isinstance(schema, dict | bool):
        reason = "what follows `%json` must be a schema: an object or a boolean"
        raise InvalidConstraint(reason, Place.in_text(text, start, pointer or None))
    return end
