"""One sequence, steered: what may have to be taken back is not sent until that is known."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from copy import copy
from dataclasses import replace
from typing import Any

from vllm.outputs import CompletionOutput, RequestOutput

from app.attempt import Steering
from app.engine.client.steering.buffer import TokenBuffer
from app.engine.client.steering.closing import Closer
from app.engine.client.steering.context import Context, Rewind
from app.engine.client.steering.documents import Documents
from app.engine.client.steering.mending import Mender, Suspect
from app.engine.client.steering.repairs import Repairer
from app.engine.client.steering.runs import Runs
from grammar_cache.errors import InvalidConstraint


class SteeredSequence:
    def __init__(self, context: Context, runs: Runs) -> None:
        self._context = context
        self._options = context.demands.options
        self._runs = runs
        self._buffer = TokenBuffer(
            runs.index, context.vocabulary, runs.handle.prefix, has_logprobs=context.has_logprobs
        )
        self._documents = Documents(context.demands, context.output_markup)
        self._mender = Mender(context, self._buffer, runs)
        self._repairer = Repairer(context.checker, context.checked_after, context.demands.quotable)
        self._closer = Closer(context, self._buffer)
        self._steering = Steering()
        self._first: RequestOutput | None = None
        self._last: CompletionOutput | None = None

    async def outputs(self) -> AsyncGenerator[tuple[RequestOutput, Steering | None], None]:
        """Yield deltas. The last one comes with a record of what was done."""
        buffer, rewind = self._buffer, Rewind(len(self._buffer.text))
        while len(buffer.tokens) < self._context.budget:
            try:
                async with aclosing(self._runs.constrained(list(buffer.tokens), rewind)) as run:
                    async for output, overrulings in run:
                        self._first, self._last = self._first or output, output.outputs[0]
                        buffer.add(self._last)
                        self._mender.add(overrulings)
                        if not isinstance(found := await self._review(), int):
                            break
                        if not output.finished and (count := await self._sendable(found)):
                            yield self._as_output(buffer.send(count)), None
            except InvalidConstraint:
                if (undone := self._mender.undo()) is None:
                    raise
                found = undone
            if isinstance(found, int):
                break
            rewind = await self._mender.mend(found) if isinstance(found, Suspect) else found
            await self._go_back(rewind)
        last = await self._finish()
        yield self._as_output(last), self._steering

    async def _review(self) -> int | Suspect | Rewind:
        """Return how many characters are past doubt, unless the answer has to go back."""
        buffer, steering = self._buffer, self._steering
        is_whole = self._last is not None and self._last.finish_reason == "stop"
        settled = await self._mender.review(self._documents, is_whole=is_whole)
        may_repair = self._context.checked_after and steering.repairs < self._options.repairs
        if isinstance(settled, Suspect) or not may_repair:
            return settled
        self._documents.read(buffer.text, is_whole=is_whole)
        found = await self._repairer.review(buffer.text, self._documents, is_whole=is_whole)
        if isinstance(found, int):
            return min(found, settled)
        if found.keep < buffer.end_of(buffer.sent):
            return settled
        discarded = len(buffer.tokens) - buffer.tokens_within(found.keep) - bool(found.insert)
        self._steering = replace(
            steering,
            repairs=steering.repairs + 1,
            discarded_tokens=steering.discarded_tokens + max(discarded, 0),
        )
        return found

    async def _sendable(self, settled: int) -> int | None:
        """Return the number of tokens that a stream can have sent now, if that is more."""
        if not self._context.is_stream:
            return None
        count = self._buffer.tokens_within(settled)
        if self._options.on_limit == "close":
            count = await self._closer.safe_to_send(count)
        return count if count > self._buffer.sent else None

    async def _go_back(self, rewind: Rewind) -> None:
        buffer = self._buffer
        kept = buffer.tokens_within(rewind.keep)
        text = buffer.text[buffer.end_of(kept) : rewind.keep] + rewind.insert
        await self._insert(kept, self._context.encoder.encode(text)[: self._context.budget - kept])
        self._mender.forget_after(kept, rewind.keep - bool(rewind.avoid))
        self._documents = Documents(self._context.demands, self._context.output_markup)
        self._repairer.forget()
        self._last = None

    async def _insert(self, kept: int, tokens: list[int]) -> None:
        before, has_logprobs = self._buffer.tokens[:kept], self._context.has_logprobs
        logprobs = await self._runs.score(before, tokens) if has_logprobs else []
        self._buffer.replace_after(kept, tokens, logprobs)

    async def _finish(self) -> CompletionOutput:
        buffer, last = self._buffer, self._last
        reason, stop = (last.finish_reason, last.stop_reason) if last else ("length", None)
        may_close = reason == "length" and self._options.on_limit == "close"
        if ending := await self._closer.ending() if may_close else None:
            self._mender.forget_after(ending[0], buffer.end_of(ending[0]) - 1)
            await self._insert(*ending)
            reason = "stop"
        shows_tokens = self._context.has_logprobs or self._context.demands.wants_token_ids
        self._steering = replace(
            self._steering,
            closed_early=ending is not None,
            marks=tuple(self._mender.marks.values()),
            inserted=tuple(at - buffer.first for at in buffer.inserted) if shows_tokens else (),
            confidences=await self._confidences() if reason == "stop" else {},
        )
        text = buffer.text[buffer.end_of(buffer.sent) :]
        output = buffer.send(len(buffer.tokens))
        output.text, output.finish_reason, output.stop_reason = text, reason, stop
        return output

    async def _confidences(self) -> dict[int | None, dict[str, float]]:
        if not self._options.confidence:
            return {}
        buffer = self._buffer
        documents = Documents(self._context.demands, self._context.output_markup)
        documents.read(buffer.text, is_whole=True)
        if not documents.by_call:
            return {}
        prefill, answer = buffer.tokens[: buffer.first], buffer.tokens[buffer.first :]
        logprobs = [0.0] * len(prefill) + await self._runs.score(prefill, answer)
        return {
            call: document.confidences(buffer.ends, logprobs)
            for call, document in documents.by_call.items()
            if document.text and (call is None or document.is_json)
        }

    def _as_output(self, choice: CompletionOutput) -> RequestOutput:
        """The output keeps the prompt and the usage of the first run."""
        output: Any = copy(self._first)
        output.outputs, output.finished = [choice], choice.finish_reason is not None
        return output
