"""The output file: one answer per line. It is also the only record of what has been done."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from uuid import uuid4

from app.bulk.errors import BatchError, BrokenLine
from app.bulk.requests import Request, numbered_lines, parse_line

# This is OpenAI's prefix plus `rb`, which says that the request's digest follows.
_ID_PREFIX = "batch_req_rb"
_LINE_START = f'{{"id": "{_ID_PREFIX}'.encode()


class Outcome(Flag):
    """What is wrong with an answer. Several flags can apply, as when it has several choices."""

    WHOLE = 0
    RAN_OUT = auto()
    CLOSED_EARLY = auto()
    OVERRULED = auto()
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
        return _outcome_of(self.body)


class Recorded(NamedTuple):
    outcome: Outcome
    digest: str | None
    """The digest of the answered request, or None if another program wrote the line."""
    offset: int


class AnswerFile:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file

    def recover(self) -> dict[str, Recorded]:
        """Return what earlier runs recorded, and drop a last line that was only partly written.
        The file is changed only after every other line has been read as an answer."""
        recorded: dict[str, Recorded] = {}
        line = b"\n"
        for number, line in numbered_lines(self._file):
            try:
                custom_id, record = _read_record(parse_line(line), self._file.tell() - len(line))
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

    def read(self, recorded: Recorded) -> Answer:
        self._file.seek(recorded.offset)
        return Answer(**parse_line(self._file.readline())["response"])

    def add(self, request: Request, answer: Answer) -> None:
        self._file.write(answer_line(request, answer))
        self._file.flush()


def answer_line(request: Request, answer: Answer) -> bytes:
    return _line(_ID_PREFIX + request.digest(), request.custom_id, vars(answer), None)


def error_line(custom_id: str, code: str, message: str) -> bytes:
    """Return the line for a request that will get no response."""
    return _line(f"batch_req_{uuid4().hex}", custom_id, None, {"code": code, "message": message})


def _line(line_id: str, custom_id: str, response: object, error: object) -> bytes:
    entry = {"id": line_id, "custom_id": custom_id, "response": response, "error": error}
    return json.dumps(entry).encode() + b"\n"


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


def _read_record(entry: Any, offset: int) -> tuple[str, Recorded]:
    match entry:
        case {"custom_id": str(custom_id), "response": {"status_code": int(status), "body": body}}:
            outcome = Answer(status, "", body).outcome
        case {"custom_id": str(custom_id), "response": None, "error": dict()}:
            outcome = Outcome.REFUSED
        case _:
            raise BrokenLine("an answer has a `custom_id` and a `response`.")
    before, _, digest = str(entry.get("id")).partition(_ID_PREFIX)
    return custom_id, Recorded(outcome, None if before else digest, offset)


def _is_torn(line: bytes) -> bool:
    return not line.endswith(b"\n") and _LINE_START.startswith(line.lstrip()[: len(_LINE_START)])


def _outcome_of(body: Any) -> Outcome:
    outcome = Outcome.RAN_OUT if _ran_out(body) else Outcome.WHOLE
    match body:
        case {"choices": list(choices)}:
            for choice in choices:
                outcome |= _outcome_of(choice)
        case {"railbed": list(notes_by_text)}:
            for each in notes_by_text:
                outcome |= _outcome_of({"railbed": each})
        case {"railbed": dict(notes)}:
            if notes.get("closed_early"):
                outcome |= Outcome.CLOSED_EARLY
            if _has_overruled_value(notes):
                outcome |= Outcome.OVERRULED
    return outcome


def _has_overruled_value(notes: dict[str, Any]) -> bool:
    parts = [notes, *(notes.get("calls") or ())]
    fields = (field for part in parts for field in (part.get("fields") or {}).values())
    return any(field.get("overruled") for field in fields)


def _ran_out(body: Any) -> bool:
    match body:
        case {"finish_reason": list(reasons)}:
            return "length" in reasons
        case {"finish_reason": "length"} | {"status": "incomplete"} | {"stop_reason": "max_tokens"}:
            return True
    return False
