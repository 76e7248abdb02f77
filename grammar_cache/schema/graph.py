"""A schema as a graph of checked draft 2020-12 nodes, with each reference a plain edge."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint
from grammar_cache.json_text import to_pointer
from grammar_cache.schema import drafts, keywords, wellformed
from grammar_cache.schema.references import References
from grammar_cache.schema.verbatim import pass_verbatim_to_items

MAX_SUBSCHEMAS = 50_000
_IN_PLACE = ("$ref", "allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas")


class Node:
    """One schema. Its `keywords` hold nodes where the document held schemas or references."""

    def __init__(self, pointer: str, keywords: dict[str, Any] | None = None) -> None:
        self.pointer = pointer
        self.keywords = keywords or {}
        self.written: dict[str, Any] = {}
        """The schema as the document has it."""

    def __repr__(self) -> str:
        return f"Node({self.pointer!r})"

    def applied_in_place(self) -> Iterator[Node]:
        """This node, and those that may apply to the same value through it."""
        seen, pending = {self}, [self]
        for node in pending:
            yield node
            for keyword in _IN_PLACE:
                held = node.keywords.get(keyword, [])
                if isinstance(held, dict):
                    held = list(held.values())
                for child in held if isinstance(held, list) else [held]:
                    if child not in seen:
                        seen.add(child)
                        pending.append(child)


def map_subschemas(schema: dict[str, Any], change: Callable[[Any, str], Any]) -> dict[str, Any]:
    """The keywords, with each subschema changed. `change` also gets its relative pointer."""
    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in keywords.HOLDS_MAP:
            changed[keyword] = {
                name: change(child, to_pointer([keyword, name])) for name, child in value.items()
            }
        elif keyword in keywords.HOLDS_ONE:
            changed[keyword] = change(value, f"/{keyword}")
        elif keyword in keywords.HOLDS_LIST:
            changed[keyword] = [change(one, f"/{keyword}/{at}") for at, one in enumerate(value)]
    return changed


def link(schema: Any, pointer: str = "") -> Node:
    """The graph of what the root reaches. `pointer` is where the schema lies in its request."""
    return _Linker(schema, pointer).run()


class _Linker:
    def __init__(self, document: Any, pointer: str) -> None:
        self._document = document
        self._pointer = pointer
        self._references = References(document)
        self._nodes: dict[int, Node] = {}
        self._listing_nothing: set[Node] = set()
        self._verbatim: list[Node] = []
        # A queue, since a chain of references can be longer than the stack is deep.
        self._pending: list[tuple[Node, dict[str, Any]]] = []

    def run(self) -> Node:
        if drafts.declared_draft(self._document) == 3:
            raise InvalidConstraint(
                "draft 3 is not supported; use draft 4 or later", f"{self._pointer}/$schema"
            )
        root = self._node(self._document, self._pointer)
        for node, schema in self._pending:
            self._fill(node, schema)
        for node in self._verbatim:
            pass_verbatim_to_items(node)
        # At the root, an empty `properties` is a function without arguments. Below it, generators
        # write one for any object whose members they do not know, so it must not close the object.
        for node in self._listing_nothing.difference(root.applied_in_place()):
            del node.keywords["properties"]
        return root

    def _node(self, schema: Any, pointer: str) -> Node:
        if isinstance(schema, bool):
            return Node(pointer, {} if schema else {"enum": []})
        if not isinstance(schema, dict):
            raise InvalidConstraint("this must be a schema: an object or a boolean", pointer)
        if id(schema) not in self._nodes:
            if len(self._nodes) == MAX_SUBSCHEMAS:
                raise ConstraintTooComplex(
                    f"the schema uses more than the limit of {MAX_SUBSCHEMAS} subschemas"
                )
            self._nodes[id(schema)] = Node(pointer)
            self._pending.append((self._nodes[id(schema)], schema))
        return self._nodes[id(schema)]

    def _fill(self, node: Node, schema: dict[str, Any]) -> None:
        draft = self._references.draft_of(schema)
        own = wellformed.constraining(drafts.upgrade(schema, draft), node.pointer)
        own = map_subschemas(
            own, lambda child, step: self._node(child, node.pointer + _as_written(step, schema))
        )
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if keyword not in own or self._references.is_dynamic(keyword, own[keyword]):
                continue
            where = f"{node.pointer}/{keyword}"
            target, pointer = self._references.resolve(own[keyword], schema, where)
            linked = self._node(target, where if pointer is None else self._pointer + pointer)
            if keyword == "$ref":
                own[keyword] = linked
            else:
                del own[keyword]
                own["allOf"] = [*own.get("allOf", ()), linked]
        if drafts.is_nullable(schema, draft):
            either = [Node(node.pointer), Node(node.pointer, {"type": ["null"]})]
            node.keywords, node = {"anyOf": either}, either[0]
        node.keywords, node.written = own, schema
        if "x-verbatim" in own:
            self._verbatim.append(node)
        if own.get("properties") == {}:
            self._listing_nothing.add(node)


def _as_written(step: str, schema: dict[str, Any]) -> str:
    """A step from an upgraded schema, under the keyword that the document used."""
    _, keyword, *rest = step.split("/")
    if isinstance(schema.get("items"), list):
        keyword = {"prefixItems": "items", "items": "additionalItems"}.get(keyword, keyword)
    if keyword == "dependentSchemas" and keyword not in schema:
        keyword = "dependencies"
    return "/".join(["", keyword, *rest])
