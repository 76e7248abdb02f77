"""A batch's answers, as numbered entries in the store.

An entry can be created only once, and its writer has read all those before it. So no line gets two
answers, and an owner that has been replaced finds out at its next write.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, Self

import msgspec

from app.bulk.answers import Answer, Outcome, answer_line, error_line
from app.bulk.requests import Request
from app.store.batches import StoredBatch
from app.store.objects import AT_ONCE


class Replaced(Exception):
    """Another replica has taken the batch over."""


class Entry(msgspec.Struct):
    line_numbers: list[int] = []
    output: list[bytes] = []
    errors: list[bytes] = []
    counts: dict[str, int] = {}
    """These count the lines that are `completed`, `failed` or `unsent`, and their tokens."""


class Journal:
    """This is the record and the listener of the batch's runner."""

    def __init__(self, batch: StoredBatch, length: int) -> None:
        self._batch, self._length, self._unwritten = batch, length, Entry()
        self.line_numbers: set[int] = set()
        self.counts: Counter[str] = Counter()

    @classmethod
    async def claim(cls, batch: StoredBatch, *, is_new: bool) -> Self:
        """Become the owner by writing an empty entry."""
        length = 0 if is_new else len(await batch.store.names(batch.journal_folder))
        journal = cls(batch, length)
        await journal._append(Entry())
        return journal

    async def recover(self) -> None:
        async for entry in self.entries():
            self._count(entry)

    async def entries(self) -> AsyncIterator[Entry]:
        for first in range(0, self._length, AT_ONCE):
            paths = map(self._path, range(first, min(first + AT_ONCE, self._length)))
            for content in await asyncio.gather(*map(self._batch.store.get, paths)):
                if content is None:
                    raise Replaced
                yield msgspec.msgpack.decode(content, type=Entry)

    def add(self, request: Request, answer: Answer) -> None:
        kind = "failed" if answer.outcome is Outcome.REFUSED else "completed"
        self._add(request.line_number, answer_line(request, answer), kind, **_tokens(answer.body))

    def answered(self, request: Request, answer: Answer) -> None:
        """The request log has a line for it already."""

    def unanswered(self, request: Request, reason: str) -> None:
        self._add(request.line_number, error_line(request.custom_id, "no_answer", reason), "failed")

    def add_unsent(self, line_number: int, custom_id: str, status: str) -> None:
        line = error_line(
            custom_id, f"batch_{status}", f"The batch was {status} before its answer."
        )
        self._add(line_number, line, "failed", unsent=1)

    async def flush(self) -> None:
        entry, self._unwritten = self._unwritten, Entry()
        if entry.line_numbers:
            await self._append(entry)
            self._count(entry)

    def _add(self, line_number: int, line: bytes, kind: str, **counts: int) -> None:
        entry = self._unwritten
        entry.line_numbers.append(line_number)
        (entry.output if kind == "completed" else entry.errors).append(line)
        for name, count in {kind: 1, **counts}.items():
            entry.counts[name] = entry.counts.get(name, 0) + count

    async def _append(self, entry: Entry) -> None:
        content = msgspec.msgpack.encode(entry)
        is_written = await self._batch.store.create(self._path(self._length), content)
        # The journal of a batch that has ended is deleted, so its numbers are free again.
        if not is_written or await self._batch.ending():
            raise Replaced
        self._length += 1

    def _count(self, entry: Entry) -> None:
        self.line_numbers.update(entry.line_numbers)
        self.counts.update(entry.counts)

    def _path(self, number: int) -> str:
        return f"{self._batch.journal_folder}/{number}"


def _tokens(body: Any) -> dict[str, int]:
    """Return a response's usage under the names that a batch has for it."""
    tokens = {}
    for name, value in (body.get("usage") or {}).items():
        name = name.replace("prompt", "input").replace("completion", "output")
        if name in ("input_tokens", "output_tokens"):
            tokens[name] = value
        elif isinstance(value, dict):
            tokens |= {k: value[k] for k in ("cached_tokens", "reasoning_tokens") if value.get(k)}
    return tokens
