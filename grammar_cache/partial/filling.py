"""Making the values of a made-up ending satisfy the keywords that its grammar does not enforce."""

import json
import string
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

import msgspec

from grammar_cache.partial.inspecting import Inspector
from grammar_cache.partial.scanning import Value, scan

_MAX_TRIES = 2000
_TRIES_A_VALUE = 128


class Filled(msgspec.Struct, frozen=True, tag=True):
    text: str | None
    """It is None where no valid ending was found."""


def fill(text: str, kept: int, inspector: Inspector, quotable: Sequence[str]) -> Filled:
    """Change values after the first `kept` characters of a whole answer until it is valid."""

    def first_fault(answer: str) -> Value | None:
        # The check lets any white space match, but a quotation is not to be padded with it.
        scanned = scan(answer, is_whole=True)
        padded = (
            value
            for value in scanned.values
            if value.span[1] > kept + 1 and isinstance(value.data, str) and value.data[-1:] == " "
            if any(schema.get("x-verbatim") for schema in inspector.schemas_at(value.path))
            if not any(value.data in each for each in quotable)
        )
        faults = filter(None, [inspector.first_fault(scanned), next(padded, None)])
        return min(faults, key=lambda value: value.slot, default=None)

    tries = _MAX_TRIES
    while fault := first_fault(text):
        for changed in _changes(text, kept, fault, inspector, quotable):
            if not (tries := tries - 1):
                return Filled(None)
            following = first_fault(changed)
            if following is None or following.slot > fault.slot:
                text = changed
                break
        else:
            return Filled(None)
    return Filled(text)


def _changes(
    text: str, kept: int, value: Value, inspector: Inspector, quotable: Sequence[str]
) -> Iterator[str]:
    for member in reversed(value.members):
        yield from _changes(text, kept, member, inspector, quotable)
    start, end = value.span
    if end > kept and not value.is_container:
        listed = [one for each in inspector.schemas_at(value.path) for one in each.get("enum", ())]
        begun = json.loads(f'{text[start:kept]}"') if start < kept and text[start] == '"' else ""
        for other in islice(listed or _others(value.data, begun, quotable), _TRIES_A_VALUE):
            changed = text[:start] + json.dumps(other, ensure_ascii=False) + text[end:]
            if changed.startswith(text[:kept]):
                yield changed


def _others(value: Any, begun: str, quotable: Sequence[str]) -> Iterator[Any]:
    """Yield values like this one. A string keeps the beginning that the model wrote."""
    if isinstance(value, str):
        yield from (each[each.index(begun) :][: len(value)] for each in quotable if begun in each)
        stem = value[: max(len(value) - 1, len(begun))]
        for length in (1, 2):
            endings = product(string.ascii_lowercase + string.digits, repeat=length)
            yield from (stem + "".join(ending) for ending in endings)
    elif isinstance(value, bool) or value is None:
        yield from (False, True, 0, "")
    else:
        yield from (value + sign * step for step in range(1, _TRIES_A_VALUE) for sign in (1, -1))
