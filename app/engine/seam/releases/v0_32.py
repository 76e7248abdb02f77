"""vLLM 0.32, the last release with a CPU build on PyPI."""

from typing import Any

from app.engine.seam.releases.release import Release


def _install_backend(manager: Any, name: str, backend: Any) -> None:
    manager.backend = backend


RELEASE = Release(
    version="0.32.0",
    cli_module="vllm.entrypoints.launchers.cli_args",
    has_old_runner=True,
    install_backend=_install_backend,
    tokenize_method="_tokenize_prompt",
    scoring_from=lambda row: {"prompt_logprobs": 0},
)
