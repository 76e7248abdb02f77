"""The MessagePack messages between replicas and the compiler."""

from typing import Literal

import msgspec

from grammar_cache.constraint import Constraint
from grammar_cache.errors import Failure
from grammar_cache.service.workers.messages import Judged, JudgeSamples
from grammar_cache.vocabulary import Vocabulary

Tier = Literal["replica", "actor", "disk", "miss"]


class Register(msgspec.Struct, frozen=True, tag=True):
    """The vocabulary comes from the replica, so the compiler needs no model and cannot disagree."""

    vocabulary: Vocabulary
    wait: bool = False
    """If this is set, the compiler replies only once a worker is ready."""


class Fetch(msgspec.Struct, frozen=True, tag=True):
    digest: str
    key: str
    constraint: Constraint


class Judge(msgspec.Struct, frozen=True, tag=True):
    digest: str
    job: JudgeSamples


class Quarantine(msgspec.Struct, frozen=True, tag=True):
    key: str
    failure: Failure


class Ping(msgspec.Struct, frozen=True, tag=True):
    pass


class Fetched(msgspec.Struct, frozen=True, tag=True):
    artifact: bytes
    tier: Tier


class UnknownVocabulary(msgspec.Struct, frozen=True, tag=True):
    """The compiler has restarted since the replica registered."""


class Done(msgspec.Struct, frozen=True, tag=True):
    pass


Request = Register | Fetch | Judge | Quarantine | Ping
Reply = Fetched | Judged | Done | UnknownVocabulary | Failure
