"""Choosing the labelled rows that are most like a document."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import bm25s

from app.bulk.errors import BatchError
from railbed.extract.documents import Document
from railbed.extract.labelled import Labelled
from railbed.extract.schema import Json, RowSchema
from railbed.extract.table_writers import as_text

# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+")


class Example(NamedTuple):
    text: str
    values: Json
    fingerprint: bytes


class Examples:
    def __init__(
        self, rows: Iterable[Labelled], schema: RowSchema, warn: Callable[[str], None]
    ) -> None:
        found = {}
        for document, labels in rows:
            values = _nested(labels, (), schema)
            is_scanned = any(page.picture for page in document.pages)
            if fault := "it is a picture" if is_scanned else schema.violation(values):
                warn(f"{document.name} is left out of the examples: {fault}")
            else:
                found[document.fingerprint] = Example(document.text, values, document.fingerprint)
        self.all = list(found.values())
        if not self.all:
            raise BatchError("No row of --examples can be used.")
        self._index = bm25s.BM25()
        self._index.index([_words(example.text) for example in self.all], show_progress=False)

    def nearest(self, document: Document, count: int) -> list[int]:
        """Return indexes into `all`, the most similar last. A document is never its own example."""
        scores = self._index.get_scores(list(dict.fromkeys(_words(document.text))))
        own, ranked = document.fingerprint, map(int, (-scores).argsort(kind="stable"))
        return list(islice((at for at in ranked if self.all[at].fingerprint != own), count))[::-1]


def _words(text: str) -> Sequence[str]:
    """A text without words gets a placeholder, since bm25s refuses an empty list."""
    return _WORD.findall(text.casefold()) or ["-"]


def _nested(labels: dict[tuple[str, ...], Any], path: tuple[str, ...], schema: RowSchema) -> Any:
    """Return the answer that the labels make. An empty cell is what the schema has for nothing."""
    field, members = schema.field(path), {}
    if path in schema.leaves:
        label = labels.get(path)
        is_text = label is not None and field.types - {"null"} == {"string"}
        return as_text(label) if is_text else label
    for name in field.properties:
        below = (*path, name)
        if not any(each[: len(below)] == below for each in labels):
            continue
        value, types = _nested(labels, below, schema), schema.field(below).types
        if value is not None or "null" in types:
            members[name] = value
        elif name in field.required:
            members[name] = [] if "array" in types else ""
    is_empty = all(member in (None, "", []) for member in members.values())
    is_optional = path and (
        "null" in field.types or path[-1] not in schema.field(path[:-1]).required
    )
    return None if is_empty and is_optional else members
