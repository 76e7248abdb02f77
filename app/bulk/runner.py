"""Send a stream of requests, a few at a time, and record each final answer."""

import asyncio
from collections.abc import Iterator
from typing import Protocol

from app.bulk.answers import Answer
from app.bulk.client import Client
from app.bulk.errors import BatchError, Unanswered
from app.bulk.requests import Request


class Record(Protocol):
    """This is the only record of progress: a run that resumes leaves out what it holds."""

    def add(self, request: Request, answer: Answer) -> None: ...


class Listener(Protocol):
    def answered(self, request: Request, answer: Answer) -> None: ...

    def unanswered(self, request: Request, reason: str) -> None: ...


async def answer_all(
    requests: Iterator[Request], client: Client, slots: int, record: Record, listener: Listener
) -> None:
    """Take a request only when a slot is free, so that only those in flight are in memory."""

    async def fill_slot() -> None:
        async with client.connect() as http:
            for request in requests:
                try:
                    answer = await client.ask(http, request)
                except Unanswered as error:
                    listener.unanswered(request, str(error))
                else:
                    record.add(request, answer)
                    listener.answered(request, answer)

    await client.greet()
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(slots):
                group.create_task(fill_slot())
    except* (BatchError, OSError) as errors:
        raise errors.exceptions[0] from None
