"""Reading a compressed request body within the size limit."""

import zlib

import zstandard

from app.errors import InvalidRequest, UnsupportedEncoding

_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


def _inflate(body: bytes, most: int) -> bytes:
    reader = zlib.decompressobj(_ZLIB_OR_GZIP)
    read = reader.decompress(body, most)
    if len(read) < most and (reader.unused_data or not reader.eof):
        raise zlib.error("it is not one whole stream")
    return read


def _unzstd(body: bytes, most: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(most)


_READERS = {"gzip": _inflate, "x-gzip": _inflate, "deflate": _inflate, "zstd": _unzstd}


def decompress(body: bytes, encoding: str, most: int) -> bytes:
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
