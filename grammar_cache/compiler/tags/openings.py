"""Telling formats apart by their first text. Where that is possible, one may end in free text
without llguidance's lexer reading another's text as part of it."""

from collections.abc import Sequence

from grammar_cache.compiler.regular.derivatives import after, is_empty
from grammar_cache.compiler.regular.patterns import whole_match
from grammar_cache.compiler.tags.formats import Format

# Each option is compared with each other.
_MAX_OPTIONS = 8


def stands_apart(position: int, options: Sequence[Format]) -> bool:
    if len(options) > _MAX_OPTIONS:
        return False
    others = (other for at, other in enumerate(options) if at != position)
    return all(_are_apart(options[position], other) for other in others)


def is_settled(earlier: Format, later: Format) -> bool:
    """Tell whether `earlier` is surely over once `later` has begun."""
    match earlier:
        case {"type": "const_string" | "tag"}:
            return True
        case {"type": "or", "elements": options}:
            are_texts = all(option["type"] == "const_string" for option in options)
            return are_texts and all(stands_apart(at, options) for at in range(len(options)))
        case {"type": "optional", "content": {"type": "sequence", "elements": [*_, last]} as body}:
            return is_settled(last, later) and _are_apart(later, body)
    return False


def _are_apart(one: Format, other: Format) -> bool:
    own, theirs = _openings(one), _openings(other)
    if theirs and one["type"] == "regex":
        language = whole_match(one["pattern"]).expression
        return all(is_empty(after(language, ord(first))) for first in {text[0] for text in theirs})
    return bool(own and theirs) and not (_starts_any(own, theirs) or _starts_any(theirs, own))


def _starts_any(starts: list[str], texts: list[str]) -> bool:
    prefixes = tuple(starts)
    return any(text.startswith(prefixes) for text in texts)


def _openings(form: Format) -> list[str]:
    """Return the prefixes that the format's texts begin with, or none if they are unknown."""
    match form:
        case {"type": "const_string", "value": str(text)} | {"begin": str(text)} if text:
            return [text]
        case {"type": "sequence", "elements": [first, *_]}:
            return _openings(first)
        case {"type": "or", "elements": options} | {
            "type": "tags_with_separator",
            "at_least_one": True,
            "tags": options,
        }:
            each = [_openings(option) for option in options]
            return [text for texts in each for text in texts] if all(each) else []
    return []
