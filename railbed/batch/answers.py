"""The output: one answer a line. It is also the only record of what has been done."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from railbed.batch.errors import BatchError, BrokenLine
from railbed.batch.requests import Request, numbered_lines, parse_line

# OpenAI's prefix, and a mark that the request's digest follows.
_ID_PREFIX = "batch_req_rb"
_LINE_START = f'{{"id": "{_ID_PREFIX}'.encode()


class Outcome(Enum):
    WHOLE = auto()
    RAN_OUT = auto()
    REFUSED = auto()


@dataclass(frozen=True)
class Answer:
    """The `response` of an output line."""

    status_code: int
    request_id: str
    body: Any

    @property
    def outcome(self) -> Outcome:
        if not 200 <= self.status_code < 300:
            return Outcome.REFUSED
        return Outcome.RAN_OUT if _ran_out(self.body) else Outcome.WHOLE


class Recorded(NamedTuple):
    outcome: Outcome
    digest: str | None
    """Of the request that was answered. A line that another program wrote has none."""


class AnswerFile:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file

    def recover(self) -> dict[str, Recorded]:
        """What earlier runs recorded. The file is mended only once all of it is known as ours."""
        recorded: dict[str, Recorded] = {}
        line = b"\n"
        for number, line in numbered_lines(self._file):
            try:
                custom_id, record = _read_record(parse_line(line))
            except BrokenLine as error:
                if not _is_torn(line):
                    raise BatchError(
                        f"{self.path} is not a batch output, and is left as it is. "
                        f"Line {number}: {error} Name another file, or mend that line."
                    ) from None
                self._file.truncate(self._file.tell() - len(line))
                return recorded
            recorded[custom_id] = record
        if not line.endswith(b"\n"):
            self._file.write(b"\n")
        return recorded

    def add(self, request: Request, answer: Answer) -> None:
        entry = {
            "id": _ID_PREFIX + request.digest(),
            "custom_id": request.custom_id,
            "response": vars(answer),
            "error": None,
        }
        self._file.write(json.dumps(entry).encode() + b"\n")
        self._file.flush()


@contextmanager
def open_answers(path: Path, requests_path: Path) -> Iterator[AnswerFile]:
    if path.exists() and path.samefile(requests_path):
        raise BatchError(f"{path} is the input. Name another file for the answers.")
    if path.exists() and not path.is_file():
        raise BatchError(f"{path} must be a regular file, since the next run reads it.")
    try:
        with path.open("a+b") as file:
            # The kernel drops this lock with the process, so a killed run leaves none behind.
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield AnswerFile(path, file)
            file.flush()
            os.fsync(file)
    except BlockingIOError:
        raise BatchError(f"Another run is writing {path}.") from None
    except OSError as error:
        raise BatchError(f"Cannot write {path}: {error.strerror}.") from None


def _read_record(entry: Any) -> tuple[str, Recorded]:
    match entry:
        case {"custom_id": str(custom_id), "response": {"status_code": int(status), "body": body}}:
            outcome = Answer(status, "", body).outcome
        case {"custom_id": str(custom_id), "response": None, "error": dict()}:
            outcome = Outcome.REFUSED
        case _:
            raise BrokenLine("an answer has a `custom_id` and a `response`.")
    before, _, digest = str(entry.get("id")).partition(_ID_PREFIX)
    return custom_id, Recorded(outcome, None if before else digest)


def _is_torn(line: bytes) -> bool:
    return not line.endswith(b"\n") and _LINE_START.startswith(line.lstrip()[: len(_LINE_START)])


def _ran_out(body: Any) -> bool:
    match body:
        case {"choices": list(choices)}:
            return any(map(_ran_out, choices))
        case {"finish_reason": list(reasons)}:
            return "length" in reasons
        case {"finish_reason": "length"} | {"status": "incomplete"} | {"stop_reason": "max_tokens"}:
            return True
    return False
