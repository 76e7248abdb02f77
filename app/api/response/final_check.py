"""Checking a finished answer against everything that its request asked for."""

from dataclasses import dataclass
from functools import partial

from app.api.dialects import Answer
from app.attempt import Attempt
from app.metrics import ReplicaMetrics
from grammar_cache.constraint import Constraint
from grammar_cache.errors import InvalidConstraint, OutputInvalid
from grammar_cache.json_text import place
from grammar_cache.partial.spans import Span
from grammar_cache.service.checker import Checker
from grammar_cache.service.workers.messages import Check

Spans = dict[int | None, dict[str, Span]]
"""Verbatim values' spans are keyed by call number (None for the answer's text), then by pointer."""


@dataclass
class FinalCheck:
    checker: Checker
    metrics: ReplicaMetrics

    async def verify(self, answer: Answer, attempt: Attempt) -> Spans:
        """Return the spans. Raise unless the answer is valid or ran out of tokens."""
        ending = answer.ending or attempt.ending(answer.index)
        if ending is not None and ending.ran_out_of_tokens:
            return {}
        try:
            spans = await self._verify(answer, attempt)
        except OutputInvalid as error:
            self.metrics.checks.inc(tags={"outcome": "invalid"})
            if ending is not None and ending.by_stop_string:
                raise InvalidConstraint(
                    "`stop` conflicts with the constraint: a stop string cut the answer short."
                ) from error
            if ending is not None and ending.by_repetition:
                cause = "`repetition_detection` stopped the model before its answer was whole."
                raise OutputInvalid(f"{cause} {error}", error.text) from error
            raise
        self.metrics.checks.inc(tags={"outcome": "valid"})
        return spans

    async def _verify(self, answer: Answer, attempt: Attempt) -> Spans:
        demands = attempt.demands
        calls = answer.calls.values()
        if any(not call.name for call in calls) or (demands.must_call and not calls):
            raise OutputInvalid("The answer ended without a whole tool call.", answer.content)
        check = partial(self._check, demands.quotable)
        spans: Spans = {}
        for number, call in enumerate(calls):
            if call.arguments is None:
                continue
            if call.name not in demands.tools:
                message = f"The model called {call.name!r}, which is not among the tools."
                raise OutputInvalid(message, call.arguments)
            if (constraint := demands.constraint_on(call.name)) is not None:
                subject = f"The call of {call.name!r}"
                spans[number] = await check(constraint, call.arguments, subject)
        if demands.format is not None and not calls:
            text = demands.prefill + answer.content
            spans[None] = await check(demands.format, text, "The answer")
        return spans

    async def _check(
        self, messages: dict[int, str] | None, constraint: Constraint, text: str, subject: str
    ) -> dict[str, Span]:
        checked = await self.checker.check(Check(constraint, text, messages))
        if violation := checked.violation:
            pointer = violation.pointer if constraint.kind == "json" else None
            where = "" if pointer is None else f" at {place(pointer)}"
            raise OutputInvalid(
                f"{subject} breaks its constraint{where}: {violation.message}", text, pointer
            )
        return checked.spans
