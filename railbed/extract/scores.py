"""Comparing results with their labels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from grammar_cache.partial import readings
from railbed.extract.documents import Document
from railbed.extract.evidence import squeezed
from railbed.extract.labelled import Labelled
from railbed.extract.merging import Result
from railbed.extract.schema import Json, value_at
from railbed.extract.table_writers import as_text

MISS_COLUMNS = ("document", "field", "label", "value", "note")
_Z_95 = 1.96


@dataclass
class Tally:
    right: int = 0
    total: int = 0

    def add(self, is_right: bool) -> None:
        self.right += is_right
        self.total += 1

    def __str__(self) -> str:
        if not self.total:
            return "no values"
        # This is Wilson's interval, which stays sound for few values and near 100%.
        share, spread = self.right / self.total, _Z_95**2 / self.total
        margin = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
        low, high = (abs(share + spread / 2 + m) / (1 + spread) for m in (-margin, margin))
        return f"{share:6.1%}  ({low:.1%} to {high:.1%})  {self.right:,} of {self.total:,}"


class Scores:
    def __init__(self, rows: Iterable[Labelled]) -> None:
        self._labels = {document.fingerprint: values for document, values in rows}
        self._unmatched = set(self._labels)
        self._fields: dict[str, Tally] = defaultdict(Tally)
        self._all, self._marked, self._unmarked = Tally(), Tally(), Tally()

    def has_labels_for(self, document: Document) -> bool:
        return document.fingerprint in self._labels

    def add(self, document: Document, result: Result) -> Iterator[Json]:
        """Yield the misses. A document that got no values misses every field."""
        self._unmatched.discard(fingerprint := document.fingerprint)
        for path, label in self._labels.get(fingerprint, {}).items():
            name, value, marks = ".".join(path), value_at(result.values, path), result.marks(path)
            is_right = bool(result.values) and is_same(value, label)
            review = self._marked if marks or result.error else self._unmarked
            for tally in (self._fields[name], self._all, review):
                tally.add(is_right)
            if not is_right:
                note = result.error or "; ".join(marks)
                cells = document.name, name, as_text(label), as_text(value), note
                yield dict(zip(MISS_COLUMNS, cells, strict=True))

    def lines(self, has_evidence: bool) -> Iterator[str]:
        tallies = [*self._fields.items(), ("all fields", self._all)]
        if has_evidence:
            tallies += [("marked for review", self._marked), ("not marked", self._unmarked)]
        width = max(len(name) for name, _ in tallies)
        yield "Accuracy, with its 95% interval:"
        yield from (f"  {name:{width}}  {tally}" for name, tally in tallies)
        if self._unmatched:
            yield f"{len(self._unmatched):,} of the labelled documents are not in the input."


def is_same(value: Any, label: Any) -> bool:
    """White space and letter case do not count, and neither does the way of saying nothing."""
    match value, label:
        case dict(), dict():
            return all(is_same(value.get(name), label.get(name)) for name in value | label)
        case list(), list():
            return len(value) == len(label) and all(map(is_same, value, label))
        case str(), str():
            return squeezed(value) == squeezed(label)
        case str(), int() | float():  # Excel stores "7.60" as 7.6, and a `Decimal` is a string.
            return label in map(float, readings.numbers(value))
    return bool(value == label or all(each in (None, "", [], {}) for each in (value, label)))
