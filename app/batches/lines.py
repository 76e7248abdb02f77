"""Checking a batch's input before any of it is sent. Other requests run between its lines."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from app.bulk.errors import BatchError, BrokenLine
from app.bulk.requests import Request, numbered_lines, read_request, require_utf8
from app.settings import Limits

_MOST_ERRORS = 100


class Line(NamedTuple):
    number: int
    offset: int
    custom_id: str


class InvalidInput(Exception):
    def __init__(self, reasons: list[tuple[int | None, str]]) -> None:
        self.errors: list[dict[str, Any]] = [
            {"code": "invalid_input", "line": line, "message": message, "param": None}
            for line, message in reasons
        ]


async def download(chunks: AsyncIterator[bytes], file: BinaryIO, limits: Limits) -> None:
    breaks = 0
    async for chunk in chunks:
        # The last byte may be a break that begins no line.
        if breaks + chunk.count(b"\n", 0, -1) >= limits.batch_lines:
            reason = f"The file has more lines than the limit of {limits.batch_lines}."
            raise InvalidInput([(None, reason)])
        breaks += chunk.count(b"\n")
        await asyncio.to_thread(file.write, chunk)


async def survey(file: BinaryIO, route: str, limits: Limits) -> list[Line]:
    try:
        require_utf8(file, "The file")
    except BatchError as error:
        raise InvalidInput([(None, str(error))]) from None
    lines: dict[str, Line] = {}
    reasons: list[tuple[int | None, str]] = []
    for number, text in numbered_lines(file):
        try:
            custom_id = _read(number, text, route, limits).custom_id
            first = lines.setdefault(custom_id, Line(number, file.tell() - len(text), custom_id))
            if first.number != number:
                raise BrokenLine(f"line {first.number} has this `custom_id` already.")
        except BrokenLine as error:
            reasons.append((number, f"Line {number}: {error}"))
            if len(reasons) == _MOST_ERRORS:
                break
        await asyncio.sleep(0)
    if reasons or not lines:
        raise InvalidInput(reasons or [(None, "The file holds no request.")])
    return list(lines.values())


def _read(number: int, text: bytes, route: str, limits: Limits) -> Request:
    if len(text) > (most := limits.body_size_with_images):
        raise BrokenLine(f"it is larger than the limit of {most} bytes.")
    if sum(map(text.count, (b",", b"[", b"{"))) > (most := limits.body_separators):
        raise BrokenLine(f"it has more commas and brackets than the limit of {most}.")
    if (request := read_request(number, text)).route != route:
        raise BrokenLine(f"`url` must be the batch's `endpoint`, {route}.")
    return request


def requests_at(file: BinaryIO, lines: Iterable[Line]) -> Iterator[Request]:
    for line in lines:
        file.seek(line.offset)
        yield read_request(line.number, file.readline())
