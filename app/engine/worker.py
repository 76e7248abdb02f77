"""What runs in vLLM's worker processes when drafts are on."""

from typing import Any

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
