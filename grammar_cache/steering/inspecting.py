"""Finding, in an unfinished answer, a value that breaks a keyword which its grammar lacks."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec
from jsonschema_rs import ValidationError

from grammar_cache.artifact import CheckedAfter
from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.steering.places import Places
from grammar_cache.steering.scanning import Path, Scan, Value, scan

# More members cannot mend these.
_LASTING = {"uniqueItems", "type", "maxItems", "maxProperties", "falseSchema"}
_UNIONS = {"anyOf", "oneOf"}
# Whether these apply can depend on members that are still to come.
_CONDITIONAL = {"then", "else", "unevaluatedItems", "unevaluatedProperties"}


class Repair(msgspec.Struct, frozen=True):
    keep: int
    """How many characters of the text are good."""
    insert: str = ""
    avoid: tuple[tuple[int, int], ...] = ()
    """The places of the texts that the next value must not be."""
    in_set: bool = False
    """The items after it must not repeat one either."""


class Inspection(msgspec.Struct, frozen=True, tag=True):
    settled: int | None
    """Where the first value in doubt begins, if one is."""
    in_string: bool
    """Nothing changes until a quote comes."""
    repair: Repair | None = None


class Inspector:
    def __init__(self, schema: Any) -> None:
        self._validator = SchemaValidator(schema)
        self._places = Places(schema)

    def inspect(self, text: str, unheld: Collection[CheckedAfter], *, is_whole: bool) -> Inspection:
        found = scan(text, is_whole=is_whole)
        fault = min(self._faults(found), key=lambda fault: fault[0].start or 0, default=None)
        repair = fault and self._repair(text, *fault)
        return Inspection(self._first_doubt(found, unheld), found.in_string, repair)

    def _first_doubt(self, found: Scan, unheld: Collection[CheckedAfter]) -> int | None:
        for value in found.open:
            pointers = {node.pointer for node in self._places.at(value.path)}
            keywords = {entry.keyword for entry in unheld if entry.pointer in pointers}
            if keywords - {"uniqueItems"}:
                return value.slot
            ends = [member.end for member in value.members if member.end is not None]
            if keywords and ends:  # with the comma, since the array may have to end before it
                return ends[-1]
        return None

    def _faults(self, found: Scan) -> Iterator[tuple[Value, str]]:
        root = found.values[0]
        if root.end is None and not root.members:
            return
        by_path = {value.path: value for value in found.values}
        for error in _lasting(self._validator.errors(root.data), by_path):
            yield by_path[tuple(error.instance_path)], _keyword(error)

    def _repair(self, text: str, value: Value, keyword: str) -> Repair | None:
        if keyword != "uniqueItems":
            return Repair(value.slot, avoid=(_span(value),)) if value.end is not None else None
        seen: dict[str, Value] = {}
        for item in (item for item in value.members if item.end is not None):
            if (same := json.dumps(_as_floats(item.data), sort_keys=True)) not in seen:
                seen[same] = item
                continue
            # A model that repeats an item has run out of them.
            _, end = _span([*seen.values()][-1])
            if not any(self._faults(scan(text[:end] + "]"))):
                return Repair(end, "]")
            return Repair(item.slot, avoid=tuple(map(_span, [*seen.values(), item])), in_set=True)
        return None


def _lasting(errors: Iterable[ValidationError], values: dict[Path, Value]) -> list[ValidationError]:
    """Those that the rest of the answer cannot mend, each as far inside as it can be placed."""
    lasting = []
    for error in errors:
        is_closed = values[tuple(error.instance_path)].end is not None
        if values[()].end is None and _CONDITIONAL.intersection(error.schema_path):
            continue
        branches = getattr(error.kind, "context", None) if _keyword(error) in _UNIONS else None
        faults = [_lasting(branch, values) for branch in branches or ()]
        if faults and all(faults):
            of_its_type = [one for one in faults if all(_keyword(each) != "type" for each in one)]
            lasting += of_its_type[0] if len(of_its_type) == 1 else [error]
        elif is_closed or _keyword(error) in _LASTING:
            lasting.append(error)
    return lasting


def _keyword(error: ValidationError) -> str:
    return error.kind.name


def _span(value: Value) -> tuple[int, int]:
    assert value.start is not None and value.end is not None
    return value.start, value.end


def _as_floats(data: Any) -> Any:
    """So that 1 and 1.0 are spelled alike."""
    return json.loads(json.dumps(data), parse_int=lambda d: float(d) if len(d) < 16 else int(d))
