"""Reading a schema document into a graph: each keyword is checked, and each reference resolved."""

from typing import Any

from grammar_cache.compiler.schema import drafts, wellformed
from grammar_cache.compiler.schema.graph import Node, map_subschemas
from grammar_cache.compiler.schema.references import References
from grammar_cache.compiler.schema.verbatim import pass_verbatim_to_items
from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint

MAX_SUBSCHEMAS = 50_000


def link(schema: Any, pointer: str = "") -> Node:
    """Return the graph that the root reaches. `pointer` is the schema's place in its request."""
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
    """Respell a step into an upgraded schema with the keyword that the document used."""
    _, keyword, *rest = step.split("/")
    if isinstance(schema.get("items"), list):
        keyword = {"prefixItems": "items", "items": "additionalItems"}.get(keyword, keyword)
    if keyword == "dependentSchemas" and keyword not in schema:
        keyword = "dependencies"
    return "/".join(["", keyword, *rest])
