"""The errors of a replica that are not about a constraint."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from grammar_cache.errors import InternalError, RailbedError

logger = logging.getLogger("railbed")

_OUR_PACKAGES = ("app", "deploy", "grammar_cache")


class InvalidRequest(RailbedError):
    status = 400
    code = "invalid_request"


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


@contextmanager
def own_faults(request_id: str) -> Iterator[None]:
    """Turns a bug of ours into a logged 500. vLLM would make a `ValueError` the caller's 400."""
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
    """Ours if it was not raised on purpose, and our code is nearer to its source than vLLM's."""
    if isinstance(error, RailbedError):
        return isinstance(error, InternalError)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in reversed(frames))
    return next(name for name in packages if name in (*_OUR_PACKAGES, "vllm")) in _OUR_PACKAGES
