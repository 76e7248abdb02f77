"""A request's `n` choices as sequences of their own, so that each waits for its own turn."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from vllm.outputs import CompletionOutput, RequestOutput
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.utils.async_utils import merge_async_iterators


def params_of_choice(params: SamplingParams, index: int) -> SamplingParams:
    own = params.clone()
    own.n = 1
    if own.seed is not None:
        own.seed += index  # vLLM seeds its own choices so.
    return own


async def merged_choices(
    sequences: Iterable[AsyncGenerator[RequestOutput, None]],
    params: SamplingParams,
    request_id: str,
) -> AsyncGenerator[RequestOutput, None]:
    """Yield what vLLM would for one request with all these choices."""
    is_stream = params.output_kind == RequestOutputKind.DELTA
    finished: list[CompletionOutput] = []
    async with aclosing(merge_async_iterators(*sequences)) as outputs:
        async for index, output in outputs:
            (choice,) = output.outputs
            choice.index = index
            if choice.finish_reason:
                finished.append(choice)
            output.request_id, output.finished = request_id, len(finished) == params.n
            if not is_stream:
                output.outputs = sorted(finished, key=lambda choice: choice.index)
            if is_stream or output.finished:
                yield output
