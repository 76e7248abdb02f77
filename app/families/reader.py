"""Parsing an output that its grammar has constrained: thinking, and then calls or an answer.

A stream and a whole answer are read by the same code, in linear time.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from app.demands import Demands
from app.families.arguments import ArgumentReader
from app.families.cursor import BrokenOff, Cursor, Waiting
from app.families.grammar import is_calls_or_answer
from app.families.markup import Family, OutputMarkup

_DIGITS = re.compile(r"\d*")


@dataclass
class ParsedDelta:
    """One piece of the output has added these fragments."""

    reasoning: list[str] = field(default_factory=list)
    content: list[str] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    """Each call that began has its tool's name here, by the call's number."""
    arguments: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))


class OutputReader:
    def __init__(self, demands: Demands, markup: OutputMarkup) -> None:
        self._demands = demands
        self._markup = markup
        self._cursor = Cursor()
        self._delta = ParsedDelta()
        self._steps = self._read()
        self._ran_out_of_tokens = False
        self._trailing_space: list[str] = []
        self._heads = {
            layout.head: (tool, layout)
            for tool in demands.tools.values()
            for layout in (markup.family.layouts(tool.name) if markup.family else ())
        }
        self.whole_calls = 0
        self.is_broken_off = False
        """The text has ended within a call."""

    def add(self, text: str) -> ParsedDelta:
        return self._advance(text, is_last=False)

    def finish(self, text: str, *, ran_out_of_tokens: bool) -> ParsedDelta:
        self._ran_out_of_tokens = ran_out_of_tokens
        return self._advance(text, is_last=True)

    def _advance(self, text: str, *, is_last: bool) -> ParsedDelta:
        self._delta = ParsedDelta()
        self._cursor.add(text, is_last=is_last)
        try:
            next(self._steps, None)
        except BrokenOff:
            self.is_broken_off = True
        return self._delta

    def _read(self) -> Waiting[None]:
        family = self._markup.family
        if family is None or not self._demands.tools:
            if (yield from self._thinking()):
                yield from self._answer()
        elif (yield from self._thinking(*family.triggers)):
            if is_calls_or_answer(self._demands, family):
                yield from self._calls_or_answer(family)
            else:
                yield from self._text_with_calls(family)

    def _thinking(self, *triggers: str) -> Waiting[bool]:
        """Read any thinking, and tell whether more can follow. A call ends the thinking too."""
        cursor, thinking = self._cursor, self._markup.thinking
        if thinking is None:
            return True
        # Where the text is free, so is the space before the opening.
        openings = [thinking.opening] + [f"\n{thinking.opening}"] * (self._demands.format is None)
        if not (yield from cursor.take(openings)) and not self._markup.is_thinking:
            return not self._was_cut_in(openings)
        marker = yield from cursor.until((thinking.end, *triggers), self._think)
        if marker == thinking.end:
            yield from cursor.take([marker, marker + thinking.gap])
            return not self._was_cut_in([thinking.gap])
        return marker is not None

    def _calls_or_answer(self, family: Family) -> Waiting[None]:
        """Decide by the beginning alone, since an answer may quote any markup."""
        beginnings = [family.section[0] + head for head in self._heads]
        if self._demands.must_call or (yield from self._cursor.peek(beginnings)):
            yield from self._calls(family, family.section[0])
        elif not self._was_cut_in(beginnings):
            yield from self._answer()

    def _answer(self) -> Waiting[None]:
        openings = self._markup.family.answer_openings if self._markup.family else ()
        if not openings or (yield from self._cursor.take(openings)):
            yield from self._cursor.rest(self._say)

    def _text_with_calls(self, family: Family) -> Waiting[None]:
        while (yield from self._cursor.until(family.triggers, self._say_trimmed)):
            yield from self._calls(family, family.section[0].lstrip())
        if not self._ran_out_of_tokens:
            yield from self._cursor.rest(self._say_trimmed)
            if not self.whole_calls:
                self._say("".join(self._trailing_space))

    def _calls(self, family: Family, opening: str) -> Waiting[None]:
        cursor, separator = self._cursor, family.separator or ""
        yield from cursor.expect(opening)
        yield from self._call(family)
        further = [separator + head for head in self._heads]
        while (yield from cursor.peek(further)):
            yield from cursor.expect(separator)
            yield from self._call(family)
        if self._was_cut_in(further):
            raise BrokenOff
        yield from self._end_marker(family.section[1])

    def _call(self, family: Family) -> Waiting[None]:
        cursor = self._cursor
        head = yield from cursor.peek(self._heads)
        if head is None or cursor.ends_within(self._heads):  # It may be half of a longer name.
            raise BrokenOff
        yield from cursor.expect(head)
        tool, layout = self._heads[head]
        if layout.after_index is not None:
            yield from cursor.take_run(_DIGITS, len)
            yield from cursor.expect(layout.after_index)
        self._delta.names[self.whole_calls] = tool.name
        write = partial(self._add_arguments, self.whole_calls)
        yield from ArgumentReader(cursor, tool, write).read(family.arguments, layout.end)
        self.whole_calls += 1
        yield from self._end_marker(layout.end)

    def _end_marker(self, text: str) -> Waiting[None]:
        """Read an end marker. If a stop string or the budget cuts it, the call is still whole."""
        if (yield from self._cursor.take([text])) is None:
            if not self._cursor.ends_within([text]):
                raise BrokenOff
            yield from self._cursor.rest(len)

    def _was_cut_in(self, markup: list[str]) -> bool:
        return self._ran_out_of_tokens and self._cursor.ends_within(markup)

    def _think(self, text: str) -> None:
        self._delta.reasoning.append(text)

    def _say(self, text: str) -> None:
        self._delta.content.append(text)

    def _say_trimmed(self, text: str) -> None:
        """Pass on text, but keep back trailing space, which is markup if a call follows."""
        if words := text.rstrip():
            self._say("".join([*self._trailing_space, words]))
            self._trailing_space.clear()
        self._trailing_space.append(text[len(words) :])

    def _add_arguments(self, number: int, text: str) -> None:
        self._delta.arguments[number].append(text)
