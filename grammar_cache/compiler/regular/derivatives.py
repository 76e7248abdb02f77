"""Membership and emptiness, by Brzozowski derivatives."""

import heapq
from functools import lru_cache

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Regular

# This takes tens of milliseconds. An intersection can have exponentially many states.
_MAX_DERIVATIVES = 3000


def matches(expression: Regular, text: str) -> bool:
    for character in text:
        expression = after(expression, ord(character))
        if expression == rx.NOTHING:
            return False
    return rx.is_nullable(expression)


def is_empty(expression: Regular) -> bool:
    """Return True only if it is proved that nothing matches."""
    return has_match(expression) is False


@lru_cache(maxsize=1 << 12)
def has_match(expression: Regular) -> bool | None:
    """Return whether some text matches, or None if the search gave up."""
    if rx.is_plain(expression):
        return expression != rx.NOTHING
    seen = {expression, rx.NOTHING}
    # The state nearest to a match goes first, so that a match is found soon.
    frontier = [(0, 0, expression)]
    work = 0
    while frontier:
        state = heapq.heappop(frontier)[2]
        if rx.is_nullable(state):
            return True
        if work > _MAX_DERIVATIVES:
            return None
        for point in sorted(boundaries(state) - {0xD800, 0x110000} | {0, 0xE000}):
            work += 1
            following = after(state, point)
            if following not in seen:
                seen.add(following)
                shortest, longest = rx.lengths(following)
                if longest is None or shortest <= longest:
                    heapq.heappush(frontier, (shortest, -work, following))
    return False


@lru_cache(maxsize=1 << 16)
def after(expression: Regular, point: int) -> Regular:
    """Return the derivative, which is what may follow once the character has been read."""
    match expression:
        case rx.Chars():
            return rx.EMPTY if point in expression else rx.NOTHING
        case rx.Text(text):
            return rx.Text(text[1:]) if text[:1] == chr(point) else rx.NOTHING
        case rx.Concat(parts):
            options = []
            for index, part in enumerate(parts):
                options.append(rx.concat(after(part, point), *parts[index + 1 :]))
                if not rx.is_nullable(part):
                    break
            return rx.either(*options)
        case rx.Either(parts):
            return rx.either(*(after(part, point) for part in parts))
        case rx.Both(parts):
            return rx.both(*(after(part, point) for part in parts))
        case rx.Repeat(body, low, high):
            fewer = 0 if rx.is_nullable(body) else max(low - 1, 0)
            return rx.concat(after(body, point), rx.repeat(body, fewer, high and high - 1))
        case rx.Not(body):
            return rx.complement(after(body, point))


@lru_cache(maxsize=1 << 14)
def boundaries(expression: Regular) -> frozenset[int]:
    """Return the code points whose derivative may differ from that of the point before."""
    match expression:
        case rx.Chars(ranges):
            return frozenset(point for low, high in ranges for point in (low, high + 1))
        case rx.Text(text):
            return frozenset((ord(text[0]), ord(text[0]) + 1) if text else ())
        case rx.Repeat(body, _, _) | rx.Not(body):
            return boundaries(body)
    points: set[int] = set()
    for part in expression.parts:
        points |= boundaries(part)
        if isinstance(expression, rx.Concat) and not rx.is_nullable(part):
            break
    return frozenset(points)
