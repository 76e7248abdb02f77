"""Constraints as users keep them in files. The suffix tells the kind."""

from pathlib import Path
from typing import Any

from grammar_cache.errors import InvalidConstraint

KINDS = {
    ".json": "json",
    ".regex": "regex",
    ".ebnf": "grammar",
    ".gbnf": "grammar",
    ".lark": "grammar",
}


def constraint_files(folder: Path) -> list[Path]:
    """The files at any depth below `folder`. Hidden ones, such as a ConfigMap's copies, are not."""
    folder = folder.expanduser()
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in KINDS
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise InvalidConstraint(f"{folder} is not a folder with {', '.join(KINDS)} files")
    return found


def read_constraint_file(path: Path) -> dict[str, Any]:
    """The file as a `structured_outputs` object."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidConstraint(f"it cannot be read as UTF-8 text: {error}") from None
    kind = KINDS.get(path.suffix.lower(), "json")
    return {kind: text.removesuffix("\n") if kind == "regex" else text}
