"""Receiving a request body within the size limit, compressed or not."""

import asyncio
import zlib

import zstandard
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from app.callers.admission import Weigh
from app.errors import InvalidRequest, UnsupportedEncoding
from grammar_cache.errors import RequestTooLarge

_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


async def read_body(scope: Scope, receive: Receive, max_bytes: int, weigh: Weigh) -> bytes:
    too_large = RequestTooLarge(f"The request body is larger than the limit of {max_bytes} bytes.")
    headers = Headers(scope=scope)
    declared = headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise too_large
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if len(body) > max_bytes:
            raise too_large
        weigh(len(body))
        if not message.get("more_body"):
            break
    has_body = declared.strip("0") or "transfer-encoding" in headers
    if has_body and not body and "upgrade" in headers:
        raise InvalidRequest(
            "Serve's proxy dropped the body because of the `Upgrade` header. Send plain HTTP/1.1, "
            "or start Ray with RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=deploy.proxy:use_h11."
        )
    encoding = headers.get("content-encoding", "").strip().lower()
    if not body or encoding in ("", "identity"):
        return bytes(body)
    content = await asyncio.to_thread(_decompress, bytes(body), encoding, max_bytes + 1)
    if len(content) > max_bytes:
        raise too_large
    return content


def _inflate(body: bytes, most: int) -> bytes:
    reader = zlib.decompressobj(_ZLIB_OR_GZIP)
    read = reader.decompress(body, most)
    if len(read) < most and (reader.unused_data or not reader.eof):
        raise zlib.error("it is not one whole stream")
    return read


def _unzstd(body: bytes, most: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(most)


_READERS = {"gzip": _inflate, "x-gzip": _inflate, "deflate": _inflate, "zstd": _unzstd}


def _decompress(body: bytes, encoding: str, most: int) -> bytes:
    """Return the first `most` bytes of the content."""
    if encoding not in _READERS:
        raise UnsupportedEncoding(
            f"The Content-Encoding {encoding!r:.80} is not supported; use gzip, deflate or zstd."
        )
    try:
        return _READERS[encoding](body, most)
    except (zlib.error, zstandard.ZstdError) as error:
        raise InvalidRequest(
            f"The body is not valid {encoding}, which is its Content-Encoding: {error}."
        ) from None
