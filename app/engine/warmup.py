"""Taking each path that is slow the first time, before a client does."""

import asyncio

from vllm.sampling_params import SamplingParams

from app.engine.llm import ConstrainedLLM
from app.exchange import Exchange, current_exchange
from app.settings import Limits
from grammar_cache.constraint import read_constraint

_SCHEMA = {"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]}


async def warm_up(engine: ConstrainedLLM) -> None:
    async def generate(constrained: bool, params: SamplingParams, name: str) -> None:
        exchange = Exchange(Limits(), read_constraint({"json": _SCHEMA}) if constrained else None)
        current_exchange.set(exchange)
        prompts = await engine.renderer.render_cmpl_async([{"prompt": "ready ready ready"}])
        try:
            async for _ in engine.generate(prompts[0], params, f"warm-up-{name}"):
                pass
        except Exception as error:
            raise RuntimeError(f"The warm-up failed: {exchange.error or error}") from error

    await asyncio.gather(
        generate(False, SamplingParams(max_tokens=2, temperature=0), "plain"),
        generate(True, SamplingParams(max_tokens=4, top_p=0.9, logprobs=1), "constrained"),
    )
