"""Resolving references inside one document. Nothing is ever fetched."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import urldefrag, urljoin

from referencing import Anchor, Registry, Specification
from referencing.exceptions import Unresolvable

from grammar_cache.errors import InvalidConstraint
from grammar_cache.json_text import to_pointer
from grammar_cache.schema import keywords

# Relative identifiers need a base that `urljoin` understands. The name can never resolve.
_BASE = "https://schema.invalid/"


class References:
    def __init__(self, document: Any, draft: int | None) -> None:
        self._document = document
        self._draft = draft
        # The library's own specifications each know one draft, and real schemas mix them.
        self._specification: Specification[Any] = Specification(  # type: ignore[call-arg]
            name="any draft",
            id_of=lambda _: None,
            subresources_of=lambda _: (),
            anchors_in=self._anchors_in,
            maybe_in_subresource=lambda segments, resolver, subresource: resolver,
        )

    def resolve(self, reference: str, holder: dict[str, Any], where: str) -> tuple[Any, str | None]:
        """The target, and its pointer if it is an object."""
        base = self._places.get(id(holder), ("", _BASE))[1]
        # Generators put an `id` on every subschema, and still count pointers from the root.
        for start in (base, self._places[id(self._document)][1]):
            try:
                target = self._registry.resolver(start).lookup(reference).contents
            except (Unresolvable, ValueError, TypeError):
                continue
            known = self._places.get(id(target))
            return target, known[0] if known else None
        if reference.startswith("#"):
            raise InvalidConstraint(f"{where}: {reference!r:.200} points at nothing in the schema")
        raise InvalidConstraint(
            f"{where}: {reference!r:.200} is outside the schema, and remote references are "
            "never fetched; copy it into `$defs`"
        )

    def is_dynamic(self, keyword: str, reference: str) -> bool:
        """Whether the target depends on the path by which a value comes to be checked."""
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

    def _identifier(self, schema: dict[str, Any]) -> str:
        if "$ref" in schema and (self._draft or 2020) <= 7 and schema is not self._document:
            return ""
        value = schema.get("$id", schema.get("id") if (self._draft or 4) <= 4 else None)
        return value if isinstance(value, str) else ""

    def _address(self, schema: dict[str, Any], base: str) -> str:
        own = self._identifier(schema).partition("#")[0]
        try:
            return urldefrag(urljoin(base, own)).url if own else base
        except ValueError:
            return base

    @cached_property
    def _places(self) -> dict[int, tuple[str, str]]:
        """The pointer and base address of every object, by identity."""
        schemas = {id(schema) for schema in keywords.walk(self._document)}
        places = {}
        pending = [(self._document, "", _BASE)]
        for value, pointer, base in pending:
            if isinstance(value, dict):
                base = self._address(value, base) if id(value) in schemas else base
                places[id(value)] = (pointer, base)
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(child, (dict, list)):
                    pending.append((child, pointer + to_pointer([step]), base))
        return places

    @cached_property
    def _registry(self) -> Registry[Any]:
        outermost: dict[str, Any] = {}
        for schema in keywords.walk(self._document):
            outermost.setdefault(self._places[id(schema)][1], schema)
        create = self._specification.create_resource
        return Registry().with_resources((uri, create(root)) for uri, root in outermost.items())

    def _anchors_in(self, specification: Specification[Any], root: Any) -> Iterator[Anchor[Any]]:
        for schema in keywords.walk(root):
            if self._places[id(schema)][1] == self._places[id(root)][1]:
                fragment = self._identifier(schema).partition("#")[2]
                for name in (schema.get("$anchor"), schema.get("$dynamicAnchor"), fragment):
                    if name and isinstance(name, str):
                        resource = specification.create_resource(schema)
                        yield Anchor(name, resource)  # type: ignore[call-arg]
