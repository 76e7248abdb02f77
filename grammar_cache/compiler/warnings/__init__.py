"""A constraint's warnings. They are found beside its compile, and kept in its artifact."""

import json
from collections.abc import Iterator
from itertools import islice

from grammar_cache.artifact import SchemaWarning
from grammar_cache.compiler.key import keyed_text
from grammar_cache.compiler.tags import formats
from grammar_cache.compiler.warnings.mistakes import mistakes_in
from grammar_cache.constraint import Constraint, ServerTag

# Each request that finds the artifact decodes them.
MAX_WARNINGS = 100
_MAX_POINTER_CHARACTERS = 1000


def find_warnings(constraint: Constraint) -> tuple[SchemaWarning, ...]:
    """Search the text that the key is made of, so that constraints which share an artifact have the
    same warnings. The constraint must compile."""
    if constraint.kind not in ("json", "structural_tag"):
        return ()
    document = json.loads(keyed_text(constraint))
    found = (
        mistakes_in(document)
        if constraint.kind == "json"
        else _in_tag(document, constraint.server_tag)
    )
    return tuple(map(_shortened, islice(found, MAX_WARNINGS)))


def _shortened(warning: SchemaWarning) -> SchemaWarning:
    """Replace a pointer that is too long with that of an enclosing schema."""
    pointer = f"{warning.pointer}/"[:_MAX_POINTER_CHARACTERS].rpartition("/")[0]
    return SchemaWarning(pointer, warning.message, warning.tool)


def _in_tag(tag: formats.Format, server_tag: ServerTag) -> Iterator[SchemaWarning]:
    """Point into the caller's own schemas, since the caller never sees a tag of the server's."""
    owners, seen = dict(server_tag.owners), set()
    for pointer, form in formats.walk(tag["format"]):
        if "json_schema" not in form:
            continue
        if pointer not in owners:
            for each in mistakes_in(form["json_schema"]):
                yield SchemaWarning(f"{pointer}/json_schema{each.pointer}", each.message)
        elif (tool := owners[pointer]) not in seen:  # A family may write a call in several ways.
            seen.add(tool)
            for each in mistakes_in(form["json_schema"]):
                yield each if tool is None else each.of_tool(tool)
