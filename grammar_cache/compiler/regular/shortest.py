"""The shortest text of a regular language, preferring neutral characters such as spaces."""

import heapq
from functools import lru_cache

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.derivatives import after, boundaries

MAX_LENGTH = 100_000
_FILLERS = tuple(map(ord, " 0aA"))
_MAX_DERIVATIVES = 20_000


@lru_cache(maxsize=1 << 12)
def shortest_text(expression: rx.Regular) -> str | None:
    """Return None if the language is empty, or if its text is too long or too hard to find."""
    if rx.is_nullable(expression):
        return ""
    if rx.lengths(expression)[0] > MAX_LENGTH:
        return None
    match expression:
        case rx.Text():
            return expression.text
        case rx.Concat(parts):
            texts = [text for part in parts if (text := shortest_text(part)) is not None]
            return "".join(texts) if len(texts) == len(parts) else None
        case rx.Either(options):
            found = (text for option in options if (text := shortest_text(option)) is not None)
            return min(found, key=lambda text: (len(text), text), default=None)
        case rx.Repeat(body, low, _):
            return None if (text := shortest_text(body)) is None else text * low
    return _search(expression)


def _search(expression: rx.Regular) -> str | None:
    """Search best first, and prefer the longer prefix in a tie."""
    seen, frontier = {expression, rx.NOTHING}, [(0, 0, 0, "", expression)]
    work = 0
    while frontier and work < _MAX_DERIVATIVES:
        *_, text, state = heapq.heappop(frontier)
        if rx.is_nullable(state):
            return text
        others = boundaries(state) - {0xD800, 0x110000}
        for point in (*_FILLERS, *sorted(others, key=lambda point: (point < 32, point))):
            work += 1
            if (following := after(state, point)) not in seen:
                seen.add(following)
                least = len(text) + rx.lengths(following)[0]
                heapq.heappush(frontier, (least, -len(text), work, text + chr(point), following))
    return None
