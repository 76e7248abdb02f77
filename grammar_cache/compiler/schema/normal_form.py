"""A term's final cases: expanded, with negations resolved, and with objects closed if asked."""

from msgspec.structs import replace

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.regular.derivatives import is_empty
from grammar_cache.compiler.schema import unlisted
from grammar_cache.compiler.schema.conditions import conditions
from grammar_cache.compiler.schema.expansion import MAX_CASES, Expansion
from grammar_cache.compiler.schema.intersection import meet
from grammar_cache.compiler.schema.shapes import (
    ANY,
    NEVER,
    Array,
    Case,
    Cases,
    Excluded,
    Object,
    Shape,
    String,
    Term,
    all_of,
)
from grammar_cache.compiler.schema.strings import language_of

# Counted in properties compared, not in time, so that a schema always compiles alike.
MAX_NEGATION_WORK = 250_000
_MAX_PIECES = 24
_MAX_PROOF_DEPTH = 8


class NormalForm:
    def __init__(self, *, close_objects: bool, negation_work: int = MAX_NEGATION_WORK) -> None:
        self._close_objects = close_objects
        self._expansion = Expansion()
        self._settled: dict[Term, Cases] = {}
        self._empty: dict[Term, bool] = {}
        self._depth = 0
        self._work_left = negation_work

    def cases(self, term: Term) -> Cases:
        # If only unlisted properties can satisfy the term, the default must give way.
        if not (self._close_objects and (closed := self._settle(term, closed=True))):
            return self._open_cases(term)
        return tuple(replace(case, shape=unlisted.forbid_unlisted(case.shape)) for case in closed)

    def is_empty(self, term: Term) -> bool:
        """Return True only if it can be proved that no value satisfies the term."""
        if term in (ANY, NEVER):
            return term == NEVER
        if term not in self._empty:
            if self._depth >= _MAX_PROOF_DEPTH:
                return False
            self._empty[term] = False  # A recursive schema finds this when it comes back here.
            self._depth += 1
            cases = self._open_cases(term)
            self._empty[term] = all(self._is_empty_shape(case.shape) for case in cases)
            self._depth -= 1
        return self._empty[term]

    def _open_cases(self, term: Term) -> Cases:
        if term not in self._settled:
            self._settled[term] = self._settle(term, closed=False)
        return self._settled[term]

    def _settle(self, term: Term, closed: bool) -> Cases:
        settled: dict[Case, None] = {}
        expanded = self._expansion.of_term(term)
        for case in expanded:
            pieces = [Case(case.shape, case.checked_after)]
            room = _MAX_PIECES if len(settled) < len(expanded) + MAX_CASES else 1
            for excluded in case.excluded:
                pieces = self._exclude(pieces, excluded, closed, room)
            settled.update(dict.fromkeys(pieces))
        return tuple(settled)

    def _exclude(
        self, cases: list[Case], excluded: Excluded, closed: bool, room: int
    ) -> list[Case]:
        for rival in self._open_cases(excluded.term):
            split = [self._minus(case, rival, excluded.origin, closed) for case in cases]
            if sum(len(pieces) for pieces in split if pieces is not None) > room:
                split = [pieces if pieces is None or len(pieces) < 2 else None for pieces in split]
            kept: list[Case] = []
            for case, pieces in zip(cases, split, strict=True):
                if pieces is None:
                    kept.append(Case(case.shape, case.checked_after | {excluded.origin}))
                else:
                    kept += (Case(piece, case.checked_after) for piece in pieces)
            cases = kept
        return cases

    def _minus(
        self, case: Case, rival: Case, origin: CheckedAfter, closed: bool
    ) -> list[Shape] | None:
        """Split the values of `case` outside `rival` into disjoint shapes, or return None."""
        shape = case.shape
        if type(shape) is not type(rival.shape):
            return [shape]
        if self._work_left <= 0:
            return None
        if self._are_discriminated(shape, rival.shape) or self._met(shape, rival.shape) is None:
            return [shape]
        if rival.checked_after:
            return None
        closed = closed and unlisted.has_only_named_properties(shape)
        pieces: list[Shape] = []
        for holds, fails in conditions(rival.shape, shape, origin, closed):
            if fails is None or len(pieces) > _MAX_PIECES or self._work_left <= 0:
                return None
            failing = [piece for one in fails if (piece := self._met(shape, one)) is not None]
            if failing:
                pieces += failing
                remaining = meet(shape, holds)
                if remaining is None:
                    break
                shape = remaining
        return pieces

    def _are_discriminated(self, one: Shape, other: Shape) -> bool:
        """Prove that two branches of a discriminated union differ, without merging them."""
        self._work_left -= 1
        if not isinstance(one, Object) or not isinstance(other, Object):
            return False
        theirs = dict(other.properties)
        return any(
            self.is_empty(all_of(term, theirs[name]))
            for name, term in one.properties
            if name in theirs and (name in one.required or name in other.required)
        )

    def _met(self, one: Shape, other: Shape) -> Shape | None:
        shape = meet(one, other)
        self._work_left -= 20 + (len(one.properties) if isinstance(one, Object) else 0)
        return None if shape is None or self._is_empty_shape(shape) else shape

    def _is_empty_shape(self, shape: Shape) -> bool:
        match shape:
            case String(values=None):
                return is_empty(language_of(shape))
            case Array():
                needed = [shape.item(i) for i in range(min(shape.least, len(shape.prefix) + 1))]
                needed += [
                    all_of(count.term, shape.rest if count.start >= len(shape.prefix) else ANY)
                    for count in shape.contains
                    if count.least
                ]
                return any(map(self.is_empty, needed))
            case Object():
                return any(
                    self.is_empty(term) for name, term in shape.properties if name in shape.required
                )
        return False
