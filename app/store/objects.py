"""Reading and writing objects. Each write is atomic, and only `create` has a condition."""

import asyncio
import json
import logging
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, from_url

from app.errors import NoStore, StoreUnavailable

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ObjectStore, RetryConfig

logger = logging.getLogger("railbed")

AT_ONCE = 32
"""This many small objects are read or deleted at a time."""
CHUNK_BYTES = 2 << 20
BLOCK_BYTES = 4096
"""A smaller object counts as this much, which it takes on a disk."""
_VERSION = "v1"


class Store:
    def __init__(self, location: str | None) -> None:
        """Without a location, every operation raises `NoStore`."""
        self._objects = _open(location) if location else None
        self.exists = self._objects is not None
        self.growth: Counter[str] = Counter()
        """This replica has added so many bytes to each folder of responses since it trimmed it."""

    async def identify(self) -> str:
        """Return the store's random name. Raise if it cannot keep a batch to one owner."""
        await self.create("name", secrets.token_hex().encode())
        if await self.create("name", name := await self.get("name") or b""):
            raise ValueError("store: this object store ignores `If-None-Match` in a write.")
        return name.decode()

    async def get(self, path: str) -> bytes | None:
        with self._using() as objects, suppress(FileNotFoundError):
            return bytes(await (await objects.get_async(path)).bytes_async())
        return None

    async def read(self, path: str) -> Any:
        """Return a JSON object, or None if it is missing or empty."""
        return json.loads(await self.get(path) or "null")

    async def chunks(self, path: str) -> AsyncIterator[bytes]:
        """Ask for one range at a time, since the client gives a request only 30 seconds."""
        with self._using() as objects:
            for start in range(0, (await objects.head_async(path))["size"], CHUNK_BYTES):
                yield bytes(await objects.get_range_async(path, start=start, length=CHUNK_BYTES))

    async def put(self, path: str, content: bytes | AsyncIterator[bytes]) -> None:
        with self._using() as objects:
            await objects.put_async(path, content, max_concurrency=2)

    async def create(self, path: str, content: bytes) -> bool:
        """Write unless the object exists, and return whether this call wrote it."""
        with self._using() as objects, suppress(AlreadyExistsError):
            await objects.put_async(path, content, mode="create", use_multipart=False)
            return True
        return False

    async def copy(self, source: str, path: str) -> None:
        with self._using() as objects:
            await objects.copy_async(source, path)

    async def delete(self, paths: Iterable[str]) -> None:
        unseen = iter(paths)

        async def delete_some() -> None:
            for path in unseen:
                with self._using() as objects, suppress(FileNotFoundError):
                    await objects.delete_async(path)

        await asyncio.gather(*(delete_some() for _ in range(AT_ONCE)))

    async def listing(self, folder: str) -> AsyncIterator["ObjectMeta"]:
        with self._using() as objects:
            async for found in objects.list(folder, chunk_size=1000):
                for each in found:
                    yield each

    async def names(self, folder: str) -> list[str]:
        """Return the paths below a folder, without the folder."""
        return [each["path"].removeprefix(f"{folder}/") async for each in self.listing(folder)]

    async def folders(self, folder: str) -> Sequence[str]:
        with self._using() as objects:
            return (await objects.list_with_delimiter_async(folder))["common_prefixes"]

    def require(self) -> "ObjectStore":
        if self._objects is None:
            raise NoStore(
                "This server has no store for files, batches and responses. Its operator can set "
                "`store` to an object store's URL, or to a folder that all its nodes share."
            )
        return self._objects

    @contextmanager
    def _using(self) -> Iterator["ObjectStore"]:
        try:
            yield self.require()
        except (BaseError, OSError) as error:
            logger.error("The store failed: %s", str(error).partition("\n")[0])
            raise StoreUnavailable("The store failed. The server's log has the cause.") from error


def _open(location: str) -> "ObjectStore":
    if "://" in location:
        # By default a request would wait three minutes for a store that is down.
        retries: RetryConfig = {"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
        return from_url(f"{location.rstrip('/')}/{_VERSION}", retry_config=retries)
    folder = Path(location, _VERSION).expanduser()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return LocalStore(folder, automatic_cleanup=True)


def encoded(document: Any) -> bytes:
    return json.dumps(document).encode()


def new_id(prefix: str) -> str:
    """Return an id that sorts by age."""
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(8)}"
