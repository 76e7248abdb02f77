"""A replica's watch on the queue: it takes the batches that are new, or whose owner is silent."""

import asyncio
import logging
import time
from contextlib import suppress

from starlette.types import ASGIApp

from app.batches.journal import Journal, Replaced
from app.batches.local_client import Door, LocalClient
from app.batches.run import Run
from app.bulk.errors import BatchError
from app.callers.keys import Keys
from app.callers.slots import Slots
from app.errors import StoreUnavailable, own_faults
from app.settings import ReplicaSettings
from app.store.batches import Description, Order, StoredBatch, queued_batches
from app.store.objects import Store
from grammar_cache.errors import InternalError, RailbedError

logger = logging.getLogger("railbed")

POLL_S = 5.0
SILENCE_S = 15.0
"""An owner is replaced when its progress has not changed for this long, by the watcher's clock."""
_RUNS_A_CALLER = 4


class BatchWorker:
    def __init__(self, store: Store, settings: ReplicaSettings, keys: Keys) -> None:
        self._store, self._settings, self._keys = store, settings, keys
        # A running request is never stopped, so half the slots stay free for others to start in.
        self._turns = Slots(max(settings.limits.running_requests // 2, 1))
        self._running: dict[str, str] = {}
        self._seen: dict[str, tuple[Description, float]] = {}
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def watch(self, app: ASGIApp) -> None:
        async with asyncio.TaskGroup() as runs:
            while True:
                self._woken.clear()
                with suppress(RailbedError), own_faults("the batch queue"):
                    batches = await queued_batches(self._store)
                    self._seen = {b.id: self._seen[b.id] for b in batches if b.id in self._seen}
                    for batch in batches:
                        if batch.id not in self._running and (claim := await self._claim(batch)):
                            self._running[batch.id] = batch.owner
                            runs.create_task(self._run(batch, *claim, app))
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_S):
                        await self._woken.wait()

    async def _claim(self, batch: StoredBatch) -> tuple[Order, Journal] | None:
        if await batch.ending():
            await batch.clean_up()
            return None
        progress = await batch.progress()
        if batch.id not in self._seen or self._seen[batch.id][0] != progress:
            self._seen[batch.id] = progress, time.monotonic()
        is_silent = time.monotonic() - self._seen[batch.id][1] > SILENCE_S
        if (progress and not is_silent) or (order := await batch.order()) is None:
            return None
        has_room = list(self._running.values()).count(batch.owner) < _RUNS_A_CALLER
        can_answer = order.model == self._settings.model and self._keys.find(order.caller)
        if (has_room and can_answer) or order.has_expired or await batch.cancellation():
            with suppress(Replaced):
                return order, await Journal.claim(batch, is_new=not is_silent)
        return None

    async def _run(self, batch: StoredBatch, order: Order, journal: Journal, app: ASGIApp) -> None:
        """After any failure the batch falls silent, and a replica takes it over."""
        logger.info("This replica runs %s.", batch.id)
        caller = self._keys.find(order.caller)
        client = LocalClient(Door(app, caller, batch.id, self._turns)) if caller else None
        try:
            await Run(batch, order, journal, self._settings.limits).finish(client, self._turns.size)
        except (Replaced, StoreUnavailable, BatchError, OSError) as error:
            logger.warning("This replica has left %s: %r", batch.id, error)
        except Exception as error:
            bug = InternalError.of(error)
            logger.error("%s failed with %s at:\n%s", batch.id, bug, bug.trace)
        finally:
            del self._running[batch.id]
            self._seen.pop(batch.id, None)
            self.wake()
