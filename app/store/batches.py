"""A batch's objects. No two parties overwrite the same one, so no update is lost."""

import time
from dataclasses import dataclass
from typing import Any

from app.store.objects import Store, encoded

Description = dict[str, Any]


@dataclass(frozen=True)
class Order:
    """This is what a caller asked for. It holds the caller's name, and never its key."""

    batch: Description
    caller: str
    model: str
    """Servers of several models may share a store, and only this one's may answer the lines."""
    output_seconds: int

    @property
    def has_expired(self) -> bool:
        return bool(time.time() >= self.batch["expires_at"])


class StoredBatch:
    def __init__(self, store: Store, owner: str, batch_id: str) -> None:
        self.store, self.owner, self.id = store, owner, batch_id
        self._name = f"{owner}/{batch_id}"
        self._work = f"work/{self._name}"
        self.input_path, self.journal_folder = f"{self._work}/input", f"{self._work}/journal"

    async def create(self, order: Order, input_path: str) -> None:
        """Write the order last, so that a batch that can be seen will also be run."""
        await self.store.copy(input_path, self.input_path)
        await self.store.put(f"queue/{self._name}", b"")
        await self.store.put(f"batches/{self._name}", encoded(vars(order)))

    async def order(self) -> Order | None:
        fields = await self.store.read(f"batches/{self._name}")
        return Order(**fields) if fields else None

    async def describe(self) -> Description | None:
        """Return the batch as the API shows it."""
        if (order := await self.order()) is None:
            return None
        # The ending is read last, since the others are deleted once it is there.
        progress, cancellation = await self.progress(), await self.cancellation()
        return await self.ending() or order.batch | progress | cancellation

    async def progress(self) -> Description:
        return await self.store.read(f"{self._work}/progress") or {}

    async def report(self, progress: Description) -> None:
        """Each report differs from the last, which shows that the owner is alive."""
        await self.store.put(
            f"{self._work}/progress", encoded(progress | {"updated_at": time.time()})
        )

    async def cancellation(self) -> Description:
        return await self.store.read(f"{self._work}/cancellation") or {}

    async def cancel(self) -> None:
        cancellation = {"status": "cancelling", "cancelling_at": int(time.time())}
        await self.store.create(f"{self._work}/cancellation", encoded(cancellation))

    async def ending(self) -> Description:
        return await self.store.read(f"endings/{self._name}") or {}

    async def end(self, description: Description) -> None:
        await self.store.create(f"endings/{self._name}", encoded(description))

    async def clean_up(self) -> None:
        await self.store.delete([each["path"] async for each in self.store.listing(self._work)])
        await self.store.delete([f"queue/{self._name}"])


async def queued_batches(store: Store) -> list[StoredBatch]:
    """Return every caller's unfinished batches, the oldest first."""
    names = [name.split("/") for name in await store.names("queue")]
    batches = [StoredBatch(store, *parts) for parts in names if len(parts) == 2]
    return sorted(batches, key=lambda batch: batch.id)
