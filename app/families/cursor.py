"""Text that arrives in pieces, for readers that are written as if it were all there.

Each way to read is a generator, which yields when it needs the next piece.
"""

import re
from collections.abc import Callable, Collection, Generator
from functools import lru_cache
from typing import TypeAlias, TypeVar

_T = TypeVar("_T")
Waiting: TypeAlias = Generator[None, None, _T]
Sink: TypeAlias = Callable[[str], object]


class BrokenOff(Exception):
    """The text ends, or departs from the markup, in the middle of a call."""


class Cursor:
    def __init__(self) -> None:
        self._text = ""
        self._at = 0
        self.has_ended = False

    def add(self, text: str, *, is_last: bool) -> None:
        self._text, self._at, self.has_ended = self._text[self._at :] + text, 0, is_last

    def ends_within(self, options: Collection[str]) -> bool:
        """Tell whether the unread text is a proper prefix of one of the options."""
        left = len(self._text) - self._at
        return any(left < len(option) and self._text.endswith(option[:left]) for option in options)

    def peek(self, options: Collection[str]) -> Waiting[str | None]:
        """Return the longest option that comes next."""
        while not self.has_ended and self.ends_within(options):
            yield
        found = (option for option in options if self._text.startswith(option, self._at))
        return max(found, key=len, default=None)

    def take(self, options: Collection[str]) -> Waiting[str | None]:
        found = yield from self.peek(options)
        self._at += len(found or "")
        return found

    def expect(self, text: str) -> Waiting[None]:
        if (yield from self.take([text])) is None:
            raise BrokenOff

    def next_character(self) -> Waiting[str]:
        """Return the next character, and leave it unread."""
        while self._at == len(self._text):
            if self.has_ended:
                raise BrokenOff
            yield
        return self._text[self._at]

    def take_character(self) -> Waiting[str]:
        character = yield from self.next_character()
        self._at += 1
        return character

    def take_run(self, run: re.Pattern[str], sink: Sink) -> Waiting[None]:
        """Pass on a match of a pattern such as `[a-z]*`. More text must follow it."""
        while True:
            yield from self.next_character()
            found = run.match(self._text, self._at)
            assert found is not None
            self._pass(found.end(), sink)
            if self._at < len(self._text):
                return

    def until(self, markers: tuple[str, ...], sink: Sink) -> Waiting[str | None]:
        """Pass on the text before the first marker, and leave the marker unread. If there is none,
        leave unread only what could have become one."""
        whole, begun = _searches(markers)
        longest = max(map(len, markers), default=0)
        while not (found := whole.search(self._text, self._at)):
            tail = begun.search(self._text, max(self._at, len(self._text) - longest))
            self._pass(tail.start() if tail else len(self._text), sink)
            if self.has_ended:
                return None
            yield
        self._pass(found.start(), sink)
        return found[0]

    def rest(self, sink: Sink) -> Waiting[None]:
        yield from self.until((), sink)

    def _pass(self, end: int, sink: Sink) -> None:
        if end > self._at:
            sink(self._text[self._at : end])
            self._at = end


@lru_cache(maxsize=256)
def _searches(markers: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    def any_of(texts: Collection[str]) -> str:
        return "|".join(map(re.escape, texts)) or "(?!)"

    beginnings = {marker[:length] for marker in markers for length in range(1, len(marker))}
    return re.compile(any_of(markers)), re.compile(rf"(?:{any_of(beginnings)})\Z")
