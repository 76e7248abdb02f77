"""What passes between a replica and its engine core, and how.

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
"""Names the file that holds the `CoreSetup` while the core starts."""
BACKEND_NAME = "railbed"
SCORING_ARGUMENT = "railbed_scoring"
"""Among the `extra_args` of sampling parameters, it holds a `Scoring`."""
OVERRULINGS_HEADER = "railbed-overrulings"
"""Among the trace headers of an engine output, it holds `Overrulings` as JSON."""


class CoreSetup(msgspec.Struct, frozen=True):
    vocabulary: Vocabulary
    cache_bytes: int
    mask_ms_per_token: float
    step_cost_tokens: float | None


class Quotable(msgspec.Struct, frozen=True):
    """The texts that verbatim strings are pieces of."""

    texts: tuple[str, ...]
    raw_end: str | None
    """What closes a string in this model's calls, unless they are JSON."""


class Handle(msgspec.Struct, frozen=True):
    """Stands in a request's sampling parameters where its constraint was."""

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


class Scoring(msgspec.Struct, frozen=True):
    prefix: str = ""
    """Names the request that has computed the shared prompt."""
    tokens: int | None = None
    """How many at the end of the prompt are scored. None for the prefix itself."""


class Report(msgspec.Struct, frozen=True):
    """Comes back with a sequence's last output, in the place of its stop reason."""

    stop_reason: int | str | None
    mask_seconds_per_token: float
    grammar_ended: bool
    fault: Failure | None
    forward_passes: int
    jumped_tokens: int
    step_cost_tokens: float | None
    """As the engine has it now, if it drafts or jumps."""
    drafted_tokens: int = 0
    """Those that were accepted."""


@contextmanager
def shared(data: bytes) -> Iterator[str]:
    """A path at which this user's other processes can read `data`."""
    with os.fdopen(os.memfd_create("railbed"), "wb") as file:
        file.write(data)
        file.flush()
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"
