"""Rules in llguidance's Lark."""

from grammar_cache.regular import expressions as rx
from grammar_cache.regular.printing import quantifier, to_regex
from grammar_cache.rules.model import MAX_SPACE, Many, Multiples, Ref, Rules, Space, Symbol

_SPACE = rx.repeat(rx.one_of(" \t\n\r"), 1, MAX_SPACE)


def to_lark(rules: Rules, root: int) -> str:
    terminals: dict[rx.Regular, str] = {}
    multiples: dict[str, str] = {}

    def spelled(symbol: Symbol) -> str:
        match symbol:
            case Ref(rule):
                return f"r{rule}"
            case Many(rule, low, high):
                return f"r{rule}{quantifier(low, high)}"
            case Space():
                return spelled(_SPACE) + "?"
            case Multiples(schema):
                return multiples.setdefault(schema, f"m{len(multiples)}")
            case "" | rx.EMPTY:
                return '""'
        terminal = rx.Text(symbol) if isinstance(symbol, str) else symbol
        return terminals.setdefault(terminal, f"T{len(terminals)}")

    lines = [f"start: r{root}"]
    lines += (
        f"r{number}: "
        + " | ".join(" ".join(map(spelled, symbols)) or '""' for symbols in alternatives)
        for number, alternatives in rules.items()
    )
    lines += (f"{name}: {_terminal(terminal)}" for terminal, name in terminals.items())
    lines += (f"{name}: %json {schema}" for schema, name in multiples.items())
    return "\n".join(lines) + "\n"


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
