"""Ending an answer validly within its budget, without inventing any part of a tool call."""

from itertools import takewhile
from operator import eq
from uuid import uuid4

from app.engine.client.steering.buffer import TokenBuffer
from app.engine.client.steering.context import Context
from app.engine.client.steering.documents import Documents
from app.errors import InvalidRequest
from grammar_cache.partial.closing import Closing
from grammar_cache.partial.filling import Filled
from grammar_cache.service.workers.messages import Close, Fill

# A stream asks a worker how much is safe to send once for this many tokens.
_TOKENS_A_QUESTION = 4
# Valid values can take more tokens than the shortest ones, and the cut then moves back.
_MAX_CUTS = 4
# A stream keeps this many more tokens unsent, so that its cut can still move back.
_SPARE_TOKENS = 16


async def require_room(context: Context, prefill_tokens: int) -> None:
    prefill = context.demands.prefill
    ends = [len(prefill)] * prefill_tokens
    job = Close(context.constraint, "", prefill, ends, context.budget, prefill_tokens)
    closing = await context.checker.run(job, Closing)
    if closing.tokens_kept is None:
        raise InvalidRequest(
            f"The shortest valid answer needs {closing.tokens_needed or 'far more'} tokens, and "
            f"the request leaves it {context.budget}."
        )


class Closer:
    def __init__(self, context: Context, buffer: TokenBuffer) -> None:
        self._context = context
        self._buffer = buffer
        self._id = uuid4().hex
        self._asked_at = 0

    async def safe_to_send(self, count: int) -> int:
        """Return how many of the first `count` tokens any closing would keep."""
        self._asked_at = min(self._asked_at, count)
        if count < max(self._asked_at, self._buffer.sent) + _TOKENS_A_QUESTION:
            return 0
        self._asked_at = count
        spare = _SPARE_TOKENS if self._context.checked_after else 0
        return (await self._cut(count, self._context.budget - spare)).tokens_kept or 0

    async def ending(self) -> tuple[int, list[int]] | None:
        """Return how many tokens to keep and those that follow them, if there is a valid end."""
        buffer, context = self._buffer, self._context
        calls = self._read(buffer.text, is_whole=False).calls
        whole = [call for call in calls if call.is_finished]
        count = buffer.tokens_within(len(buffer.text))
        if whole != calls:
            count = (whole and min(buffer.tokens_within(whole[-1].places[-1] - 1) + 1, count)) or 0
            if count < max(buffer.sent, 1):
                return None
        is_prose = context.demands.format is None and not context.demands.must_call and not calls
        budget = context.budget
        for _ in range(_MAX_CUTS):
            closing = await self._cut(count, budget)
            if (kept := closing.tokens_kept) is None or (is_prose and not closing.has_ending):
                return None
            begun = buffer.text[: buffer.end_of(kept)]
            text = await self._made_valid(begun + closing.text, [call.text for call in whole])
            if text is None:
                return None
            tokens = context.encoder.encode(text.removeprefix(begun))
            if (excess := kept + len(tokens) - context.budget) <= 0:
                return kept, tokens
            budget -= excess
        return None

    async def _made_valid(self, text: str, whole_calls: list[str]) -> str | None:
        """Calls must be as the model wrote them, since an agent would run them."""
        documents = self._read(text, is_whole=True)
        if calls := [call.text for call in documents.calls]:
            return text if calls == whole_calls[: len(calls)] else None
        document = documents.by_call.get(None)
        if not (document and document.is_json and self._context.checked_after):
            return text
        assert document.constraint is not None
        start = document.places[0]
        kept = sum(takewhile(bool, map(eq, document.text, self._buffer.text[start:])))
        job = Fill(document.constraint, document.text, self._context.demands.quotable, kept)
        filled = (await self._context.checker.run(job, Filled)).text
        return filled and text[:start] + filled + text[document.places[-1] :]

    async def _cut(self, count: int, budget: int) -> Closing:
        buffer = self._buffer
        text, ends = buffer.text[: buffer.end_of(count)], buffer.ends[:count]
        job = Close(self._context.constraint, self._id, text, ends, budget, buffer.sent)
        return await self._context.checker.run(job, Closing)

    def _read(self, text: str, *, is_whole: bool) -> Documents:
        documents = Documents(self._context.demands, self._context.output_markup)
        documents.read(text, is_whole=is_whole)
        return documents
