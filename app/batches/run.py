"""An owner's work on one batch: check its input, answer what is left, and write its files."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from tempfile import TemporaryFile

from app.batches.journal import Journal
from app.batches.lines import InvalidInput, download, requests_at, survey
from app.bulk.client import Client
from app.bulk.requests import Request
from app.bulk.runner import answer_all
from app.errors import StoreUnavailable
from app.settings import Limits
from app.store.batches import Description, Order, StoredBatch
from app.store.files import Files

BEAT_S = 2.0
"""This often an owner writes its new answers and its progress, and looks for a cancellation."""


class Run:
    def __init__(self, batch: StoredBatch, order: Order, journal: Journal, limits: Limits) -> None:
        self._batch, self._order, self._journal, self._limits = batch, order, journal, limits
        self._progress: Description = {}
        self._total = 0

    async def finish(self, client: Client | None, slots: int) -> None:
        """End the batch. Only one that is cancelled or has expired may lack a client."""
        self._progress = await self._batch.progress()
        reporting = asyncio.create_task(self._keep_reporting())
        try:
            await self._answer(client, slots)
            ending = await self._write_files()
        except InvalidInput as invalid:
            ending = _now("failed") | {"errors": {"object": "list", "data": invalid.errors}}
        finally:
            reporting.cancel()
        cancellation = await self._batch.cancellation()
        await self._batch.end(self._order.batch | self._progress | cancellation | ending)

    async def _keep_reporting(self) -> None:
        while True:
            with suppress(StoreUnavailable):
                await self._batch.report(self._progress)
            await asyncio.sleep(BEAT_S)

    async def _answer(self, client: Client | None, slots: int) -> None:
        batch, journal = self._batch, self._journal
        with TemporaryFile() as file:
            await download(batch.store.chunks(batch.input_path), file, self._limits)
            lines = await survey(file, self._order.batch["endpoint"], self._limits)
            await journal.recover()
            self._total, self._progress = len(lines), _now("in_progress") | self._progress
            await self._flush()
            left = [line for line in lines if line.number not in journal.line_numbers]
            if client and left and not await self._interruption():
                await self._send(requests_at(file, left), client, slots)
        status = await self._interruption()
        for line in left:
            if line.number not in journal.line_numbers:
                journal.add_unsent(line.number, line.custom_id, status)
                await asyncio.sleep(0)
        await self._flush()

    async def _send(self, requests: Iterator[Request], client: Client, slots: int) -> None:
        journal = self._journal
        sending = asyncio.create_task(answer_all(requests, client, slots, journal, journal))
        try:
            while not (sending.done() or await self._interruption()):
                await asyncio.wait([sending], timeout=BEAT_S)
                await self._flush()
        finally:
            sending.cancel()
            await asyncio.wait([sending])
        await self._flush()
        if not sending.cancelled():
            sending.result()

    async def _interruption(self) -> str:
        """Return the status of a batch that must stop, or an empty string."""
        if await self._batch.cancellation():
            return "cancelled"
        return "expired" if self._order.has_expired else ""

    async def _flush(self) -> None:
        await self._journal.flush()
        self._progress |= _counts(self._total, self._journal.counts)

    async def _write_files(self) -> Description:
        """The journal is complete, so an owner that takes over now writes the same files again."""
        self._progress |= _now("finalizing")
        counts = self._journal.counts
        files = Files(self._batch.store, self._limits, self._batch.owner)
        ending = {}
        for kind, count in (("output", counts["completed"]), ("error", counts["failed"])):
            if count:
                name = f"{self._batch.id}_{kind}"
                file_id = ending[f"{kind}_file_id"] = name.replace("batch_", "file-")
                seconds = self._order.output_seconds
                await files.add(
                    file_id, self._lines(kind), f"{name}.jsonl", "batch_output", seconds
                )
        if await self._batch.cancellation():
            return ending | _now("cancelled")
        return ending | _now("expired" if counts["unsent"] else "completed")

    async def _lines(self, kind: str) -> AsyncIterator[bytes]:
        async for entry in self._journal.entries():
            yield b"".join(entry.output if kind == "output" else entry.errors)


def _now(status: str) -> Description:
    return {"status": status, f"{status}_at": int(time.time())}


def _counts(total: int, counts: Counter[str]) -> Description:
    return {
        "request_counts": {
            "total": total,
            "completed": counts["completed"],
            "failed": counts["failed"],
        },
        "usage": {
            "input_tokens": counts["input_tokens"],
            "input_tokens_details": {"cached_tokens": counts["cached_tokens"]},
            "output_tokens": counts["output_tokens"],
            "output_tokens_details": {"reasoning_tokens": counts["reasoning_tokens"]},
            "total_tokens": counts["input_tokens"] + counts["output_tokens"],
        },
    }
