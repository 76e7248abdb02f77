"""Finding each `additionalProperties: false` that only repeats the default of `unlisted.py`.

OpenAI's SDKs add it to every object. This runs on the event loop, on schemas that may be malformed.
"""

import re
from typing import Any

from grammar_cache.compiler.schema.keywords import subschemas
from grammar_cache.compiler.schema.wellformed import KEYWORDS

_COMBINING = frozenset(
    {"allOf", "oneOf", "not", "if", "contains", "patternProperties", "$dynamicRef", "$recursiveRef"}
    | {"dependencies", "dependentRequired", "dependentSchemas"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
_OF_A_RECORD = frozenset({"type", "properties", "required", "additionalProperties"})
# Any other reference could lead to a schema that the walk has not seen, or to the `false` itself.
_TO_A_DEFINITION = re.compile(r"#(/(\$defs|definitions)/[^/%]+)?")


def closed_needlessly(schemas: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return those of a document's schemas whose keyword is redundant.

    The keyword applies before merging and negation, and the default after. So they are sure to
    agree only in a document that has neither.
    """
    closed = [schema for schema in schemas if _is_closed_record(schema)]
    return closed if closed and all(map(_stands_alone, schemas)) else []


def _is_closed_record(schema: dict[str, Any]) -> bool:
    if schema.get("additionalProperties") is not False:
        return False
    listed, required = schema.get("properties"), schema.get("required", [])
    return (
        KEYWORDS.intersection(schema) <= _OF_A_RECORD
        and isinstance(listed, dict)
        and bool(listed)
        and isinstance(required, list)
        and all(isinstance(name, str) and name in listed for name in required)
    )


def _stands_alone(schema: dict[str, Any]) -> bool:
    if not _COMBINING.isdisjoint(schema):
        return False
    if isinstance(schema.get("$defs"), list) or isinstance(schema.get("definitions"), list):
        return False
    if "$ref" in schema and not _TO_A_DEFINITION.fullmatch(str(schema["$ref"])):
        return False
    if "$ref" in schema or "anyOf" in schema:
        return len(KEYWORDS.intersection(schema) - {"type"}) == 1
    return not ("enum" in schema or "const" in schema) or next(subschemas(schema), None) is None
