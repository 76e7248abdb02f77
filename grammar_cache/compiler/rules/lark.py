"""Rules in llguidance's Lark."""

from collections.abc import Iterator
from typing import cast

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.printing import quantifier, to_regex
from grammar_cache.compiler.rules.model import (
    SPACE,
    Alternative,
    AnyOrder,
    Many,
    Multiples,
    Rules,
    Slot,
    Space,
    Symbol,
    Tokens,
    Use,
    any_orders,
)


def to_lark(rules: Rules, root: int) -> str:
    return _Printer(rules).whole(root)


class _Printer:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._terminals: dict[rx.Regular, str] = {}
        self._multiples: dict[str, str] = {}
        self._any_orders = any_orders(rules)

    def whole(self, root: int) -> str:
        lines = [f"start: r{root}"]
        for number, alternatives in self._rules.items():
            if number in self._any_orders:
                lines += self._any_order(self._any_orders[number])
            else:
                lines.append(f"r{number}: {' | '.join(map(self._sequence, alternatives))}")
        lines += (f"{name}: {_terminal(terminal)}" for terminal, name in self._terminals.items())
        lines += (f"{name}: %json {schema}" for schema, name in self._multiples.items())
        return "\n".join(lines) + "\n"

    def _any_order(self, symbol: AnyOrder) -> Iterator[str]:
        members = {slot: [m[1:] for m in self._rules[symbol.rule] if m[0] is slot] for slot in Slot}
        counted = members[Slot.ONCE] + members[Slot.OPTIONAL]
        required = len(members[Slot.ONCE])
        after = f"a{symbol.rule}"
        options = [f"{self._sequence(member)} {after}::_" for member in members[Slot.REPEATED]]
        options += (
            f"{self._sequence(member)} {after}::set_bit({bit}) %if bit_clear({bit})"
            for bit, member in enumerate(counted)
        )
        may_end = f" %if is_ones([0:{required}])" if required else ""
        may_go_on = "" if members[Slot.REPEATED] else f" %if not(is_ones([0:{len(counted)}]))"
        yield f"r{symbol.rule}::_ : {' | '.join(options)}"
        yield (
            f"{after}::_ : {self._sequence(symbol.end)}{may_end}"
            f" | {self._sequence(symbol.comma)} r{symbol.rule}::_{may_go_on}"
        )

    def _sequence(self, symbols: Alternative) -> str:
        return " ".join(map(self._symbol, _with_spaces_attached(symbols))) or '""'

    def _symbol(self, symbol: Symbol) -> str:
        match symbol:
            case AnyOrder(rule):
                return f"r{rule}::0"
            case Many(rule, low, high):
                return f"r{rule}{quantifier(low, high)}"
            case Use(rule):
                return f"r{rule}"
            case Multiples(schema):
                return self._multiples.setdefault(schema, f"m{len(self._multiples)}")
            case Tokens(ranges, negated):
                return f"<[{'^' * negated}{','.join(f'{low}-{high}' for low, high in ranges)}]>"
            case Slot() | Space():
                raise ValueError(f"{symbol} is out of place")
            case "" | rx.EMPTY:
                return '""'
        terminal = rx.Text(symbol) if isinstance(symbol, str) else symbol
        return self._terminals.setdefault(terminal, f"T{len(self._terminals)}")


def _with_spaces_attached(symbols: Alternative) -> list[Symbol]:
    """Join whitespace to the punctuation beside it, which halves the parser's work."""
    joined: list[Symbol] = []
    is_open = False
    for symbol, following in zip(symbols, (*symbols[1:], None), strict=False):
        if isinstance(symbol, Space) and not is_open:
            joined.append(SPACE)
            is_open = True
        elif isinstance(symbol, Space) or (is_open and symbol in (",", ":", "}", "]")):
            piece = rx.Text(symbol) if isinstance(symbol, str) else SPACE
            joined[-1] = rx.concat(cast(rx.Regular, joined[-1]), piece)
            is_open = isinstance(symbol, Space) or symbol in (",", ":")
        else:
            is_open = isinstance(following, Space) and symbol in ("{", "[")
            joined.append(rx.Text(symbol) if is_open and isinstance(symbol, str) else symbol)
    return joined


def _terminal(expression: rx.Regular) -> str:
    if rx.is_plain(expression):
        return '""' if expression == rx.EMPTY else f"/{to_regex(expression)}/"
    match expression:
        case rx.Concat(parts):
            return f"({' '.join(map(_terminal, parts))})"
        case rx.Either(options):
            return f"({' | '.join(sorted(map(_terminal, options)))})"
        case rx.Both(options):
            # llguidance's complement is over bytes: alone, it would take in broken UTF-8.
            wanted = [part for part in options if not isinstance(part, rx.Not)] or [rx.ANYTHING]
            unwanted = [f"~({_terminal(p.body)})" for p in options if isinstance(p, rx.Not)]
            return f"({' & '.join(sorted(map(_terminal, wanted)) + sorted(unwanted))})"
        case rx.Repeat(body, low, high):
            return f"(({_terminal(body)}){quantifier(low, high)})"
    return _terminal(rx.Both(frozenset([expression])))
