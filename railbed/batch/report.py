"""What a run shows: progress and problems on standard error, and a summary on standard output."""

import time
from collections import Counter

import typer

from app.bulk.answers import Answer, Outcome
from app.bulk.client import describe
from app.bulk.requests import Request
from railbed.progress import Progress

_FLAWS = {
    Outcome.RAN_OUT: "ran out of tokens",
    Outcome.CLOSED_EARLY: "were closed early, so some values may be fillers (`closed_early`)",
    Outcome.OVERRULED: "have a value that the model wanted to write differently (`overruled`)",
}


class Report:
    def __init__(self) -> None:
        self._progress = Progress()
        self._outcomes: Counter[Outcome] = Counter()
        self._broken = self._answered_now = self._left = 0
        self._started_at: float | None = None

    def __enter__(self) -> None:
        self._progress.__enter__()

    def __exit__(self, *_: object) -> None:
        self._progress.stop()
        if self._started_at is not None:
            typer.echo(self._summary(time.monotonic() - self._started_at))

    @property
    def lines(self) -> int:
        return self._outcomes.total() + self._broken + self._left

    @property
    def is_clean(self) -> bool:
        return not (self._outcomes[Outcome.REFUSED] or self._broken or self._left)

    def broken(self, number: int, reason: str) -> None:
        self._broken += 1
        self._progress.say(f"line {number}: {reason}")

    def answered_earlier(self, request: Request, outcome: Outcome) -> None:
        self._outcomes[outcome] += 1
        if outcome is Outcome.REFUSED:
            self._note(request, "was refused in an earlier run.")

    def start(self, pending: int) -> None:
        self._left, self._started_at = pending, time.monotonic()
        done = self._outcomes.total()
        self._progress.start(done + pending, done)

    def answered(self, request: Request, answer: Answer) -> None:
        self._outcomes[answer.outcome] += 1
        self._answered_now += 1
        self._left -= 1
        self._progress.advance()
        if answer.outcome is Outcome.REFUSED:
            self._note(request, f"was refused: {describe(answer)}")

    def unanswered(self, request: Request, reason: str) -> None:
        self._note(request, f"has no answer yet: {reason}")

    def waiting(self, reason: str) -> None:
        self._progress.waiting(reason)

    def _note(self, request: Request, event: str) -> None:
        self._progress.say(f"line {request.line_number}: {request.custom_id!r:.80} {event}")

    def _summary(self, seconds: float) -> str:
        refused = self._outcomes[Outcome.REFUSED]
        lines = [
            f"{self._outcomes.total() - refused:,} answered, {refused:,} refused, "
            f"{self._broken:,} broken, {self._left:,} left."
        ]
        for flaw, words in _FLAWS.items():
            if count := sum(n for outcome, n in self._outcomes.items() if flaw in outcome):
                lines.append(f"{count:,} of the answers {words}.")
        if count := self._answered_now:
            lines.append(
                f"This run added {count:,} in {seconds:,.1f} s, {count / seconds:,.2f} a second."
            )
        if self._left:
            lines.append("Run the same command again to send what is left.")
        return "\n".join(lines)
