"""Turning what does not recurse into regular expressions.

Both engines mask quickly inside one automaton, and slowly where a token may leave it.
"""

from collections import Counter
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

from grammar_cache.compiler.grammars.automata import Extent, extent
from grammar_cache.compiler.grammars.model import ROOT, Part, Parts, Productions, reachable, used_by
from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.regular.expressions import Regular
from grammar_cache.compiler.rules.model import Many, Ref

# The engines, and our own printers, recurse into an expression.
_MAX_DEPTH = 24
# Moving an expression takes time for each of its parts, and a chain would do so at each link.
_MAX_MOVED_PARTS = 64


def fused(productions: Productions, max_copied: int = 200) -> Productions:
    """Inline non-recursive productions. One with several uses is copied only up to `max_copied`."""
    productions = _with_loops(reachable(productions))
    uses = Counter(used for alternatives in productions.values() for used in used_by(alternatives))
    movable: dict[int, Regular] = {}
    done: Productions = {}

    def filled(part: Part) -> Part:
        if not isinstance(part, Ref | Many) or part.rule not in movable:
            return part
        body = movable[part.rule]
        return body if isinstance(part, Ref) else rx.repeat(body, part.low, part.high)

    for number in _bottom_up(productions):
        done[number] = _merged(
            [_joined(tuple(map(filled, parts))) for parts in productions[number]]
        )
        match done[number]:
            case [(only,)] if isinstance(only, Regular) and number != ROOT:
                size = extent(only).size if uses[number] == 1 else max_copied
                is_wide = (
                    isinstance(only, rx.Concat | rx.Either) and len(only.parts) > _MAX_MOVED_PARTS
                )
                if extent(only).fits(Extent(size, _MAX_DEPTH)) and not is_wide:
                    movable[number] = only
    return reachable(done)


def _joined(parts: Parts) -> Parts:
    joined: list[Part] = []
    for _, run in groupby(parts, lambda part: isinstance(part, Regular)):
        pieces = list(run)
        plain = [piece for piece in pieces if isinstance(piece, Regular)]
        joined += [rx.concat(*plain)] if len(plain) > 1 else pieces
    return tuple(part for part in joined if part != rx.EMPTY)


def _merged(alternatives: list[Parts]) -> list[Parts]:
    plain: list[Regular] = []
    others: list[Parts] = []
    for parts in dict.fromkeys(alternatives):
        match parts or (rx.EMPTY,):
            case (only,) if isinstance(only, Regular):
                plain.append(only)
            case _:
                others.append(parts)
    if not plain and others:
        return others
    whole = rx.either(*(one for one in plain if one != rx.EMPTY))
    if rx.EMPTY in plain and not rx.is_nullable(whole):
        whole = rx.optional(whole)
    return [(whole,), *others]


def _with_loops(productions: Productions) -> Productions:
    """Rewrite direct left or right recursion as a repeat."""
    looped = dict(productions)
    spare = max(productions) + 1
    for number, alternatives in productions.items():
        match alternatives:
            case [(Many(inner, 0, 1),)] if inner != number:
                alternatives = [*productions[inner], ()] if len(productions[inner]) == 1 else []
        if number not in used_by(alternatives):
            continue
        itself = Ref(number)
        rest = [parts for parts in alternatives if number not in used_by([parts])]
        for end, body in ((0, slice(1, None)), (-1, slice(-1))):
            again = [parts[body] for parts in alternatives if parts and parts[end] == itself]
            if len(again) + len(rest) == len(alternatives) and number not in used_by(again):
                looped[spare], looped[spare + 1] = again, rest
                once = (Many(spare, 1, None),) if again == rest else ()
                loop = (Many(spare, 0, None), Ref(spare + 1))
                looped[number] = [once or (loop if end else loop[::-1])]
                spare += 2
                break
    return reachable(looped)


def _bottom_up(productions: Productions) -> list[int]:
    """Order each production after those it uses. Those that lead to recursion come last."""
    sorter = TopologicalSorter({number: used_by(each) for number, each in productions.items()})
    with suppress(CycleError):
        sorter.prepare()
    order: list[int] = []
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    return list(dict.fromkeys([*order, *productions]))
