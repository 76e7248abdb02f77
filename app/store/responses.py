"""One caller's stored responses. Each holds its whole conversation, so one read continues it."""

import hashlib
import json
import time
from dataclasses import dataclass, field, replace
from typing import Any

from app.errors import NotFound
from app.settings import Limits
from app.store.objects import BLOCK_BYTES, Store, encoded

Json = dict[str, Any]

# A running response is written every few seconds, so after this long its replica is gone.
_SILENCE_S = 60


@dataclass(frozen=True)
class StoredResponse:
    response: Json
    input: list[Any]
    events: list[Json] = field(default_factory=list)
    """Only a background stream keeps its events, since a client may resume it."""
    written_at: float = 0

    @property
    def is_running(self) -> bool:
        return bool(self.response["status"] == "in_progress")

    @property
    def age_s(self) -> float:
        return time.time() - self.written_at

    def cancelled(self) -> "StoredResponse":
        return replace(self, response=self.response | {"status": "cancelled"})

    def failed(self, code: str, message: str) -> "StoredResponse":
        failure = {"status": "failed", "error": {"code": code, "message": message}}
        return replace(self, response=self.response | failure)


class Responses:
    def __init__(self, store: Store, limits: Limits, owner: str) -> None:
        self._store, self._limits, self.owner = store, limits, owner

    async def put(self, stored: StoredResponse) -> None:
        folder = "running" if stored.is_running else "responses"
        await self._store.put(self._path(folder, stored.response["id"]), self._encoded(stored))

    async def begin(self, stored: StoredResponse) -> None:
        """Store a background response, in place of any earlier one with its id."""
        await self._store.delete([self._path("responses", stored.response["id"])])
        await self.put(stored)

    async def end(self, stored: StoredResponse) -> None:
        """End a background response. Of its answer and a cancellation, the first one stays."""
        response_id = stored.response["id"]
        await self._store.create(self._path("responses", response_id), self._encoded(stored))
        await self._store.delete([self._path("running", response_id)])

    async def has_ended(self, response_id: str) -> bool:
        return await self._store.get(self._path("responses", response_id)) is not None

    async def require(self, response_id: str) -> StoredResponse:
        # A response that ends between two reads is in neither, so the first is made again.
        for folder in ("responses", "running", "responses"):
            if (content := await self._store.get(self._path(folder, response_id))) is None:
                continue
            stored = StoredResponse(**json.loads(content)) if content else None
            if not stored or stored.age_s > self._limits.stored_seconds:
                break
            if stored.is_running and stored.age_s > _SILENCE_S:
                await self.end(stored.failed("server_error", "The replica that ran it is gone."))
                return await self.require(response_id)
            return stored
        raise NotFound(f"The response {response_id!r:.200} is not stored, or has expired.")

    async def delete(self, response_id: str) -> None:
        """Leave an empty object, which stops a replica that is still running the response."""
        await self._store.put(self._path("responses", response_id), b"")
        await self._store.delete([self._path("running", response_id)])

    def _path(self, folder: str, response_id: str) -> str:
        """A client may choose any text as the id, so the path has its hash."""
        name = hashlib.sha256(ascii(response_id).encode()).hexdigest()[:32]
        return f"{folder}/{self.owner}/{name}"

    def _encoded(self, stored: StoredResponse) -> bytes:
        content = encoded(vars(stored) | {"written_at": time.time()})
        if not stored.is_running:
            self._store.growth[f"responses/{self.owner}"] += max(len(content), BLOCK_BYTES)
        return content
