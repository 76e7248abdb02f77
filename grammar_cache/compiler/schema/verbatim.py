"""`x-verbatim` on a list applies to the list's strings. On any other type it is refused."""

from collections.abc import Iterator

from grammar_cache.compiler.schema.graph import Node
from grammar_cache.errors import InvalidConstraint

_KEYWORD = "x-verbatim"
_QUOTABLE = ("string", "array", "null")


def pass_verbatim_to_items(node: Node) -> None:
    """Change a node that has the keyword, once all the nodes below it are filled."""
    if other := next((name for name in _types_within(node) if name not in _QUOTABLE), None):
        raise InvalidConstraint(
            f"`{_KEYWORD}` is for strings and lists of strings, and this schema allows the type "
            f"{other}; put it on a string, or make the value one",
            f"{node.pointer}/{_KEYWORD}",
        )
    if "array" in node.keywords.get("type", _QUOTABLE):
        # The items may be a definition that other fields share, so they are left as they are.
        quoted = Node(node.pointer, {_KEYWORD: node.keywords.pop(_KEYWORD)})
        quoted.keywords["items"] = quoted
        node.keywords["allOf"] = [*node.keywords.get("allOf", ()), quoted]


def _types_within(root: Node) -> Iterator[str]:
    """Yield the types that are declared for the value and for its items, at any depth."""
    seen, pending = {root}, [root]
    for node in pending:
        for each in node.applied_in_place():
            own = each.keywords
            if each is node or "type" not in node.keywords:
                yield from own.get("type", ["object"] * ("properties" in own))
            for item in (*own.get("prefixItems", ()), own.get("items")):
                if item and item not in seen:
                    seen.add(item)
                    pending.append(item)
