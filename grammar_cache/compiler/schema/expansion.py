"""References and combinators, multiplied out into a union of cases."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from msgspec.structs import replace

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.schema import assertions, disjoint
from grammar_cache.compiler.schema.graph import Node
from grammar_cache.compiler.schema.intersection import meet_cases
from grammar_cache.compiler.schema.shapes import (
    ANY,
    EVERYTHING,
    NEVER,
    Case,
    Cases,
    Excluded,
    Object,
    Shape,
    Term,
    Word,
    only_if_typed,
    term_of,
)
from grammar_cache.compiler.schema.strings import with_patterns_prevailing
from grammar_cache.errors import InvalidConstraint

MAX_CASES = 64
"""A keyword that multiplies a union past this many cases is left to the final check."""
# Past this many pairs merged in a whole schema, no keyword may multiply a union any more.
_MAX_MERGES = 400_000
# Each case of an object has its own copy of the properties. This many may be in one product.
_MAX_COPIED_PROPERTIES = 4096
# Once a schema object has given up this many products, it multiplies no more unions of objects.
_MAX_FAILED_PRODUCTS = 16
# Without a discriminator, each branch of a `oneOf` is compared with every other.
_MAX_EXCLUSIVE_BRANCHES = 256


class Expansion:
    def __init__(self) -> None:
        self._nodes: dict[Node, Cases] = {}
        self._open: set[Node] = set()
        self._merges = 0
        self._failed: Counter[str] = Counter()

    def of_term(self, term: Term) -> Cases:
        cases = EVERYTHING
        for member in term:
            if isinstance(member, Excluded):
                cases = _excluding(cases, member)
            elif cases is EVERYTHING:
                cases = self.of_node(member)
            else:
                cases = self._product(
                    cases, self.of_node(member), CheckedAfter(member.pointer, "allOf")
                )
        return cases

    def of_node(self, node: Node) -> Cases:
        if node not in self._nodes:
            if node in self._open:
                raise InvalidConstraint(
                    "the schema refers to itself with no object or array in between, "
                    "so checking it would never end",
                    node.pointer,
                )
            self._open.add(node)
            cases = EVERYTHING
            for keyword, factor in self._factors(node):
                cases = self._product(cases, factor, CheckedAfter(node.pointer, keyword))
            self._open.remove(node)
            self._nodes[node] = with_patterns_prevailing(cases)
        return self._nodes[node]

    def _factors(self, node: Node) -> Iterator[tuple[str, Cases]]:
        """Yield the unions that a value must be in. Their written order is the properties'
        order."""
        read = set()
        for keyword, value in node.keywords.items():
            origin = CheckedAfter(node.pointer, keyword)
            reader = assertions.READERS.get(keyword)
            if reader and reader not in read:
                # `required` ahead of an `allOf` must not bring `properties` forward with it.
                if keyword == "properties" or not _waits_for_properties(keyword, node):
                    read.add(reader)
                    yield keyword, reader(node)
            elif keyword == "$ref":
                yield keyword, self.of_node(value)
            elif keyword == "allOf":
                for is_single, run in groupby(map(self.of_node, value), _has_one_case_a_type):
                    for factor in [self._merged(list(run), origin)] if is_single else run:
                        yield keyword, factor
            elif keyword == "anyOf":
                yield keyword, tuple(case for child in value for case in self.of_node(child))
            elif keyword == "oneOf":
                yield keyword, self._exactly_one(value, origin)
            elif keyword == "not":
                yield keyword, _excluding(EVERYTHING, Excluded(term_of(value), origin))
            elif keyword == "if" and ("then" in node.keywords or "else" in node.keywords):
                yield keyword, self._conditional(node, origin)
            elif keyword in ("dependentRequired", "dependentSchemas"):
                for name, needs in value.items():
                    yield keyword, self._dependency(name, needs, origin)
            elif keyword in assertions.DYNAMIC:
                yield keyword, tuple(_unenforced(case, origin, opened=True) for case in EVERYTHING)

    def _merged(self, factors: list[Cases], origin: CheckedAfter) -> Cases:
        """Merge by halves, since merging one by one would copy the properties each time."""
        if not (half := len(factors) // 2):
            return factors[0]
        halves = self._merged(factors[:half], origin), self._merged(factors[half:], origin)
        return self._product(*halves, origin)

    def _exactly_one(self, branches: list[Node], origin: CheckedAfter) -> Cases:
        unions = [self.of_node(branch) for branch in branches]
        if disjoint.are_distinct_values(cases := tuple(case for union in unions for case in union)):
            return cases
        are_objects_apart = disjoint.have_discriminator(unions)
        rivals = [Excluded(term_of(branch), origin) for branch in branches]

        def alone(index: int, case: Case) -> Case:
            if are_objects_apart and isinstance(case.shape, Object):
                return case
            if len(branches) > _MAX_EXCLUSIVE_BRANCHES:
                return _unenforced(case, origin)
            return replace(case, excluded=(*case.excluded, *rivals[:index], *rivals[index + 1 :]))

        return tuple(alone(index, case) for index, union in enumerate(unions) for case in union)

    def _conditional(self, node: Node, origin: CheckedAfter) -> Cases:
        condition = node.keywords["if"]
        then, otherwise = (
            self.of_node(node.keywords[branch]) if branch in node.keywords else EVERYTHING
            for branch in ("then", "else")
        )
        # A condition only tests properties: it does not close the object or order them.
        holds = tuple(
            replace(case, shape=replace(case.shape, listed=None))
            if isinstance(case.shape, Object)
            else case
            for case in self.of_node(condition)
        )
        fails = _excluding(otherwise, Excluded(term_of(condition), origin))
        return self._product(holds, then, origin) + fails

    def _dependency(self, name: str, needs: list[str] | Node, origin: CheckedAfter) -> Cases:
        names = [name, *needs] if isinstance(needs, list) else [name]
        mentioned = dict.fromkeys(names, ANY)
        present: Cases = (Case(Object(tuple(mentioned.items()), frozenset(names))),)
        if isinstance(needs, Node):
            present = self._product(present, self.of_node(needs), origin)
        return only_if_typed(Object(tuple((mentioned | {name: NEVER}).items()))) + present

    def _product(self, cases: Cases, factor: Cases, origin: CheckedAfter) -> Cases:
        """Intersect two unions. Past the limits, only the types of `factor` are enforced."""
        self._merges += len(cases) * len(factor)
        limit = max(MAX_CASES if self._merges < _MAX_MERGES else 0, len(cases) + len(factor))
        multiplies_objects = min(_count_objects(cases), _count_objects(factor)) > 1
        if multiplies_objects and self._failed[origin.pointer] >= _MAX_FAILED_PRODUCTS:
            return _with_types_of(cases, factor, origin)
        met: dict[Case, None] = {}
        copied = 0
        for one in cases:
            for other in factor:
                if (case := meet_cases(one, other)) is not None:
                    met[case] = None
                    copied += len(case.shape.properties) if isinstance(case.shape, Object) else 0
            if len(met) > limit or (multiplies_objects and copied > _MAX_COPIED_PROPERTIES):
                self._failed[origin.pointer] += 1
                return _with_types_of(cases, factor, origin)
        return tuple(met)


def _with_types_of(cases: Cases, factor: Cases, origin: CheckedAfter) -> Cases:
    kinds = {type(case.shape) for case in factor}
    named = frozenset().union(*(_names(case.shape) for case in factor))
    return tuple(
        _unenforced(case, origin, opened=not named <= _names(case.shape))
        for case in cases
        if type(case.shape) in kinds
    )


def _has_one_case_a_type(cases: Cases) -> bool:
    shapes = [type(case.shape) for case in cases if not isinstance(case.shape, Word)]
    return len(shapes) == len(set(shapes)) and len(cases) <= len(EVERYTHING)


def _count_objects(cases: Cases) -> int:
    return sum(isinstance(case.shape, Object) for case in cases)


def _waits_for_properties(keyword: str, node: Node) -> bool:
    readers = assertions.READERS
    return "properties" in node.keywords and readers[keyword] is readers["properties"]


@lru_cache(maxsize=4 * MAX_CASES)
def _names(shape: Shape) -> frozenset[str]:
    return frozenset(dict(shape.properties) if isinstance(shape, Object) else ())


def _unenforced(case: Case, origin: CheckedAfter, *, opened: bool = False) -> Case:
    """Leave `origin` to the final check. Pass `opened` if it may need unlisted properties."""
    shape = case.shape
    if opened and isinstance(shape, Object) and not shape.mentions_unlisted:
        shape = replace(shape, mentions_unlisted=True)
    return Case(shape, case.checked_after | {origin}, case.excluded)


def _excluding(cases: Cases, excluded: Excluded) -> Cases:
    return tuple(replace(case, excluded=(*case.excluded, excluded)) for case in cases)
