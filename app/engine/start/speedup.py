"""Choosing whether an engine gets drafts, jumps, both or neither.

Each combination that is on here is a row of `tests/gpu_path/arithmetic.py`, which shows that it
computes what a fresh prefill does.
"""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from vllm.config import ModelConfig, VllmConfig
from vllm.platforms import current_platform

from app.engine.seam.releases import installed_release
from app.settings import ReplicaSettings

_GATED_DELTA = (
    "Qwen3_5ForCausalLM",
    "Qwen3_5ForConditionalGeneration",
    "Qwen3_5MoeForCausalLM",
    "Qwen3_5MoeForConditionalGeneration",
    "Qwen3NextForCausalLM",
)
_MAMBA2 = ("GraniteMoeHybridForCausalLM", "NemotronHForCausalLM")
_SPECULATION_BESIDE_JUMPS = ("mtp", "eagle", "eagle3")
# The old runner hands the drafts of these methods to the scheduler, where ours can join them.
_SPECULATION_BESIDE_DRAFTS = ("ngram", "suffix", "custom_class")
_DRAFT_TOKENS = 16
# Each running request keeps a copy of its recurrent state for each token that it may draft.
_RECURRENT_DRAFT_TOKENS = 4


class Speedup(NamedTuple):
    drafts: bool
    jumps: bool
    description: str
    """This tells the operator what is on, and why the rest is not."""


def choose_speedup(settings: ReplicaSettings, config: VllmConfig) -> Speedup:
    no_drafts = _against_drafts(settings, config.model_config)
    no_jumps = _against_jumps(settings, config, has_drafts=no_drafts is None)
    reasons = {"drafts": no_drafts, "jumps": no_jumps}
    on = " and ".join(name for name, reason in reasons.items() if not reason)
    off = [f"no {name}: {reason}" for name, reason in reasons.items() if reason]
    return Speedup(not no_drafts, not no_jumps, ", and ".join(filter(None, [on, *off])))


def scheduler_for(settings: ReplicaSettings, config: VllmConfig) -> str:
    speedup = choose_speedup(settings, config)
    mode = "Async" if config.scheduler_config.async_scheduling else ""
    if speedup.drafts:
        return f"app.engine.core.drafting.{mode}DraftingScheduler"
    if speedup.jumps:
        return f"app.engine.core.jumping.{mode}JumpingScheduler"
    return f"app.engine.core.scheduler.{mode}GrammarScheduler"


def speculation_for_drafts(settings: ReplicaSettings, model: ModelConfig) -> dict[str, Any] | None:
    """Return the `speculative_config` under which vLLM verifies our drafts, if they are on."""
    if _against_drafts(settings, model):
        return None
    usual = _RECURRENT_DRAFT_TOKENS if _is_recurrent(model) else _DRAFT_TOKENS
    silent = (
        {"method": "custom_class", "model": "app.engine.worker.drafts.SilentProposer"}
        if installed_release().has_old_runner
        # With none of its own drafts scheduled, plain requests keep their one-token CUDA graphs.
        else {"method": "ngram", "num_speculative_tokens_per_batch_size": [(1, 1, 0)]}
    )
    ours = silent | {"num_speculative_tokens": settings.max_draft_tokens or usual}
    return settings.engine.get("speculative_config") or ours


def _against_drafts(settings: ReplicaSettings, model: ModelConfig) -> str | None:
    release, engine = installed_release(), settings.engine
    speculation, is_default = engine.get("speculative_config"), settings.drafts is None
    joinable = _SPECULATION_BESIDE_DRAFTS if release.has_old_runner else ()
    reasons = {
        "`drafts` is false": settings.drafts is False,
        "`jump_forward` takes their place": settings.jump_forward,
        "`speculative_config` takes their place": (
            speculation and speculation.get("method") not in joinable
        ),
        "they do not work with pipeline parallelism": engine.get("pipeline_parallel_size", 1) != 1,
        **_against_both(model, engine.get("use_replayssm", False), speculates=True),
    }
    if release.has_old_runner:
        reasons |= {
            f"vLLM {release.version} has them only on its old runner, with no async scheduling": (
                os.environ.get("VLLM_USE_V2_MODEL_RUNNER") == "1"
                or engine.get("async_scheduling")
                or (is_default and not current_platform.is_cpu())
            ),
            f"vLLM {release.version} has none for recurrent layers": _is_recurrent(model),
        }
    reasons["they multiply the memory of recurrent layers, so they need `drafts: true`"] = (
        is_default and _is_recurrent(model)
    )
    return _first_that_holds(reasons)


def _against_jumps(settings: ReplicaSettings, config: VllmConfig, has_drafts: bool) -> str | None:
    release, model = installed_release(), config.model_config
    speculation = None if has_drafts else config.speculative_config
    return _first_that_holds(
        {
            "`jump_forward` is false": settings.jump_forward is False,
            "drafts take their place": has_drafts and release.has_old_runner,
            "they have not been shown to be right beside this `speculative_config`": speculation
            and (
                release.has_old_runner
                or speculation.method not in _SPECULATION_BESIDE_JUMPS
                or config.num_prefill_lookahead_tokens > 1
            ),
            "they do not work with KV transfer": config.kv_transfer_config,
            "the old model runner cannot take them under async scheduling": (
                config.scheduler_config.async_scheduling and release.uses_old_runner(config)
            ),
            f"vLLM {release.version} keeps recurrent state right only on its old runner": (
                _is_recurrent(model) and release.has_old_runner and config.use_v2_model_runner
            ),
            "the engine reports on each token that it samples": (
                model.return_sampling_mask or config.aux_output_config.enabled
            ),
            **_against_both(model, config.cache_config.use_replayssm, bool(speculation)),
        }
    )


def _against_both(model: ModelConfig, uses_replayssm: bool, speculates: bool) -> dict[str, Any]:
    shown = _GATED_DELTA if speculates else _GATED_DELTA + _MAMBA2
    return {
        "the model is not a plain decoder": model.is_encoder_decoder or model.is_diffusion,
        "they have not been shown to keep this kind of recurrent state right": (
            _is_recurrent(model) and model.architecture not in shown
        ),
        "`use_replayssm` keeps state of its own for each token": uses_replayssm,
    }


def _is_recurrent(model: ModelConfig) -> bool:
    return bool(model.is_hybrid or model.is_attention_free)


def _first_that_holds(reasons: Mapping[str, Any]) -> str | None:
    return next((reason for reason, holds in reasons.items() if holds), None)
