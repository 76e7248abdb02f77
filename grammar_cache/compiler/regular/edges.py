"""The first or the last character of an expression's matches."""

from functools import lru_cache, reduce

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Chars, Regular


def first_characters(expression: Regular) -> Chars:
    return characters(expression, last=False)


@lru_cache(maxsize=1 << 14)
def characters(expression: Regular, *, last: bool) -> Chars:
    """Return what a match can start or end with. Only for a plain expression is this exact."""
    match expression:
        case Chars():
            return expression
        case rx.Text(text):
            return rx.one_of(text[-1:] if last else text[:1])
        case rx.Repeat(body):
            return characters(body, last=last)
        case rx.Not():
            return rx.ANY_CHAR
        case rx.Both(parts):
            return reduce(rx.common, (characters(part, last=last) for part in parts))
        case rx.Either(parts):
            outer = list(parts)
        case rx.Concat(parts):
            outer = _outer(parts, last)
    return rx.union(characters(part, last=last) for part in outer)


@lru_cache(maxsize=1 << 14)
def among(expression: Regular, members: Chars, *, last: bool) -> Regular:
    """Keep the matches that start or end with one of `members`. A plain expression stays plain."""

    def inward(outer: Regular, *inner: Regular) -> Regular:
        return rx.concat(*inner, outer) if last else rx.concat(outer, *inner)

    possible = characters(expression, last=last)
    kept = rx.common(possible, members)
    if kept == rx.NOTHING or isinstance(expression, Chars):
        return kept
    if kept == possible and not rx.is_nullable(expression):
        return expression
    match expression:
        case rx.Either(options):
            return rx.either(*(among(option, members, last=last) for option in options))
        case rx.Repeat(body, low, high):
            outer = among(body, members, last=last)
            if outer == body:
                return rx.repeat(body, max(low, 1), high)
            fewer = 0 if rx.is_nullable(body) else max(low - 1, 0)
            return inward(outer, rx.repeat(body, fewer, high and high - 1))
        case rx.Concat(parts):
            return rx.either(
                *(
                    inward(among(part, members, last=last), *(parts[:-at] if last else parts[at:]))
                    for at, part in enumerate(_outer(parts, last), 1)
                )
            )
    return rx.both(expression, inward(members, rx.ANYTHING))


def _outer(parts: tuple[Regular, ...], last: bool) -> list[Regular]:
    """Return the parts that the character can come from, outermost first."""
    outer = []
    for part in reversed(parts) if last else parts:
        outer.append(part)
        if not rx.is_nullable(part):
            break
    return outer
