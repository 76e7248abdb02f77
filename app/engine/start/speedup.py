"""Choosing whether an engine gets drafts, jumps or neither."""

import os
from typing import Literal, NamedTuple

from vllm.config import ModelConfig, VllmConfig

from app.engine.seam.releases import installed_release
from app.settings import ReplicaSettings

# Methods whose drafts are bare tokens that the scheduler hands to the workers, as ours are.
_METHODS_WE_CAN_JOIN = ("ngram", "suffix", "custom_class")
_SCHEDULERS = {
    ("drafts", False): "drafting.DraftingScheduler",
    ("jumps", False): "jumping.JumpingScheduler",
    ("jumps", True): "jumping.AsyncJumpingScheduler",
    (None, False): "scheduler.GrammarScheduler",
    (None, True): "scheduler.AsyncGrammarScheduler",
}


class Speedup(NamedTuple):
    method: Literal["drafts", "jumps"] | None
    description: str
    """This tells the operator what is on, and why the rest is not."""


def wants_our_drafts(settings: ReplicaSettings) -> bool:
    return settings.drafts and _against_drafts(settings) is None


def choose_speedup(settings: ReplicaSettings, config: VllmConfig) -> Speedup:
    if has_recurrent_state(config.model_config):
        why = "the model has recurrent state, on which neither has been shown to be right"
        return Speedup(None, f"no drafts and no jumps: {why}")
    if wants_our_drafts(settings):
        return Speedup("drafts", "drafts")
    no_drafts = f", and no drafts: {_against_drafts(settings)}" if settings.drafts else ""
    if reason := _against_jumps(settings, config):
        return Speedup(None, f"no jumps: {reason}{no_drafts}")
    return Speedup("jumps", f"jumps{no_drafts}")


def scheduler_for(settings: ReplicaSettings, config: VllmConfig) -> str:
    is_async = bool(config.scheduler_config.async_scheduling)
    return f"app.engine.core.{_SCHEDULERS[choose_speedup(settings, config).method, is_async]}"


def has_recurrent_state(model: ModelConfig) -> bool:
    return bool(model.is_hybrid or model.is_attention_free)


def _against_drafts(settings: ReplicaSettings) -> str | None:
    release, speculation = installed_release(), settings.engine.get("speculative_config")
    reasons = {
        "`jump_forward` takes their place": settings.jump_forward,
        f"vLLM {release.version} takes none from its scheduler": not release.has_old_runner,
        "the V2 model runner takes none from the scheduler": (
            os.environ.get("VLLM_USE_V2_MODEL_RUNNER") == "1"
        ),
        "they do not work with async scheduling": settings.engine.get("async_scheduling"),
        "they do not work with pipeline parallelism": (
            settings.engine.get("pipeline_parallel_size", 1) != 1
        ),
        "`speculative_config` takes their place": (
            speculation and speculation.get("method") not in _METHODS_WE_CAN_JOIN
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _against_jumps(settings: ReplicaSettings, config: VllmConfig) -> str | None:
    model, is_async = config.model_config, config.scheduler_config.async_scheduling
    reasons = {
        "`jump_forward` is false": settings.jump_forward is False,
        "`speculative_config` takes their place": config.speculative_config,
        "they do not work with KV transfer": config.kv_transfer_config,
        "the old model runner cannot take them under async scheduling": (
            is_async and installed_release().uses_old_runner(config)
        ),
        "the model is not a plain decoder": model.is_encoder_decoder or model.is_diffusion,
        "the engine reports on each token that it samples": (
            model.return_sampling_mask or config.aux_output_config.enabled
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
