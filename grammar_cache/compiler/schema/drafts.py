"""Older drafts and OpenAPI, restated in draft 2020-12. Each pass looks at one schema object."""

import re
from typing import Any

Keywords = dict[str, Any]


def declared_draft(schema: Any) -> int | None:
    """Return 3, 4, 6, 7, 2019 or 2020, if `$schema` names one of them."""
    address = schema.get("$schema") if isinstance(schema, dict) else None
    if not isinstance(address, str):
        return None
    found = re.search(r"json-schema\.org/draft(?:-0(\d)|/(\d{4}))", address)
    return int(found[1] or found[2]) if found else None


def upgrade(schema: Keywords, draft: int | None) -> Keywords:
    """Read the old spellings under any draft, since none has another meaning in a newer one."""
    # Typed clients write null for a keyword that is not set. A null `type` is a mistake.
    schema = {key: v for key, v in schema.items() if v is not None or key in ("const", "type")}
    if draft is not None and draft <= 7 and "$ref" in schema:
        return {"$ref": schema["$ref"]}
    return split_dependencies(restate_exclusive_bounds(restate_tuple(schema)))


def restate_tuple(schema: Keywords) -> Keywords:
    if not isinstance(schema.get("items"), list):
        return schema
    renamed = {"items": "prefixItems", "additionalItems": "items"}
    return {renamed.get(name, name): value for name, value in schema.items()}


def restate_exclusive_bounds(schema: Keywords) -> Keywords:
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool):
            schema = dict(schema)
            if schema.pop(flag) and bound in schema:
                schema[flag] = schema.pop(bound)
    return schema


def split_dependencies(schema: Keywords) -> Keywords:
    if not isinstance(schema.get("dependencies"), dict):
        return schema
    schema = dict(schema)
    for name, needs in schema.pop("dependencies").items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        present = schema.get(keyword, {})
        if not isinstance(present, dict):
            continue
        if name in present and isinstance(present[name], list) and isinstance(needs, list):
            needs = present[name] + needs
        elif name in present:
            needs = {"allOf": [present[name], needs]}
        schema[keyword] = {**present, name: needs}
    return schema


def is_nullable(schema: Keywords, draft: int | None) -> bool:
    """Read OpenAPI's `nullable`. A schema that declares a draft is not OpenAPI."""
    return draft is None and schema.get("nullable") is True
