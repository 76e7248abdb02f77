"""Constraints as users keep them in files."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Any

from grammar_cache import json_text
from grammar_cache.errors import InvalidConstraint


class Kind(StrEnum):
    JSON = "json"
    REGEX = "regex"
    CHOICE = "choice"
    GRAMMAR = "grammar"
    STRUCTURAL_TAG = "structural_tag"


_BY_SUFFIX = dict.fromkeys((".ebnf", ".gbnf", ".lark"), Kind.GRAMMAR) | {".regex": Kind.REGEX}
_BODY_FIELDS = {*Kind, "json_object"}
_SUFFIXES = (".json", *_BY_SUFFIX)


def constraint_files(folder: Path) -> list[Path]:
    """The files at any depth below `folder`. Hidden ones, such as a ConfigMap's copies, are not."""
    folder = folder.expanduser()
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise InvalidConstraint(f"{folder} is not a folder with {', '.join(_SUFFIXES)} files")
    return found


def read_constraint_file(file: Path, kind: Kind | None = None) -> dict[str, Any]:
    """The file as a body for `POST /v1/grammars`."""
    try:
        data = file.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InvalidConstraint(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidConstraint(f"byte {error.start + 1} is not UTF-8; save it as UTF-8") from None
    kind = kind or _BY_SUFFIX.get(file.suffix.lower())
    if kind is Kind.REGEX:
        return {"regex": text.rstrip("\r\n")}
    if kind is Kind.GRAMMAR:
        return {"grammar": text}
    document = json_text.parse(text, file.name)
    if kind:
        return {kind.value: document}
    if isinstance(document, list):
        return {"choice": document}
    if isinstance(document, dict) and document.get("type") == "structural_tag":
        return {"structural_tag": document}
    # None of these fields is a keyword of JSON Schema, so they mark a request body.
    if isinstance(document, dict) and _BODY_FIELDS & document.keys() and "type" not in document:
        return document
    return {"json": document}
