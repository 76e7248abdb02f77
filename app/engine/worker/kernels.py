"""Corrections for the CPU kernels that vLLM has wrong."""

import torch
from vllm.model_executor.layers.mamba.abstract import MambaBase
from vllm.model_executor.layers.mamba.mamba_mixer2 import MambaMixer2
from vllm.triton_utils.dispatcher import register_kernels


def correct_cpu_kernels() -> None:
    # vLLM's kernel that spreads temperature, top-k and top-p over drafted positions writes to a
    # copy, so drafts would be verified against uninitialized memory.
    register_kernels({"vllm.v1.sample.rejection_sampler.expand_kernel": _expand})
    # vLLM's override promises states from inside a Mamba2 scan, which the CPU's does not return.
    # Without it, the scheduler ends a step wherever a state is to be cached.
    MambaMixer2.get_kv_cache_spec = MambaBase.get_kv_cache_spec


def _expand(
    output: torch.Tensor,
    per_request: torch.Tensor,
    token_ends: torch.Tensor,
    replace_from: int,
    replace_to: int,
    MAX_NUM_TOKENS: int = 0,  # vLLM passes it by name.
) -> None:
    counts = torch.diff(token_ends, prepend=token_ends.new_zeros(1))
    values = per_request.masked_fill(per_request == replace_from, replace_to)
    output.copy_(values.repeat_interleave(counts))
