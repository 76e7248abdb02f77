"""Extractions over HTTP on a tiny hybrid model, with each speed-up that the GPU profiles have."""

import json

import jsonschema
import pytest

from bench.servers import default_config
from tests import tiny_models
from tests.gpu_path import interpreter
from tests.live import record, running

# Random weights would never end a string.
SLOT = {"type": ["string", "null"], "maxLength": 2}
SLOTS = record(departure_city=SLOT, arrival_city=SLOT, is_return_trip={"type": "boolean"})
ENGINE = {
    "dtype": "bfloat16",
    "max_model_len": 1024,
    "max_num_seqs": 4,
    "limit_mm_per_prompt": {"video": 0},
    "skip_mm_profiling": True,
    "prefix_match_unit": 16,
    "enable_mamba_shared_prefix_checkpoint": True,
}
MTP = {"speculative_config": {"method": "mtp", "num_speculative_tokens": 2}}


@pytest.mark.parametrize(
    ("drafts", "engine", "said"), [(None, MTP, "jumps, and"), (True, {}, "drafts and jumps.")]
)
def test_an_extraction_takes_far_fewer_passes_than_tokens(release, tmp_path, drafts, engine, said):
    if release != interpreter.RELEASES[-1]:
        pytest.skip("the GPU profiles run the later release")
    tiny_models.qwen(tmp_path / "qwen")
    config = default_config(
        model=str(tmp_path / "qwen"),
        drafts=drafts,
        step_cost_tokens=100,
        engine=ENGINE | engine,
        compiler={"cache_dir": str(tmp_path / "cache")},
        env={"VLLM_CPU_KVCACHE_SPACE": 1},
    )
    with running(config, tmp_path, env=interpreter.environment(release, tmp_path)) as server:
        # vLLM keeps the state where two prompts part, so the third finds it.
        for text in ("Fly me from Oslo to Rome.", "Lima to Quito, and back.", "To Bern."):
            reply = server.chat(text, structured_outputs={"json": SLOTS}, max_tokens=120)
            answer = reply.json()["choices"][0]["message"]["content"]
            jsonschema.validate(json.loads(answer), SLOTS)
            line = server.log_line(reply)
            assert int(reply.headers["x-forward-passes"]) < line["completion_tokens"] / 2
        assert line["jumped_tokens"] > 0 and line["cached_tokens"] > 0
        assert f"Forced text gets {said}" in server.process.log.read_text()
