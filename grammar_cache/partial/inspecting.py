"""Finding, in an unfinished answer, a value that breaks a keyword which its grammar lacks."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from jsonschema_rs import ValidationError

from grammar_cache.artifact import CheckedAfter
from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.partial.places import Places
from grammar_cache.partial.respelling import Spellings, respell
from grammar_cache.partial.scanning import Path, Scan, Value, scan

# More members cannot mend a violation of these.
_LASTING = {"uniqueItems", "type", "maxItems", "maxProperties", "falseSchema"}
_UNIONS = {"anyOf", "oneOf"}
# Whether these apply can depend on members that are still to come.
_CONDITIONAL = {"then", "else", "unevaluatedItems", "unevaluatedProperties"}


class Repair(msgspec.Struct, frozen=True):
    keep: int
    """This many characters of the text are good."""
    insert: str = ""
    avoid: tuple[tuple[int, int], ...] = ()
    """The next value must differ from the texts at these places."""
    in_set: bool = False
    """The items after the next one must not repeat one either."""


class Inspection(msgspec.Struct, frozen=True, tag=True):
    settled: int | None
    """The first value in doubt begins here, if there is one."""
    in_string: bool
    """Nothing changes until a quote comes."""
    repair: Repair | None = None


class Inspector:
    def __init__(self, schema: Any) -> None:
        self._validator = SchemaValidator(schema)
        self._places = Places(schema)

    def inspect(
        self, text: str, checked_after: Collection[CheckedAfter], *, is_whole: bool
    ) -> Inspection:
        found = scan(text, is_whole=is_whole)
        fault = min(self._faults(found), key=lambda fault: fault[0].slot, default=None)
        repair = fault and self._repair(text, *fault)
        return Inspection(self._first_doubt(found, checked_after), found.in_string, repair)

    def first_fault(self, found: Scan) -> Value | None:
        """Return the first invalid value. In a set, that is the first repeated item."""
        faults = (_blamed(value, keyword) for value, keyword in self._faults(found))
        return min(faults, key=lambda value: value.slot, default=None)

    def schemas_at(self, path: Path) -> list[dict[str, Any]]:
        return [node.keywords for node in self._places.at(path)]

    def respell(
        self, before: str, written: str, quotable: Sequence[str] = (), *, is_whole: bool
    ) -> Spellings:
        """Spell the value that follows `before`, the answer so far."""
        path = scan(before).values[-1].path

        def is_valid(spelling: str) -> bool:
            # A union blames the container, so any fault that reaches the value counts.
            faults = self._faults(scan(before + spelling, is_whole=True))
            blamed = (_blamed(*fault).path for fault in faults)
            return not any(each == path[: len(each)] for each in blamed)

        return respell(written, self.schemas_at(path), quotable, is_valid, is_whole)

    def _first_doubt(self, found: Scan, checked_after: Collection[CheckedAfter]) -> int | None:
        for value in found.open:
            pointers = {node.pointer for node in self._places.at(value.path)}
            keywords = {entry.keyword for entry in checked_after if entry.pointer in pointers}
            if keywords - {"uniqueItems"}:
                return value.slot
            ends = [member.end for member in value.members if member.end is not None]
            if keywords and ends:  # The comma is in doubt too, since the array may end before it.
                return ends[-1]
        return None

    def _faults(self, found: Scan) -> Iterator[tuple[Value, str]]:
        root = found.values[0]
        if root.end is None and not root.members:
            return
        by_path = {_as_reported(value.path): value for value in found.values}
        for error in _lasting(self._validator.errors(root.data), by_path):
            yield by_path[_as_reported(error.instance_path)], _keyword(error)

    def _repair(self, text: str, value: Value, keyword: str) -> Repair | None:
        if keyword != "uniqueItems":
            return Repair(value.slot, avoid=(value.span,)) if value.end is not None else None
        if (count := _first_repeat(value)) is None:
            return None
        # A model that repeats an item has run out of them.
        _, end = value.members[count - 1].span
        if not any(self._faults(scan(text[:end] + "]"))):
            return Repair(end, "]")
        avoid = tuple(item.span for item in value.members[: count + 1])
        return Repair(value.members[count].slot, avoid=avoid, in_set=True)


def _lasting(errors: Iterable[ValidationError], values: dict[Path, Value]) -> list[ValidationError]:
    """Return the errors that the rest of the answer cannot mend, each as deep as it can be put."""
    lasting = []
    for error in errors:
        is_closed = values[_as_reported(error.instance_path)].end is not None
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


def _as_reported(path: Sequence[str | int]) -> Path:
    """The validator reports a key such as "2024" or "007" as a number."""
    return tuple(int(step) if re.fullmatch(r"\+?[0-9]{1,20}", str(step)) else step for step in path)


def _blamed(value: Value, keyword: str) -> Value:
    repeat = _first_repeat(value) if keyword == "uniqueItems" else None
    return value if repeat is None else value.members[repeat]


def _first_repeat(array: Value) -> int | None:
    seen = set()
    for index, item in enumerate(array.members):
        if (same := json.dumps(_as_floats(item.data), sort_keys=True)) in seen:
            return None if item.end is None else index
        seen.add(same)
    return None


def _keyword(error: ValidationError) -> str:
    return error.kind.name


def _as_floats(data: Any) -> Any:
    """Make 1 and 1.0 alike, as JSON Schema does."""
    return json.loads(json.dumps(data), parse_int=lambda d: float(d) if len(d) < 16 else int(d))
