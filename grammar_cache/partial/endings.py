"""Finding the shortest text that finishes each symbol of a grammar."""

import json
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.shortest import shortest_text
from grammar_cache.compiler.rules import simplify
from grammar_cache.compiler.rules.model import (
    SPACE,
    Alternative,
    AnyOrder,
    Many,
    Multiples,
    Ref,
    Rules,
    Slot,
    Space,
    Symbol,
    any_orders,
)

_DIGIT = rx.one_of("0123456789")
_NUMBER = rx.concat(rx.repeat(_DIGIT, 1), rx.repeat(rx.either(_DIGIT, rx.Text("."))))


class Members(NamedTuple):
    """This is the rest of an object in any order, after the members that `used` has bits for."""

    order: AnyOrder
    used: int
    needs_one: bool


UNKNOWN = object()
"""This symbol has no text. What comes before it can be parsed, but not finished."""

Rest = tuple[Any, ...]
"""This is what is left of an alternative. Its terminals are all regular expressions."""


class Endings:
    def __init__(self, rules: Rules) -> None:
        self.rules: dict[int, list[Rest]] = {}
        self._last = max(rules)
        self._members = any_orders(rules).keys()
        self._objects: dict[int, Members] = {}
        for number, alternatives in rules.items():
            self.rules[number] = list(map(self._restated, alternatives))
        self._known: dict[int, str] = {}
        self._choices: dict[int, Rest] = {}
        self._lengths: dict[int, int] = {}
        self._settle()
        self._members_length = lru_cache(1024)(lambda left: min(map(self.length, self._ways(left))))

    def length(self, rest: Rest) -> float:
        """Count characters, and `null` as none, since it is one token and invents nothing."""
        return sum(map(self._length, rest))

    def text(self, rest: Rest) -> str:
        return "".join(map(self._text, rest))

    def following(self, members: Members) -> Iterator[Rest]:
        order, used, needs_one = members
        comma = () if needs_one else self._restated(order.comma)
        for bit, (slot, *member) in enumerate(self.rules[order.rule]):
            if not used >> bit & 1:
                taken = used | (slot is not Slot.REPEATED) << bit
                yield *comma, *member, Members(order, taken, False)
        if not (needs_one or self._missing(members)):
            yield self._restated(order.end)

    def _restated(self, alternative: Alternative) -> Rest:
        return tuple(map(self._symbol, alternative))

    def _symbol(self, symbol: Symbol) -> Any:
        match symbol:
            case str():
                return rx.Text(symbol)
            case Space():
                return SPACE
            case AnyOrder():
                members = Members(symbol, 0, True)
                added = self._add_rule((members,))
                self._objects[added.rule] = members
                return added
            case Multiples(schema):
                least = format(json.loads(schema)["minimum"], ".4f").rstrip("0").rstrip(".")
                return self._add_rule((rx.Text(least),), (_NUMBER, UNKNOWN))
        return symbol

    def _add_rule(self, *alternatives: Rest) -> Ref:
        self._last += 1
        self.rules[self._last] = list(alternatives)
        return Ref(self._last)

    def _missing(self, members: Members) -> list[Rest]:
        return [
            tuple(member)
            for bit, (slot, *member) in enumerate(self.rules[members.order.rule])
            if slot is Slot.ONCE and not members.used >> bit & 1
        ]

    def _ways(self, members: Members) -> list[Rest]:
        """Return the ways to end an object with only the members that it needs."""
        order = members.order
        comma, closing = self._restated(order.comma), self._restated(order.end)
        missing = self._missing(members)
        if members.needs_one and not missing:
            return [(*member, *closing) for _, *member in self.rules[order.rule]]
        joined = tuple(symbol for member in missing for symbol in (*comma, *member))
        return [(*joined[len(comma) * members.needs_one :], *closing)]

    def _settle(self) -> None:
        """Give each rule its shortest alternative, of those that use only rules settled before."""
        rules = {
            number: self._ways(self._objects[number]) if number in self._objects else alternatives
            for number, alternatives in self.rules.items()
            if number not in self._members
        }
        measured = {
            number: [tuple(map(_as_measured, rest)) for rest in alternatives]
            for number, alternatives in rules.items()
        }
        for number, length in simplify.shortest_lengths(measured).items():
            self._choices[number] = min(rules[number], key=self.length)
            self._lengths[number] = length

    def _length(self, symbol: Any) -> float:
        match symbol:
            case Members():
                return self._members_length(symbol)
            case Many(rule, low, _):
                return low and low * self._lengths.get(rule, math.inf)
            case Ref(rule):
                return self._lengths.get(rule, math.inf)
        measured = _as_measured(symbol)
        return len(measured) if isinstance(measured, str) else math.inf

    def _text(self, symbol: Any) -> str:
        match symbol:
            case Members():
                return self.text(min(self._ways(symbol), key=self.length))
            case Many(rule, low, _):
                return self._text(Ref(rule)) * low if low else ""
            case Ref(rule):
                if rule not in self._known:
                    self._known[rule] = self.text(self._choices[rule])
                return self._known[rule]
        return shortest_text(symbol) or ""


def _as_measured(symbol: Any) -> Symbol:
    if isinstance(symbol, Ref | Many):
        return symbol
    text = None if symbol is UNKNOWN else shortest_text(symbol)
    return rx.NOTHING if text is None else text.replace("null", "")
