"""What runs in vLLM's worker processes under speculation."""

from typing import Any

import torch
from vllm.platforms import current_platform
from vllm.triton_utils.dispatcher import register_kernels
from vllm.v1.sample.logits_processor import BUILTIN_LOGITS_PROCESSORS, LogitsProcessors


class SilentProposer:
    """Has vLLM verify drafts, and proposes none: the grammars are in the scheduler."""

    def __init__(self, vllm_config: Any) -> None:
        pass

    def load_model(self, *_: Any, **__: Any) -> None:
        pass

    def propose(self, sampled_token_ids: list[list[int]], *_: Any, **__: Any) -> list[list[int]]:
        return [[] for _ in sampled_token_ids]


class WorkerExtension:
    """vLLM mixes this into its worker class."""

    def restore_logits_processors(self: Any) -> None:
        """Speculation drops those for `min_p` and `logit_bias`, which miss drafted positions."""
        self.model_runner.input_batch.logitsprocs = LogitsProcessors(
            kind(self.vllm_config, self.device, self.device.type == "cuda")
            for kind in BUILTIN_LOGITS_PROCESSORS
        )


def mend_cpu_kernels() -> None:
    """vLLM's CPU kernel that spreads temperature, top-k and top-p over drafted positions writes to
    a copy, so drafts would be verified against uninitialized memory."""
    register_kernels({"vllm.v1.sample.rejection_sampler.expand_kernel": _expand})


def _expand(
    output: torch.Tensor,
    per_request: torch.Tensor,
    token_ends: torch.Tensor,
    replace_from: int,
    replace_to: int,
    MAX_NUM_TOKENS: int = 0,  # vLLM passes it by name
) -> None:
    counts = torch.diff(token_ends, prepend=token_ends.new_zeros(1))
    values = per_request.masked_fill(per_request == replace_from, replace_to)
    output.copy_(values.repeat_interleave(counts))


# A worker imports this module just after registering vLLM's own kernels. Later would be too late:
# registering scans every module, and fails on those that the n-gram proposer loads.
if current_platform.is_cpu():
    mend_cpu_kernels()
