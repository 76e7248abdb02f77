"""Proofs in linear time that the branches of a `oneOf` do not overlap."""

from collections.abc import Hashable

from grammar_cache.compiler.schema.graph import Node
from grammar_cache.compiler.schema.shapes import Cases, Number, Object, String, Term, Word


def are_distinct_values(cases: Cases) -> bool:
    values: list[object] = []
    for case in cases:
        if isinstance(case.shape, Word):
            values.append(case.shape)
        elif isinstance(case.shape, Number | String) and case.shape.values is not None:
            values += case.shape.values
        else:
            return False
    return len(values) == len(set(values))


def have_discriminator(unions: list[Cases]) -> bool:
    """Tell whether all the objects require a property whose value identifies their union."""
    objects = [
        (index, case.shape)
        for index, union in enumerate(unions)
        for case in union
        if isinstance(case.shape, Object)
    ]
    if not objects:
        return False
    shared = frozenset.intersection(*(shape.required for _, shape in objects))
    members = [(index, dict(shape.properties)) for index, shape in objects]
    return any(_tell_apart([(at, values[name]) for at, values in members]) for name in shared)


def _tell_apart(terms: list[tuple[int, Term]]) -> bool:
    owners: dict[Hashable, int] = {}
    for index, term in terms:
        values = _listed_scalars(term)
        if values is None or any(owners.setdefault(value, index) != index for value in values):
            return False
    return True


def _listed_scalars(term: Term) -> list[Hashable] | None:
    """Return a superset of the term's values, if one of its schemas lists them."""
    lists = (
        [member.keywords["const"]] if "const" in member.keywords else member.keywords["enum"]
        for member in term
        if isinstance(member, Node) and member.keywords.keys() & {"const", "enum"}
    )
    values = min(lists, key=len, default=None)
    return values if values and all(isinstance(value, Hashable) for value in values) else None
