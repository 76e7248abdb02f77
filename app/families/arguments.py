"""Reading a call's arguments, in any notation, as JSON text. Numbers keep the model's digits."""

import json
import re

from app.demands import Tool
from app.families.cursor import BrokenOff, Cursor, Sink, Waiting
from app.families.types import ArgumentTypes, Types
from grammar_cache.constraint import MAX_DEPTH
from grammar_cache.notation import JSON, JSON_WORDS, Notation

_SPACE = re.compile(r"[ \t\n\r]*")
_SCALAR = re.compile(r"[\w.+-]*")
_IN_STRING = re.compile(r'[^"\\]*')
_BETWEEN_STRINGS = re.compile(r'[^"{}\[\]]*')


class ArgumentReader:
    def __init__(self, cursor: Cursor, tool: Tool, write: Sink) -> None:
        self._cursor = cursor
        self._types = ArgumentTypes(tool.parameters)
        self._is_enforced = tool.schema is not None
        self._write = write

    def read(self, notation: Notation, end: str) -> Waiting[None]:
        """Read the arguments, and leave unread the `end` that follows them."""
        yield from self._json() if notation == JSON else self._object(notation, 0, end)

    def _object(self, notation: Notation, depth: int, end: str = "") -> Waiting[None]:
        cursor, (opening, brace) = self._cursor, notation.braces
        yield from cursor.expect(opening)
        self._write("{")
        comma = ""
        while not (yield from self._ends(notation, brace or end, is_first=not comma)):
            name = yield from self._key(notation)
            self._write(f"{comma}{JSON.text(name)}: ")
            if notation.inside.hides_types:
                yield from self._untyped(notation.inside, self._types.of(name))
            else:
                yield from self._value(notation.inside, depth + 1)
            comma = ", "
        yield from cursor.expect(brace)
        self._write("}")

    def _array(self, notation: Notation, depth: int) -> Waiting[None]:
        self._write((yield from self._cursor.take_character()))
        comma = ""
        while not (yield from self._ends(notation, "]", is_first=not comma)):
            self._write(comma)
            yield from self._value(notation.inside, depth + 1)
            comma = ", "
        self._write((yield from self._cursor.take_character()))

    def _ends(self, notation: Notation, end: str, *, is_first: bool) -> Waiting[bool]:
        """Tell whether `end` comes next. If not, move on to the next member."""
        yield from self._skip_space(notation)
        if (yield from self._cursor.peek([end.partition("\n")[0]])):
            return True
        if not is_first:
            yield from self._cursor.expect("," if notation.comma is None else notation.comma)
            yield from self._skip_space(notation)
        return False

    def _skip_space(self, notation: Notation) -> Waiting[None]:
        if notation.comma is None:
            yield from self._cursor.take_run(_SPACE, lambda _: None)

    def _key(self, notation: Notation) -> Waiting[str]:
        cursor, pieces = self._cursor, list[str]()
        before, after = notation.key or ("", ":")
        yield from cursor.expect(before)
        if not before and (yield from self._is_string(notation.inside)):
            yield from self._string(notation.inside, pieces.append)
            name: str = json.loads("".join(pieces))
            yield from self._skip_space(notation)
        else:
            yield from cursor.until((after,), pieces.append)
            name = "".join(pieces)
        yield from cursor.expect(after)
        yield from self._skip_space(notation)
        return name

    def _value(self, notation: Notation, depth: int) -> Waiting[None]:
        cursor = self._cursor
        if depth > MAX_DEPTH:
            raise BrokenOff
        if (yield from self._is_string(notation)):
            yield from self._string(notation, self._write)
            return
        yield from cursor.expect(notation.other[0])
        first = yield from cursor.next_character()
        if notation.inside == JSON:
            yield from self._json()
        elif first in "{[":
            yield from (self._object if first == "{" else self._array)(notation, depth)
        elif word := (yield from cursor.take(notation.words)):
            self._write(JSON_WORDS[notation.words.index(word)])
        else:
            yield from cursor.take_run(_SCALAR, self._write)
        yield from cursor.expect(notation.other[1])

    def _untyped(self, notation: Notation, types: Types) -> Waiting[None]:
        """Read a string, unless the text is JSON of a type that the argument can have."""
        cursor = self._cursor
        yield from cursor.expect(notation.other[0])
        if self._is_enforced and not types.may_be_string:
            yield from self._json()
            yield from cursor.expect(notation.other[1])
        elif types.may_begin_with((yield from cursor.next_character())):
            pieces: list[str] = []
            yield from self._raw(notation, pieces.append)
            text = "".join(pieces)
            self._write(text if types.is_other_than_string(text) else JSON.text(text))
        else:
            yield from self._raw_as_json(notation, self._write)

    def _is_string(self, notation: Notation) -> Waiting[bool]:
        opening = notation.string[0] if notation.string else '"'
        return (yield from self._cursor.peek([opening])) is not None

    def _string(self, notation: Notation, write: Sink) -> Waiting[None]:
        cursor = self._cursor
        if notation.string is not None:
            yield from cursor.expect(notation.string[0])
            yield from self._raw_as_json(notation, write)
            return
        write((yield from cursor.take_character()))
        while True:
            yield from cursor.take_run(_IN_STRING, write)
            write(character := (yield from cursor.take_character()))
            if character == '"':
                return
            write((yield from cursor.take_character()))

    def _raw_as_json(self, notation: Notation, write: Sink) -> Waiting[None]:
        write('"')
        yield from self._raw(notation, lambda text: write(JSON.text(text)[1:-1]))
        write('"')

    def _raw(self, notation: Notation, write: Sink) -> Waiting[None]:
        assert notation.string is not None
        ends = (notation.string[1], notation.string[1].lstrip("\n"))
        if (end := (yield from self._cursor.until(ends, write))) is None:
            raise BrokenOff
        yield from self._cursor.expect(end)

    def _json(self) -> Waiting[None]:
        """Copy a JSON value as the model wrote it, at any depth."""
        cursor, depth = self._cursor, 0
        if (yield from cursor.next_character()) not in '"{[':
            yield from cursor.take_run(_SCALAR, self._write)
            return
        while True:
            if (yield from cursor.next_character()) == '"':
                yield from self._string(JSON, self._write)
            else:
                self._write(bracket := (yield from cursor.take_character()))
                depth += 1 if bracket in "{[" else -1
            if depth == 0:
                return
            yield from cursor.take_run(_BETWEEN_STRINGS, self._write)
