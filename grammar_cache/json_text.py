"""Strict JSON in and out, with errors that name the place."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

from grammar_cache.errors import ConstraintTooComplex, InvalidConstraint, Place

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_TOKEN = re.compile(r"[^\s,:]")


def to_pointer(path: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def to_path(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def offset_of(path: Iterable[str], text: str, start: int = 0) -> int:
    """Return where the value at `path` begins, in the valid JSON that begins at `start`."""
    decode = json.JSONDecoder().raw_decode

    def next_token(at: int) -> int:
        return found.start() if (found := _TOKEN.search(text, at)) else at

    for step in path:
        is_object, at, members = text[start] == "{", next_token(start + 1), dict[str, int]()
        while text[start] in "{[" and text[at] not in "}]":
            name, at = decode(text, at) if is_object else (str(len(members)), at)
            members[name] = next_token(at)
            at = next_token(decode(text, members[name])[1])
        if step not in members:
            break
        start = members[step]
    return start


def place(pointer: str) -> str:
    """Return the pointer as a message shows it. An empty one would be invisible."""
    return pointer or "the root"


def parse(text: str, field: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        reason = f"`{field}` is not JSON: {error.msg.removesuffix(' at')}"
        raise InvalidConstraint(reason, Place(None, error.lineno, error.colno)) from None
    except RecursionError:
        raise ConstraintTooComplex(f"`{field}` is nested too deeply") from None
    except ValueError:
        raise InvalidConstraint(f"`{field}` holds a number with too many digits") from None


def write(document: Any, field: str, max_depth: int) -> str:
    """Return the document as compact JSON, with its keys in their order."""
    _check_depth(document, field, max_depth)
    try:
        text = json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        text.encode()
    except (TypeError, ValueError) as error:
        reason, pointer = _first_fault(document, ()) or (str(error), None)
        raise InvalidConstraint(f"`{field}` is not JSON: {reason}", pointer) from None
    return text


def _check_depth(document: Any, field: str, max_depth: int) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(max_depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise ConstraintTooComplex(f"`{field}` is nested more than {max_depth} levels deep")


def _first_fault(value: Any, path: tuple[str | int, ...]) -> tuple[str, str] | None:
    if isinstance(value, float) and not math.isfinite(value):
        return "the number is not finite", to_pointer(path)
    if isinstance(value, str) and _SURROGATE.search(value):
        return "the string holds a lone surrogate", to_pointer(path)
    if isinstance(value, dict) and any(_SURROGATE.search(str(key)) for key in value):
        return "a key holds a lone surrogate", to_pointer(path)
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if fault := _first_fault(child, (*path, step)):
                return fault
    return None
