"""Sending the requests that have no answer, until the answers call for no more."""

import asyncio
from collections.abc import Callable, Iterator

from app.bulk.answers import Answer, AnswerFile, Outcome
from app.bulk.client import Client
from app.bulk.errors import Unanswered
from app.bulk.requests import Request
from app.bulk.runner import answer_all
from railbed.progress import Progress


class Rounds:
    def __init__(self, file: AnswerFile, progress: Progress) -> None:
        self._file, self._progress = file, progress
        self._failures: dict[str, Unanswered] = {}
        self._recorded = file.recover()
        # The server's limits may have changed since it refused, so each run asks again.
        for name in [n for n, each in self._recorded.items() if each.outcome is Outcome.REFUSED]:
            del self._recorded[name]

    def answer_to(self, request: Request) -> Answer | Unanswered | None:
        recorded = self._recorded.get(request.custom_id)
        return self._file.read(recorded) if recorded else self._failures.get(request.custom_id)

    def run(self, unsent: Callable[[], Iterator[Request]], client: Client, slots: int) -> None:
        """A piece that proves too long is asked again in halves, which takes a further round."""
        while pending := {request.custom_id for request in unsent()}:
            self._progress.start(len(pending))
            requests = _once_each(unsent(), pending)
            asyncio.run(answer_all(requests, client, min(slots, len(pending)), self._file, self))
            self._recorded.clear()
            self._recorded = self._file.recover()

    def answered(self, request: Request, answer: Answer) -> None:
        self._progress.advance()

    def unanswered(self, request: Request, reason: str) -> None:
        self._failures[request.custom_id] = Unanswered(reason)
        self._progress.advance()


def _once_each(requests: Iterator[Request], pending: set[str]) -> Iterator[Request]:
    for request in requests:
        if request.custom_id in pending:
            pending.remove(request.custom_id)
            yield request
