"""One run: find the unanswered requests, send them, and record each answer."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from railbed.batch.answers import AnswerFile, Outcome, open_answers
from railbed.batch.client import Client, Server, describe
from railbed.batch.errors import BatchError, BrokenLine, Unanswered
from railbed.batch.report import Report
from railbed.batch.requests import Request, numbered_lines, open_requests, read_request


def run_job(
    requests_path: Path, answers_path: Path, server: Server, concurrency: int, report: Report
) -> None:
    client = Client(server, report.waiting)
    with open_requests(requests_path) as file, open_answers(answers_path, requests_path) as answers:
        pending = _survey(file, answers, report)
        if not (pending or report.lines):
            raise BatchError(f"{requests_path} holds no request.")
        report.start(len(pending))
        if pending:
            slots = min(concurrency, len(pending))
            asyncio.run(_answer_all(_take(file, pending), answers, client, slots, report))


def _survey(file: BinaryIO, answers: AnswerFile, report: Report) -> set[str]:
    """Return the ids still to answer, and report broken lines before anything is sent."""
    recorded, pending = answers.recover(), set()
    first_lines: dict[str, int] = {}
    for number, line in numbered_lines(file):
        try:
            request = read_request(number, line)
        except BrokenLine as error:
            report.broken(number, str(error))
            continue
        custom_id = request.custom_id
        if (first := first_lines.setdefault(custom_id, number)) != number:
            report.broken(number, f"line {first} has the `custom_id` {custom_id!r:.80} already.")
        elif (record := recorded.pop(custom_id, None)) is None:
            pending.add(custom_id)
        elif record.digest and not request.has_digest(record.digest):
            report.broken(
                number,
                f"{answers.path} answers another request under {custom_id!r:.80}. "
                "Delete that answer, or give this line a new `custom_id`.",
            )
        else:
            report.answered_earlier(request, record.outcome)
    return pending


def _take(file: BinaryIO, pending: set[str]) -> Iterator[Request]:
    """Yield the pending requests lazily, so that only those in flight are in memory."""
    for number, line in numbered_lines(file):
        with suppress(BrokenLine):
            request = read_request(number, line)
            if request.custom_id in pending:
                pending.remove(request.custom_id)
                yield request


async def _answer_all(
    requests: Iterator[Request], answers: AnswerFile, client: Client, slots: int, report: Report
) -> None:
    async def fill_slot() -> None:
        async with client.connect() as http:
            for request in requests:
                try:
                    answer = await client.ask(http, request)
                except Unanswered as error:
                    report.note(request, f"has no answer yet: {error}")
                    continue
                answers.add(request, answer)
                report.answered(answer.outcome)
                if answer.outcome is Outcome.REFUSED:
                    report.note(request, f"was refused: {describe(answer)}")

    await client.greet()
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(slots):
                group.create_task(fill_slot())
    except* (BatchError, OSError) as errors:
        raise errors.exceptions[0] from None
