"""What a release of vLLM has to say of itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Release:
    version: str
    cli_module: str
    """Where the options of `vllm serve` are defined."""
    has_old_runner: bool
    """Only the old model runner takes drafts from the scheduler."""
    install_backend: Callable[[Any, str, Any], None]
    """Gives the structured output manager a backend, under a name."""
    tokenize_method: str
    """The renderer's, which it runs in a thread under this name and `_async`."""
    scoring_from: Callable[[int], dict[str, Any]]
    """The sampling fields for a prompt's logprobs, where rows before this one may be cached."""

    def uses_old_runner(self, vllm_config: Any) -> bool:
        return self.has_old_runner and not vllm_config.use_v2_model_runner
