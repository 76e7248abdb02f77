"""One caller's files. A file exists from when its description is written, after its bytes."""

import time
from collections.abc import AsyncIterator
from typing import Any

from app.errors import InvalidRequest, NotFound
from app.settings import Limits
from app.store.objects import Store, encoded

Description = dict[str, Any]


class Files:
    def __init__(self, store: Store, limits: Limits, owner: str) -> None:
        """`owner` is the hash of the caller's name."""
        self._store, self._limits = store, limits
        self._descriptions, self._contents = f"files/{owner}", f"contents/{owner}"

    async def require_room(self, size: int) -> None:
        sizes = [each["size"] async for each in self._store.listing(self._contents)]
        most, most_bytes = self._limits.files, self._limits.stored_files_size
        if len(sizes) >= most or sum(sizes) + size > most_bytes:
            raise InvalidRequest(
                f"You have {len(sizes)} files with {sum(sizes)} bytes, and the limits are {most} "
                f"files and {most_bytes} bytes. Delete some to make room for this one."
            )

    async def add(
        self, file_id: str, chunks: AsyncIterator[bytes], name: str, purpose: str, seconds: int
    ) -> Description:
        size = 0

        async def counted() -> AsyncIterator[bytes]:
            nonlocal size
            async for chunk in chunks:
                size += len(chunk)
                yield chunk

        await self._store.put(self.content_path(file_id), counted())
        description = {
            "id": file_id,
            "object": "file",
            "bytes": size,
            "created_at": (now := int(time.time())),
            "expires_at": now + seconds,
            "filename": name,
            "purpose": purpose,
            "status": "processed",
        }
        await self._store.put(f"{self._descriptions}/{file_id}", encoded(description))
        return description

    async def ids(self) -> list[str]:
        return await self._store.names(self._descriptions)

    async def find(self, file_id: str) -> Description | None:
        """Return a file's description. A file that has expired is deleted instead."""
        description: Description | None = await self._store.read(f"{self._descriptions}/{file_id}")
        if description and description["expires_at"] <= time.time():
            await self.delete(file_id)
            return None
        return description

    async def require(self, file_id: str) -> Description:
        if (description := await self.find(file_id)) is None:
            raise NotFound(f"The file {file_id!r} does not exist, or has expired.")
        return description

    def content_path(self, file_id: str) -> str:
        return f"{self._contents}/{file_id}"

    async def delete(self, file_id: str) -> None:
        await self._store.delete([f"{self._descriptions}/{file_id}"])
        await self._store.delete([self.content_path(file_id)])
