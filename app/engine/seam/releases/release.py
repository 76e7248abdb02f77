"""The facts that differ between releases of vLLM."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Release:
    version: str
    cli_module: str
    """This module defines the options of `vllm serve`."""
    has_old_runner: bool
    """Only the old model runner takes drafts from the scheduler."""
    install_backend: Callable[[Any, str, Any], None]
    """This gives the structured output manager a backend, under a name."""
    tokenize_method: str
    """The renderer runs this method in a thread, under this name with `_async`."""
    scoring_from: Callable[[int], dict[str, Any]]
    """This returns the sampling fields that ask for a prompt's logprobs from a given row on."""

    def uses_old_runner(self, vllm_config: Any) -> bool:
        return self.has_old_runner and not vllm_config.use_v2_model_runner
