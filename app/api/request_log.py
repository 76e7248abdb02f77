"""A request's line in the log, and its counts by caller."""

import asyncio
import json
import logging
import time
from dataclasses import dataclass, field
from http import HTTPStatus

from starlette.types import Message, Send

from app.metrics import ReplicaMetrics
from app.stats import TOKEN_KINDS, RequestStats, ms_since

logger = logging.getLogger("railbed")

_CODES_OF_VLLM = {404: "not_found", 429: "overloaded", 503: "engine_unavailable"}


@dataclass
class LogLine:
    """Only the guard writes to the line. It has no text of the request but the id and route."""

    request_id: str
    route: str | None
    caller: str | None = None
    status: int | None = None
    error_code: str | None = None
    _is_answered: bool = False
    _began: float = field(default_factory=time.monotonic)

    def watching(self, send: Send) -> Send:
        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.status = message["status"]
            elif not message.get("more_body"):
                self._is_answered = True
            await send(message)

        return watch

    def take_error_of(self, background: asyncio.Future[str | None]) -> None:
        self.error_code = self.error_code or background.result()

    def write(self, stats: RequestStats, metrics: ReplicaMetrics) -> None:
        error_code = self.error_code or _code_of(self.status)
        ending = "length" if stats.ran_out_of_tokens else "ok"
        outcome = error_code or (ending if self._is_answered else "disconnected")
        metrics.count_request(self.caller or "unknown", outcome, stats, is_error=bool(error_code))
        times_ms = {
            "prepare_ms": stats.prepare_ms(self._began),
            "grammar_ms": stats.grammar_ms,
            "queue_ms": stats.queue_ms,
            "first_token_ms": stats.first_token_at and (stats.first_token_at - self._began) * 1e3,
            "check_ms": stats.check_ms,
            "total_ms": ms_since(self._began),
        }
        line = {
            "request_id": self.request_id,
            "caller": self.caller,
            "route": self.route,
            "status": self.status,
            "outcome": outcome,
            "grammar_id": stats.grammar and stats.grammar.key,
            "grammar_cache": stats.grammar and stats.grammar.tier,
            **{label: ms and round(ms, 1) for label, ms in times_ms.items()},
            **{f"{kind}_tokens": stats.tokens[kind] for kind in TOKEN_KINDS},
        }
        logger.info("%s", json.dumps(line))


def _code_of(status: int | None) -> str | None:
    """Return the code of an error that vLLM has answered itself."""
    if status is None or status < HTTPStatus.BAD_REQUEST:
        return None
    is_ours = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return _CODES_OF_VLLM.get(status, "internal_error" if is_ours else "invalid_request")
