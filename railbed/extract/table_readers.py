"""Reading the rows of a table that has a given column."""

import csv
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from app.bulk.errors import BatchError
from railbed.extract.documents import open_text

_TITLE_ROWS = 50
_ESCAPED_FORMULA = re.compile(r"^'(?=\s*[=+\-@])")


class Row(NamedTuple):
    place: str
    cells: dict[str, Any]
    error: str | None = None


def read_table(path: Path, column: str) -> Iterator[Row]:
    if (read := READERS.get(path.suffix.lower())) is None:
        raise BatchError(f"{path} is not a table: it is none of {', '.join(READERS)}.")
    try:
        yield from read(path, column)
    except UnicodeDecodeError:
        raise BatchError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, ValueError, CalamineError, pyarrow.ArrowException) as error:
        raise BatchError(f"Cannot read {path}: {error}") from None


def plain_name(name: object) -> str:
    """A column is found whatever its letter case and the spaces around it."""
    return str(name).strip().casefold()


def _csv(path: Path, column: str) -> Iterator[Row]:
    def lines(separator: str, strict: bool = False) -> Iterator[list[str]]:
        with open_text(path) as file:
            reader = csv.reader(file, delimiter=separator, strict=strict, skipinitialspace=True)
            first_line = 1
            try:
                for cells in reader:
                    yield [_ESCAPED_FORMULA.sub("", cell) for cell in cells]
                    first_line = reader.line_num + 1
            except csv.Error as error:
                reason = f"a quotation mark is not closed, or not doubled ({error})"
                raise BatchError(f"{path}, line {first_line}: {reason}.") from None

    csv.field_size_limit(sys.maxsize)
    separators = "\t" if path.suffix.lower() == ".tsv" else ",;\t|"
    headers = {separator: _find_header(lines(separator), column) for separator in separators}
    separator = max(separators, key=lambda each: len(headers[each][1]))
    if not headers[separator][1]:
        raise _no_column(path, column, next(filter(any, lines(separator)), []))
    yield from _below_header(lines(separator, strict=True), *headers[separator], f"{path}, row")


def _xlsx(path: Path, column: str) -> Iterator[Row]:
    def lines(name: str) -> Iterator[list[Any]]:
        for cells in book.get_sheet_by_name(name).to_python(skip_empty_area=False):
            # Excel keeps every number as a float.
            yield [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells]

    with CalamineWorkbook.from_path(path) as book:
        headers = {name: _find_header(lines(name), column) for name in book.sheet_names}
        if not (sheets := [name for name, (_, header) in headers.items() if header]):
            raise _no_column(path, column, next(filter(any, lines(book.sheet_names[0])), []))
        for name in sheets:
            yield from _below_header(lines(name), *headers[name], f"{path}, sheet {name}, row")


def _find_header(lines: Iterable[Sequence[Any]], column: str) -> tuple[int, Sequence[Any]]:
    """Return the row that names the column, and its number. A title of that name is narrower."""
    found = [
        (number, cells)
        for number, cells in enumerate(islice(lines, _TITLE_ROWS), 1)
        if plain_name(column) in map(plain_name, cells)
    ]
    return next((row for row in found if sum(map(bool, row[1])) > 1), (*found, (0, []))[0])


def _below_header(
    lines: Iterable[Sequence[Any]], header_number: int, header: Sequence[Any], place: str
) -> Iterator[Row]:
    names = [str(name).strip() for name in header]
    if twice := [name for name, n in Counter(map(plain_name, names)).items() if name and n > 1]:
        raise BatchError(f"{place} {header_number}: two columns are named `{twice[0]}`.")
    for number, line in islice(enumerate(lines, 1), header_number, None):
        is_header_again = len(header) > 1 and line == header
        if is_header_again or not any(str(cell).strip() for cell in line):
            continue
        cells = {
            name or f"column {index}": None if cell == "" else cell
            for index, (name, cell) in enumerate(zip_longest(names, line, fillvalue=""), 1)
            if name or cell != ""
        }
        error = "the row has more cells than the header; quote text that has the separator in it"
        yield Row(f"{place} {number}", cells, error if any(line[len(names) :]) else None)


def _jsonl(path: Path, column: str) -> Iterator[Row]:
    names: dict[str, None] = {}
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                row = _json_row(f"{path}, line {number}", line)
                names |= dict.fromkeys(row.cells)
                yield row
    if not names:
        raise BatchError(f"{path} needs a JSON object on each line, with no array around them.")
    if plain_name(column) not in map(plain_name, names):
        raise _no_column(path, column, names)


def _json_row(place: str, line: str) -> Row:
    try:
        cells = json.loads(line.removeprefix("\ufeff"), parse_constant=lambda _: None)
        json.dumps(cells, ensure_ascii=False).encode()  # Half a character cannot be written again.
    except (ValueError, RecursionError) as error:
        return Row(place, {}, f"{place} is not JSON: {getattr(error, 'msg', error)}")
    return Row(place, cells) if isinstance(cells, dict) else Row(place, {}, f"{place} is no object")


def _parquet(path: Path, column: str) -> Iterator[Row]:
    with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        if plain_name(column) not in map(plain_name, file.schema_arrow.names):
            raise _no_column(path, column, file.schema_arrow.names)
        rows = (cells for batch in file.iter_batches(256) for cells in batch.to_pylist())
        for number, cells in enumerate(rows, 1):
            yield Row(f"{path}, row {number}", cells)


def _no_column(path: Path, column: str, names: Iterable[object]) -> BatchError:
    listed = ", ".join(map(str, names)) or "none"
    return BatchError(f"{path} has no column `{column}`. It has: {listed:.300}")


READERS: dict[str, Callable[[Path, str], Iterator[Row]]] = {
    ".csv": _csv,
    ".tsv": _csv,
    ".xlsx": _xlsx,
    ".jsonl": _jsonl,
    ".parquet": _parquet,
}
