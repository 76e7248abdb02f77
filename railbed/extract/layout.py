"""The columns of the output, and a result as a row of them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from app.bulk.errors import BatchError
from railbed.extract.documents import Document
from railbed.extract.evidence import EVIDENCE
from railbed.extract.merging import Result
from railbed.extract.schema import Json, RowSchema, value_at
from railbed.extract.table_readers import plain_name
from railbed.extract.table_writers import Format, as_text


class Layout:
    def __init__(
        self, kept: Iterable[str], schema: RowSchema, form: Format, has_evidence: bool
    ) -> None:
        self._format, self._has_evidence = form, has_evidence
        paths: list[tuple[str, ...]]
        paths = [*schema.leaves] if form.is_flat else [(name,) for name in schema.names]
        paths.append(("error",))
        if has_evidence:
            paths.append(("review",))
            paths += _evidence_columns(schema) if form.is_flat else [("evidence",)]
        self._paths = {".".join(path): path for path in paths}
        self.columns = [*kept, *map(".".join, paths)]
        own = ["error", "review", "evidence"] if has_evidence else ["error"]
        for names in (self.columns, [*schema.names, *own]):
            if twice := [name for name, n in Counter(map(plain_name, names)).items() if n > 1]:
                raise BatchError(
                    f"The output would have two columns named `{twice[0]}`. "
                    "Rename the input's column, or the schema's property."
                )

    def row(self, document: Document, result: Result) -> Json:
        nested: dict[str, Any] = result.values | {"error": result.error}
        if self._has_evidence:
            nested["review"] = "; ".join(result.marks()) or None
            nested["evidence"] = result.evidence() or None
        row = document.columns | {name: value_at(nested, at) for name, at in self._paths.items()}
        for name, cell in row.items():
            if len(text := as_text(cell)) > self._format.max_cell_characters:
                row[name] = text[: int(self._format.max_cell_characters)]
                fault = f"`{name}` is cut, since a cell cannot hold it; write CSV or JSONL"
                row["error"] = "; ".join(filter(None, [row["error"], fault]))
        return row


def _evidence_columns(schema: RowSchema) -> Iterable[tuple[str, ...]]:
    for path in schema.leaves:
        if schema.field(path).types & {"array", "object"}:
            yield "evidence", *path
        else:
            yield from (("evidence", *path, name) for name in EVIDENCE)
