"""One request as the operator sees it: a line in the log, and counts by caller."""

import json
import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from starlette.types import Message, Scope, Send

from app.attempt import Attempt, Tally
from app.callers.caller import Caller
from app.metrics import ReplicaMetrics
from grammar_cache.service.client import Resolved

logger = logging.getLogger("railbed")

_SCOPE_KEY = "railbed.visit"
_CODES_OF_VLLM = {404: "not_found", 429: "overloaded", 503: "engine_unavailable"}


@dataclass
class Visit:
    """The guard opens and closes it, and the request's route fills it in. It holds no text of the
    request's but its id."""

    id: str
    route: str | None = None
    caller: Caller | None = None
    error_code: str | None = None
    grammar: Resolved | None = None
    grammar_ms: float | None = None
    check_ms: float | None = None
    tally: Tally = field(default_factory=Tally)
    until_finished: ExitStack = field(default_factory=ExitStack)
    """This holds the request's admission and its log line. A background response takes it over."""
    _attempt: Attempt | None = None
    _began: float = field(default_factory=time.monotonic)
    _status: int | None = None
    _is_answered: bool = False

    def attached_to(self, scope: Scope) -> Scope:
        return {**scope, _SCOPE_KEY: self}

    def watching(self, send: Send) -> Send:
        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._status = message["status"]
            elif not message.get("more_body"):
                self._is_answered = True
            await send(message)

        return watch

    def follow(self, attempt: Attempt) -> None:
        """Keep the attempt for the log line, which is written early if the client leaves."""
        self._attempt, self.tally = attempt, attempt.tally

    def close(self, metrics: ReplicaMetrics) -> None:
        attempt = self._attempt
        if attempt and attempt.grammar:
            self.grammar, self.grammar_ms = attempt.grammar, attempt.grammar_wait_ms
        ran_out = attempt and any(each.ran_out_of_tokens for each in attempt.endings)
        error_code = self.error_code or _code_of(self._status)
        ending = "length" if ran_out else "ok"
        outcome = error_code or (ending if self._is_answered else "disconnected")
        name, tally = self.caller and self.caller.name, self.tally
        metrics.count_request(name or "unknown", outcome, tally, is_error=bool(error_code))
        first_token_s = tally.first_token_at and tally.first_token_at - self._began
        times_ms = {
            "queue_ms": tally.queue_s * 1e3,
            "grammar_ms": self.grammar_ms,
            "first_token_ms": first_token_s and first_token_s * 1e3,
            "check_ms": self.check_ms,
            "total_ms": (time.monotonic() - self._began) * 1e3,
        }
        line: dict[str, Any] = {
            "request_id": self.id,
            "caller": name,
            "route": self.route,
            "status": self._status,
            "outcome": outcome,
            "grammar_id": self.grammar and self.grammar.key,
            "grammar_cache": self.grammar and self.grammar.tier,
            **{label: ms and round(ms, 1) for label, ms in times_ms.items()},
            **{f"{kind}_tokens": count for kind, count in tally.tokens().items()},
        }
        logger.info("%s", json.dumps(line))


def visit_of(scope: Scope) -> Visit:
    visit: Visit = scope[_SCOPE_KEY]
    return visit


def caller_of(scope: Scope) -> Caller:
    return visit_of(scope).caller or Caller()


def _code_of(status: int | None) -> str | None:
    """Return the code of an error that vLLM has answered itself."""
    if status is None or status < HTTPStatus.BAD_REQUEST:
        return None
    is_ours = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return _CODES_OF_VLLM.get(status, "internal_error" if is_ours else "invalid_request")
