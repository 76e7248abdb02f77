"""Judging a finished answer against everything its request asked for."""

import time

from app.api.dialects import Answer
from app.exchange import Exchange
from app.metrics import ReplicaMetrics
from grammar_cache.constraint import Constraint
from grammar_cache.errors import InvalidConstraint, OutputInvalid
from grammar_cache.json_text import place
from grammar_cache.service.checker import Checker


class FinalCheck:
    def __init__(self, checker: Checker, metrics: ReplicaMetrics) -> None:
        self._checker = checker
        self._metrics = metrics

    async def verify(self, answer: Answer, exchange: Exchange) -> None:
        """Raises unless the answer is valid, or says itself that it ran out of tokens."""
        ending = answer.ending or exchange.ending(answer.index)
        if ending is not None and ending.ran_out_of_tokens:
            return
        began = time.perf_counter()
        try:
            await self._verify(answer, exchange)
        except OutputInvalid as error:
            self._metrics.checks.inc(tags={"outcome": "invalid"})
            if ending is not None and ending.by_stop_string:
                raise InvalidConstraint(
                    "`stop` conflicts with the constraint: a stop string cut the answer short."
                ) from error
            raise
        finally:
            spent_ms = (time.perf_counter() - began) * 1e3
            exchange.timings_ms["check"] = exchange.timings_ms.get("check", 0) + spent_ms
        self._metrics.checks.inc(tags={"outcome": "valid"})

    async def _verify(self, answer: Answer, exchange: Exchange) -> None:
        for call in answer.calls.values():
            if call.arguments is None:
                continue
            if call.name not in exchange.tools:
                message = f"The model called {call.name!r}, which is not among the tools."
                raise OutputInvalid(message, call.arguments)
            if (schema := exchange.tools[call.name]) is not None:
                subject = f"The call of {call.name!r}"
                await self._check(
                    exchange.read({"json": schema}), call.arguments, subject, exchange
                )
        # With several choices, the cut call may be that of one which ran out of tokens.
        lost_call = exchange.call_was_cut and not any(e.ran_out_of_tokens for e in exchange.endings)
        if lost_call or (exchange.must_call and not answer.calls):
            raise OutputInvalid("The answer ended without a whole tool call.", answer.content)
        if exchange.format is not None and not answer.calls:
            await self._check(exchange.format, answer.content, "The answer", exchange)

    async def _check(
        self, constraint: Constraint, text: str, subject: str, exchange: Exchange
    ) -> None:
        if violation := await self._checker.violation(constraint, text, exchange.grammar):
            where = f" at {place(violation.pointer)}" if constraint.kind == "json" else ""
            raise OutputInvalid(
                f"{subject} breaks its constraint{where}: {violation.message}", text
            )
