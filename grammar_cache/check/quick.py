"""Which checks are cheap enough for the event loop."""

from grammar_cache.constraint import Constraint


def is_quick(constraint: Constraint, text: str) -> bool:
    slow = ('"pattern', '"uniqueItems"', '"$ref"')
    return (
        constraint.kind in ("json", "choice")
        and len(constraint.text) + len(text) < 8000
        and not any(word in constraint.text for word in slow)
    )
