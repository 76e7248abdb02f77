"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import math
import time
from typing import Self

import rich.progress
from rich.console import Console

from railbed.terminal import printable

_SECONDS_BETWEEN_REPEATS = 30


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=300,
            disable=not self._console.is_interactive,
        )
        self._task = self._bar.add_task("", total=None)
        self._said_at: dict[str, float] = {}

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, total: int | None, done: int = 0) -> None:
        self._bar.reset(self._task, total=total, completed=done)

    def stop(self) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self) -> None:
        self._bar.advance(self._task)
        (task,) = self._bar.tasks
        if self._bar.disable and task.total and self._is_due("progress"):
            self.say(f"{task.completed:,} of {task.total:,} done")

    def waiting(self, reason: str) -> None:
        if self._is_due("waiting"):
            self.say(f"waiting to try again: {reason}")

    def say(self, text: str) -> None:
        self._console.out(printable(text), highlight=False)

    def _is_due(self, topic: str) -> bool:
        now = time.monotonic()
        if now - self._said_at.get(topic, -math.inf) < _SECONDS_BETWEEN_REPEATS:
            return False
        self._said_at[topic] = now
        return True
