"""The immutable product of a compile, and its bytes on the wire and on disk."""

import hashlib
from typing import Literal

import msgspec

FORMAT_VERSION = 1
_MAGIC = b"railbed" + bytes([FORMAT_VERSION])
_HEADER_BYTES = len(_MAGIC) + hashlib.sha256().digest_size

EngineName = Literal["xgrammar", "llguidance"]
Form = Literal["compiled", "source"]
JSON_MARK, RAW_MARK = "\x01", "\x03"
"""One of these begins a verbatim string in a grammar. `engines/verbatim.py` has the reason."""


class DamagedArtifact(ValueError):
    """The bytes are not a whole artifact of this format version."""


class CheckedAfter(msgspec.Struct, frozen=True, order=True):
    """The grammar leaves this keyword to the final check."""

    pointer: str
    keyword: str


class SchemaWarning(msgspec.Struct, frozen=True, omit_defaults=True):
    """A warning marks something in a schema that is legal, and surely not meant."""

    pointer: str
    message: str
    tool: str | None = None
    """If a tool is named, the pointer leads into its schema."""

    def of_tool(self, name: str) -> "SchemaWarning":
        return SchemaWarning(self.pointer, f"The tool {name!r:.80}: {self.message}", name)


class Artifact(msgspec.Struct, frozen=True):
    key: str
    engine: EngineName
    form: Form
    payload: bytes
    """The payload is compressed, and only the engine that wrote it can read it."""
    compile_ms: float
    checked_after: tuple[CheckedAfter, ...] = ()
    named_tokens: tuple[int, ...] = ()
    """The constraint names these special tokens, and so may produce them."""
    short_forced_text: bool = False
    """Every run of forced text is known to be short enough to search to its end."""
    warnings: tuple[SchemaWarning, ...] = ()

    def encode(self) -> bytes:
        body = msgspec.msgpack.encode(self)
        return _MAGIC + hashlib.sha256(body).digest() + body

    @staticmethod
    def decode(data: bytes) -> "Artifact":
        if not data.startswith(_MAGIC):
            raise DamagedArtifact("not an artifact of this format version")
        body = memoryview(data)[_HEADER_BYTES:]
        if hashlib.sha256(body).digest() != data[len(_MAGIC) : _HEADER_BYTES]:
            raise DamagedArtifact("the checksum does not match")
        try:
            return msgspec.msgpack.decode(body, type=Artifact)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamagedArtifact(str(error)) from error
