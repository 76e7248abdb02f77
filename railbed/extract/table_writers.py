"""Writing rows as a table of each format."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
import pyarrow
import pyarrow.parquet
import xlsxwriter

from app.bulk.errors import BatchError

Rows = Iterable[dict[str, Any]]

_BATCH_ROWS = 1000
_FORMULA = re.compile(r"\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-][\d.,]+")
_EXCEL_DIGITS = 15


class Format(NamedTuple):
    write: Callable[[Path, Sequence[str], Rows], None]
    """This may read the rows more than once."""
    is_flat: bool = False
    max_rows: float = math.inf
    max_cell_characters: float = math.inf


def format_of(path: Path) -> Format:
    if (found := FORMATS.get(path.suffix.lower())) is None:
        raise BatchError(f"{path} must end in one of {', '.join(FORMATS)}.")
    return found


def write_table(path: Path, columns: Sequence[str], rows: Rows) -> None:
    """The file appears whole or not at all."""
    with TemporaryDirectory(dir=path.parent, prefix=".railbed-") as folder:
        draft = Path(folder, path.name)
        format_of(path).write(draft, columns, rows)
        draft.replace(path)


def as_text(cell: Any) -> str:
    if isinstance(cell, str | Decimal | date | time) or cell is None:
        return "" if cell is None else str(cell)
    return msgspec.json.encode(cell, enc_hook=str).decode()


def _csv(path: Path, columns: Sequence[str], rows: Rows) -> None:
    def escaped(cell: Any) -> str:
        text = as_text(cell)
        is_formula = isinstance(cell, str) and _FORMULA.match(text)
        return f"'{text}" if is_formula and not _SIGNED_NUMBER.fullmatch(text) else text

    # Without a byte-order mark, Excel reads the file in a legacy encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escaped, columns))
        writer.writerows([escaped(row.get(name)) for name in columns] for row in rows)


def _xlsx(path: Path, columns: Sequence[str], rows: Rows) -> None:
    def write(row: int, column: int, cell: Any) -> None:
        if isinstance(cell, bool):
            sheet.write_boolean(row, column, cell)
        elif isinstance(cell, int | float | Decimal) and abs(float(cell)) < 10**_EXCEL_DIGITS:
            sheet.write_number(row, column, cell)
        elif type(cell) in styles and getattr(cell, "tzinfo", None) is None:
            sheet.write_datetime(row, column, cell, styles[type(cell)])
        elif (text := as_text(cell)).startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such a string for markup of its own, and would not escape it.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        elif text:
            sheet.write_string(row, column, text)

    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as book:
        book.use_zip64()
        patterns = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
        styles = {kind: book.add_format({"num_format": each}) for kind, each in patterns.items()}
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(columns) - 1, 20)
        for index, name in enumerate(columns):
            write(0, index, name)
        for number, row in enumerate(rows, 1):
            for index, name in enumerate(columns):
                write(number, index, row.get(name))


def _jsonl(path: Path, columns: Sequence[str], rows: Rows) -> None:
    encoder = msgspec.json.Encoder(enc_hook=str)
    with path.open("wb") as file:
        for row in rows:
            file.write(encoder.encode({name: row.get(name) for name in columns}) + b"\n")


def _parquet(path: Path, columns: Sequence[str], rows: Rows) -> None:
    types = dict.fromkeys(columns, pyarrow.null())
    for batch in _batches(rows):
        for name, known in types.items():
            if known is not None:
                types[name] = _widened(known, [row.get(name) for row in batch])
    texts = {name for name, kind in types.items() if kind in (None, pyarrow.null())}
    schema = pyarrow.schema(types | dict.fromkeys(texts, pyarrow.string()))
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for batch in _batches(rows):
            typed = [
                row | {name: as_text(row[name]) for name in texts if row.get(name) is not None}
                for row in batch
            ]
            writer.write_table(pyarrow.Table.from_pylist(typed, schema))


def _widened(known: pyarrow.DataType, cells: list[Any]) -> pyarrow.DataType | None:
    """Return a type that also holds these cells, or None if Parquet has no such type."""
    try:
        both = [pyarrow.schema({"cell": kind}) for kind in (known, pyarrow.array(cells).type)]
        schema = pyarrow.unify_schemas(both, promote_options="permissive")
    except (pyarrow.ArrowException, OverflowError):
        return None
    return None if "struct<>" in str(schema.types[0]) else schema.types[0]


def _batches(rows: Rows) -> Iterator[list[dict[str, Any]]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, _BATCH_ROWS)):
        yield batch


FORMATS = {
    ".csv": Format(_csv, is_flat=True),
    ".xlsx": Format(_xlsx, is_flat=True, max_rows=2**20 - 1, max_cell_characters=2**15 - 1),
    ".jsonl": Format(_jsonl),
    ".parquet": Format(_parquet),
}
