"""A CPU kernel in the place of one that vLLM has wrong."""

import torch
from vllm.triton_utils.dispatcher import register_kernels


def correct_cpu_kernels() -> None:
    """vLLM's CPU kernel that spreads temperature, top-k and top-p over drafted positions writes to
    a copy, so drafts would be verified against uninitialized memory."""
    register_kernels({"vllm.v1.sample.rejection_sampler.expand_kernel": _expand})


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
