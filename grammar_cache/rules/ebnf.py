"""Rules in xgrammar's EBNF."""

import json

from grammar_cache.regular import expressions as rx
from grammar_cache.regular.printing import quantifier, to_regex
from grammar_cache.rules.model import (
    MAX_SPACE,
    Many,
    Multiples,
    Ref,
    Rules,
    Slot,
    Space,
    Symbol,
    Use,
)

# Without the lookahead, every word that starts with a blank is tested anew at each step.
_SPACE = f'Regex("[ \\\\t\\\\n\\\\r]{{0,{MAX_SPACE}}}") (=[",:\\[\\]{{}}0-9tfn-])'


def rule_name(number: int) -> str:
    return f"railbed_{number}"


def to_ebnf(rules: Rules) -> str:
    terminals: dict[rx.Regular | Space, str] = {}

    def spelled(symbol: Symbol) -> str:
        match symbol:
            case str(text) | rx.Text(text) if "\0" not in text:
                return _literal(text)
            case Ref(rule):
                return rule_name(rule)
            case Many(rule, low, high):
                return rule_name(rule) + quantifier(low, high)
            case Multiples() | Use() | Slot():
                raise ValueError(f"only llguidance can hold {symbol}")
        key = rx.Text(symbol) if isinstance(symbol, str) else symbol
        return terminals.setdefault(key, f"railbed_terminal_{len(terminals)}")

    lines = [
        f"{rule_name(number)} ::= "
        + " | ".join(" ".join(map(spelled, symbols)) or '""' for symbols in alternatives)
        for number, alternatives in rules.items()
    ]
    lines += (f"{name} ::= {_terminal(terminal)}" for terminal, name in terminals.items())
    return "\n".join(lines) + "\n"


def _terminal(terminal: rx.Regular | Space) -> str:
    if isinstance(terminal, Space):
        return _SPACE
    if isinstance(terminal, rx.Either):
        texts = [part.text for part in terminal.parts if isinstance(part, rx.Text)]
        # Literals that start alike come to share their states, which those of a regex do not.
        if len(texts) == len(terminal.parts) and not any("\0" in text for text in texts):
            return " | ".join(map(_literal, sorted(texts)))
    return f"Regex({json.dumps(to_regex(terminal))})"


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
