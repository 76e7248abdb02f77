"""One run: find the unanswered requests, send them, and record each answer."""

import asyncio
from pathlib import Path
from typing import BinaryIO

from app.bulk.answers import AnswerFile, open_answers
from app.bulk.client import Client, Server
from app.bulk.errors import BatchError, BrokenLine
from app.bulk.requests import numbered_lines, open_requests, read_request, take_requests
from app.bulk.runner import answer_all
from railbed.batch.report import Report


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
            asyncio.run(answer_all(take_requests(file, pending), client, slots, answers, report))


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
