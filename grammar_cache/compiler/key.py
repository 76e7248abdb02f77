"""The name of an artifact: a hash of everything that decides what its grammar allows."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from grammar_cache.artifact import FORMAT_VERSION
from grammar_cache.compiler.schema import keywords
from grammar_cache.compiler.schema.needless import closed_needlessly
from grammar_cache.compiler.tags import formats
from grammar_cache.constraint import Constraint

REWRITING_VERSION = 12
"""Raise this when a constraint comes to compile differently, so that old artifacts are missed."""


def grammar_key(constraint: Constraint, vocabulary_digest: str) -> str:
    header = [_versions(), vocabulary_digest, constraint.kind]
    text = constraint.text
    if constraint.kind in ("json", "structural_tag"):
        header.append(msgspec.json.encode(msgspec.structs.replace(constraint, text="")).decode())
        text = keyed_text(constraint)
    return hashlib.sha256("\n".join([*header, text]).encode()).hexdigest()


@cache
def _versions() -> str:
    return f"{version('xgrammar')} {version('llguidance')} {FORMAT_VERSION} {REWRITING_VERSION}"


def keyed_text(constraint: Constraint) -> str:
    """Return a schema or a structural tag without what makes no difference to its grammar."""
    document = json.loads(constraint.text)
    schemas: list[Any] = [document]
    if constraint.kind == "structural_tag":
        schemas = [form.get("json_schema") for _, form in formats.walk(document.get("format"))]
    # A reference can make a schema out of an example.
    examples_matter = "/examples" in constraint.text
    for root in schemas:
        inside = list(keywords.walk(root))
        for schema in inside:
            for annotation in ("title", "description", "$comment"):
                if isinstance(schema.get(annotation), str):
                    del schema[annotation]
            if not examples_matter:
                schema.pop("examples", None)
        if constraint.disable_additional_properties:
            for schema in closed_needlessly(inside):
                del schema["additionalProperties"]
    return json.dumps(document, separators=(",", ":"))
