"""The errors of a replica that are not about a constraint."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from grammar_cache.errors import InternalError, RailbedError

logger = logging.getLogger("railbed")

_OUR_PACKAGES = ("app", "deploy", "grammar_cache")


class InvalidRequest(RailbedError):
    status = 400
    code = "invalid_request"


class ContextFull(InvalidRequest):
    """Agents shorten their history when they see this code, or this wording."""

    code = "context_length_exceeded"

    def __init__(self, tokens: int, limit: int, *, is_exact: bool = True) -> None:
        self.exact_tokens = tokens if is_exact else None
        self.size = f"{'' if is_exact else 'at least '}{tokens} tokens"
        self.most = min(limit, tokens - 1)  # The answer needs room for a token.
        super().__init__(
            f"This model's maximum context length is {limit} tokens. However, your messages "
            f"resulted in {self.size}. Please reduce the length of the messages."
        )


class UnsupportedEncoding(RailbedError):
    status = 415
    code = "unsupported_encoding"


class Unauthorized(RailbedError):
    status = 401
    code = "invalid_api_key"


class NotFound(RailbedError):
    status = 404
    code = "not_found"


class EngineUnavailable(RailbedError):
    status = 503
    code = "engine_unavailable"
    retry_after_s = 10


class NoStore(RailbedError):
    status = 400
    code = "no_store"


class StoreUnavailable(RailbedError):
    status = 503
    code = "store_unavailable"
    retry_after_s = 5


def first_fault(error: ValidationError) -> InvalidRequest:
    fault = error.errors()[0]
    return InvalidRequest(f"`{'.'.join(map(str, fault['loc'])):.200}`: {fault['msg']}.")


def check_length(name: str, value: object, limit: int) -> None:
    if isinstance(value, list) and len(value) > limit:
        raise InvalidRequest(f"`{name}` has more entries than the limit of {limit}.")


@contextmanager
def own_faults(request_id: str) -> Iterator[None]:
    """Turn a bug of ours into a logged 500. vLLM would make a `ValueError` the caller's 400."""
    try:
        yield
    except Exception as error:
        if not _is_our_bug(error):
            raise
        bug = error if isinstance(error, InternalError) else InternalError.of(error)
        logger.error("Request %r failed with %s at:\n%s", request_id, bug, bug.trace)
        raise RailbedError(
            f"Railbed has a fault. Its log has the cause, under the request id {request_id}."
        ) from None


def _is_our_bug(error: Exception) -> bool:
    """Return whether the error was unintended, and was raised nearer to our code than vLLM's."""
    if isinstance(error, RailbedError):
        return isinstance(error, InternalError)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in reversed(frames))
    return next(name for name in packages if name in (*_OUR_PACKAGES, "vllm")) in _OUR_PACKAGES
