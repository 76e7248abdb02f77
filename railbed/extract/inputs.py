"""Finding the documents in files, folders and tables."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from app.bulk.errors import BatchError
from railbed.extract import table_readers
from railbed.extract.documents import Document, Page, read_document
from railbed.extract.table_readers import Row, plain_name, read_table
from railbed.extract.table_writers import as_text

# The second begins the lock file of a document that is open in Office.
_HIDDEN = (".", "~$")


def read_inputs(
    inputs: Sequence[Path], column: str | None, is_ours: Callable[[Path], bool]
) -> Iterator[Document]:
    """`is_ours` tells the command's own files, which may lie in a folder of documents."""
    for given in inputs:
        if given.is_dir():
            paths = (path for path in _files_below(given) if not is_ours(path))
        elif not column and given.suffix.lower() in table_readers.READERS:
            raise BatchError(f"{given} is a table. Name the column of its text with --column.")
        else:
            paths = (path for path in [given])
        for path in paths:
            if column:
                yield from (document_in(row, column) for row in read_table(path, column))
            else:
                yield read_document(path, os.fsencode(path).decode(errors="replace"))


def document_in(row: Row, column: str) -> Document:
    others = dict(row.cells)
    name = next((name for name in others if plain_name(name) == plain_name(column)), column)
    text = as_text(others.pop(name, None)).replace("\r\n", "\n")
    error = row.error or (None if text.strip() else f"`{column}` is empty")
    return Document(row.place, others, [] if error else [Page(text)], error)


def _files_below(folder: Path) -> Iterator[Path]:
    def in_natural_order(name: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

    names = sorted(os.listdir(folder))  # noqa: PTH208 (a path takes ten times a name's memory)
    for name in sorted(names, key=in_natural_order):
        if not name.startswith(_HIDDEN):
            path = folder / name
            yield from _files_below(path) if path.is_dir() and not path.is_symlink() else [path]
