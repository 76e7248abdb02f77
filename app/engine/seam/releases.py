"""The supported releases of vLLM, a row each. No other code tests a version."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple


class Release(NamedTuple):
    version: str
    cli_module: str
    """This module defines the options of `vllm serve`."""
    has_old_runner: bool
    """Such a release has our drafts only on that runner, and no jumps beside speculation."""
    install_backend: Callable[[Any, str, Any], None]
    """This gives the structured output manager a backend, under a name."""
    tokenize_method: str
    """The renderer runs this method in a thread, under this name with `_async`."""
    scoring_from: Callable[[int], dict[str, Any]]
    """This returns the sampling fields that ask for a prompt's logprobs from a given row on."""
    longest_hit: Callable[..., int]
    """This returns how many of a request's tokens may come from the prefix cache."""

    def uses_old_runner(self, vllm_config: Any) -> bool:
        return self.has_old_runner and not vllm_config.use_v2_model_runner


_ROWS = (
    Release(
        version="0.32.0",  # This is the last release with a CPU build on PyPI.
        cli_module="vllm.entrypoints.launchers.cli_args",
        has_old_runner=True,
        install_backend=lambda manager, _, backend: setattr(manager, "backend", backend),
        tokenize_method="_tokenize_prompt",
        scoring_from=lambda row: {"prompt_logprobs": 0},
        longest_hit=lambda request: request.num_tokens - 1,
    ),
    Release(
        version="0.36.0",
        cli_module="vllm.entrypoints.common.cli_args",
        has_old_runner=False,
        install_backend=lambda manager, name, backend: manager.backends.update({name: backend}),
        tokenize_method="_tokenize_text_prompt",
        scoring_from=lambda row: {"prompt_logprobs": 0, "prompt_logprob_start": row},
        longest_hit=lambda request, *bound: request.get_max_cache_hit_length(*bound),
    ),
)
RELEASES = {release.version: release for release in _ROWS}


class UnsupportedVllm(RuntimeError):
    pass


def release_of(version: str) -> Release:
    """Other releases move the hooks that we use, some of them without an error."""
    if (release := RELEASES.get(version.partition("+")[0])) is None:
        needed = " or ".join(RELEASES)
        raise UnsupportedVllm(f"Railbed needs vLLM {needed}, and {version} is installed.")
    return release


@cache
def installed_release() -> Release:
    import vllm

    return release_of(vllm.__version__)
