"""One sequence, steered: what may have to be taken back is not sent until that is known."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from copy import copy
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from vllm.outputs import CompletionOutput, RequestOutput

from app.attempt import Steering
from app.demands import Demands
from app.engine.steering.documents import Documents
from app.engine.steering.tape import Tape
from app.engine.steering.watch import Fault, Watch
from app.families.markup import Turn
from grammar_cache.artifact import CheckedAfter
from grammar_cache.constraint import Constraint
from grammar_cache.engines.encoder import Encoder
from grammar_cache.service.checker import Checker
from grammar_cache.steering.closing import Closing
from grammar_cache.vocabulary import Vocabulary
from grammar_cache.workers.messages import Close

# A stream that may be closed early asks a worker how much is safe to send, once for this many.
_TOKENS_A_QUESTION = 4

Run = Callable[[list[int], Fault | None], AsyncGenerator[RequestOutput, None]]
"""Generates deltas that follow the answer's first tokens."""


@dataclass(frozen=True)
class Course:
    """What the sequences of one prompt share."""

    demands: Demands
    turn: Turn | None
    constraint: Constraint
    """Of the whole text, with any markup."""
    unheld: tuple[CheckedAfter, ...]
    budget: int
    is_stream: bool
    has_logprobs: bool
    vocabulary: Vocabulary
    encoder: Encoder
    checker: Checker
    score: Callable[[list[int]], Awaitable[list[float]]]


class SteeredSequence:
    def __init__(self, course: Course, index: int, run: Run) -> None:
        self._course = course
        self._options = course.demands.options
        self._run = run
        self._id = uuid4().hex
        self._tape = Tape(index, course.vocabulary, has_logprobs=course.has_logprobs)
        self._documents = Documents(course.demands, course.turn)
        self._watch = Watch(course.checker, course.unheld, course.demands.quotable)
        self._steering = Steering()
        self._first: RequestOutput | None = None
        self._last: CompletionOutput | None = None
        self._asked_at = 0

    async def outputs(self) -> AsyncGenerator[tuple[RequestOutput, Steering | None], None]:
        """Deltas. The last comes with what was done."""
        fault, tape = None, self._tape
        while len(tape.tokens) < self._course.budget:
            async with aclosing(self._run(list(tape.tokens), fault)) as outputs:
                fault = None
                async for output in outputs:
                    self._take(output)
                    if isinstance(settled := await self._settled(), Fault):
                        fault = settled
                        break
                    if not output.finished and (count := await self._sendable(settled)) > tape.sent:
                        yield self._as_output(tape.send(count)), None
            if fault is None:
                break
            self._go_back(fault)
        last = await self._finish()
        yield self._as_output(last), self._steering

    def _take(self, output: RequestOutput) -> None:
        self._first = self._first or output
        self._last = output.outputs[0]
        self._tape.add(self._last)

    async def _settled(self) -> int | Fault:
        """In characters."""
        tape = self._tape
        if not self._course.unheld or self._steering.repairs == self._options.repairs:
            return len(tape.text)
        is_whole = self._last is not None and self._last.finish_reason == "stop"
        self._documents.read(tape.text, is_whole=is_whole)
        found = await self._watch.look(tape.text, self._documents, is_whole=is_whole)
        is_too_late = isinstance(found, Fault) and found.keep < tape.end_of(tape.sent)
        return len(tape.text) if is_too_late else found

    async def _sendable(self, settled: int) -> int:
        """In tokens."""
        tape = self._tape
        if not self._course.is_stream:
            return 0
        count = tape.tokens_within(settled)
        if self._options.on_limit == "cut":
            return count
        if count < max(self._asked_at, tape.sent) + _TOKENS_A_QUESTION:
            return 0
        self._asked_at = count
        return (await self._closing(count)).tokens_kept or 0

    def _go_back(self, fault: Fault) -> None:
        tape, steering = self._tape, self._steering
        kept, written = tape.tokens_within(fault.keep), len(tape.tokens)
        rest = tape.text[tape.end_of(kept) : fault.keep] + fault.insert
        tape.replace_after(kept, self._course.encoder.encode(rest)[: self._course.budget - kept])
        discarded = steering.discarded_tokens + max(written - len(tape.tokens), 0)
        self._steering = replace(steering, repairs=steering.repairs + 1, discarded_tokens=discarded)
        self._documents = Documents(self._course.demands, self._course.turn)
        self._watch.forget()
        self._last, self._asked_at = None, 0

    async def _finish(self) -> CompletionOutput:
        tape, last = self._tape, self._last
        reason, stop = (last.finish_reason, last.stop_reason) if last else ("length", None)
        if reason == "length" and self._options.on_limit == "close" and await self._close():
            reason, self._steering = "stop", replace(self._steering, closed_early=True)
        if reason == "stop" and self._options.confidence:
            self._steering = replace(self._steering, confidences=await self._confidences())
        text = tape.text[tape.end_of(tape.sent) :]
        output = tape.send(len(tape.tokens))
        output.text, output.finish_reason, output.stop_reason = text, reason, stop
        return output

    async def _close(self) -> bool:
        tape, demands = self._tape, self._course.demands
        count = tape.tokens_within(len(tape.text))
        closing = await self._closing(count)
        is_prose = demands.format is None and not demands.must_call
        if closing.tokens_kept is None or (is_prose and not closing.has_ending):
            return False
        tape.replace_after(closing.tokens_kept, self._course.encoder.encode(closing.text))
        return True

    async def _closing(self, count: int) -> Closing:
        tape, course = self._tape, self._course
        text, ends = tape.text[: tape.end_of(count)], tape.ends[:count]
        job = Close(course.constraint, self._id, text, ends, course.budget, tape.sent)
        return await course.checker.run(job, Closing)

    async def _confidences(self) -> dict[int | None, dict[str, float]]:
        tape, documents = self._tape, Documents(self._course.demands, self._course.turn)
        documents.read(tape.text, is_whole=True)
        if not documents.by_call:
            return {}
        logprobs = await self._course.score(tape.tokens)
        return {
            call: document.confidences(tape.ends, logprobs)
            for call, document in documents.by_call.items()
            if document.text and (call is None or document.is_json)
        }

    def _as_output(self, choice: CompletionOutput) -> RequestOutput:
        """With the prompt and the usage of the first run."""
        output: Any = copy(self._first)
        output.outputs, output.finished = [choice], choice.finish_reason is not None
        return output
