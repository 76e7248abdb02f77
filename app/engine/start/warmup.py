"""Taking each path that is slow the first time, before a client does."""

import asyncio

from vllm.sampling_params import SamplingParams
from vllm.v1.engine.async_llm import AsyncLLM

from app.attempt import attempting
from app.demands import Demands
from app.settings import Limits
from grammar_cache.constraint import read_constraint

_SCHEMA = {"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]}


async def warm_up(engine: AsyncLLM) -> None:
    async def generate(constrained: bool, params: SamplingParams, name: str) -> None:
        constraint = read_constraint({"json": _SCHEMA}) if constrained else None
        prompts = await engine.renderer.render_cmpl_async([{"prompt": "ready ready ready"}])
        try:
            async with attempting(Demands(Limits(), name, constraint)):
                async for _ in engine.generate(prompts[0], params, name):
                    pass
        except Exception as error:
            raise RuntimeError(f"The warm-up failed: {error}") from error

    await asyncio.gather(
        generate(False, SamplingParams(max_tokens=2, temperature=0), "warm-up-plain"),
        generate(True, SamplingParams(max_tokens=4, top_p=0.9, logprobs=1), "warm-up-constrained"),
    )
