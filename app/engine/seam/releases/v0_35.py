"""vLLM 0.35, which has only the V2 model runner, and a backend for each request."""

from typing import Any

from app.engine.seam.releases.release import Release


def _install_backend(manager: Any, name: str, backend: Any) -> None:
    manager.backends[name] = backend


RELEASE = Release(
    version="0.35.0",
    cli_module="vllm.entrypoints.common.cli_args",
    has_old_runner=False,
    install_backend=_install_backend,
    tokenize_method="_tokenize_text_prompt",
    scoring_from=lambda row: {"prompt_logprobs": 0, "prompt_logprob_start": row},
)
