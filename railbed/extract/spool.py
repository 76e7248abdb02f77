"""A list that is kept on disk, so that memory does not grow with the number of rows."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Append every item first, and then read them any number of times, one pass at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def append(self, item: Item) -> None:
        pickle.dump(item, self._file)
        self._count += 1


@contextmanager
def spool_in(folder: Path) -> Iterator[Spool[Any]]:
    """The file has no name, so a killed run leaves nothing behind."""
    with TemporaryFile(dir=folder) as file:
        yield Spool(file)
