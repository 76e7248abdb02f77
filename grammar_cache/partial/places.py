"""Finding the subschemas that may apply at a place in an answer."""

from collections.abc import Iterator
from typing import Any

from grammar_cache.compiler.schema.graph import Node
from grammar_cache.compiler.schema.linking import link
from grammar_cache.partial.scanning import Path


class Places:
    """A lookup may return too many, since it does not ask which branch a value has taken."""

    def __init__(self, schema: Any) -> None:
        self._root = list(link(schema).applied_in_place())

    def at(self, path: Path) -> list[Node]:
        nodes = self._root
        for step in path:
            children = (child for node in nodes for child in _children(node, step))
            nodes = list({inner: None for child in children for inner in child.applied_in_place()})
        return nodes


def _children(node: Node, step: str | int) -> Iterator[Node]:
    own = node.keywords
    if isinstance(step, int):
        listed = own.get("prefixItems", [])[step : step + 1]
        others = ("items", "unevaluatedItems")
    else:
        listed = [own["properties"][step]] if step in own.get("properties", ()) else []
        others = ("additionalProperties", "unevaluatedProperties")
        yield from own.get("patternProperties", {}).values()
    yield from listed or (own[keyword] for keyword in others if keyword in own)
