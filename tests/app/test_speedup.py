"""Which engines get drafts or jumps, from vLLM's real configuration of each."""

import os

import pytest
from transformers import AutoConfig, AutoTokenizer

from app.engine.start.config import configure
from app.engine.start.speedup import choose_speedup
from app.settings import ReplicaSettings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NGRAM = {"method": "ngram", "num_speculative_tokens": 2}


@pytest.fixture
def chosen(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # vLLM and we both write to it

    def chosen(model=MODEL, **fields):
        settings = ReplicaSettings(model=model, **fields)
        _, config = configure(settings)
        return choose_speedup(settings, config), config

    return chosen


@pytest.mark.parametrize(
    ("settings", "method", "reason"),
    [
        ({"drafts": True}, "drafts", ""),
        ({"drafts": False}, "jumps", ""),
        ({"drafts": True, "jump_forward": True}, "jumps", "`jump_forward` takes their place"),
        ({"drafts": False, "jump_forward": False}, None, "`jump_forward` is false"),
        ({"engine": {"pipeline_parallel_size": 2}}, "jumps", "pipeline parallelism"),
        ({"drafts": False, "engine": {"speculative_config": NGRAM}}, None, "speculative_config"),
    ],
)
def test_jumps_are_on_wherever_drafts_are_not(chosen, settings, method, reason):
    speedup, config = chosen(**settings)
    assert speedup.method == method and reason in speedup.description
    scheduler = {"drafts": "DraftingScheduler", "jumps": "JumpingScheduler"}.get(method)
    assert config.scheduler_config.get_scheduler_cls().__name__ == (scheduler or "GrammarScheduler")


def test_a_model_with_recurrent_state_gets_neither_and_the_start_says_so(chosen, tmp_path):
    layers = {"num_hidden_layers": 2, "layer_types": ["mamba", "attention"]}
    hybrid = AutoConfig.for_model("granitemoehybrid", **layers)
    hybrid.architectures = ["GraniteMoeHybridForCausalLM"]
    hybrid.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(tmp_path)
    speedup, config = chosen(str(tmp_path), drafts=True)
    assert speedup.method is None and "recurrent state" in speedup.description
    assert config.speculative_config is None
