"""Rules in xgrammar's EBNF."""

import re

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.printing import quantifier
from grammar_cache.compiler.rules import xgrammar_regex
from grammar_cache.compiler.rules.model import (
    MAX_SPACE,
    Many,
    Multiples,
    Ref,
    Rules,
    Slot,
    Space,
    Symbol,
    Tokens,
    Use,
)
from grammar_cache.notation import JSON

# Without the lookahead, every word that starts with a blank is tested anew at each step.
_SPACE = f'Regex("[ \\\\t\\\\n\\\\r]{{0,{MAX_SPACE}}}") (=[",:\\[\\]{{}}0-9tfn-])'


def rule_name(number: int) -> str:
    return f"railbed_{number}"


def to_ebnf(rules: Rules) -> str:
    terminals: dict[rx.Regular | Space, str] = {}

    def spelled(symbol: Symbol) -> str:
        match symbol:
            case str(text) | rx.Text(text) if "\0" not in text:
                return JSON.text(text)
            case Ref(rule):
                return rule_name(rule)
            case Many(rule, low, high):
                return rule_name(rule) + quantifier(low, high)
            case Tokens(ranges, negated):
                numbers = (str(token) for low, high in ranges for token in range(low, high + 1))
                return f"{'ExcludeToken' if negated else 'Token'}({', '.join(numbers)})"
            case Multiples() | Use() | Slot():
                raise ValueError(f"only llguidance can express {symbol}")
        key = rx.Text(symbol) if isinstance(symbol, str) else symbol
        return terminals.setdefault(key, f"railbed_terminal_{len(terminals)}")

    lines = [
        f"{rule_name(number)} ::= "
        + " | ".join(" ".join(map(spelled, symbols)) or '""' for symbols in alternatives)
        for number, alternatives in rules.items()
    ]
    lines += (f"{name} ::= {_terminal(terminal)}" for terminal, name in terminals.items())
    return "\n".join(lines) + "\n"


def with_exact_escapes(ebnf: str) -> str:
    """Respell hex escapes, since xgrammar would read the "b" after `xf6` as a third digit."""
    return re.sub(
        r"\\(?:x([0-9a-fA-F]{2})|.)",
        lambda escape: f"\\u00{escape[1]}" if escape[1] else escape[0],
        ebnf,
    )


def _terminal(terminal: rx.Regular | Space) -> str:
    if isinstance(terminal, Space):
        return _SPACE
    if isinstance(terminal, rx.Either):
        texts = [part.text for part in terminal.parts if isinstance(part, rx.Text)]
        # Literals that start alike come to share their states, which those of a regex do not.
        if len(texts) == len(terminal.parts) and not any("\0" in text for text in texts):
            return " | ".join(map(JSON.text, sorted(texts)))
    if xgrammar_regex.is_built_faithfully(terminal):
        return xgrammar_regex.macro(terminal)
    return _spelled_out(terminal)


def _spelled_out(expression: rx.Regular) -> str:
    """Write plain EBNF, which xgrammar turns into many small rules."""
    match expression:
        case rx.Text(text) if "\0" in text:
            return " ".join(map(_spelled_out, map(rx.one_of, text)))
        case rx.Text(text):
            return JSON.text(text)
        case rx.Chars(ranges):
            return "[" + "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in ranges) + "]"
        case rx.Concat(parts):
            return " ".join(map(_spelled_out, parts))
        case rx.Either(options):
            return f"({' | '.join(sorted(map(_spelled_out, options)))})"
        case rx.Repeat(body, low, high):
            return f"({_spelled_out(body)}){quantifier(low, high)}"
    raise ValueError("only llguidance can express an intersection or a complement")
