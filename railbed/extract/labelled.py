"""Reading a table of documents with their right answers, for `--examples` and `--labels`."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, time
from pathlib import Path
from typing import Any, NamedTuple

from app.bulk.errors import BatchError
from grammar_cache.partial import readings
from railbed.extract.documents import Document, read_document
from railbed.extract.inputs import document_in
from railbed.extract.schema import Field, Json, RowSchema, value_at
from railbed.extract.table_readers import plain_name, read_table
from railbed.extract.table_writers import as_text

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Labelled(NamedTuple):
    document: Document
    values: dict[tuple[str, ...], Any]
    """These are by path, for the schema's leaves that the table has."""


def read_labelled(
    path: Path, column: str | None, schema: RowSchema, warn: Callable[[str], None]
) -> Iterator[Labelled]:
    for row in read_table(path, column or "source"):
        document = document_in(row, column or "source")
        cells = {plain_name(name): cell for name, cell in document.columns.items()}
        if not (column or document.error):
            source = Path(document.text)
            document = read_document(source if source.exists() else path.parent / source, row.place)
        if document.error:
            warn(f"{row.place} is left out: {document.error}")
        elif values := dict(_values(cells, schema, row.place)):
            yield Labelled(document, values)
        else:
            raise BatchError(f"{row.place} has none of the columns {', '.join(schema.names)}.")


def _values(cells: Json, schema: RowSchema, place: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    for path in schema.leaves:
        if (name := plain_name(".".join(path))) in cells:
            cell = cells[name]
        elif (top := plain_name(path[0])) in cells:
            cell = value_at(cells[top], path[1:])
        else:
            continue
        match _readings(cell, schema.field(path)):
            case [value]:
                yield path, value
            case []:
                raise BatchError(f"{place}: {cell!r:.80} is not a value for `{name}`.")
            case several:
                choices = " or ".join(map(str, several))
                raise BatchError(f"{place}: {cell!r} can be read in two ways. Write {choices}.")


def _readings(cell: Any, field: Field) -> list[Any]:
    """Return what a cell can mean. A CSV file has only text, and Excel gives types of its own."""
    if cell is None or isinstance(cell, dict | list | int | float):
        return [cell]
    text = cell.isoformat() if isinstance(cell, date | time) else as_text(cell).strip()
    if not text:
        return [None]
    if "date" in field.formats:
        return [day for day, _ in readings.moments(text) if day]
    if not field.types or ("string" in field.types and "number" not in field.types):
        return [text]
    if "boolean" in field.types and text.lower() in _BOOLEANS:
        return [_BOOLEANS[text.lower()]]
    with suppress(ValueError):
        return [json.loads(text, parse_constant=lambda _: None)]
    if field.types & {"number", "integer"} and (numbers := readings.numbers(text)):
        return [int(each) if each == int(each) else float(each) for each in numbers]
    return [text] if "string" in field.types else []
