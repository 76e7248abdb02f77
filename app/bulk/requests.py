"""The input file: one request per line, in OpenAI's batch format."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from app.bulk.errors import BatchError, BrokenLine

ROUTES = (
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/responses",
    "/v1/messages",
    "/generate",
    "/v1/decisions",
)


@dataclass(frozen=True)
class Request:
    line_number: int
    custom_id: str
    route: str
    body: dict[str, Any]

    def digest(self) -> str:
        """Hash the request, ignoring spacing, escapes and the order of keys. The order of a
        schema's properties does count, because the model writes its answer in that order."""
        content = _hash([self.custom_id, self.route, self.body])
        return content[:24] + _hash(list(_property_orders(self.body)))[:8]

    def has_digest(self, digest: str) -> bool:
        """Outputs of earlier releases have only the first part of the digest."""
        return self.digest().startswith(digest)


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _property_orders(body: Any) -> Iterator[list[str]]:
    pending = [body]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += (value[key] for key in sorted(value))
            if isinstance(properties := value.get("properties"), dict):
                yield list(properties)


@contextmanager
def open_requests(path: Path) -> Iterator[BinaryIO]:
    if not path.exists():
        raise BatchError(f"{path} does not exist.")
    if not path.is_file():
        raise BatchError(f"{path} must be a regular file, since it is read twice.")
    with path.open("rb") as file:
        require_utf8(file, str(path))
        yield file


def require_utf8(file: BinaryIO, name: str) -> None:
    """Without this, each line would be reported as broken, and none would name the cause."""
    file.seek(0)
    if not (encoding := json.detect_encoding(file.read(4))).startswith("utf-8"):
        raise BatchError(f"{name} looks like {encoding.upper()}. Save it as UTF-8.")


def numbered_lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the non-blank lines as bytes, so that invalid UTF-8 breaks only its own line."""
    file.seek(0)
    for number, line in enumerate(file, 1):
        if line.decode("utf-8-sig", "replace").strip():
            yield number, line


def parse_line(line: bytes) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig").rstrip())
    except UnicodeDecodeError as error:
        raise BrokenLine(f"byte {error.start + 1} is not UTF-8.") from None
    except json.JSONDecodeError as error:
        raise BrokenLine(f"not JSON: {error.msg} (column {error.pos + 1}).") from None
    except (ValueError, RecursionError):
        raise BrokenLine("its JSON is nested too deeply, or has too long a number.") from None


def read_request(number: int, line: bytes) -> Request:
    entry = parse_line(line)
    if not isinstance(entry, dict):
        raise BrokenLine("a line must be an object with `custom_id`, `url` and `body`.")
    custom_id, route, body = entry.get("custom_id"), entry.get("url"), entry.get("body")
    if not (isinstance(custom_id, str) and custom_id):
        raise BrokenLine("`custom_id` must be a string that is not empty.")
    if entry.get("method", "POST") != "POST":
        raise BrokenLine('`method` must be "POST".')
    if route not in ROUTES:
        raise BrokenLine(f"`url` must be one of {', '.join(ROUTES)}.")
    if not isinstance(body, dict):
        raise BrokenLine("`body` must be an object.")
    return Request(number, custom_id, route, body)


def take_requests(file: BinaryIO, pending: set[str]) -> Iterator[Request]:
    """Yield the request of each pending id once, and remove the id from the set."""
    for number, line in numbered_lines(file):
        with suppress(BrokenLine):
            request = read_request(number, line)
            if request.custom_id in pending:
                pending.remove(request.custom_id)
                yield request
