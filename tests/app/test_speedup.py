"""Which engines get drafts or jumps, from vLLM's real configuration of each."""

import os

import pytest
from transformers import AutoConfig, AutoTokenizer

from app.engine.seam.releases import installed_release
from app.engine.start.config import configure
from app.engine.start.speedup import choose_speedup
from app.settings import ReplicaSettings
from tests.deploy.kubernetes import NAMES
from tests.deploy.test_profiles import ARCHITECTURES, settings_of

LLAMA, QWEN = "LlamaForCausalLM", "Qwen3_5ForCausalLM"
MAMBA2, SHORT_CONV = "GraniteMoeHybridForCausalLM", "Lfm2ForCausalLM"
CONFIGS = {
    LLAMA: ("llama", {}),
    QWEN: ("qwen3_5_text", {}),
    MAMBA2: ("granitemoehybrid", {"num_hidden_layers": 2, "layer_types": ["mamba", "attention"]}),
    SHORT_CONV: ("lfm2", {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]}),
    "Qwen3_5ForConditionalGeneration": ("qwen3_5", {}),
    "Qwen3_5MoeForConditionalGeneration": ("qwen3_5_moe", {}),
}
NGRAM = {"engine": {"speculative_config": {"method": "ngram", "num_speculative_tokens": 2}}}
# `tests/gpu_path` runs this file with the later release too.
HAS_OLD_RUNNER = installed_release().has_old_runner


@pytest.fixture
def chosen(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # vLLM and we both write to it

    def chosen(architecture, **fields):
        kind, shape = CONFIGS[architecture]
        AutoConfig.for_model(kind, architectures=[architecture], **shape).save_pretrained(tmp_path)
        AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").save_pretrained(
            tmp_path
        )
        settings = ReplicaSettings(model=str(tmp_path), **fields)
        _, config = configure(settings)
        return choose_speedup(settings, config), config

    return chosen


@pytest.mark.parametrize(
    ("architecture", "settings", "on_old_runner", "on_v2", "reason"),
    [
        (LLAMA, {}, "drafts", "drafts jumps", ""),
        (LLAMA, {"drafts": False}, "jumps", "jumps", "`drafts` is false"),
        (LLAMA, {"jump_forward": True}, "jumps", "jumps", "`jump_forward` takes their place"),
        (LLAMA, {"drafts": False, "jump_forward": False}, "", "", "`jump_forward` is false"),
        (LLAMA, {"engine": {"pipeline_parallel_size": 2}}, "jumps", "jumps", "pipeline"),
        (LLAMA, NGRAM, "drafts", "", "their place"),
        (LLAMA, NGRAM | {"drafts": False}, "", "", "speculative_config"),
        (QWEN, {}, "jumps", "jumps", "recurrent layers"),
        (QWEN, {"drafts": True}, "jumps", "drafts jumps", ""),
        (MAMBA2, {"drafts": True}, "jumps", "jumps", "this kind of recurrent state"),
        (SHORT_CONV, {"drafts": True}, "", "", "this kind of recurrent state"),
    ],
)
def test_what_an_engine_gets(chosen, architecture, settings, on_old_runner, on_v2, reason):
    speedup, config = chosen(architecture, **settings)
    on = (on_old_runner if HAS_OLD_RUNNER else on_v2).split()
    assert (speedup.drafts, speedup.jumps) == ("drafts" in on, "jumps" in on)
    assert reason in speedup.description
    scheduler = "Drafting" if speedup.drafts else "Jumping" if speedup.jumps else "Grammar"
    assert scheduler in config.scheduler_config.get_scheduler_cls().__name__
    given = settings.get("engine", {}).get("speculative_config")
    assert bool(config.speculative_config) == bool(speedup.drafts or given)
    assert not given or config.speculative_config.num_speculative_tokens == 2


@pytest.mark.skipif(HAS_OLD_RUNNER, reason="the GPU profiles run the later release")
@pytest.mark.parametrize("name", [name for name in NAMES if name != "cpu"])
def test_each_gpu_profile_has_the_speedup(chosen, name):
    profile = settings_of(name)
    speedup, config = chosen(
        ARCHITECTURES[profile.model], drafts=profile.drafts, engine=profile.engine
    )
    assert speedup.description.startswith("drafts and jumps" if profile.drafts else "jumps")
    assert config.cache_config.prefix_match_unit == 16
