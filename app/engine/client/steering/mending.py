"""Undoing the harm where the mask forbade what the model was writing.

The model writes such a value in its own way, and a valid spelling of that takes the value's place.
A value with no valid spelling stays as the mask made it, and is marked.
"""

import json
import math
import re
from collections import deque
from contextlib import aclosing, suppress
from typing import NamedTuple

from app.attempt import Mark
from app.engine.client.steering.buffer import TokenBuffer
from app.engine.client.steering.context import Context, Rewind
from app.engine.client.steering.documents import Documents, Scalar
from app.engine.client.steering.runs import Runs
from app.handoff import Overruling
from grammar_cache.partial.readings import folded, numbers
from grammar_cache.partial.respelling import Spellings
from grammar_cache.service.workers.messages import Respell

# The model's first choice is clear if it is twice as likely as any allowed token.
_CLEAR_MARGIN = math.log(2)
_MAX_MENDS = 64
_MAX_OWN_TOKENS = 32
# A stream holds back this much of a value, and more of one that is known to be overruled.
_UNSENT_CHARACTERS, _UNSENT_IF_OVERRULED = 32, 256
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)(")?', re.S)
_END_OF_BARE, _END_OF_RAW = re.compile(r"[\n}\]<]|,(?=\D)"), re.compile(r'[\n<"]')
_TYPED_STRING = re.compile(r'"(?:enum|format|pattern|x-verbatim)":')
# This is Pydantic's `Decimal`. Its schema takes any string, and its parser only a plain number.
_DECIMAL = re.compile(r'"type":"number"[^{}]*},{[^{}]*"type":"string"')
_PRINTED_NUMBER = re.compile(r"[$¢-¥₠-⃀]|\d[,'’\s]\d")


class Written(NamedTuple):
    """A value as the model would write it, without quotes."""

    text: str
    is_whole: bool


class Suspect(NamedTuple):
    """A value that may have a better spelling."""

    value: Scalar
    written: Written
    overruling: Overruling | None


class Mender:
    def __init__(self, context: Context, buffer: TokenBuffer, runs: Runs) -> None:
        self.marks: dict[int, Mark] = {}
        """They are keyed by where the value starts in the answer."""
        self._context = context
        self._buffer = buffer
        self._runs = runs
        self._pending: deque[Overruling] = deque()
        self._judged = -1
        self._mends_left = _MAX_MENDS * context.demands.may_mend
        self._undo: tuple[Scalar, Rewind] | None = None
        constraint = context.constraint
        self._has_decimals = bool(_DECIMAL.search(constraint.text))
        self._delays_strings = self._has_decimals or bool(_TYPED_STRING.search(constraint.text))

    def add(self, overrulings: list[Overruling]) -> None:
        self._pending += overrulings
        self._undo = None

    def forget_after(self, count: int, characters: int) -> None:
        """Forget the tokens after `count`, and the values that start after `characters`."""
        self._pending = deque(each for each in self._pending if each.position < count)
        self.marks = {start: mark for start, mark in self.marks.items() if start <= characters}
        self._judged = min(self._judged, characters)

    async def review(self, documents: Documents, *, is_whole: bool) -> int | Suspect:
        """Return the first value to mend, or else how many characters are past doubt."""
        text = self._buffer.text
        if not (self._pending or self._has_decimals or self._context.is_stream):
            return len(text)
        documents.read(text, is_whole=is_whole)
        for value in documents.take_scalars(text, is_whole=is_whole):
            if value.start <= self._judged:
                continue
            self._judged = value.start
            if (suspect := self._suspect(value)) is None:
                continue
            if self._mends_left and value.slot >= self._buffer.end_of(self._buffer.sent):
                if value.data in (None, [], {}):
                    return suspect
                spellings = await self._respell(suspect)
                if spellings.texts == (value.json,):
                    continue
                if spellings.texts or spellings.needs_rest:
                    return suspect
            self._mark_overruled(suspect)
        start = documents.open_scalar(text, with_strings=self._delays_strings)
        most = _UNSENT_IF_OVERRULED if self._pending else _UNSENT_CHARACTERS
        return start if self._mends_left and len(text) - start <= most else len(text)

    async def mend(self, suspect: Suspect) -> Rewind:
        """Call it once the run has been stopped, since it needs that run's slot."""
        self._mends_left -= 1
        value, buffer = suspect.value, self._buffer
        as_it_was = Rewind(buffer.end_of(buffer.tokens_within(value.end - 1) + 1))
        if not suspect.written.is_whole:
            suspect = suspect._replace(written=await self._own_text(suspect))
            if _agrees(suspect.written, value):
                return as_it_was
        if value.data in ([], {}):
            self._undo = value, Rewind(value.start, value.json)
            return Rewind(value.start, suspect.written.text)
        spellings = await self._respell(suspect)
        if not spellings.texts:
            self._mark_overruled(suspect)
            return as_it_was
        if spellings.is_ambiguous:
            self.marks[value.start] = Mark(value.call, value.pointer, "ambiguous")
        if (chosen := await self._likeliest(value, spellings.texts)) == value.json:
            return as_it_was
        self._undo = value, Rewind(value.start, value.spelled(value.json), ends_value=True)
        return Rewind(value.start, value.spelled(chosen), ends_value=True)

    def undo(self) -> Rewind | None:
        """Take back a spelling that the schema allows and the narrower grammar has refused."""
        if self._undo is None:
            return None
        (value, rewind), self._undo = self._undo, None
        self.marks[value.start] = Mark(value.call, value.pointer, "overruled")
        return rewind

    def _suspect(self, value: Scalar) -> Suspect | None:
        buffer, found = self._buffer, None
        while self._pending and buffer.end_of(self._pending[0].position) <= value.reach:
            overruling = self._pending.popleft()
            text = None if found else self._wanted_text(value, overruling)
            if text and not _is_harmless(text, value):
                found = Suspect(value, _read(text, value), overruling)
        is_printed = isinstance(value.data, str) and _PRINTED_NUMBER.search(value.data)
        if found is None and self._has_decimals and is_printed and numbers(value.data):
            return Suspect(value, Written(value.data, is_whole=True), None)
        return found

    def _wanted_text(self, value: Scalar, overruling: Overruling) -> str | None:
        vocabulary, at = self._context.vocabulary, self._buffer.end_of(overruling.position)
        is_text = overruling.wanted not in (*vocabulary.special_tokens, *vocabulary.stop_tokens)
        if at < value.slot or not is_text or overruling.wanted >= len(vocabulary.tokens):
            return None
        wanted = vocabulary.tokens[overruling.wanted].decode(errors="ignore")
        return self._buffer.text[value.slot : at] + wanted

    async def _own_text(self, suspect: Suspect) -> Written:
        """A text that the budget cuts is not whole, so it gets no spelling."""
        value, overruling = suspect.value, suspect.overruling
        assert overruling is not None
        text = self._wanted_text(value, overruling) or ""
        tokens = [*self._buffer.tokens[: overruling.position], overruling.wanted]
        if (room := min(self._context.budget - len(tokens), _MAX_OWN_TOKENS)) > 0:
            async with aclosing(self._runs.unconstrained(tokens, room)) as pieces:
                async for piece in pieces:
                    if _read(text := text + piece, value).is_whole:
                        break
        return _read(text, value)

    async def _respell(self, suspect: Suspect) -> Spellings:
        value, (text, is_whole), _ = suspect
        job = Respell(
            value.constraint, value.before, self._context.demands.quotable, text, is_whole
        )
        return await self._context.checker.run(job, Spellings)

    async def _likeliest(self, value: Scalar, spellings: tuple[str, ...]) -> str:
        buffer = self._buffer
        kept = buffer.tokens_within(value.start)
        begun = buffer.text[buffer.end_of(kept) : value.start]
        scores = {}
        for spelling in spellings:
            tokens = self._context.encoder.encode(begun + value.spelled(spelling))
            if len(spellings) > 1 and kept + len(tokens) < self._context.budget:
                scores[spelling] = sum(await self._runs.score(buffer.tokens[:kept], tokens))
        return max(scores, key=scores.__getitem__, default=spellings[0])

    def _mark_overruled(self, suspect: Suspect) -> None:
        value, written, overruling = suspect
        is_numeric = _has_digit(written.text) or written.text == "-"
        if overruling and (overruling.margin >= _CLEAR_MARGIN or is_numeric):
            self.marks[value.start] = Mark(value.call, value.pointer, "overruled")


def _read(text: str, value: Scalar) -> Written:
    """Read the value with which `text` begins."""
    text = text.lstrip()
    if value.data in ([], {}):  # Its bracket and the first character after that tell enough.
        return Written(opening := "".join(text.split())[:2], len(opening) == 2)
    if quoted := _QUOTED.match(text):
        with suppress(ValueError):
            content = json.loads(f'"{quoted[1]}"', strict=False)
            return Written(content.encode(errors="ignore").decode(), bool(quoted[2]))
        return Written(quoted[1], bool(quoted[2]))
    is_raw_string = not value.is_json and isinstance(value.data, str)
    end = (_END_OF_RAW if is_raw_string else _END_OF_BARE).search(text)
    return Written(text[: end.start()].rstrip(), True) if end else Written(text, False)


def _is_harmless(wanted: str, value: Scalar) -> bool:
    """Judge the text that the model wanted, from the value's slot to the forbidden token."""
    if value.data in ([], {}):
        # A model that indents wants a line break before a first item, and may give up without it.
        return wanted.strip() != value.json[0] or not wanted[-1].isspace()
    if any(written := _read(wanted, value)):
        return _agrees(written, value)
    # A model that is denied a quote, or the space before a number, often writes another value.
    if wanted.endswith('"'):
        return isinstance(value.data, str)
    return wanted != " " or value.json[-1].isdigit()


def _agrees(written: Written, value: Scalar) -> bool:
    """Return whether the value under the mask is, so far, the one that the model was writing."""
    own = written.text.rstrip("\t\r\n")
    masked = value.data if isinstance(value.data, str) else value.json
    if value.data in ([], {}):
        return len(own) < 2 or own == masked
    if value.data is None:
        return folded(own) in ("null", "none", "nil")
    if not _has_digit(own):
        own, masked = folded(own.rstrip(",;:!")), folded(masked)
    return masked == own if written.is_whole else masked.startswith(own)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
