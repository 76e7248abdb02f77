"""The length-prefixed MessagePack messages between a pool and its workers."""

import struct

import msgspec

from grammar_cache.artifact import CheckedAfter
from grammar_cache.check import SampleVerdict, Violation
from grammar_cache.constraint import Constraint
from grammar_cache.errors import Failure
from grammar_cache.partial.closing import Closing
from grammar_cache.partial.filling import Filled
from grammar_cache.partial.inspecting import Inspection
from grammar_cache.partial.respelling import Spellings
from grammar_cache.partial.spans import Span
from grammar_cache.vocabulary import Vocabulary

LENGTH = struct.Struct("!Q")


class Setup(msgspec.Struct, frozen=True):
    vocabulary: Vocabulary
    memory_cap: int
    idle_priority: bool


class Started(msgspec.Struct, frozen=True):
    pid: int


class Compile(msgspec.Struct, frozen=True, tag=True):
    constraint: Constraint


class JudgeSamples(msgspec.Struct, frozen=True, tag=True):
    constraint: Constraint
    artifact: bytes
    samples: list[str]


class Check(msgspec.Struct, frozen=True, tag=True):
    constraint: Constraint
    text: str
    messages: dict[int, str] | None = None
    """Verbatim strings must be substrings of these messages, which are keyed by their index."""


class Inspect(msgspec.Struct, frozen=True, tag=True):
    constraint: Constraint
    text: str
    messages: dict[int, str] | None
    checked_after: tuple[CheckedAfter, ...]
    is_whole: bool


class Respell(msgspec.Struct, frozen=True, tag=True):
    constraint: Constraint
    text: str
    """The text is the answer up to the start of the value."""
    messages: dict[int, str] | None
    written: str
    is_whole: bool


class Fill(msgspec.Struct, frozen=True, tag=True):
    constraint: Constraint
    text: str
    messages: dict[int, str] | None
    kept: int
    """The model wrote this many characters, and the rest is made up."""


class Close(msgspec.Struct, frozen=True, tag=True):
    constraint: Constraint
    answer_id: str
    text: str
    token_ends: list[int]
    budget: int
    fixed: int


class Compiled(msgspec.Struct, frozen=True, tag=True):
    artifact: bytes


class Judged(msgspec.Struct, frozen=True, tag=True):
    verdicts: list[SampleVerdict]


class Checked(msgspec.Struct, frozen=True, tag=True):
    violation: Violation | None
    spans: dict[str, Span] = {}


AnswerJob = Check | Inspect | Respell | Fill | Close
Job = Compile | JudgeSamples | AnswerJob
Result = Compiled | Judged | Checked | Inspection | Spellings | Filled | Closing | Failure


def frame(message: msgspec.Struct) -> bytes:
    body = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(body)) + body
