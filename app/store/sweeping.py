"""Deleting what has expired, and each caller's oldest responses beyond its limit."""

import asyncio
import heapq
import itertools
import math
import time
from contextlib import suppress

from app.errors import own_faults
from app.settings import Limits
from app.store.files import Files
from app.store.objects import BLOCK_BYTES, Store
from grammar_cache.errors import RailbedError

_INTERVAL_S = 600
# A folder of responses is trimmed sooner when it has grown by this share of its limit.
_SLACK = 0.1
# A batch may run for a day, and its caller then needs time to see how it ended.
_LEAST_BATCH_SECONDS = 2 * 24 * 3600


async def keep_sweeping(store: Store, limits: Limits) -> None:
    for second in itertools.count():
        with suppress(RailbedError), own_faults("the sweep"):
            await (trim_grown if second % _INTERVAL_S else sweep)(store, limits)
        await asyncio.sleep(1)


async def trim_grown(store: Store, limits: Limits) -> None:
    for folder, growth in list(store.growth.items()):
        if growth > limits.stored_responses_size * _SLACK:
            del store.growth[folder]
            await _trim(store, folder, limits.stored_seconds, limits.stored_responses_size)


async def sweep(store: Store, limits: Limits) -> None:
    seconds = limits.stored_seconds
    for folder in await store.folders("files"):
        files = Files(store, limits, folder.removeprefix("files/"))
        for file_id in await files.ids():
            await files.find(file_id)
    for folder in await store.folders("responses"):
        await _trim(store, folder, seconds, limits.stored_responses_size)
    for folder in ("batches", "queue", "endings", "work", "running", "contents"):
        await _trim(store, folder, max(seconds, _LEAST_BATCH_SECONDS))


async def _trim(store: Store, folder: str, seconds: float, most_bytes: float = math.inf) -> None:
    kept: list[tuple[float, int, str]] = []
    total, oldest, unwanted = 0, time.time() - seconds, []
    async for each in store.listing(folder):
        size = max(each["size"], BLOCK_BYTES)
        heapq.heappush(kept, (each["last_modified"].timestamp(), size, each["path"]))
        total += size
        while kept and (total > most_bytes or kept[0][0] < oldest):
            _, size, path = heapq.heappop(kept)
            total -= size
            unwanted.append(path)
    await store.delete(unwanted)
