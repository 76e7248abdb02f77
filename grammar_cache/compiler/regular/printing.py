"""Printing a plain expression in syntax that xgrammar, llguidance and the validator read alike."""

from functools import lru_cache

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Regular

_UTF8_LENGTHS = ((0, 0x7F), (0x80, 0x7FF), (0x800, 0xFFFF), (0x10000, 0x10FFFF))


@lru_cache(maxsize=4096)
def to_regex(expression: Regular) -> str:
    match expression:
        case rx.Text(text):
            return "".join(_point(ord(character)) for character in text)
        case rx.Chars(ranges):
            return _class(ranges)
        case rx.Concat(parts):
            return "".join(map(to_regex, parts))
        case rx.Either(parts):
            options = "|".join(sorted(to_regex(part) for part in parts - {rx.EMPTY}))
            return f"(?:{options}|)" if rx.EMPTY in parts else f"(?:{options})"
        case rx.Repeat(body, 0, 1):
            # xgrammar gets `?` wrong after a group far more often.
            return f"(?:{to_regex(body)}|)"
        case rx.Repeat(body, low, high):
            atom = to_regex(body) if isinstance(body, rx.Chars) else f"(?:{to_regex(body)})"
            return atom + quantifier(low, high)
    raise ValueError("regex syntax has no intersection or complement")


def quantifier(low: int, high: int | None) -> str:
    short = {(0, None): "*", (1, None): "+", (0, 1): "?"}
    return short.get((low, high)) or f"{{{low},{'' if high is None else high}}}"


def _class(ranges: rx.Ranges) -> str:
    # xgrammar lets overlong UTF-8 through a range whose ends differ in encoded length.
    classes = []
    for first, last in _UTF8_LENGTHS:
        inside = [(max(low, first), min(high, last)) for low, high in ranges]
        spans = "".join(_span(low, high) for low, high in inside if low <= high)
        if spans:
            classes.append(f"[{spans}]")
    if not classes:
        return r"[^\x00-\u{10ffff}]"
    return classes[0] if len(classes) == 1 else f"(?:{'|'.join(classes)})"


def _span(low: int, high: int) -> str:
    return _point(low) if low == high else f"{_point(low)}-{_point(high)}"


def _point(point: int) -> str:
    if point >= 0x80:
        return f"\\u{{{point:x}}}"
    return chr(point) if chr(point).isalnum() else f"\\x{point:02x}"
