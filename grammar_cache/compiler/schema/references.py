"""Resolving references inside one document. Nothing is ever fetched."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urldefrag, urljoin

from referencing import Anchor, Registry, Specification
from referencing.exceptions import Unresolvable

from grammar_cache.compiler.schema import keywords
from grammar_cache.compiler.schema.drafts import declared_draft
from grammar_cache.errors import InvalidConstraint
from grammar_cache.json_text import to_pointer

# Relative identifiers need a base that `urljoin` understands. The name can never resolve.
_BASE = "https://schema.invalid/"


class _Place(NamedTuple):
    pointer: str
    base: str
    draft: int | None


class References:
    def __init__(self, document: Any) -> None:
        self._document = document
        # The library's own specifications each know one draft, and real schemas mix them.
        self._specification: Specification[Any] = Specification(  # type: ignore[call-arg]
            name="any draft",
            id_of=lambda _: None,
            subresources_of=lambda _: (),
            anchors_in=self._anchors_in,
            maybe_in_subresource=lambda segments, resolver, subresource: resolver,
        )

    def resolve(self, reference: str, holder: dict[str, Any], where: str) -> tuple[Any, str | None]:
        """Return the target, and its pointer if it is an object."""
        # Generators put an `id` on every subschema, and still count pointers from the root.
        for start in (self._places[id(schema)].base for schema in (holder, self._document)):
            try:
                target = self._registry.resolver(start).lookup(reference).contents
            except (Unresolvable, ValueError, TypeError):
                continue
            known = self._places.get(id(target))
            return target, known.pointer if known else None
        if reference.startswith("#"):
            raise InvalidConstraint(f"{reference!r:.200} points at nothing in the schema", where)
        raise InvalidConstraint(
            f"{reference!r:.200} is outside the schema, and remote references are "
            "never fetched; copy it into `$defs`",
            where,
        )

    def draft_of(self, schema: dict[str, Any]) -> int | None:
        """Return the nearest draft declared around the schema. A bundled resource keeps its own."""
        return self._places[id(schema)].draft

    def is_dynamic(self, keyword: str, reference: str) -> bool:
        """Tell whether the target depends on the path by which the reference is reached."""
        if keyword == "$ref":
            return False
        anchor: tuple[str, Any] = ("$dynamicAnchor", reference.partition("#")[2])
        if keyword == "$recursiveRef":
            anchor = ("$recursiveAnchor", True)
        return self._dynamic_anchors.count(anchor) > 1

    @cached_property
    def _dynamic_anchors(self) -> list[tuple[str, Any]]:
        return [
            (keyword, schema[keyword])
            for schema in keywords.walk(self._document)
            for keyword in ("$dynamicAnchor", "$recursiveAnchor")
            if keyword in schema
        ]

    def _identifier(self, schema: dict[str, Any], draft: int | None) -> str:
        if "$ref" in schema and (draft or 2020) <= 7 and "$schema" not in schema:
            return ""
        value = schema.get("$id", schema.get("id") if (draft or 4) <= 4 else None)
        return value if isinstance(value, str) else ""

    def _address(self, schema: dict[str, Any], base: str, draft: int | None) -> str:
        own = self._identifier(schema, draft).partition("#")[0]
        try:
            return urldefrag(urljoin(base, own)).url if own else base
        except ValueError:
            return base

    @cached_property
    def _places(self) -> dict[int, _Place]:
        """Map the identity of every object in the document to its place."""
        schemas = {id(schema) for schema in keywords.walk(self._document)}
        places = {}
        pending = [(self._document, _Place("", _BASE, None))]
        for value, (pointer, base, draft) in pending:
            if isinstance(value, dict):
                draft = declared_draft(value) or draft
                base = self._address(value, base, draft) if id(value) in schemas else base
                places[id(value)] = _Place(pointer, base, draft)
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(child, (dict, list)):
                    pending.append((child, _Place(pointer + to_pointer([step]), base, draft)))
        return places

    @cached_property
    def _registry(self) -> Registry[Any]:
        outermost: dict[str, Any] = {}
        for schema in keywords.walk(self._document):
            outermost.setdefault(self._places[id(schema)].base, schema)
        create = self._specification.create_resource
        return Registry().with_resources((uri, create(root)) for uri, root in outermost.items())

    def _anchors_in(self, specification: Specification[Any], root: Any) -> Iterator[Anchor[Any]]:
        for schema in keywords.walk(root):
            if self._places[id(schema)].base == self._places[id(root)].base:
                fragment = self._identifier(schema, self.draft_of(schema)).partition("#")[2]
                for name in (schema.get("$anchor"), schema.get("$dynamicAnchor"), fragment):
                    if name and isinstance(name, str):
                        resource = specification.create_resource(schema)
                        yield Anchor(name, resource)  # type: ignore[call-arg]
