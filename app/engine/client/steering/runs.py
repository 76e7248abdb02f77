"""The engine requests that one choice of a steered request makes."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace
from vllm.outputs import RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams

from app.engine.client.choices import params_of_choice
from app.engine.client.steering.context import Rewind
from app.handoff import OVERRULINGS_HEADER, Handle, Overruling, Overrulings

Submit = Callable[[Any, SamplingParams, str, Handle | None], AsyncGenerator[RequestOutput, None]]
Score = Callable[[Any, list[int]], Awaitable[list[float]]]


class OverrulingInbox:
    """It takes the core's overrulings from the engine's outputs, of which vLLM passes on less."""

    def __init__(self, output_processor: Any) -> None:
        self._listeners: dict[str, list[Overruling]] = {}
        self._process = output_processor.process_outputs
        output_processor.process_outputs = self._take

    @contextmanager
    def listening(self) -> Iterator[tuple[str, list[Overruling]]]:
        name = uuid4().hex
        try:
            yield name, self._listeners.setdefault(name, [])
        finally:
            del self._listeners[name]

    def _take(self, outputs: list[Any], *args: Any, **kwargs: Any) -> Any:
        for output in outputs:
            if sent := output.trace_headers and output.trace_headers.get(OVERRULINGS_HEADER):
                overrulings = msgspec.json.decode(sent, type=Overrulings)
                self._listeners.get(overrulings.listener, []).extend(overrulings.found)
        return self._process(outputs, *args, **kwargs)


@dataclass(frozen=True)
class Runs:
    """Each method takes the tokens of the answer so far, with those of a prefill."""

    submit: Submit
    score_after: Score
    inbox: OverrulingInbox
    prompt: Any
    params: SamplingParams
    request_id: str
    handle: Handle
    index: int = 0

    async def constrained(
        self, tokens: list[int], rewind: Rewind
    ) -> AsyncGenerator[tuple[RequestOutput, list[Overruling]], None]:
        """Yield deltas, each with its overrulings by their position in the whole answer."""
        params = params_of_choice(self.params, self.index)
        params.output_kind = RequestOutputKind.DELTA
        if written := len(tokens) - len(self.handle.prefix):
            params.max_tokens -= written
            params.min_tokens = max(params.min_tokens - written, 0)
            params.prompt_logprobs = None
        with self.inbox.listening() as (listener, arrived):
            handle = replace(
                self.handle,
                prefix=tokens,
                avoid=list(rewind.avoid),
                avoids_repeats=rewind.in_set,
                ends_value=rewind.ends_value,
                listener=listener,
            )
            request = (self._prompt(tokens), params, f"{self.request_id}-{self.index}", handle)
            count = 0
            async with aclosing(self.submit(*request)) as outputs:
                async for output in outputs:
                    count += len(output.outputs[0].token_ids)
                    due = [each for each in arrived if each.position < count]
                    del arrived[: len(due)]
                    yield output, [replace(one, position=len(tokens) + one.position) for one in due]

    async def unconstrained(self, tokens: list[int], most: int) -> AsyncGenerator[str, None]:
        """Yield the text that the model writes with no mask, and a line break at its end."""
        params = SamplingParams(temperature=0, max_tokens=most, output_kind=RequestOutputKind.DELTA)
        request = (self._prompt(tokens), params, f"{self.request_id}-{self.index}-free", None)
        async with aclosing(self.submit(*request)) as outputs:
            async for output in outputs:
                piece = output.outputs[0]
                yield piece.text + ("\n" if piece.finish_reason == "stop" else "")

    async def score(self, tokens: list[int], following: list[int]) -> list[float]:
        """Return the log-probability of each of the `following` tokens, with no mask."""
        return await self.score_after(self._prompt(tokens), following) if following else []

    def _prompt(self, tokens: list[int]) -> Any:
        if not (written := tokens[len(self.handle.prefix) :]):
            return self.prompt
        return self.prompt | {"prompt_token_ids": [*self.prompt["prompt_token_ids"], *written]}
