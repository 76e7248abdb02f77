"""Finding the part of a schema that keeps every value from satisfying it."""

import difflib
from collections.abc import Container, Iterator

from grammar_cache.compiler.schema.graph import Node
from grammar_cache.compiler.schema.normal_form import NormalForm
from grammar_cache.compiler.schema.shapes import Term, term_of
from grammar_cache.errors import InvalidConstraint

_REASON = "no value can satisfy the schema"
_ALWAYS_APPLY = ("allOf", "$ref")
_MAX_SUGGESTED_AMONG = 1000


def why_unsatisfiable(root: Node, form: NormalForm, hopeless: Container[Term]) -> InvalidConstraint:
    """Follow what the root requires down to the fault. The terms in `hopeless` have no text."""
    node, seen = root, {root}
    while True:
        needs = (n for n in _needed(node) if term_of(n) in hopeless or form.is_empty(term_of(n)))
        if (inner := next(needs, None)) is None:
            return _own_fault(node)
        if inner in seen:
            reason = f"{_REASON}: it requires itself, so a value would never end"
            return InvalidConstraint(reason, node.pointer)
        node = inner
        seen.add(node)


def _needed(node: Node) -> Iterator[Node]:
    """Yield the schemas that must be satisfiable for the node to be."""
    conjuncts = list(node.applied_in_place(_ALWAYS_APPLY))
    yield from conjuncts[1:]
    required = {name for each in conjuncts for name in each.keywords.get("required", ())}
    least = max(each.keywords.get("minItems", 0) for each in conjuncts)
    for own in (each.keywords for each in conjuncts):
        yield from (child for name, child in own.get("properties", {}).items() if name in required)
        items = [*own.get("prefixItems", ()), *([own["items"]] if "items" in own else ())]
        yield from (item for item in items[: int(least)] if item.written)


def _own_fault(node: Node) -> InvalidConstraint:
    if node.written.get("enum") == []:
        return InvalidConstraint(f"{_REASON}: `enum` is empty", f"{node.pointer}/enum")
    if not node.written and node.keywords == {"enum": []}:
        return InvalidConstraint(f"{_REASON}: it is `false`", node.pointer)
    conjuncts = list(node.applied_in_place(_ALWAYS_APPLY))
    for closed in filter(_lists_every_property, conjuncts):
        listed = closed.keywords.get("properties", {})
        for each in conjuncts:
            for at, name in enumerate(each.keywords.get("required", ())):
                if name not in listed:
                    reason = (
                        f"{_REASON}: {name!r:.80} is required, but it is not in `properties` and "
                        f"`additionalProperties` is false{_suggestion(name, list(listed))}"
                    )
                    return InvalidConstraint(reason, f"{each.pointer}/required/{at}")
    keywords = ", ".join(f"`{keyword}`" for keyword in node.keywords)
    return InvalidConstraint(f"{_REASON}: nothing meets {keywords}", node.pointer)


def _lists_every_property(node: Node) -> bool:
    written = node.written
    return written.get("additionalProperties") is False and not written.get("patternProperties")


def _suggestion(name: str, listed: list[str]) -> str:
    close = difflib.get_close_matches(name[:80], listed[:_MAX_SUGGESTED_AMONG], n=1)
    return f"; did you mean {close[0]!r:.80}?" if close else ""
