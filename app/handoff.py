"""The messages between a replica, its engine core and its workers.

Bytes travel in anonymous memory files. Each lives exactly as long as its request, and the kernel
frees it even if the replica is killed.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from grammar_cache.errors import Failure
from grammar_cache.vocabulary import Vocabulary

CORE_SETUP_VARIABLE = "RAILBED_CORE_SETUP"
"""This variable names the file that holds the `CoreSetup` while the core starts."""
BACKEND_NAME = "railbed"
SCORING_ARGUMENT = "railbed_scoring"
"""This key of a request's `extra_args` says how many tokens at its prompt's end are scored."""
CALLER_ARGUMENT = "railbed_caller"
"""This key of a request's `extra_args` has its caller's name, and whether its priority is low."""
OVERRULINGS_HEADER = "railbed-overrulings"
"""This trace header of an engine output holds `Overrulings` as JSON."""


class CoreSetup(msgspec.Struct, frozen=True):
    vocabulary: Vocabulary
    cache_bytes: int
    mask_ms_per_token: float
    step_cost_tokens: float | None
    jumps: bool = False


class Quotable(msgspec.Struct, frozen=True):
    """Verbatim strings must be pieces of these texts."""

    texts: tuple[str, ...]
    raw_end: str | None
    """This closes a string in the model's calls, unless they are JSON."""


class Handle(msgspec.Struct, frozen=True):
    """A handle takes the place of the constraint in a request's sampling parameters."""

    key: str
    path: str
    slow_to_load: bool
    exact_tokens: bool = False
    """The client sees token ids, so each must be one that the model chose."""
    prefix: list[int] = []
    """The grammar starts after these tokens, whose text ends the prompt."""
    avoid: list[str] = []
    """The next value must not be any of these."""
    avoids_repeats: bool = False
    ends_value: bool = False
    """The prefix ends with a whole value, which the next token must not extend."""
    listener: str = ""
    """If it is set, overrulings are reported under this name."""
    has_bounded_strings: bool = False
    """The grammar may force a string to end where the model would go on."""
    quotable: Quotable | None = None


class FirstChoices(NamedTuple):
    """A worker adds this to a step's output."""

    first_rows: dict[str, int]
    """Each request's rows begin here, one for each position that the step may sample."""
    rows: NDArray[np.float32]
    """A row has the unmasked first choice, and its lead in logits over the best allowed token."""


class Overruling(msgspec.Struct, frozen=True):
    """The mask forbade the model's first choice."""

    position: int
    wanted: int
    margin: float


class Overrulings(msgspec.Struct, frozen=True):
    listener: str
    found: list[Overruling]


class Report(msgspec.Struct, frozen=True):
    """A report comes back with a sequence's last output, in the place of its stop reason."""

    stop_reason: int | str | None
    mask_seconds_per_token: float
    grammar_ended: bool
    fault: Failure | None
    forward_passes: int
    jumped_tokens: int
    step_cost_tokens: float | None
    """This is the engine's latest estimate, if it drafts or jumps."""
    drafted_tokens: int = 0
    """Only accepted drafts count."""


@contextmanager
def shared(data: bytes) -> Iterator[str]:
    """Yield a path at which this user's other processes can read `data`."""
    with os.fdopen(os.memfd_create("railbed"), "wb") as file:
        file.write(data)
        file.flush()
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"
