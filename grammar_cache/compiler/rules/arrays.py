"""The rules for an array: a small automaton over its items, which counts only what it must."""

import itertools
import math
from collections.abc import Iterator

from grammar_cache.compiler.rules import numbers
from grammar_cache.compiler.rules.context import MAX_COUNTING_RULES, Context
from grammar_cache.compiler.rules.model import Alternative, Many, Ref, Symbol
from grammar_cache.compiler.schema.shapes import (
    Array,
    Contains,
    Number,
    String,
    Term,
    Word,
    all_of,
    none_of,
)
from grammar_cache.notation import Notation

# Remembering which values were used takes a rule for each subset of them.
MAX_UNIQUE_VALUES = 8
_MAX_SPELLED_OUT_ITEMS = 8


class ArrayRules:
    def __init__(self, shape: Array, context: Context, notation: Notation) -> None:
        self._shape = shape
        self._context = context
        self._punctuation = context.punctuation.within(notation)
        self._inside = notation.inside
        self._contains = [
            count for count in shape.contains if count.least or count.most is not None
        ]
        starts = [count.start for count in self._contains]
        # Beyond this many items, it no longer matters how many there were.
        self._horizon = max(len(shape.prefix), shape.least, shape.most or 0, *starts)
        states = math.prod(2 * (max(c.least, c.most or 0) + 1) for c in self._contains)
        if self._contains and states * (self._horizon + 1) > MAX_COUNTING_RULES:
            context.check_after(shape, "contains")
            self._contains = []

    def alternatives(self) -> Iterator[Alternative]:
        shape, padding = self._shape, self._punctuation.padding
        found = (0,) * len(self._contains)
        if self._may_end(0, found):
            yield "[", *padding, "]"
        if shape.most == 0:
            return
        if shape.unique and shape.most != 1:
            if values := self._few_values():
                yield "[", *padding, self._unused(values, 0)
                return
            self._context.check_after(shape, "uniqueItems")
        yield "[", *padding, self._next(0, found)

    def _may_end(self, length: int, found: tuple[int, ...]) -> bool:
        counts = zip(self._contains, found, strict=True)
        return length >= self._shape.least and all(seen >= count.least for count, seen in counts)

    def _next(self, length: int, found: tuple[int, ...]) -> Ref:
        """Match an item and the rest of the array. `found` counts the matches of each
        `contains`."""
        shape, context = self._shape, self._context
        comma, _, padding = self._punctuation

        def repeated() -> Iterator[Alternative]:
            item = context.value(shape.rest, self._inside)
            low, high = max(shape.least - length - 1, 0), shape.most and shape.most - length - 1
            more = (
                [Many(context.builder.choice((*comma, item)).rule, low, high)] if high != 0 else []
            )
            yield item, *more, *padding, "]"

        def spelled_out() -> Iterator[Alternative]:
            for item, now_found in self._items(length, found):
                if self._may_end(length + 1, now_found):
                    yield item, *padding, "]"
                if length + 1 != shape.most:
                    yield item, *comma, self._next(min(length + 1, self._horizon), now_found)

        is_uniform = not self._contains and length >= len(shape.prefix)
        is_long = self._horizon - length > _MAX_SPELLED_OUT_ITEMS
        define = repeated if is_uniform and is_long else spelled_out
        return context.builder.rule((self, length, found), define)

    def _items(self, index: int, found: tuple[int, ...]) -> Iterator[tuple[Ref, tuple[int, ...]]]:
        def ways(count: Contains, seen: int) -> list[tuple[Term, int]]:
            if index < count.start or (count.most is None and seen == count.least):
                return [((), seen)]
            # With no upper bound, a match that goes uncounted does no harm.
            miss = () if count.most is None else none_of(count.term, count.origin)
            return [(miss, seen)] + ([] if seen == count.most else [(count.term, seen + 1)])

        for way in itertools.product(*map(ways, self._contains, found)):
            term = all_of(self._shape.item(index), *(term for term, _ in way))
            yield self._context.value(term, self._inside), tuple(seen for _, seen in way)

    def _few_values(self) -> tuple[Symbol, ...]:
        """Return the spellings of an item's possible values, if they are a few scalars."""
        if self._shape.prefix or self._contains:
            return ()
        values: list[Symbol] = []
        for case in self._context.normal_form.cases(self._shape.rest):
            match case.shape:
                case Word(text) if not case.checked_after:
                    values.append(self._inside.word(text))
                case String(tuple(texts)) if not case.checked_after:
                    values += map(self._inside.text, texts)
                case Number(tuple(amounts)) if not case.checked_after:
                    values += (numbers.shortest_text(amount) for amount in amounts)
                case _:
                    return ()
        distinct = tuple(dict.fromkeys(values))
        return distinct if len(distinct) <= MAX_UNIQUE_VALUES else ()

    def _unused(self, values: tuple[Symbol, ...], length: int) -> Ref:
        comma, _, padding = self._punctuation

        def define() -> Iterator[Alternative]:
            for value in values:
                if length + 1 >= self._shape.least:
                    yield value, *padding, "]"
                if length + 1 != self._shape.most:
                    others = tuple(other for other in values if other != value)
                    yield value, *comma, self._unused(others, length + 1)

        return self._context.builder.rule((self, values), define)
